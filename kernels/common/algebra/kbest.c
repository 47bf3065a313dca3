/* The dot product of the k-best semiring: the k best sums a[i] + b[j] over all positions of a line.
 *
 * If both lists are sorted, the pair of the ranks i and j loses to (i + 1)(j + 1) - 1 other pairs,
 * so only about k ln k pairs can be among the best k. A list is *regular* if it is sorted and holds
 * no NaN or +inf. Where a list is not, all pairs are tried.
 */
#include "exported.h"
#include "preconditions.h"
#include "simd/state.h"

enum { SHORT_LIST = 32, WIDTH = 64, VECTORS = WIDTH / LANES };

INLINE bool is_widened(list_storage s) { return REAL_BITS == 32 && s.widened; }

INLINE int stored_size(list_storage s) { return is_widened(s) ? 2 : sizeof(real); }

/* The lists at one position, from `line` on. The plane's step runs along a list. */
INLINE plane lists_at(planes p, list_storage s, int64_t line, int64_t position) {
    const int64_t offset = line * p.first.line_stride + position * p.first.step;
    return (plane){(char *)p.first.data + offset * stored_size(s), p.first.line_stride, p.stride};
}

INLINE series read_list(planes p, list_storage s, int64_t line, int64_t position) {
    const plane list = lists_at(p, s, line, position);
    if (!is_widened(s))
        return (series){list.data, list.step};
    EXPORTED(halves).widen(s.format, &(plane){s.widened, 0, 1}, &list, 1, p.count);
    return (series){s.widened, 1};
}

INLINE plane lines_from(plane p, int64_t line) {
    return (plane){line_of(p, line).data, p.line_stride, p.step};
}

/* The general method, one line at a time. Sums that beat the threshold, the k-th best so far, are
 * collected in a shortlist. When that is full, top-k cuts it back to k. Sums that tie stay in the
 * order of their numbers, which kbest_tile defines. */

typedef struct shortlist {
    real *values, *spare_values;
    int64_t *numbers, *spare_numbers;
    int64_t count, room, k;
    real threshold;
    void *topk_scratch;
} shortlist;

INLINE int64_t room_for(int64_t k) { return (2 * k + 128) & -64; }

/* Keeps the best k of the shortlist, sorted, and raises the threshold. */
static void prune(shortlist *s) {
    const int64_t kept = least(s->count, s->k);
    if (kept == 0)
        return;
    const topk_tile t = {{s->values, 0, 1},
                         1,
                         s->count,
                         kept,
                         false,
                         {s->spare_values, 0, 1},
                         {{s->spare_numbers, 0, 1}, true}};
    EXPORTED(topk).rows(&t, s->topk_scratch);
    for (int64_t i = 0; i < kept; i++)
        s->spare_numbers[i] = s->numbers[s->spare_numbers[i]];
    *s = (shortlist){s->spare_values,
                     s->values,
                     s->spare_numbers,
                     s->numbers,
                     kept,
                     s->room,
                     s->k,
                     kept == s->k ? s->spare_values[kept - 1] : s->threshold,
                     s->topk_scratch};
}

static bool is_regular(const real *list, int64_t stride, int64_t count) {
    bool regular = true;
    real before = REAL_MAX;
    for (int64_t i = 0; i < count; i++) {
        regular &= list[i * stride] <= before;
        before = list[i * stride];
    }
    return regular;
}

static void offer_pairs(shortlist *s, const kbest_tile *t, int64_t line, int64_t position) {
    const series left = read_list(t->a, t->stored[0], line, position),
                 right = read_list(t->b, t->stored[1], line, position);
    const real *a = left.data, *b = right.data;
    const bool regular =
        is_regular(a, left.stride, t->a.count) && is_regular(b, right.stride, t->b.count);
    for (int64_t i = 0; i < t->a.count && !isnan(s->threshold); i++) {
        int64_t j = 0;
        for (; j < t->b.count && (!regular || (i + 1) * (j + 1) <= s->k); j++) {
            const real sum = (a[i * left.stride] + 0) + b[j * right.stride];
            if (sum <= s->threshold && regular)
                break;
            if (sum <= s->threshold)
                continue;
            s->values[s->count] = isnan(sum) ? NAN : sum;
            s->numbers[s->count++] = (position * t->a.count + i) * t->b.count + j;
            if (s->count == s->room)
                prune(s);
        }
        if (j == 0)
            break;
    }
}

