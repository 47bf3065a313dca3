/* Top-k, by a threshold and a sort for contiguous rows, and by insertion for many short lines at
 * once. Values are compared by the keys of key.h. */
#include "exported.h"
#include "kernels/half_scalars.h"
#include "preconditions.h"
#include "topk/sort.h"

INLINE const real *row_of(const topk_tile *t, int64_t line) {
    return (const real *)t->in.data + line * t->in.line_stride;
}

/* Copies the values at the chosen positions, and the positions, to one line of the outputs. */
INLINE void emit(const topk_tile *t, int64_t line, const lane_int *chosen, int64_t stride) {
    const real *x = row_of(t, line);
    real *values = (real *)t->values.data + line * t->values.line_stride;
    const index_plane indices = t->indices;
    const int64_t k = t->k, step = t->in.step, value_step = t->values.step;
    if (value_step == 1 && indices.at.data && indices.wide && indices.at.step == 1) {
        int64_t *positions = (int64_t *)indices.at.data + line * indices.at.line_stride;
        for (int64_t i = 0; i < k; i++) {
            const int64_t position = positions[i] = chosen[i * stride];
            memcpy(values + i, x + position * step, sizeof(real));
        }
        return;
    }
    for (int64_t i = 0; i < k; i++) {
        const int64_t position = chosen[i * stride];
        memcpy(values + i * value_step, x + position * step, sizeof(real));
        if (indices.at.data)
            set_index(indices, line, i, position);
    }
}

/* Rows
 *
 * Only the entries that beat a threshold become candidates, and only those are sorted. The first
 * threshold comes from one cheap sweep. Split the row into about 2k interleaved groups: the k-th
 * best of their maxima is reached by at least k entries, and typically by 1.4 k. Interleaving makes
 * a sorted row the best case, whereas a running k-th best would let all its entries through.
 */

typedef struct selection {
    entries candidates, spare;
    lane_int *sorted;
    int64_t k, count, capacity;
    lane_int threshold;
    uintptr_t ahead; /* how far ahead to prefetch, in bytes */
} selection;

INLINE int64_t round_to_cache_line(int64_t n) {
    return (n + CACHE_LINE_REALS - 1) & -(int64_t)CACHE_LINE_REALS;
}

INLINE int64_t group_count(int64_t k) { return round_to_cache_line(2 * k); }

/* The candidates are cut back to k when there are this many. Rows up to this length are sorted
 * whole. */
INLINE int64_t candidate_capacity(int64_t k) { return 2 * group_count(k) + LEAF; }

INLINE int64_t array_size(int64_t length, int64_t k) {
    const int64_t most = candidate_capacity(k), swept = length > most ? group_count(k) : 0;
    return round_to_cache_line(least(length, most) + swept + LEAF + 2 * CACHE_LINE_REALS);
}

static size_t rows_scratch(int64_t length, int64_t k) {
    assert(length >= 0 && k >= 0);
    return 5 * (size_t)array_size(length, k) * sizeof(lane_int);
}

INLINE vec better(bool smallest, vec a, vec b) { return smallest ? vec_min(a, b) : vec_max(a, b); }

/* A lower bound on the k-th best key: at least k entries have this key or a better one. */
typedef struct bound {
    lane_int key;
    bool has_ties; /* several groups have this key, so probably very many entries do */
} bound;

enum { FEW_GROUPS = 16, FEW_VECTORS = FEW_GROUPS / LANES };

/* The bound from FEW_GROUPS `keys`. The k-th best key is the worst one that fewer than k others
 * beat. That needs no sort, whose scattered stores would hold up the loads that follow. */
