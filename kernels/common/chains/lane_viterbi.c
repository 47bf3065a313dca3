/* Viterbi for a bundle of chains in the form COLUMNS. Its additions are those of
 * structures/viterbi.c, in the same order, and ties go to the first tag as there. So an item gets
 * the same tags and the same score in any batch.
 *
 * It keeps no back-pointers, which would cost as much as the maxima. decode() finds the best
 * previous tag again, for one tag of each token. */
#include "chains/lane_product.h"
#include "preconditions.h"

/* The best score of a path that ends at `alphas`, in each lane. */
static vec best_ending(const shortcut_memory *m, const vec *alphas) {
    vec best = vec_splat(-REAL_INF);
    for (int64_t tag = 0; tag < m->shape.tags; tag++)
        best = vec_max(best, alphas[tag] + m->ends[tag]);
    return best;
}

/* A token whose emissions are being replaced with its alphas. */
typedef struct token_state {
    vec *alphas;
    vec shift, top;
    mask is_harmless;
} token_state;

INLINE void finish_tag(void *context, int64_t tag, vec earlier) {
    token_state *t = context;
    t->is_harmless = still_harmless(t->is_harmless, t->alphas[tag]);
    t->top = vec_max(t->top, t->alphas[tag] += earlier - t->shift);
}

unsigned EXPORTED(chain_viterbi)(void *memory, const model_item *items, int count, double *best,
                                 unsigned *moderate) {
    shortcut_memory *m = memory;
    assert(items[count - 1].sentence.length > 0);
    EXPORTED(begin_bundle)
    (m, count == 1 && items->sentence.choices <= LANES ? ROWS : COLUMNS, items, count);
    const plane transitions = chain_plane(items->scores, TRANSITIONS);
    if (!check_cache(&m->staged, transitions, true))
        EXPORTED(stage_transitions)(m, transitions);
    if (!m->has_harmless_matrix)
        return (1U << count) - 1;
    EXPORTED(load_chains)(m, items);
    if (m->shape.form == ROWS)
        return EXPORTED(row_viterbi)(m, best);

    const int64_t tags = m->shape.tags;
    const ivec lengths = ivec_load(m->lengths);
    token_state t = {m->alphas, .top = vec_splat(-REAL_INF), has_harmless_ends(m, 0)};
    for (int64_t tag = 0; tag < tags; tag++)
        finish_tag(&t, tag, m->starts[tag]);
    lane_totals shifts = {0};
    const real *matrix = m->matrix;
    for (int64_t token = 1, tokens = m->shape.tokens; token < tokens; token++) {
        const mask is_live = ivec_gt(lengths, ivec_splat((lane_int)token));
        const vec shift = vec_keep(is_live, t.top);
        t = (token_state){t.alphas + tags, t.top, vec_splat(-REAL_INF),
                          still_harmless(t.is_harmless, vec_abs(shift))};
        lane_product(true, t.alphas - tags, matrix, tags, finish_tag, &t);
        shifts += __builtin_convertvector(shift, lane_totals);
    }
    unsigned declined = ~mask_bits(t.is_harmless) & ((1U << count) - 1);
    vec endings = vec_zero();
    for (int i = 0; i < count; i++) {
        if (i == 0 || m->lengths[i] != m->lengths[i - 1])
            endings = best_ending(m, m->alphas + (m->lengths[i] - 1) * tags);
        best[i] = shifts[i] + endings[i];
        declined |= (unsigned)!(fabs(endings[i]) <= HARMLESS_SCORE) << i;
    }
    return declined;
}

/* How each lane gets the transition from a tag to the lane's own later tag. */
typedef enum lookup { BY_GATHER, IN_ONE_VECTOR, IN_TWO_VECTORS } lookup;

INLINE vec transitions_to(lookup how, const real *row, ivec later, const lane_int *columns) {
#ifdef HAS_WIDE_LOOKUP
    if (how != BY_GATHER)
        return vec_lookup(row, later);
#elif defined(HAS_LOOKUP)
    const vec low = (vec)ivec_lookup((const lane_int *)row, later);
    if (how == IN_ONE_VECTOR)
        return low;
    if (how == IN_TWO_VECTORS)
        return vec_select(ivec_gt(later, ivec_splat(LANES - 1)),
                          (vec)ivec_lookup((const lane_int *)row + LANES, later), low);
#endif
    return vec_gather(row, columns);
}

/* Replaces the first alpha of each token with its best tag. */
INLINE void find_tags(lookup how, const shortcut_memory *shared) {
    const shortcut_memory m = *shared; /* so that stores cannot force its fields to be reloaded */
    const int64_t tags = m.shape.tags;
    lane_int columns[LANES] = {0}; /* where each lane's later tag has its column in the matrix */
    ivec later = ivec_splat(0);
    for (int64_t token = m.shape.tokens - 1; token >= 0; token--) {
        vec *alphas = m.alphas + token * tags, best = vec_splat(-REAL_INF);
        const mask is_last = ends_at(COLUMNS, &m, 0, token);
        const bool has_last = mask_any(is_last);
        ivec found = ivec_splat(0), tag = found;
        for (int64_t i = 0; i < tags; i++, tag += 1) {
            vec next = transitions_to(how, m.matrix + i * PANEL, later, columns);
            if (UNLIKELY(has_last))
                next = vec_select(is_last, m.ends[i], next);
            const vec score = alphas[i] + next;
            found = ivec_max(found, (ivec)vec_keep(vec_lt(best, score), (vec)tag));
            best = vec_max(best, score);
        }
        *alphas = (vec)(later = found);
        const ivec within = found & (PANEL - 1);
        if (how == BY_GATHER)
            ivec_spill(columns, tags <= PANEL ? found : (found - within) * (lane_int)tags + within);
    }
}

typedef int64_t wide_indices __attribute__((vector_size(LANES * 8), aligned(8)));

/* Copies the tags from the places of the first alphas, LANES tokens at a time. */
static void write_tags(const shortcut_memory *shared, const index_plane *structures) {
    const shortcut_memory m = *shared;
    const int64_t stride = m.shape.tags * LANES;
    for (int64_t first = 0; first < m.shape.tokens; first += LANES) {
        const real *found = (const real *)m.alphas + first * stride;
        vec lines[LANES];
        if (first + LANES <= m.shape.tokens)
            vec_load_transposed(found, stride, lines);
        for (int i = 0; i < m.count; i++) {
            const index_plane to = structures[i];
            const int64_t count = to.at.data ? least(m.lengths[i] - first, LANES) : 0;
            if (count == LANES && to.wide && to.at.line_stride == 1) {
                *(wide_indices *)((int64_t *)to.at.data + first) =
                    __builtin_convertvector((ivec)lines[i], wide_indices);
                continue;
            }
            for (int64_t n = 0; n < count; n++)
                set_index(to, first + n, 0, ((const lane_int *)found)[n * stride + i]);
        }
    }
}

void EXPORTED(chain_decode)(void *memory, const index_plane *structures) {
    const shortcut_memory *m = memory;
    if (m->shape.form == ROWS) {
        if (structures->at.data)
            EXPORTED(decode_row)(m, *structures);
        return;
    }
#if defined(HAS_LOOKUP) || defined(HAS_WIDE_LOOKUP)
    const int64_t tags = m->shape.tags;
    if (tags <= LANES)
        find_tags(IN_ONE_VECTOR, m);
    else if (tags <= 2L * LANES)
        find_tags(IN_TWO_VECTORS, m);
    else
#endif
        find_tags(BY_GATHER, m);
    write_tags(m, structures);
}
