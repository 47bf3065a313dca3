/* A stable partial sort of (key, tag) pairs, largest key first.
 *
 * It is a quicksort that partitions with vector compress, which keeps the order of each side, and
 * skips the sides that hold no wanted rank. Stability lets ties go to the lower index without ever
 * comparing indices.
 */
#pragma once

#include "topk/key.h"

enum { LEAF_VECTORS = LANES < 16 ? 4 : 2, LEAF = LEAF_VECTORS * LANES };

/* Keys, and a tag that moves with each, such as its position. Both arrays are readable for LEAF
 * entries past their end. */
typedef struct entries {
    lane_int *keys, *tags;
} entries;

INLINE entries entries_from(entries e, int64_t i) { return (entries){e.keys + i, e.tags + i}; }

/* Sorts up to `vectors` of entries without a branch: an entry's rank is the number of entries that
 * beat it. Writes the tags of at least the first `wanted` ranks to `sorted`. */
INLINE void sort_by_counting(int vectors, entries e, int64_t count, int64_t wanted,
                             lane_int *sorted) {
    static const lane_int one_hot[2 * LANES] = {[LANES] = 1};
    lane_int keys[LEAF], ranks[LEAF];
    ivec threshold[LEAF_VECTORS], rank[LEAF_VECTORS];
    UNROLL
    for (int64_t v = 0; v < vectors; v++) {
        const ivec key = ivec_select(mask_first(count - v * LANES), ivec_load(e.keys + v * LANES),
                                     ivec_splat(KEY_NONE));
        ivec_store(keys + v * LANES, key);
        /* An earlier entry wins a tie, so it need only exceed key - 1. The 1 is added back when the
         * rivals reach the entry itself. */
        threshold[v] = key - 1;
        rank[v] = ivec_splat(0);
    }
    UNROLL
    for (int64_t turn = 0; turn < vectors; turn++) {
        UNROLL
        for (int64_t lane = 0; lane < LANES; lane++) {
            const ivec rival = ivec_splat(keys[turn * LANES + lane]);
            threshold[turn] += ivec_load(one_hot + LANES - lane);
            UNROLL
            for (int v = 0; v < vectors; v++)
                rank[v] = ivec_increment(ivec_gt(rival, threshold[v]), rank[v]);
        }
    }
    if (vectors == 1 && wanted <= LANES / 2) {
        UNROLL
        for (int i = 0; i < LANES / 2; i++)
            sorted[i] = e.tags[__builtin_ctz(mask_bits(ivec_eq(rank[0], ivec_splat(i))))];
        return;
    }
    UNROLL
    for (int64_t v = 0; v < vectors; v++)
        ivec_spill(ranks + v * LANES, rank[v]);
    if (wanted > LANES) {
        UNROLL
        for (int i = 0; i < vectors * LANES; i++)
            sorted[ranks[i]] = e.tags[i];
        return;
    }
    /* This takes more instructions than the scattered stores above, but later loads need not wait
     * for store addresses. That makes a top-8 of 1024 a sixth faster on Zen 3. */
    ivec first = ivec_splat(0);
    UNROLL
    for (int i = 0; i < vectors * LANES; i++)
        first |=
            (ivec)vec_keep(ivec_eq(ivec_splat(ranks[i]), ivec_iota()), (vec)ivec_splat(e.tags[i]));
    ivec_store(sorted, first);
}

/* Sorts up to LEAF entries, in one of only two sizes so that the branch is predictable. Writes the
 * first `wanted` tags, and may overwrite `sorted` up to LEAF. */
static inline void sort_leaf(entries e, int64_t count, int64_t wanted, lane_int *sorted) {
    if (count <= LEAF / 2)
        sort_by_counting(LEAF_VECTORS / 2, e, count, wanted, sorted);
    else
        sort_by_counting(LEAF_VECTORS, e, count, wanted, sorted);
}

/* Stores the `chosen` lanes at `to`, and returns their number. It writes a whole vector, but no
 * more than `room` entries. */