static inline bound bound_of_few(const lane_int *keys, int64_t k) {
    ivec own[FEW_VECTORS], beaten_by[FEW_VECTORS] = {0}, worst = ivec_splat(KEY_NAN);
    UNROLL
    for (int64_t v = 0; v < FEW_VECTORS; v++)
        own[v] = ivec_load(keys + v * LANES);
    UNROLL
    for (int i = 0; i < FEW_GROUPS; i++) {
        UNROLL
        for (int v = 0; v < FEW_VECTORS; v++)
            beaten_by[v] = ivec_increment(ivec_gt(ivec_splat(keys[i]), own[v]), beaten_by[v]);
    }
    unsigned last_place = 0;
    UNROLL
    for (int v = 0; v < FEW_VECTORS; v++)
        last_place |= mask_bits(ivec_eq(beaten_by[v], ivec_splat((lane_int)k - 1))) << v * LANES;
    if (last_place) /* some key is beaten exactly k - 1 times, unless a tie spans place k */
        return (bound){keys[__builtin_ctz(last_place)], last_place & (last_place - 1)};

    int contenders = 0;
    UNROLL
    for (int v = 0; v < FEW_VECTORS; v++) {
        const mask contends = ivec_gt(ivec_splat((lane_int)k), beaten_by[v]);
        worst = ivec_select(contends, ivec_min(worst, own[v]), worst);
        contenders += mask_count(contends);
    }
    lane_int key = worst[0];
    UNROLL
    for (int i = 1; i < LANES; i++)
        key = worst[i] < key ? worst[i] : key;
    return (bound){key, contenders > k};
}

/* The bound from the maxima of `groups` interleaved groups of x. Needs length >= groups + skew.
 * After each round of the groups, `skew` entries are left out, which shifts the groups against a
 * periodic mask. Whatever the ISA's maximum makes of a NaN, a group's result is one of its entries,
 * and that is all that the bound relies on. */
INLINE bound sweep(bool smallest, const selection *s, const real *x, int64_t length, int64_t groups,
                   int skew) {
    enum { BAND = 8 };
    const int64_t pitch = groups + skew;
    const entries free = entries_from(s->candidates, s->count);
    real few[FEW_GROUPS]; /* a local array can stay in registers */
    real *best = groups == FEW_GROUPS ? few : (real *)free.tags;
    const real *so_far = x, *end = x + length;
    for (; end - x >= BAND * pitch; x += BAND * pitch, so_far = best) {
        UNROLL_BY(2)
        for (int64_t g = 0; g < groups; g += LANES) {
            vec v[BAND];
            UNROLL
            for (int i = 0; i < BAND; i++)
                v[i] = vec_load(x + i * pitch + g);
            UNROLL
            for (int half = BAND / 2; half > 0; half /= 2) {
                UNROLL
                for (int i = 0; i < half; i++)
                    v[i] = better(smallest, v[i], v[i + half]);
            }
            vec_store(best + g, better(smallest, vec_load(so_far + g), v[0]));
        }
    }
    for (; end - x >= pitch; x += pitch, so_far = best) {
        for (int64_t g = 0; g < groups; g += LANES)
            vec_store(best + g, better(smallest, vec_load(so_far + g), vec_load(x + g)));
    }
    for (int64_t g = 0; g < groups; g += LANES) {
        const ivec keys = keys_of(vec_load(best + g), smallest);
        ivec_store(free.keys + g, keys);
        ivec_store(free.tags + g, keys);
    }
    if (groups == FEW_GROUPS) {
        __asm__("" : "+m"(*(lane_int(*)[FEW_GROUPS])free.keys)); /* as in ivec_spill() */
        return bound_of_few(free.keys, s->k);
    }
    sort_ranks(free, s->spare, groups, s->k - 1, s->k + 1, s->sorted);
    return (bound){s->sorted[s->k - 1], s->sorted[s->k - 1] == s->sorted[s->k]};
}

/* Whether x beats the threshold. For the largest k, `limit` is the threshold's value, and a NaN
 * beats it. For the smallest k, `limit` is the next better value, and x passes if x <= limit. */
INLINE mask beats(bool smallest, vec x, vec limit) {
    return smallest ? mask_not(vec_not_le(x, limit)) : vec_not_le(x, limit);
}

/* Stores the positions of the lanes that pass at `to`, and returns their number. */
INLINE int admit(lane_int *to, mask passes, int64_t position) {
    ivec_store(to, ivec_compress(passes, ivec_iota()) + (lane_int)position);
    return mask_count(passes);
}

/* Admits the entries that pass in the cache line at x + first, and returns the new end of the
 * candidates. `sparse` says that mostly one entry passes: finding its bit is then half the work of
 * compressing several vectors. */
