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
    *shift = top;
    return best - top;
}

unsigned EXPORTED(row_viterbi)(const shortcut_memory *m, double *best) {
    assert(m->shape.form == ROWS && m->count == 1 && m->shape.span == 1);
    const int64_t tags = m->shape.tags, tokens = m->shape.tokens;
    const real *const matrix = m->matrix;
    vec *const trellis = m->alphas, alphas = trellis[0] + *m->starts;
    mask is_harmless = still_harmless(has_harmless_ends(m, 0), trellis[0]);
    double shifts = 0;
    for (int64_t token = 1; token < tokens; token++) {
        vec shift;
        const vec emissions = trellis[token];
        alphas = emissions + step_from(matrix, tags, alphas, &shift, trellis + token);
        is_harmless = still_harmless(still_harmless(is_harmless, emissions), vec_abs(shift));
        shifts += shift[0];
    }
    const vec endings = *m->line = alphas + *m->ends;
    *best = shifts + vec_max_lanes(endings);
    return !mask_all(is_harmless) || !(fabs(vec_max_lanes(endings)) <= HARMLESS_SCORE);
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
