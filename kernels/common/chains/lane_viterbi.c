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

unsigned EXPORTED(chain_viterbi)(void *memory, const model_item *items, int count, double *best) {
    shortcut_memory *m = memory;
    assert(items[count - 1].sentence.length > 0);
    EXPORTED(begin_bundle)(m, COLUMNS, items, count);
    const plane transitions = chain_plane(items->scores, TRANSITIONS);
    if (!check_cache(&m->staged, transitions, true))
        m->staged.checksum = EXPORTED(stage_transitions)(m, transitions);
    EXPORTED(load_chains)(m, items);

    const int64_t tags = m->shape.tags;
    const ivec lengths = ivec_load(m->lengths);
    vec *alphas = m->alphas, *line = m->line, shift = vec_zero();
    vec checksums = vec_splat(m->staged.checksum);
    for (int64_t tag = 0; tag < tags; tag++)
        checksums =
            add_to_checksum(add_to_checksum(checksums, line[tag] = m->starts[tag]), m->ends[tag]);
    lane_totals shifts = {0};
    for (int64_t token = 0; token < m->shape.tokens; token++, alphas += tags) {
        if (token > 0)
            lane_product(true, alphas - tags, m->matrix, tags, line);
        const mask is_live = ivec_gt(lengths, ivec_splat((lane_int)token));
        shifts += __builtin_convertvector(vec_keep(is_live, shift), lane_totals);
        vec top = vec_splat(-REAL_INF), checksum = vec_zero();
        for (int64_t tag = 0; tag < tags; tag++) {
            checksum = add_to_checksum(checksum, alphas[tag]);
            top = vec_max(top, alphas[tag] += line[tag] - shift);
        }
        checksums += checksum;
        shift = vec_keep(vec_ne(top, vec_splat(-REAL_INF)), top);
    }
    unsigned declined = 0;
    for (int i = 0; i < count; i++) {
        best[i] = shifts[i] + best_ending(m, m->alphas + (m->lengths[i] - 1) * tags)[i];
        declined |= (unsigned)(is_nan_or_plus_inf(checksums[i]) || !(fabs(best[i]) <= REAL_MAX))
                    << i;
    }
    return declined;
}

void EXPORTED(chain_decode)(void *memory, const index_plane *structures) {
    const shortcut_memory *m = memory;
    assert(m->shape.form == COLUMNS);
    const int64_t tags = m->shape.tags;
    lane_int columns[LANES] = {0}; /* where each lane's later tag has its column in the matrix */
    for (int64_t token = m->shape.tokens - 1; token >= 0; token--) {
        const vec *alphas = m->alphas + token * tags;
        const mask is_last = ends_at(COLUMNS, m, 0, token);
        vec best = vec_splat(-REAL_INF);
        ivec found = ivec_splat(0), tag = found;
        for (int64_t i = 0; i < tags; i++, tag += 1) {
            const vec next = vec_gather(m->matrix + i * PANEL, columns);
            const vec score = alphas[i] + vec_select(is_last, m->ends[i], next);
            found = ivec_select(vec_lt(best, score), tag, found);
            best = vec_max(best, score);
        }
        const ivec within = found & (PANEL - 1);
        ivec_spill(columns, tags <= PANEL ? found : (found - within) * (lane_int)tags + within);
        lane_int chosen[LANES];
        ivec_spill(chosen, found);
        for (int i = 0; i < m->count && token < m->lengths[i]; i++) {
            if (structures[i].at.data)
                set_index(structures[i], token, 0, chosen[i]);
        }
    }
}