INLINE lane_int *admit_cache_line(bool smallest, bool sparse, lane_int *to, const real *x,
                                  int64_t first, vec limit) {
    unsigned bits = 0;
    UNROLL
    for (int64_t j = 0; j < CACHE_LINE_REALS; j += LANES) {
        const mask passes = beats(smallest, vec_load(x + first + j), limit);
        if (sparse)
            bits |= mask_bits(passes) << j;
        else
            to += admit(to, passes, first + j);
    }
    for (; bits; bits &= bits - 1)
        *to++ = (lane_int)first + __builtin_ctz(bits);
    return to;
}

/* A bit for each of up to 32 cache lines: whether any of its entries beats `limit`. */
INLINE uint64_t lines_that_pass(bool smallest, const real *from, int64_t lines, vec limit,
                                uintptr_t ahead) {
    const real *x = from + lines * CACHE_LINE_REALS;
    ahead += (uintptr_t)x;
    __asm__("" : "+r"(ahead)); /* a pointer of its own, which saves an addition for each line */
#ifdef HAS_SHIFT_IN
    uint64_t failed = UINT64_MAX;
    UNROLL_BY(8)
    for (int64_t i = 0; i < lines; i++) {
        prefetch(ahead -= 64);
        failed = shift_in_all_le(failed, smallest, vec_load(x -= LANES), limit);
    }
    return ~failed;
#else
    uvec seen = {0};
    UNROLL_BY(8)
    for (int64_t i = 0; i < lines; i++) {
        x -= CACHE_LINE_REALS;
        prefetch(ahead -= 64);
        mask any = beats(smallest, vec_load(x), limit);
        UNROLL
        for (int64_t j = LANES; j < CACHE_LINE_REALS; j += LANES)
            any = mask_or(any, beats(smallest, vec_load(x + j), limit));
        seen = (uvec)ivec_increment(any, (ivec)(seen + seen));
    }
    lane_uint lanes[LANES], bits = 0;
    ivec_spill((lane_int *)lanes, (ivec)seen);
    UNROLL
    for (int i = 0; i < LANES; i++)
        bits |= lanes[i];
    return bits;
#endif
}

/* Admits the entries from `position` on that beat the threshold, until the candidates are full.
 * Returns the position reached. It first marks the cache lines that hold any such entry, which
 * takes no branch to mispredict. */
INLINE int64_t filter_as(bool smallest, bool sparse, selection *s, const real *x, int64_t position,
                         int64_t length) {
    const vec limit = value_of(s->threshold + smallest, smallest);
    lane_int *const tags = s->candidates.tags, *const full = tags + s->capacity;
    lane_int *to = tags + s->count;

    while (length - position >= CACHE_LINE_REALS) {
        const int64_t start = position;
        uint64_t hits = 0;
        for (int done = 0; done < 64 && length - position >= CACHE_LINE_REALS; done += 32) {
            const int64_t lines = least((length - position) / CACHE_LINE_REALS, 32);
            hits |= (lines == 32 && !FAVOURS_SIZE
                         ? lines_that_pass(smallest, x + position, 32, limit, s->ahead)
                         : lines_that_pass(smallest, x + position, lines, limit, s->ahead))
                    << done;
            position += lines * CACHE_LINE_REALS;
        }
        for (; hits; hits &= hits - 1) {
            const int64_t first = start + __builtin_ctzll(hits) * CACHE_LINE_REALS;
            to = admit_cache_line(smallest, sparse, to, x, first, limit);
            if (UNLIKELY(to >= full)) {
                s->count = to - tags;
                return first + CACHE_LINE_REALS;
            }
        }
    }
    for (; position < length; position += LANES) {
        const mask passes =
            beats(smallest, vec_load_upto(x + position, length - position, limit), limit);
        to += admit(to, mask_and(passes, mask_first(length - position)), position);
    }
    s->count = to - tags;
    return length;
}

INLINE int64_t filter(bool smallest, selection *s, const real *x, int64_t position,
                      int64_t length) {
    return CACHE_LINE_VECTORS > 1 && length >= 6 * CACHE_LINE_REALS * s->k
               ? filter_as(smallest, true, s, x, position, length)
               : filter_as(smallest, false, s, x, position, length);
}

