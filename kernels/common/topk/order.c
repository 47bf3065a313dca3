/* The check that the lists of a merge are sorted. */
#include "preconditions.h"
#include "topk/lists.h"

/* Compares a vector of entries with their successors: true where the successor is better, or either
 * is NaN. */
INLINE mask may_rise(bool smallest, const real *at) {
    const vec before = vec_load(at), after = vec_load(at + 1);
    return smallest ? vec_not_le(before, after) : vec_not_le(after, before);
}

/* The prefetch distance in bytes. The check does too little work for the CPU's own prefetcher to
 * get ahead of it. */
enum { CHECK_AHEAD = 2048 };

/* The quick checks, on contiguous lists and without ids or keys. They return true if the first
 * `pairs` + 1 entries of each list are in order and free of NaNs. After false, first_rise()
 * decides. */

INLINE bool long_lists_sorted(bool smallest, const merge_tile *t, int64_t line, int64_t pairs) {
    mask doubt = mask_first(0);
    for (int64_t list = 0; list < t->lists; list++) {
        const real *at = list_of(t, line, list), *last = at + pairs - LANES;
        for (; at + LANES < last; at += 2 * LANES) {
            prefetch((uintptr_t)at + CHECK_AHEAD);
            doubt = mask_or(doubt, mask_or(may_rise(smallest, at), may_rise(smallest, at + LANES)));
        }
        doubt = mask_or(
            doubt, mask_or(may_rise(smallest, at < last ? at : last), may_rise(smallest, last)));
    }
    return !mask_any(doubt);
}

/* For pairs < LANES, on the lines [line, end). It loads whole vectors, which have to end within the
 * tile. */
INLINE bool short_lists_sorted(bool smallest, const merge_tile *t, int64_t line, int64_t end,
                               int64_t pairs) {
    mask doubt = mask_first(0);
    for (int64_t list = 0; list < t->lists; list++) {
        UNROLL_BY(2)
        for (int64_t i = line; i < end; i++) {
            prefetch((uintptr_t)list_of(t, i, list) + CHECK_AHEAD);
            doubt = mask_or(doubt, may_rise(smallest, list_of(t, i, list)));
        }
    }
    return !mask_any(mask_and(doubt, mask_first(pairs)));
}

INLINE bool plainly_sorted(bool smallest, const merge_tile *t, int64_t line, int64_t end,
                           int64_t pairs) {
    return pairs >= LANES ? long_lists_sorted(smallest, t, line, pairs)
                          : short_lists_sorted(smallest, t, line, end, pairs);
}

/* How many of the first lines plainly_sorted() may read. A vector from a short list runs on into
 * the later lines, so the last lines are left out. */
static int64_t plain_lines(const merge_tile *t) {
    const int64_t excess = LANES + 1 - t->length, stride = t->in.line_stride;
    if (t->in.step != 1 || (excess > 0 && stride <= 0))
        return 0;
    return excess <= 0 ? t->lines : t->lines - (excess + stride - 1) / stride;
}

/* The first rank whose entry is better than the one before it, or 0 if there is none. */
static int64_t first_rise(const merge_tile *t, int64_t line, int64_t list, int64_t pairs) {
    lane_int before = key_at(t, line, list, 0);
    for (int64_t rank = 1; rank <= pairs && before != KEY_NONE; rank++) {
        const lane_int key = key_at(t, line, list, rank);
        if (key > before)
            return rank;
        before = key;
    }
    return 0;
}

bool EXPORTED(find_disorder)(const merge_tile *shared, disorder *found) {
    assert(shared->k >= 1 && shared->lists >= 0);
    const merge_tile t = *shared;
    const int64_t pairs = least(t.length, t.k) - 1, plain = plain_lines(&t);
    for (int64_t line = 0, end; pairs > 0 && line < t.lines; line = end) {
        end = line < plain && pairs < LANES ? least(line + 16, plain) : line + 1;
        if (line < plain && (t.smallest ? plainly_sorted(true, &t, line, end, pairs)
                                        : plainly_sorted(false, &t, line, end, pairs)))
            continue;
        for (int64_t i = line; i < end; i++) {
            for (int64_t list = 0; list < t.lists; list++) {
                const int64_t rank = first_rise(shared, i, list, pairs);
                if (rank) {
                    const real *x = list_of(&t, i, list) + rank * t.in.step;
                    *found = (disorder){list, rank, x[-t.in.step], *x};
                    return true;
                }
            }
        }
    }
    return false;
}
