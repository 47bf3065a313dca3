/* The k best entries of several sorted lists. There are three methods: a tournament for any one
 * line, a merge with one line in each lane, and a merge path for two short lists. */
#include "preconditions.h"
#include "topk/lists.h"

/* Merging one line */

INLINE void put_index(index_plane to, int64_t line, int64_t place, int64_t index) {
    if (to.at.data)
        set_index(to, line, place, index);
}

INLINE real *value_slot(const merge_tile *t, int64_t line, int64_t place) {
    return (real *)t->values.data + line * t->values.line_stride + place * t->values.step;
}

static void pad(const merge_tile *t, int64_t line, int64_t place) {
    for (; place < t->k; place++) {
        *value_slot(t, line, place) = padding_value(t->smallest);
        put_index(t->out_ids, line, place, -1);
        put_index(t->where, line, place, -1);
    }
}

/* A list's head in the tournament: its key in the high half, and INT32_MAX - list in the low half,
 * so that the earlier list wins a tie. */
__extension__ typedef BY_PRECISION(int64_t, __int128) contender;
#define KEY_UNIT ((contender)1 << REAL_BITS)

INLINE contender contender_at(const merge_tile *t, int64_t line, int64_t list, int64_t rank) {
    return key_at(t, line, list, rank) * KEY_UNIT + (INT32_MAX - list);
}

static size_t scratch(int64_t lists) {
    assert(lists >= 0 && lists <= INT32_MAX);
    return (size_t)lists * (3 * sizeof(contender) + sizeof(int64_t));
}

/* A tree of losers (Knuth's tournament): node i has the children 2i and 2i + 1, and list j is the
 * leaf lists + j. */
static void merge_line(const merge_tile *shared, int64_t line, void *scratch) {
    const merge_tile t = *shared;
    contender *losers = scratch, *winners = losers + t.lists;
    int64_t *ranks = (int64_t *)(winners + 2 * t.lists);
    for (int64_t list = 0; list < t.lists; list++) {
        winners[t.lists + list] = contender_at(&t, line, list, 0);
        ranks[list] = 0;
    }
    for (int64_t node = t.lists - 1; node > 0; node--) {
        const contender a = winners[2 * node], b = winners[2 * node + 1];
        winners[node] = a > b ? a : b;
        losers[node] = a > b ? b : a;
    }

    contender best = t.lists ? winners[1] : KEY_NONE * KEY_UNIT;
    int64_t place = 0;
    for (; place < t.k && best >= (KEY_NONE + 1) * KEY_UNIT; place++) {
        const int64_t list = INT32_MAX - (int64_t)(best & INT32_MAX), rank = ranks[list]++;
        memcpy(value_slot(&t, line, place), list_of(&t, line, list) + rank * t.in.step,
               sizeof(real));
        put_index(t.out_ids, line, place, id_at(&t, line, list, rank));
        put_index(t.where, line, place, list * t.length + rank);

        best = contender_at(&t, line, list, rank + 1);
        for (int64_t node = (t.lists + list) >> 1; node > 0; node >>= 1) {
            const contender rival = losers[node],
                            swap = (best ^ rival) & -(contender)(rival > best);
            losers[node] = rival ^ swap;
            best ^= swap;
        }
    }
    pad(shared, line, place);
}

/* Merging one line in each lane. A list's head is a key and an offset, which is the same in the
 * values and in the ids. Ids are not looked at during the merge, so an id of -1 does not end its
 * list: a line in which such an entry was picked is done again by merge_line(). */

enum { MOST_LISTS = 48, ENDED = INT32_MIN };

/* A round, which picks one entry, waits some 40 cycles for its gather. So two vectors of lines take
 * turns. */
enum { LINE_VECTORS = 2, WIDTH = LINE_VECTORS * LANES };

typedef struct heads {
    ivec key[MOST_LISTS], offset[MOST_LISTS], end[MOST_LISTS];
} heads;

static bool suits_lanes(const merge_tile *t) {
    const plane ids = t->ids.at, in = t->in;
    const int64_t lanes = least(t->lines, LANES),
                  reach = in.line_stride < 0 ? -in.line_stride : in.line_stride;
    return t->lists >= 1 && t->lists <= least(6 * lanes + 4, MOST_LISTS) && in.step == 1 &&
           t->list_stride >= t->length && reach < INT32_MAX / (2 * WIDTH) &&
           t->list_stride < INT32_MAX / (2 * MOST_LISTS) &&
           (!ids.data || (ids.step == 1 && ids.line_stride == in.line_stride &&
                          t->id_list_stride == t->list_stride));
}

INLINE int64_t id_size_of(const merge_tile *t) { return !t->ids.at.data ? 0 : t->ids.wide ? 8 : 4; }

