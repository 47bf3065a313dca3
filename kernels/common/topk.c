/* Top-k of contiguous rows, and of many short lines at once. */
#include "exported.h"
#include "sort.h"

/* Copies the values at the chosen positions, and the positions, to one line of the outputs. */
INLINE void emit(const topk_tile *t, int64_t line, const lane_int *chosen, int64_t stride) {
    const real *x = (const real *)t->in.data + line * t->in.line_stride;
    real *values = (real *)t->values.data + line * t->values.line_stride;
    const index_plane indices = t->indices;
    const int64_t k = t->k, step = t->in.step, value_step = t->values.step;
    for (int64_t i = 0; i < k; i++)
        memcpy(values + i * value_step, x + chosen[i * stride] * step, sizeof(real));
    if (indices.at.data) {
        for (int64_t i = 0; i < k; i++)
            set_index(indices, line, i, chosen[i * stride]);
    }
}

/* Rows.
 *
 * Only entries above a bar become candidates, and only those are sorted. The first bar comes from
 * one cheap sweep: cut the row into about 2k interleaved groups, and the k-th best of their maxima
 * has at least k entries at or above it, typically 1.4 k. Interleaving makes sorted rows the best
 * case, where a running k-th best would let every entry through. */

typedef struct selection {
    entries candidates, spare;
    lane_int *sorted;
    int64_t k, count, capacity;
    lane_int bar;
    uintptr_t ahead; /* bytes to the next row */
} selection;

INLINE int64_t round_to_cache_line(int64_t n) {
    return (n + CACHE_LINE_REALS - 1) & -(int64_t)CACHE_LINE_REALS;
}

INLINE int64_t group_count(int64_t k) { return round_to_cache_line(2 * k); }

/* Rows up to this long are sorted whole. */
INLINE int64_t candidate_capacity(int64_t k) { return 2 * group_count(k) + LEAF; }

INLINE int64_t array_size(int64_t length, int64_t k) {
    return round_to_cache_line(least(length, candidate_capacity(k)) + LEAF + CACHE_LINE_REALS);
}

static size_t rows_scratch(int64_t length, int64_t k) {
    return 5 * (size_t)array_size(length, k) * sizeof(lane_int);
}

INLINE vec better(bool smallest, vec a, vec b) { return smallest ? vec_min(a, b) : vec_max(a, b); }

/* Needs length >= group_count(k). A group's result is one of its entries, whatever the ISA's maximum
 * makes of a NaN, and that is all that the bound relies on. */
INLINE void raise_bar(bool smallest, selection *s, const real *x, int64_t length) {
    enum { BAND = 8 };
    const int64_t groups = group_count(s->k);
    const entries free = entries_from(s->candidates, s->count);
    real *best = (real *)free.tags;
    const real *so_far = x, *end = x + length;
    for (; end - x >= BAND * groups; x += BAND * groups, so_far = best) {
        for (int64_t g = 0; g < groups; g += LANES) {
            vec v[BAND];
            UNROLL
            for (int i = 0; i < BAND; i++)
                v[i] = vec_load(x + i * groups + g);
            UNROLL
            for (int half = BAND / 2; half > 0; half /= 2) {
                UNROLL
                for (int i = 0; i < half; i++)
                    v[i] = better(smallest, v[i], v[i + half]);
            }
            vec_store(best + g, better(smallest, vec_load(so_far + g), v[0]));
        }
    }
    for (; end - x >= groups; x += groups, so_far = best) {
        for (int64_t g = 0; g < groups; g += LANES)
            vec_store(best + g, better(smallest, vec_load(so_far + g), vec_load(x + g)));
    }
    for (int64_t g = 0; g < groups; g += LANES) {
        const ivec keys = keys_of(vec_load(best + g), smallest);
        ivec_store(free.keys + g, keys);
        ivec_store(free.tags + g, keys);
    }
    sort_ranks(free, s->spare, groups, s->k - 1, s->k, s->sorted);
    if (s->sorted[s->k - 1] > s->bar)
        s->bar = s->sorted[s->k - 1] - 1;
}

