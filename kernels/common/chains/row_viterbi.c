/* Viterbi for one chain whose tags fit in a vector, as a small HMM's do. Each step waits for the
 * one before, so the alphas stay in a register, and each of their lanes is broadcast from there.
 * The additions and ties are those of lane_viterbi.c.
 *
 * A token's back-pointers replace its emissions. No step waits for those, so they come for little.
 */
#include "chains/trellis.h"
#include "preconditions.h"

/* Returns the next token's alphas without its emissions, and sets its back-pointers. The vector
 * `shift` becomes the largest of `alphas`, which is taken out. */
INLINE vec step_from(const real *matrix, int64_t tags, vec alphas, vec *shift, vec *pointers) {
    vec top = vec_splat(alphas[0]), best = vec_load(matrix) + top;
    ivec found = ivec_splat(0);
    UNROLL
    for (int i = 1; i < LANES; i++) {
        if (i >= tags)
            continue;
        const vec alpha = vec_splat(alphas[i]), score = vec_load(matrix + i * PANEL) + alpha;
        found = ivec_select(vec_lt(best, score), ivec_splat(i), found);
        best = vec_max(best, score);
        top = vec_max(top, alpha);
    }
    *pointers = (vec)found;
    *shift = vec_keep(vec_ne(top, vec_splat(-REAL_INF)), top);
    return best - *shift;
}

unsigned EXPORTED(row_viterbi)(const shortcut_memory *m, double *best) {
    assert(m->shape.form == ROWS && m->count == 1 && m->shape.span == 1);
    const int64_t tags = m->shape.tags, tokens = m->shape.tokens;
    const real *const matrix = m->matrix;
    vec *const trellis = m->alphas, alphas = trellis[0] + *m->starts;
    vec checksum = add_to_checksum(vec_splat(m->staged.checksum), trellis[0]);
    checksum = add_to_checksum(add_to_checksum(checksum, *m->starts), *m->ends);
    double shifts = 0;
    vec largest_shift = vec_zero();
    for (int64_t token = 1; token < tokens; token++) {
        vec shift;
        const vec emissions = trellis[token];
        alphas = emissions + step_from(matrix, tags, alphas, &shift, trellis + token);
        checksum = add_to_checksum(checksum, emissions);
        shifts += shift[0];
        largest_shift = vec_max(largest_shift, shift);
    }
    const vec endings = *m->line = alphas + *m->ends;
    *best = shifts + vec_max_lanes(endings);
    return is_nan_or_plus_inf(vec_sum_lanes(checksum)) || !(fabs(*best) <= REAL_MAX) ||
           largest_shift[0] > HARMLESS_SCORE;
}

void EXPORTED(decode_row)(const shortcut_memory *m, index_plane structure) {
    const lane_int *const pointers = (const lane_int *)m->alphas;
    const vec endings = *m->line;
    int64_t tag = __builtin_ctz(mask_bits(vec_eq(endings, vec_splat(vec_max_lanes(endings)))));
    for (int64_t token = m->shape.tokens - 1; token > 0; token--) {
        set_index(structure, token, 0, tag);
        tag = pointers[token * LANES + tag];
    }
    set_index(structure, 0, 0, tag);
}
