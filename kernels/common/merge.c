/* The k best entries of several sorted lists. */
#include "exported.h"
#include "key.h"

INLINE const real *list_of(const merge_tile *t, int64_t line, int64_t list) {
    return (const real *)t->in.data + line * t->in.line_stride + list * t->list_stride;
}

/* 0 if there are no ids. */
INLINE int64_t id_at(const merge_tile *t, int64_t line, int64_t list, int64_t rank) {
    const plane p = t->ids.at;
    return p.data ? load_index(p.data, t->ids.wide,
                               line * p.line_stride + list * t->id_list_stride + rank * p.step)
                  : 0;
}

/* KEY_NONE where the list has ended. */
INLINE lane_int key_at(const merge_tile *t, int64_t line, int64_t list, int64_t rank) {
    if (UNLIKELY(rank >= t->length || id_at(t, line, list, rank) == -1))
        return KEY_NONE;
    return key_of(list_of(t, line, list) + rank * t->in.step, t->smallest);
}

/* Checking the order */

/* True for a list in order without NaNs, so that ids and keys are rarely needed. */
INLINE bool plainly_sorted(const real *x, int64_t pairs, bool smallest) {
    mask doubt = mask_first(0);
    for (int64_t i = 0; i < pairs; i += LANES) {
        const vec a = vec_load_upto(x + i, pairs - i, vec_zero());
        const vec b = vec_load_upto(x + i + 1, pairs - i, vec_zero());
        doubt = mask_or(doubt, smallest ? vec_not_le(a, b) : vec_not_le(b, a));
    }
    return !mask_any(doubt);
}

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

static bool find_disorder(const merge_tile *shared, disorder *found) {
    const merge_tile t = *shared;
    const int64_t pairs = least(t.length, t.k) - 1;
    for (int64_t line = 0; line < t.lines; line++) {
        for (int64_t list = 0; list < t.lists; list++) {
            if (t.in.step == 1 && plainly_sorted(list_of(&t, line, list), pairs, t.smallest))
                continue;
            const int64_t rank = first_rise(shared, line, list, pairs);
            if (UNLIKELY(rank)) {
                const real *x = list_of(&t, line, list);
                *found = (disorder){list, rank, x[(rank - 1) * t.in.step], x[rank * t.in.step]};
                return true;
            }
        }
    }
    return false;
}

/* Merging */

INLINE void put_index(index_plane to, int64_t line, int64_t place, int64_t index) {
    if (to.at.data)
        set_index(to, line, place, index);
}

INLINE real *value_slot(const merge_tile *t, int64_t line, int64_t place) {
    return (real *)t->values.data + line * t->values.line_stride + place * t->values.step;
}

/* A list's head in a tournament: its key, and below that a number that favours earlier lists. */
__extension__ typedef BY_PRECISION(int64_t, __int128) contender;
#define KEY_UNIT ((contender)1 << REAL_BITS)

INLINE contender contender_at(const merge_tile *t, int64_t line, int64_t list, int64_t rank) {
    return key_at(t, line, list, rank) * KEY_UNIT + (INT32_MAX - list);
}

static size_t scratch(int64_t lists) {
    return (size_t)lists * (3 * sizeof(contender) + sizeof(int64_t));
}

/* A tree of losers: node i has the children 2i and 2i + 1, and list j is leaf lists + j. */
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
        memcpy(value_slot(&t, line, place), list_of(&t, line, list) + rank * t.in.step, sizeof(real));
        put_index(t.out_ids, line, place, id_at(&t, line, list, rank));
        put_index(t.where, line, place, list * t.length + rank);

        best = contender_at(&t, line, list, rank + 1);
        for (int64_t node = (t.lists + list) >> 1; node > 0; node >>= 1) {
            const contender rival = losers[node], swap = (best ^ rival) & -(contender)(rival > best);
            losers[node] = rival ^ swap;
            best ^= swap;
        }
    }
    for (; place < t.k; place++) {
        *value_slot(&t, line, place) = padding_value(t.smallest);
        put_index(t.out_ids, line, place, -1);
        put_index(t.where, line, place, -1);
    }
}

static void merge(const merge_tile *t, void *scratch) {
    for (int64_t line = 0; line < t->lines; line++)
        merge_line(t, line, scratch);
}

const merge_kernels EXPORTED(merge) = {find_disorder, scratch, merge};