INLINE void prefetch_span(const void *data, int64_t size, int64_t first, int64_t count) {
    UNROLL_BY(4)
    for (int64_t i = 0; i < count * size; i += 64)
        prefetch((uintptr_t)data + (uintptr_t)(first * size + i));
}

/* Prefetches the entries that each list of these lines would give if all gave equally many. */
INLINE void prefetch_heads(const merge_tile *t, int64_t line, int64_t lines) {
    const int64_t id_size = id_size_of(t), stride = t->in.line_stride;
    if (t->length <= CACHE_LINE_REALS) {
        /* Short lists are prefetched whole. These lines' values are needed too soon for that, so it
         * is their ids and the next lines' values. */
        if (stride <= t->lists * t->length) {
            prefetch_span(t->ids.at.data, id_size, line * stride, lines * stride);
            prefetch_span(t->in.data, sizeof(real), (line + lines) * stride, lines * stride);
        }
        return;
    }
    const int64_t depth = least(t->length, t->k / t->lists + 4);
    for (int64_t i = line; i < line + lines; i++) {
        for (int64_t list = 0; list < t->lists; list++) {
            const int64_t first = i * stride + list * t->list_stride;
            prefetch_span(t->in.data, sizeof(real), first, depth + 8);
            prefetch_span(t->ids.at.data, id_size, first, depth + 8);
        }
    }
}

/* The entries that were picked for some places of some lines. offsets[place * WIDTH + line] counts
 * from the start of the first line. */
typedef struct picks {
    int64_t first_line, lines, first_place, places;
    const real *values; /* of the first line */
    const char *ids;
    const lane_int *offsets;
} picks;

INLINE picks picks_of(const merge_tile *t, int64_t line, int64_t lines, int64_t place,
                      int64_t places, const lane_int *offsets) {
    const char *ids = t->ids.at.data;
    ids = ids ? ids + line * t->in.line_stride * id_size_of(t) : NULL;
    return (picks){line, lines, place, places, list_of(t, line, 0), ids, offsets};
}

/* Copies `count` picked values and ids. Returns a negative number if any id is negative. */
INLINE int64_t copy_picks(bool wide, int count, picks p, const lane_int *offsets, real *values,
                          void *ids) {
    int64_t signs = 0;
    UNROLL
    for (int64_t i = 0; i < count; i++) {
        const int64_t offset = offsets[i * WIDTH], id = load_index(p.ids, wide, offset);
        memcpy(values + i, p.values + offset, sizeof(real));
        store_index(ids, wide, i, id);
        signs |= id;
    }
    return signs;
}

/* The emit functions write picks to the outputs. They return a bit for each line in which a picked
 * id was -1. */

INLINE uint64_t emit_dense(bool wide, const merge_tile *t, picks p) {
    enum { RUN = 8 };
    const int64_t size = wide ? sizeof(int64_t) : sizeof(int32_t);
    const int64_t id_stride = t->out_ids.at.line_stride;
    uint64_t padded = 0;
    for (int64_t i = 0; i < p.lines; i++) {
        real *values = value_slot(t, p.first_line + i, p.first_place);
        char *ids =
            (char *)t->out_ids.at.data + ((p.first_line + i) * id_stride + p.first_place) * size;
        int64_t signs = 0, j = 0;
        for (; j + RUN <= p.places; j += RUN)
            signs |=
                copy_picks(wide, RUN, p, p.offsets + j * WIDTH + i, values + j, ids + j * size);
        for (; j < p.places; j++)
            signs |= copy_picks(wide, 1, p, p.offsets + j * WIDTH + i, values + j, ids + j * size);
        for (j = 0; UNLIKELY(signs < 0) && j < p.places; j++)
            padded |= (uint64_t)(load_index(ids, wide, j) == -1) << i;
    }
    return padded;
}

static uint64_t emit_any(const merge_tile *shared, picks p) {
    const merge_tile t = *shared;
    const int64_t gap = t.list_stride - t.length;
    uint64_t padded = 0;
    for (int64_t i = 0; i < p.lines; i++) {
        const int64_t line = p.first_line + i;
        for (int64_t j = 0, place = p.first_place; j < p.places; j++, place++) {
            const int64_t offset = p.offsets[j * WIDTH + i] - i * t.in.line_stride;
            const int64_t id = id_at(&t, line, 0, offset);
            memcpy(value_slot(&t, line, place), list_of(&t, line, 0) + offset, sizeof(real));
            put_index(t.out_ids, line, place, id);
            put_index(t.where, line, place, gap ? offset - offset / t.list_stride * gap : offset);
            padded |= (uint64_t)(id == -1) << i;
        }
    }
    return padded;
}