INLINE int admit(bool smallest, entries to, vec x, mask live, ivec bar, int64_t position) {
    const ivec keys = keys_of(x, smallest);
    const mask passes = mask_and(live, ivec_gt(keys, bar));
    return append(to, LANES, passes, keys, ivec_iota() + (lane_int)position);
}

/* Admits the entries from `position` on until the candidates are full, and returns how far it got.
 * It first lists the cache lines worth a closer look, without a branch to mispredict. */
INLINE int64_t filter(bool smallest, selection *s, const real *x, int64_t position, int64_t length) {
    enum { BATCH = 128 };
    const vec limit = value_of(s->bar, smallest);
    const ivec bar = ivec_splat(s->bar);
    const entries candidates = s->candidates;
    const int64_t capacity = s->capacity;
    const uintptr_t ahead = s->ahead;
    int64_t count = s->count;

    while (length - position >= CACHE_LINE_REALS) {
        int64_t hits[BATCH], hit_count = 0;
        const int64_t last = least(length, position + (int64_t)BATCH * CACHE_LINE_REALS) - CACHE_LINE_REALS;
        for (; position <= last; position += CACHE_LINE_REALS) {
            prefetch((uintptr_t)(x + position) + ahead);
            mask any = mask_first(0);
            UNROLL
            for (int64_t j = 0; j < CACHE_LINE_VECTORS; j++) {
                const vec v = vec_load(x + position + j * LANES);
                any = mask_or(any, smallest ? vec_not_le(limit, v) : vec_not_le(v, limit));
            }
            hits[hit_count] = position;
            hit_count += mask_any(any);
        }
        for (int64_t h = 0; h < hit_count; h++) {
            UNROLL
            for (int64_t j = 0; j < CACHE_LINE_VECTORS; j++) {
                const int64_t i = hits[h] + j * LANES;
                count += admit(smallest, entries_from(candidates, count), vec_load(x + i),
                               mask_first(LANES), bar, i);
            }
            if (UNLIKELY(count >= capacity)) {
                s->count = count;
                return hits[h] + CACHE_LINE_REALS;
            }
        }
    }
    for (; position < length; position += LANES) {
        const int64_t rest = length - position;
        count += admit(smallest, entries_from(candidates, count),
                       vec_load_upto(x + position, rest, vec_zero()), mask_first(rest), bar, position);
    }
    s->count = count;
    return length;
}

/* Cuts the candidates down to the best k. Later entries have to beat the last of them. */
INLINE void prune(bool smallest, selection *s, const real *x) {
    sort_ranks(s->candidates, s->spare, s->count, 0, s->k, s->sorted);
    for (int64_t i = 0; i < s->k; i++) {
        s->candidates.tags[i] = s->sorted[i];
        s->candidates.keys[i] = key_of(x + s->sorted[i], smallest);
    }
    s->count = s->k;
    s->bar = s->candidates.keys[s->k - 1];
}

INLINE void find_candidates(bool smallest, selection *s, const real *x, int64_t length) {
    /* The stretch that one sweep looks ahead stays in cache, unless k is large. */
    const int64_t stretch = 128 * (s->k > 128 ? s->k : 128);
    s->count = 0;
    s->bar = KEY_NONE;
    for (int64_t position = 0, swept = 0;;) {
        if (position >= swept - group_count(s->k) && length - position > s->capacity) {
            swept = least(position + stretch, length);
            raise_bar(smallest, s, x + position, swept - position);
        }
        position = filter(smallest, s, x, position, length);
        if (position == length)
            return;
        prune(smallest, s, x);
    }
}

