/* Finds and subtracts the large constants in an item's scores. src/structures/centring.h says why.
 */
#include "exported.h"
#include "preconditions.h"
#include "structures/scores.h"

/* For lines so short that a vector holds several. It gives up early on masked scores. */
INLINE bool are_all_moderate(const real *scores, int64_t count, real limit) {
    for (int64_t i = 0; i < count; i += LANES) {
        const vec v = vec_load_upto(scores + i, count - i, vec_zero());
        if (mask_any(vec_not_le(vec_abs(v), vec_splat(limit))))
            return false;
    }
    return true;
}

static bool has_moderate_scores(const score_view *views, const score_region *r, double limit) {
    assert(r->count >= 1 || r->lines <= 0);
    const plane scores = plane_of(views, &r->strip);
    if (scores.data && scores.step == 1 && scores.line_stride == r->count &&
        2 * r->count <= LANES && are_all_moderate(scores.data, r->lines * r->count, (real)limit))
        return true;
    int64_t line = 0;
    /* Usually the first score of each line will do. */
    for (; line + 8 <= r->lines && scores.data; line += 8) {
        const real *at = (const real *)scores.data + line * scores.line_stride;
        real squares = 0;
        UNROLL
        for (int i = 0; i < 8; i++)
            add_one(&squares, at[i * scores.line_stride], at[i * scores.line_stride]);
        if (!(squares <= (real)(limit * limit)))
            break;
    }
    for (; line < r->lines && scores.data; line++) {
        const real *at = (const real *)scores.data + line * scores.line_stride;
        /* From both ends: a graph's only start or final state is usually at one of them. */
        for (int64_t i = 0, j = r->count - 1;
             !(BY_PRECISION(fabsf, fabs)(at[i * scores.step]) <= (real)limit) &&
             !(BY_PRECISION(fabsf, fabs)(at[j * scores.step]) <= (real)limit);) {
            if (++i > --j)
                return false;
        }
    }
    return true;
}

INLINE real line_maximum(const real *line, int64_t step, int64_t count) {
    real top = -REAL_INF;
    if (step != 1) {
        for (int64_t i = 0; i < count; i++)
            top = line[i * step] > top ? line[i * step] : top;
        return top;
    }
    vec tops = vec_splat(top);
    for (int64_t i = 0; i < count; i += LANES)
        tops = vec_max(tops, vec_load_upto(line + i, count - i, vec_splat(top)));
    return vec_max_lanes(tops);
}

static maxima_range line_maxima(const score_view *views, const score_region *r) {
    assert(r->strip.first.tensor >= 0 && r->strip.first.tensor < MOST_SCORES);
    const plane scores = plane_of(views, &r->strip);
    if (!scores.data)
        return (maxima_range){0, 0};
    real lowest = REAL_INF, highest = -REAL_INF;
    for (int64_t line = 0; line < r->lines; line++) {
        const real top = line_maximum((const real *)scores.data + line * scores.line_stride,
                                      scores.step, r->count);
        lowest = top < lowest ? top : lowest;
        highest = top > highest ? top : highest;
    }
    return (maxima_range){lowest, highest};
}

static void subtract(const score_view *views, const score_region *r, double constant) {
    const plane scores = plane_of(views, &r->strip);
    if (!scores.data)
        return;
    assert(r->lines <= 0 || is_contiguous(scores.step, r->count));
    const vec taken = vec_splat((real)constant);
    for (int64_t line = 0; line < r->lines; line++) {
        real *at = (real *)scores.data + line * scores.line_stride;
        for (int64_t i = 0; i < r->count; i += LANES) {
            const vec v = vec_load_upto(at + i, r->count - i, vec_zero());
            vec_store_upto(at + i, r->count - i, vec_keep(vec_ne(v, taken), v - taken));
        }
    }
}

const centring_kernels EXPORTED(centring) = {has_moderate_scores, line_maxima, subtract};