/* Admits the first k entries that have exactly this key, or a few more. */
INLINE void admit_ties(bool smallest, selection *s, const real *x, int64_t length, lane_int key) {
    for (int64_t i = 0; i < length && s->count < s->k; i += LANES) {
        const ivec keys = keys_of(vec_load_upto(x + i, length - i, vec_zero()), smallest);
        const mask tied = mask_and(ivec_eq(keys, ivec_splat(key)), mask_first(length - i));
        s->count += admit(s->candidates.tags + s->count, tied, i);
    }
}

/* Loads the candidates' keys: until now they have only positions, in their tags. */
INLINE void fetch_keys(bool smallest, const selection *s, const real *x) {
    const entries c = s->candidates;
    /* A minimum makes the loop's length predictable. */
    const int64_t count = s->count > LEAF / 2 ? s->count : LEAF / 2;
    UNROLL
    for (int64_t i = 0; i < LEAF / 2; i += LANES)
        ivec_store(c.tags + s->count + i, ivec_splat(0));
    for (int64_t i = 0; i < count; i += LANES)
        ivec_store(c.keys + i, keys_of(vec_gather(x, c.tags + i), smallest));
}

/* Cuts the candidates down to the best k, of which the last becomes the threshold. */
INLINE void prune(bool smallest, selection *s, const real *x) {
    fetch_keys(smallest, s, x);
    sort_ranks(s->candidates, s->spare, s->count, 0, s->k, s->sorted);
    memcpy(s->candidates.tags, s->sorted, (size_t)s->k * sizeof(lane_int));
    s->count = s->k;
    s->threshold = key_of(x + s->sorted[s->k - 1], smallest);
}

/* How many of the `rest` of a row's entries one sweep reads. They stay in cache for the filter,
 * unless k is large. */
INLINE int64_t stretch(const selection *s, int64_t rest) {
    return least(128 * (s->k > 128 ? s->k : 128), rest);
}

/* FEW_GROUPS, which serves small k, is passed as a constant, so that its sweep needs no address
 * arithmetic. */
INLINE bound first_bound(bool smallest, const selection *s, const real *x, int64_t length) {
    const int64_t groups = group_count(s->k);
    return groups == FEW_GROUPS && !FAVOURS_SIZE
               ? sweep(smallest, s, x, stretch(s, length), FEW_GROUPS, 0)
               : sweep(smallest, s, x, stretch(s, length), groups, 0);
}

INLINE void find_candidates(bool smallest, selection *s, const real *x, int64_t length,
                            bound first) {
    int64_t position = 0, swept = 0;
    s->threshold = first.key - !first.has_ties;
    if (first.has_ties) /* as with the -inf of a masked row: admit only k of the ties */
        admit_ties(smallest, s, x, stretch(s, length), first.key);
    while (s->threshold != KEY_NAN &&
           (position = filter(smallest, s, x, position, length)) < length) {
        prune(smallest, s, x);
        /* The threshold was too low: the row may be rising, or a mask with an even period may have
         * emptied most groups. So sweep ahead again, with a skew. */
        if (position >= swept - group_count(s->k) && length - position > s->capacity) {
            swept = position + stretch(s, length - position);
            const lane_int threshold =
                sweep(smallest, s, x + position, swept - position, group_count(s->k), 1).key - 1;
            s->threshold = threshold > s->threshold ? threshold : s->threshold;
        }
    }
    fetch_keys(smallest, s, x);
}

INLINE void take_all(bool smallest, selection *s, const real *x, int64_t length) {
    for (int64_t i = 0; i < length; i += LANES) {
        ivec_store(s->candidates.keys + i,
                   keys_of(vec_load_upto(x + i, length - i, vec_zero()), smallest));
        ivec_store(s->candidates.tags + i, ivec_iota() + (lane_int)i);
    }
    s->count = length;
}