static __attribute__((noinline)) uint64_t emit(const merge_tile *shared, picks p) {
    const merge_tile t = *shared;
    if (t.values.step != 1 || !t.out_ids.at.data || t.out_ids.at.step != 1 || t.where.at.data)
        return emit_any(shared, p);
    return t.ids.wide ? emit_dense(true, &t, p) : emit_dense(false, &t, p);
}

/* The offset of the last round's winner, and the offset and key of the next entry in its list. */
typedef struct succession {
    ivec taken, offset, key;
} succession;

/* One pass over the lists replaces the last winner with its successor, and finds the next winner.
 * If `may_end`, it returns the offset at which that winner's list ends. */
INLINE ivec next_winner(bool may_end, heads *h, int64_t lists, succession *s) {
    ivec best = ivec_splat(KEY_NONE), winner = best, end = best;
    UNROLL_BY(2)
    for (int64_t list = 0; list < lists; list++) {
        const mask was_taken = ivec_eq(h->offset[list], s->taken);
        const ivec key = h->key[list] = ivec_select(was_taken, s->key, h->key[list]);
        const ivec offset = h->offset[list] = ivec_select(was_taken, s->offset, h->offset[list]);
        const mask wins = ivec_gt(key, best);
        best = ivec_select(wins, key, best);
        winner = ivec_select(wins, offset, winner);
        if (may_end)
            end = ivec_select(wins, h->end[list], end);
    }
    s->taken = winner;
    return end;
}

INLINE void find_successor(bool may_end, bool smallest, const real *x, const lane_int *taken,
                           ivec end, succession *s) {
    s->offset = s->taken + 1;
    if (!may_end) {
        s->key = keys_of(vec_gather(x + 1, taken), smallest);
        return;
    }
    const mask ended = ivec_eq(s->offset, end);
    lane_int inside[LANES];
    ivec_spill(inside, ivec_select(ended, s->taken, s->offset));
    s->key = ivec_select(ended, ivec_splat(KEY_NONE), keys_of(vec_gather(x, inside), smallest));
    s->offset = ivec_select(ended, ivec_splat(ENDED), s->offset);
}

INLINE void load_heads(bool smallest, int64_t lists, const merge_tile *t, const real *x,
                       ivec starts, heads *h) {
    for (int64_t list = 0; list < lists; list++) {
        lane_int offsets[LANES];
        h->offset[list] = starts + (lane_int)(list * t->list_stride);
        h->end[list] = h->offset[list] + (lane_int)t->length;
        ivec_spill(offsets, h->offset[list]);
        h->key[list] = keys_of(vec_gather(x, offsets), smallest);
    }
}

/* Merges up to WIDTH lines, and returns a bit for each that merge_line() has to do again. `may_end`
 * says that a list may run out. Spare lanes repeat the last line. */
INLINE uint64_t merge_lanes(bool may_end, bool smallest, int64_t lists, const merge_tile *t,
                            int64_t line, int64_t lines) {
    enum { BATCH = 64 };
    const real *x = list_of(t, line, 0);
    const int64_t filled = least(t->k, t->lists * t->length), vectors = (lines + LANES - 1) / LANES;
    lane_int picked[BATCH * WIDTH];
    heads h[LINE_VECTORS];
    succession s[LINE_VECTORS];
    for (int64_t g = 0; g < vectors; g++) {
        const ivec own =
            ivec_min(ivec_iota() + (lane_int)(g * LANES), ivec_splat((lane_int)lines - 1));
        load_heads(smallest, lists, t, x, own * (lane_int)t->in.line_stride, &h[g]);
        s[g] = (succession){ivec_splat(ENDED), ivec_splat(ENDED), ivec_splat(KEY_NONE)};
    }

    uint64_t again = 0;
    for (int64_t place = 0; place < filled; place += BATCH) {
        const int64_t count = least(BATCH, filled - place);
        for (int64_t i = 0; i < count; i++) {
            UNROLL_BY(2)
            for (int64_t g = 0; g < vectors; g++) {
                lane_int *taken = picked + i * WIDTH + g * LANES;
                const ivec end = next_winner(may_end, &h[g], lists, &s[g]);
                ivec_spill(taken, s[g].taken);
                if (place + i + 1 < filled)
                    find_successor(may_end, smallest, x, taken, end, &s[g]);
            }
        }
        again |= emit(t, picks_of(t, line, lines, place, count, picked));
    }
    for (int64_t lane = 0; filled < t->k && lane < lines; lane++)
        pad(t, line + lane, filled);
    return again;
}

/* Two short lists need no rounds, and so wait for no gathers. Counting along a diagonal of the
 * merge path gives how many of the first n places the second list takes:
 *
 *     taken(n) = the number of i < n for which second[i] beats first[n - 1 - i]
 */