INLINE int append(entries to, int64_t room, mask chosen, ivec keys, ivec tags) {
    vec_store_upto((real *)to.keys, room, (vec)ivec_compress(chosen, keys));
    vec_store_upto((real *)to.tags, room, (vec)ivec_compress(chosen, tags));
    return mask_count(chosen);
}

/* Keeps the entries above `pivot` in `e`, and moves the others to `spare`. Returns how many are
 * above. */
static int64_t partition(entries e, entries spare, int64_t count, lane_int pivot) {
    int64_t above = 0, i = 0;
    for (; i + LANES <= count; i += LANES) {
        const ivec keys = ivec_load(e.keys + i), tags = ivec_load(e.tags + i);
        const mask wins = ivec_gt(keys, ivec_splat(pivot));
        append(entries_from(spare, i - above), LANES, mask_not(wins), keys, tags);
        above += append(entries_from(e, above), LANES, wins, keys, tags);
    }
    if (i < count) {
        const ivec keys = ivec_load(e.keys + i), tags = ivec_load(e.tags + i);
        const mask wins = mask_and(ivec_gt(keys, ivec_splat(pivot)), mask_first(count - i));
        append(entries_from(spare, i - above), count - (i - above), mask_not(wins), keys, tags);
        above += append(entries_from(e, above), count - above, wins, keys, tags);
    }
    return above;
}

INLINE lane_int median_of_three(lane_int a, lane_int b, lane_int c) {
    const lane_int low = a < b ? a : b, high = a < b ? b : a, capped = c < high ? c : high;
    return low > capped ? low : capped;
}

/* Tukey's ninther: the median of three medians of three. */
INLINE lane_int sample_median(const lane_int *keys, int64_t count) {
    const int64_t gap = count / 9;
    lane_int m[3];
    keys += gap / 2;
    UNROLL
    for (int i = 0; i < 3; i++, keys += 3 * gap)
        m[i] = median_of_three(keys[0], keys[gap], keys[2 * gap]);
    return median_of_three(m[0], m[1], m[2]);
}

/* `count` entries whose keys are known to lie in (low, high]. `spare` has room for as many. */
typedef struct segment {
    entries entries, spare;
    int64_t count;
    lane_int low, high;
    /* The levels left with sampled pivots. After those, each pivot halves the range of keys, which
     * bounds the depth. */
    int sampled_levels;
} segment;

// NOLINTNEXTLINE(misc-no-recursion): at most sampled_levels + REAL_BITS deep
static void sort_segment(segment s, int64_t first, int64_t last, lane_int *sorted) {
    while (s.count > LEAF && s.low + 1 < s.high) {
        lane_int pivot = s.sampled_levels-- > 0
                             ? sample_median(s.entries.keys, s.count)
                             : (s.low >> 1) + (s.high >> 1) + (s.low & s.high & 1);
        pivot -= pivot == s.high; /* splits off a run of ties */
        const int64_t above = partition(s.entries, s.spare, s.count, pivot),
                      below = s.count - above;

        /* Each side's spare room is what the other side left free in the other array. */
        const segment winners = {
            s.entries, entries_from(s.spare, below), above, pivot, s.high, s.sampled_levels};
        if (last <= above) {
            s = winners;
            continue;
        }
        if (first < above && above > 0)
            sort_segment(winners, first, above, sorted);
        s = (segment){s.spare,         entries_from(s.entries, above), below, s.low, pivot,
                      s.sampled_levels};
        first -= above, last -= above, sorted += above;
    }
    if (s.count <= LEAF)
        sort_leaf(s.entries, s.count, last, sorted);
    else
        memcpy(sorted, s.entries.tags, (size_t)last * sizeof *sorted);
}

/* Writes the tags of the ranks [first, last) to those places of `sorted`. The other places below
 * last + LEAF may be overwritten, and so are `e` and `spare`. */
INLINE void sort_ranks(entries e, entries spare, int64_t count, int64_t first, int64_t last,
                       lane_int *sorted) {
    if (count <= LEAF) {
        sort_leaf(e, count, last, sorted);
        return;
    }
    const int levels = 64 - __builtin_clzll((unsigned long long)count);
    sort_segment((segment){e, spare, count, KEY_NONE, KEY_NAN, 2 * levels}, first, last, sorted);
}