/* Ranks one line, and writes to the line `slot` of `best` and `where`. Either may be absent. */
static void rank_line(const kbest_tile *t, int64_t line, plane best, index_plane where,
                      int64_t slot, void *scratch) {
    const int64_t room = room_for(t->k);
    int64_t *numbers = scratch;
    real *values = (real *)(numbers + 2 * room);
    shortlist s = {values, values + room, numbers,   numbers + room,   0,
                   room,   t->k,          -REAL_INF, values + 2 * room};
    for (int64_t position = 0; position < t->length; position++)
        offer_pairs(&s, t, line, position);
    prune(&s);
    for (int64_t i = 0; i < t->k; i++) {
        if (best.data)
            ((real *)line_of(best, slot).data)[i * best.step] =
                i < s.count ? s.values[i] : -REAL_INF;
        if (where.at.data)
            set_index(where, slot, i, i < s.count ? s.numbers[i] : -1);
    }
}

/* The method for short lists: an insertion sort with one line in each lane, WIDTH lines at a time.
 * The pair (i, j) is inserted from place (i + 1)(j + 1) - 1, the best that it can reach. Irregular
 * lines are then done again by rank_line(). */

typedef struct lane_lists {
    vec a[SHORT_LIST][VECTORS], b[SHORT_LIST][VECTORS], best[SHORT_LIST][VECTORS];
    ivec numbers[SHORT_LIST][VECTORS];
} lane_lists;

INLINE mask find_irregular(vec (*list)[VECTORS], int64_t v, int64_t count) {
    mask found = mask_first(0);
    vec before = vec_splat(REAL_MAX);
    for (int64_t i = 0; i < count; before = list[i++][v])
        found = mask_or(found, vec_not_le(list[i][v], before));
    return found;
}

INLINE void insert(bool numbered, lane_lists *o, int64_t v, int64_t place, int64_t k, vec sum,
                   int64_t number) {
    vec pushed = sum;
    ivec pushed_number = ivec_splat((lane_int)number);
    for (; place < k; place++) {
        const vec old = o->best[place][v];
        o->best[place][v] = vec_max(old, pushed);
        pushed = vec_min(old, sum);
        if (numbered) {
            const mask moves = vec_lt(old, sum);
            const ivec old_number = o->numbers[place][v];
            o->numbers[place][v] = ivec_select(moves, pushed_number, old_number);
            pushed_number = ivec_select(moves, old_number, ivec_splat((lane_int)number));
        }
    }
}

/* Starts the ranking with the pairs (0, j) of the first position, which are sorted already. */
INLINE void begin_ranking(bool numbered, const kbest_tile *t, lane_lists *o, int64_t v) {
    for (int64_t j = 0; j < t->k; j++) {
        const vec sum = j < t->b.count ? (o->a[0][v] + 0) + o->b[j][v] : vec_splat(-REAL_INF);
        o->best[j][v] = sum;
        if (numbered)
            o->numbers[j][v] = ivec_select(vec_eq(sum, vec_splat(-REAL_INF)), ivec_splat(-1),
                                           ivec_splat((lane_int)j));
    }
}

INLINE void insert_pairs(bool numbered, const kbest_tile *t, lane_lists *o, int64_t v,
                         int64_t position) {
    const int64_t k = t->k;
    if (position == 0)
        begin_ranking(numbered, t, o, v);
    for (int64_t i = position == 0; i < least(t->a.count, k); i++) {
        /* Adding 0 keeps a sum from being -0, on which the ISAs' maxima differ. */
        const vec first = o->a[i][v] + 0;
        for (int64_t j = 0, place = i; j < t->b.count && place < k; j++, place += i + 1) {
            const vec sum = first + o->b[j][v];
            /* At the first position, this branch would be too hard to predict. */
            if (position > 0 && !mask_any(vec_lt(o->best[k - 1][v], sum)))
                break;
            insert(numbered, o, v, place, k, sum, (position * t->a.count + i) * t->b.count + j);
        }
    }
}

