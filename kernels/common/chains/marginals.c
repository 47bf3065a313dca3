/* Finds the marginals of a bundle's transitions, and adds all marginals to the items' outputs. The
 * notation is that of forward_backward.c:
 *
 *     marginal of the transition (i, j) = M[i][j] * sum over t of alpha[t - 1][i] share[t][j]
 */
#include "chains/trellis.h"
#include "preconditions.h"
#include "structures/lanes.h"

INLINE vec pair_marginals(vec sums, vec entries, vec steps) {
    return vec_keep(vec_nonzero(entries), vec_min(steps, sums * entries));
}

static void add_pairs_of_row(const shortcut_memory *m, int item, plane to, real weight) {
    const trellis_shape *s = &m->shape;
    const int64_t pitch = s->span * LANES, steps = m->lengths[item] - 1;
    for (int64_t first = 0; first < steps; first += PRODUCT_DEPTH) {
        const product_tile t = {{token_at(s, m->alphas, item, first), 1, pitch},
                                {token_at(s, m->masses, item, first + 1), pitch, 1},
                                {m->pair_sums, pitch, 1},
                                s->tags,
                                pitch,
                                least(steps - first, PRODUCT_DEPTH),
                                .alpha = 1,
                                .beta = first > 0};
        EXPORTED(real_product).multiply(&t, m->product_scratch);
    }
    for (int64_t i = 0; i < s->tags && steps > 0; i++) {
        for (int64_t j = 0; j < s->tags; j += LANES)
            add_run((real *)to.data + i * to.line_stride + j * to.step, to.step, s->tags - j,
                    weight,
                    pair_marginals(vec_load(m->pair_sums + i * pitch + j),
                                   vec_load(m->matrix + panel_offset(s->tags, i, j)),
                                   vec_splat((real)steps)));
    }
}

/* Adds the sums over so many `steps` from the token `first` on, for a square register tile of pairs
 * from (i, j) on. Those past the last tag are dropped. */
INLINE void add_pair_tile(int side, const shortcut_memory *m, int64_t first, int64_t steps,
                          int64_t i, int64_t j) {
    const int64_t tags = m->shape.tags;
    const vec *alphas = m->alphas + first * tags + i, *shares = m->masses + (first + 1) * tags + j;
    vec sums[16] = {0};
    for (int64_t step = 0; step < steps; step++, alphas += tags, shares += tags) {
        UNROLL
        for (int at = 0; at < side * side; at++)
            sums[at] = vec_fma(alphas[at / side], shares[at % side], sums[at]);
    }
    vec *to = (vec *)m->pair_sums + i * tags + j;
    UNROLL
    for (int at = 0; at < side * side; at++) {
        if (i + at / side < tags && j + at % side < tags)
            to[at / side * tags + at % side] += sums[at];
    }
}

INLINE void add_pair_tiles(int side, const shortcut_memory *m, int64_t first, int64_t steps) {
    for (int64_t i = 0; i < m->shape.tags; i += side) {
        for (int64_t j = 0; j < m->shape.tags; j += side)
            add_pair_tile(side, m, first, steps, i, j);
    }
}

void EXPORTED(take_piece)(const shortcut_memory *m, const model_item *items, int64_t first,
                          int64_t end) {
    const int64_t tags = m->shape.tags;
    for (int i = 0; i < m->count; i++) {
        const int64_t last = m->lengths[i] - 1;
        for (int64_t tag = 0; tag < tags && last >= first && last < end; tag++)
            m->ends[tag][i] = m->marginals[(last - first) * tags + tag][i];
    }
    for (int64_t tag = 0; tag < tags && first == 0; tag++)
        m->starts[tag] = m->marginals[tag];
    EXPORTED(add_columns)(m, items, EMISSIONS, first, end - first, m->marginals);
    if (!items->outputs[TRANSITIONS].data)
        return;
    for (int64_t at = 0; at < tags * tags && end == m->shape.tokens; at++)
        ((vec *)m->pair_sums)[at] = vec_zero();
    const int64_t before = first ? first - 1 : 0;
    /* The larger tile, unless it pads the tags further. */
    if (VECTOR_REGISTERS > 16 && (tags + 3) / 4 * 4 <= (tags + 2) / 3 * 3)
        add_pair_tiles(4, m, before, end - 1 - before);
    else
        add_pair_tiles(3, m, before, end - 1 - before);
}

static void finish_pairs_of_columns(const shortcut_memory *m, vec weights) {
    const int64_t tags = m->shape.tags;
    vec *sums = (vec *)m->pair_sums;
    const vec own_steps = __builtin_convertvector(ivec_load(m->lengths) - 1, vec);
    /* The transitions are padding to an item of one token. */
    const mask counts = mask_and(vec_nonzero(weights), vec_lt(vec_zero(), own_steps));
    for (int64_t i = 0; i < tags; i++) {
        for (int64_t j = 0; j < tags; j++, sums++)
            *sums = vec_keep(
                counts,
                weights * pair_marginals(*sums, vec_splat(m->matrix[i * PANEL + j]), own_steps));
    }
}

static void add_rows(plane to, const vec *from, int64_t lines, int64_t tags) {
    for (int64_t line = 0; line < lines && to.data; line++) {
        for (int64_t i = 0; i < tags; i += LANES)
            add_run((real *)to.data + line * to.line_stride + i * to.step, to.step, tags - i, 1,
                    *from++);
    }
}

/* Lines of under a vector are moved together first, if those of `to` are. Otherwise each line's
 * load would wait for the masked store of the line before. */
static void add_token_rows(plane to, vec *from, int64_t lines, int64_t tags) {
    if (to.data && tags < LANES && to.line_stride == tags * to.step) {
        for (int64_t line = 1; line < lines; line++)
            vec_store((real *)from + line * tags, from[line]);
        tags *= lines, lines = 1;
    }
    add_rows(to, from, lines, tags);
}

static void add_marginals_of_row(const shortcut_memory *m, int item, const score_view *outputs,
                                 real weight) {
    const trellis_shape *s = &m->shape;
    const int64_t length = m->lengths[item];
    vec *first = token_at(s, m->marginals, item, 0);
    add_rows(chain_plane(outputs, START_SCORES), first, 1, s->tags);
    add_rows(chain_plane(outputs, END_SCORES), first + (length - 1) * s->span, 1, s->tags);
    add_token_rows(chain_plane(outputs, EMISSIONS), first, length, s->tags);
    if (outputs[TRANSITIONS].data)
        add_pairs_of_row(m, item, chain_plane(outputs, TRANSITIONS), weight);
}

static void add_marginals_of_columns(const shortcut_memory *m, const model_item *items,
                                     const double *weights) {
    EXPORTED(add_columns)(m, items, START_SCORES, 0, 1, m->starts);
    EXPORTED(add_columns)(m, items, END_SCORES, 0, 1, m->ends);
    if (!items->outputs[TRANSITIONS].data)
        return;
    finish_pairs_of_columns(m, weights_in_lanes(weights, m->count));
    EXPORTED(add_columns)(m, items, TRANSITIONS, 0, m->shape.tags, (vec *)m->pair_sums);
}

void EXPORTED(add_chain_marginals)(const shortcut_memory *m, const model_item *items,
                                   const double *weights) {
    if (m->shape.form == COLUMNS)
        add_marginals_of_columns(m, items, weights);
    for (int i = 0; i < m->count && m->shape.form == ROWS; i++) {
        if (weights[i] != 0)
            add_marginals_of_row(m, i, items[i].outputs, (real)weights[i]);
    }
}