/* PAIR_WIDTH lines go at a time. With more, the prefetches come in bursts that stall. */
enum { SHORT_PAIR = 16, PAIR_WIDTH = WIDTH < 16 ? WIDTH : 16 };

INLINE void load_square(bool smallest, int count, const real *x, int64_t stride, ivec *keys) {
    vec columns[LANES];
    vec_load_transposed(x, stride, columns);
    UNROLL
    for (int i = 0; i < count; i++)
        keys[i] = keys_of(columns[i], smallest);
}

INLINE void load_keys(bool smallest, const merge_tile *t, const real *x, ivec *keys) {
    const int64_t stride = t->in.line_stride;
    if (t->length >= LANES) {
        for (int64_t rank = 0; rank < t->k; rank += LANES) {
            const int64_t first = least(rank, t->length - LANES);
            load_square(smallest, LANES, x + first, stride, keys + first);
        }
        return;
    }
    vec staged[LANES];
    UNROLL
    for (int i = 0; i < LANES; i++)
        staged[i] = vec_load_first(x + i * stride, (int)t->length, vec_zero());
    load_square(smallest, LANES / 2, (const real *)staged, LANES, keys);
    if (t->k > LANES / 2)
        load_square(smallest, LANES, (const real *)staged, LANES, keys);
}

/* Merges PAIR_WIDTH lines, and returns a bit for each that merge_line() has to do again. */
static __attribute__((noinline)) uint64_t merge_short_pairs(const merge_tile *t, int64_t line) {
    lane_int picked[SHORT_PAIR * WIDTH];
    const int64_t k = t->k;
    for (int64_t lane = 0; lane < PAIR_WIDTH; lane += LANES) {
        ivec keys[2][SHORT_PAIR];
        for (int list = 0; list < 2; list++) {
            if (t->smallest)
                load_keys(true, t, list_of(t, line + lane, list), keys[list]);
            else
                load_keys(false, t, list_of(t, line + lane, list), keys[list]);
        }
        const ivec first = (ivec_iota() + (lane_int)lane) * (lane_int)t->in.line_stride;
        const ivec second = first + (lane_int)t->list_stride;
        ivec taken = ivec_splat(0);
        UNROLL
        for (int place = 0; place < SHORT_PAIR; place++) {
            if (place == k)
                break;
            /* Entries after an id of -1 need not be in order, so force them to be. */
            if (place > 0) {
                keys[0][place] = ivec_min(keys[0][place], keys[0][place - 1]);
                keys[1][place] = ivec_min(keys[1][place], keys[1][place - 1]);
            }
            ivec now = ivec_splat(0);
            UNROLL
            for (int i = 0; i <= place; i++)
                now = ivec_increment(ivec_gt(keys[1][i], keys[0][place - i]), now);
            ivec_store(picked + place * WIDTH + lane,
                       ivec_select(ivec_gt(now, taken), second + taken, first + (place - taken)));
            taken = now;
        }
    }
    return emit(t, picks_of(t, line, PAIR_WIDTH, 0, k, picked));
}

static void merge_in_lanes(const merge_tile *shared, void *scratch) {
    const merge_tile t = *shared;
    const int64_t width = t.lists == 2 && t.k <= least(t.length, SHORT_PAIR) ? PAIR_WIDTH : WIDTH;
    for (int64_t line = 0; line < t.lines; line += width) {
        const int64_t lines = least(t.lines - line, width);
        prefetch_heads(&t, line, lines);
        uint64_t again;
        if (t.length < t.k)
            again = merge_lanes(true, t.smallest, t.lists, &t, line, lines);
        else if (FAVOURS_SIZE || t.lists != 2 || lines < width)
            again = merge_lanes(false, t.smallest, t.lists, &t, line, lines);
        else if (t.k <= SHORT_PAIR)
            again = merge_short_pairs(shared, line);
        else /* with these constants, the inner loops vanish */
            again = t.smallest ? merge_lanes(false, true, 2, &t, line, WIDTH)
                               : merge_lanes(false, false, 2, &t, line, WIDTH);
        for (; again; again &= again - 1)
            merge_line(shared, line + __builtin_ctzll(again), scratch);
    }
}

static void merge(const merge_tile *t, void *scratch) {
    assert(t->k >= 1 && t->lists >= 0 && t->lists <= INT32_MAX);
    assert(t->length >= 1 || t->lists == 0);
    assert((uintptr_t)scratch % _Alignof(contender) == 0);
    if (suits_lanes(t)) {
        merge_in_lanes(t, scratch);
        return;
    }
    for (int64_t line = 0; line < t->lines; line++)
        merge_line(t, line, scratch);
}

const merge_kernels EXPORTED(merge) = {EXPORTED(find_disorder), scratch, merge};