INLINE void take_all(bool smallest, selection *s, const real *x, int64_t length) {
    for (int64_t i = 0; i < length; i += LANES) {
        ivec_store(s->candidates.keys + i,
                   keys_of(vec_load_upto(x + i, length - i, vec_zero()), smallest));
        ivec_store(s->candidates.tags + i, ivec_iota() + (lane_int)i);
    }
    s->count = length;
}

INLINE void select_rows(bool smallest, const topk_tile *t, lane_int *scratch) {
    const int64_t size = array_size(t->length, t->k);
    selection s = {.candidates = {scratch, scratch + size},
                   .spare = {scratch + 2 * size, scratch + 3 * size},
                   .sorted = scratch + 4 * size,
                   .k = t->k,
                   .capacity = candidate_capacity(t->k),
                   .ahead = t->length <= 1 << 14 ? (uintptr_t)t->in.line_stride * sizeof(real) : 2048};
    for (int64_t line = 0; line < t->lines; line++) {
        const real *x = (const real *)t->in.data + line * t->in.line_stride;
        if (t->length <= s.capacity)
            take_all(smallest, &s, x, t->length);
        else
            find_candidates(smallest, &s, x, t->length);
        sort_ranks(s.candidates, s.spare, s.count, 0, s.k, s.sorted);
        emit(t, line, s.sorted, 1);
    }
}

static void rows(const topk_tile *t, void *scratch) {
    if (t->smallest)
        select_rows(true, t, scratch);
    else
        select_rows(false, t, scratch);
}

/* Columns: an insertion sort into `places` registers, with one line in each lane. */

INLINE void insert_all(int places, const topk_tile *t, int64_t line, ivec *chosen) {
    const real *x = (const real *)t->in.data + line;
    const int64_t length = t->length, step = t->in.step, width = t->lines - line;
    const bool smallest = t->smallest;
    ivec keys[TOPK_COLUMNS_MAX_K], tags[TOPK_COLUMNS_MAX_K], position = ivec_splat(0);
    UNROLL
    for (int j = 0; j < places; j++) {
        keys[j] = ivec_splat(KEY_NONE);
        tags[j] = position;
    }
    for (int64_t i = 0; i < length; i++, position += 1) {
        const ivec key = keys_of(vec_load_upto(x + i * step, width, vec_zero()), smallest);
        mask beats_this = ivec_gt(key, keys[places - 1]);
        UNROLL
        for (int j = places - 1; j > 0; j--) {
            const mask beats_better = ivec_gt(key, keys[j - 1]);
            keys[j] = REAL_BITS == 32 ? ivec_min(keys[j - 1], ivec_max(key, keys[j]))
                                      : ivec_select(beats_better, keys[j - 1],
                                                    ivec_select(beats_this, key, keys[j]));
            tags[j] = ivec_select(beats_better, tags[j - 1], ivec_select(beats_this, position, tags[j]));
            beats_this = beats_better;
        }
        keys[0] = ivec_max(key, keys[0]);
        tags[0] = ivec_select(beats_this, position, tags[0]);
    }
    UNROLL
    for (int j = 0; j < places; j++)
        chosen[j] = tags[j];
}

static void columns(const topk_tile *t) {
    for (int64_t line = 0; line < t->lines; line += LANES) {
        ivec chosen[TOPK_COLUMNS_MAX_K];
        switch (t->k) {
        case 1: insert_all(1, t, line, chosen); break;
        case 2: insert_all(2, t, line, chosen); break;
        case 3:
        case 4: insert_all(4, t, line, chosen); break;
        case 5:
        case 6: insert_all(6, t, line, chosen); break;
        default: insert_all(TOPK_COLUMNS_MAX_K, t, line, chosen);
        }
        for (int64_t lane = 0; lane < least(t->lines - line, LANES); lane++)
            emit(t, line + lane, (const lane_int *)chosen + lane, LANES);
    }
}

const topk_kernels EXPORTED(topk) = {rows_scratch, rows, columns};