INLINE void select_rows(bool smallest, const topk_tile *t, void *memory) {
    lane_int *scratch = memory;
    const int64_t size = array_size(t->length, t->k);
    selection s = {.candidates = {scratch, scratch + size},
                   .spare = {scratch + 2 * size, scratch + 3 * size},
                   .sorted = scratch + 4 * size,
                   .k = t->k,
                   .capacity = candidate_capacity(t->k),
                   .ahead = t->length <= 1 << 12 ? 2 * (uintptr_t)t->in.line_stride * sizeof(real)
                                                 : 2048};
    const bool filters = t->length > s.capacity;
    bound first = {0};
    for (int64_t line = -1; line < t->lines; line++) {
        s.count = 0;
        if (line >= 0 && filters)
            find_candidates(smallest, &s, row_of(t, line), t->length, first);
        else if (line >= 0)
            take_all(smallest, &s, row_of(t, line), t->length);
        /* The next row's sweep comes before this row's sort, so that neither that sort nor the next
         * row's filter has to wait for its input. */
        if (filters && line + 1 < t->lines)
            first = first_bound(smallest, &s, row_of(t, line + 1), t->length);
        if (line < 0)
            continue;
        sort_ranks(s.candidates, s.spare, s.count, 0, s.k, s.sorted);
        emit(t, line, s.sorted, 1);
    }
}

static void rows(const topk_tile *t, void *scratch) {
    assert(t->k >= 1 && t->k <= t->length && t->length <= INT32_MAX - 64);
    assert(is_contiguous(t->in.step, t->length));
    if (t->smallest)
        select_rows(true, t, scratch);
    else
        select_rows(false, t, scratch);
}

/* Columns: an insertion sort that keeps the best `places` entries in registers, with one line in
 * each lane. */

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
            tags[j] =
                ivec_select(beats_better, tags[j - 1], ivec_select(beats_this, position, tags[j]));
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
    assert(t->k >= 1 && t->k <= t->length && t->length <= INT32_MAX - 64);
    assert(t->k <= TOPK_COLUMNS_MAX_K && is_contiguous(t->in.line_stride, t->lines));
    for (int64_t line = 0; line < t->lines; line += LANES) {
        ivec chosen[TOPK_COLUMNS_MAX_K];
        switch (t->k) {
        case 1: insert_all(1, t, line, chosen); break;
        case 2: insert_all(2, t, line, chosen); break;
        case 3:
        case 4: insert_all(4, t, line, chosen); break;
        case 5:
        case 6: insert_all(6, t, line, chosen); break;
        case 7:
        case 8: insert_all(8, t, line, chosen); break;
        case 9:
        case 10: insert_all(10, t, line, chosen); break;
        default: insert_all(TOPK_COLUMNS_MAX_K, t, line, chosen);
        }
        for (int64_t lane = 0; lane < least(t->lines - line, LANES); lane++)
            emit(t, line + lane, (const lane_int *)chosen + lane, LANES);
    }
}

/* 16-bit floats are compared as integers, in a loop that compilers vectorise. As unsigned numbers
 * they come in the order +0 ... +inf, NaNs, -0 ... -inf, NaNs. A NaN is the best of the largest and
 * the worst of the smallest, for which `shift` wraps the negative NaNs around to the front. */
static void best_of_chunks(half_format format, bool smallest, uint16_t *best, const uint16_t *x,
                           int64_t chunks) {
    assert(chunks >= 0);
    const int minus_infinity =
        HALF_SIGN | (format == BFLOAT16 ? BFLOAT16_INFINITY : FLOAT16_INFINITY);
    const uint16_t shift = (uint16_t)(smallest ? UINT16_MAX - minus_infinity : 0);
    for (int64_t chunk = 0; chunk < chunks; chunk++, x += TOPK_CHUNK) {
        uint16_t first = UINT16_MAX, last = 0;
        int16_t highest = INT16_MIN;
        UNROLL
        for (uintptr_t ahead = 0; ahead < TOPK_CHUNK * sizeof *x; ahead += 64)
            prefetch((uintptr_t)x + 2048 + ahead);
        for (int i = 0; i < TOPK_CHUNK; i++) {
            const uint16_t shifted = (uint16_t)(x[i] + shift);
            first = x[i] < first ? x[i] : first;
            last = shifted > last ? shifted : last;
            highest = (int16_t)((int16_t)x[i] > highest ? (int16_t)x[i] : highest);
        }
        if (smallest)
            best[chunk] = last >= HALF_SIGN + shift ? (uint16_t)(last - shift) : first;
        else
            best[chunk] = last > minus_infinity ? last : highest >= 0 ? (uint16_t)highest : first;
    }
}

const topk_kernels EXPORTED(topk) = {rows_scratch, rows, columns,
                                     REAL_BITS == 32 ? best_of_chunks : NULL};