static void load_lists(vec (*to)[VECTORS], planes from, list_storage s, int64_t line, int64_t lines,
                       int64_t position) {
    const plane target = {to, 1, WIDTH}, lists = lists_at(from, s, line, position);
    if (is_widened(s))
        EXPORTED(halves).widen(s.format, &target, &lists, lines, from.count);
    else
        EXPORTED(copy).copy(&target, &lists, lines, from.count);
}

/* Lists that lie one after another are copied in bursts, which the CPU does not fetch ahead for.
 * This fetches LANES of them, WIDTH lines on from `line`. `size` is the bytes of an entry. */
INLINE void prefetch_lists(plane lists, int64_t size, int64_t line) {
    if (!lists.data || lists.step != 1 || lists.line_stride > SHORT_LIST)
        return;
    const int64_t bytes = lists.line_stride * size;
    for (int64_t at = 0; at < LANES * bytes; at += CACHE_LINE_REALS * (int)sizeof(real))
        prefetch((uintptr_t)lists.data + (uintptr_t)((line + WIDTH) * bytes + at));
}

INLINE void rank_lanes(bool numbered, const kbest_tile *t, lane_lists *o, int64_t line,
                       int64_t lines) {
    uint64_t irregular = 0;
    for (int64_t position = 0; position < t->length; position++) {
        load_lists(o->a, t->a, t->stored[0], line, lines, position);
        load_lists(o->b, t->b, t->stored[1], line, lines, position);
        for (int64_t v = 0; v * LANES < lines; v++) {
            const mask found =
                mask_or(find_irregular(o->a, v, t->a.count), find_irregular(o->b, v, t->b.count));
            irregular |= (uint64_t)mask_bits(mask_and(found, mask_first(lines - v * LANES)))
                         << v * LANES;
            for (int n = 0; n < 2; n++)
                prefetch_lists(lists_at(n ? t->b : t->a, t->stored[n], 0, position),
                               stored_size(t->stored[n]), line + v * LANES);
            prefetch_lists(t->values, sizeof(real), line + v * LANES);
            insert_pairs(numbered, t, o, v, position);
        }
    }
    const plane best = {o->best, 1, WIDTH};
    for (; irregular; irregular &= irregular - 1) {
        const int slot = __builtin_ctzll(irregular);
        rank_line(t, line + slot, best, (index_plane){{o->numbers, 1, WIDTH}, REAL_BITS == 64},
                  slot, o + 1);
    }
    if (t->values.data) {
        const plane values = lines_from(t->values, line);
        EXPORTED(copy).copy(&values, &best, lines, t->k);
    }
    for (int64_t place = 0; numbered && place < t->k; place++) {
        for (int64_t i = 0; i < lines; i++)
            set_index(t->where, line + i, place, ((const lane_int *)o->numbers[place])[i]);
    }
}

INLINE bool is_short(int64_t count) { return count >= 1 && count <= SHORT_LIST; }

static void dot(const kbest_tile *shared, void *scratch) {
    assert(shared->k >= 0 && shared->a.count >= 0 && shared->b.count >= 0);
    assert(is_vector_aligned(scratch));
    const kbest_tile t = *shared;
    const bool in_lanes = is_short(t.k) && is_short(t.a.count) && is_short(t.b.count) &&
                          t.length >= 1 && t.length <= INT32_MAX / (SHORT_LIST * SHORT_LIST);
    for (int64_t line = 0, lines; line < t.lines; line += lines) {
        lines = in_lanes ? least(WIDTH, t.lines - line) : 1;
        if (lines == 1)
            rank_line(shared, line, t.values, t.where, line, scratch);
        else if (t.where.at.data)
            rank_lanes(true, &t, scratch, line, lines);
        else
            rank_lanes(false, &t, scratch, line, lines);
    }
}

static size_t scratch_bytes(int64_t k) {
    assert(k >= 0);
    return sizeof(lane_lists) + 2 * (size_t)room_for(k) * (sizeof(real) + sizeof(int64_t)) +
           EXPORTED(topk).rows_scratch(room_for(k), k);
}

const kbest_kernels EXPORTED(kbest) = {scratch_bytes, dot};
