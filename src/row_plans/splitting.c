#include "row_plans/splitting.h"

#include "runtime/sizes.h"

#include <string.h>

static void *take_zeroed(int32_t **spare, int64_t count, size_t size) {
    void *taken = memset(*spare, 0, (size_t)count * size);
    *spare += (size_t)count * size / sizeof **spare;
    return taken;
}

/* Splitting by source. A pair's *rank* is the number of pairs with the same source before it in
 * its row. In round r, each source that has more than rows / 2 pairs left gets a new list for
 * its pairs of rank r. The pairs that no round takes go to lists that all sources share. */

enum { SHARED = -2 };

/* A source has a *tally* for each rank that it could have. A tally first counts the source's
 * pairs of that rank, and later holds their list or SHARED. */
typedef struct source {
    int32_t left;   /* pairs that no round has taken */
    int32_t tally;  /* the index of its tally for rank 0, and later for the next round */
    int32_t latest; /* the offset of its latest pair's row, plus that pair's rank, plus 1 */
} source;

/* Counts the tallies, and leaves the index of each pair's tally in d.list. `sources` starts at
 * the index NONE, which is -1. */
static void count_ranks(description d, source *sources, int32_t *tallies) {
    for (int64_t i = 0, count = d.offsets[d.rows]; i < count; i++)
        sources[d.source[i]].left++;
    for (int32_t s = 0; s < d.sources; s++)
        sources[s].tally = sources[s - 1].tally + sources[s - 1].left;
    for (int64_t row = 0, i = 0; row < d.rows; row++) {
        for (const int32_t begin = d.offsets[row], end = d.offsets[row + 1]; i < end; i++) {
            source *s = &sources[d.source[i]];
            const int32_t place = s->latest > begin ? s->latest : begin;
            s->latest = place + 1;
            tallies[d.list[i] = s->tally + place - begin]++;
        }
    }
}

/* Gives `list` to all the pairs of `s` that no round has taken. */
static void assign_rest(source s, int32_t *tallies, int32_t list) {
    for (int32_t *t = &tallies[s.tally]; s.left > 0; t++) {
        s.left -= *t;
        *t = list;
    }
}

/* Turns each tally into its list, and returns the number of lists that sources get to
 * themselves. It overwrites `sources`. */
static int32_t assign_own_lists(const description *d, source *sources, int32_t *tallies) {
    int32_t lists = 0;
    assign_rest(sources[NONE], tallies, NONE);
    for (const source *end = sources + d->sources; end > sources;) {
        source *kept = sources;
        for (const source *s = sources; s < end; s++) {
            if (s->left <= d->rows / 2) {
                assign_rest(*s, tallies, SHARED);
                continue;
            }
            int32_t *taken = &tallies[s->tally];
            *kept++ = (source){s->left - *taken, s->tally + 1};
            *taken = lists++;
        }
        end = kept;
    }
    return lists;
}

/* Returns the number of lists. */
static int32_t split_by_source(description d) {
    source *sources = (source *)take_zeroed(&d.spare, 1 + d.sources, sizeof *sources) + 1;
    int32_t *tallies = take_zeroed(&d.spare, d.offsets[d.rows], sizeof *tallies);
    count_ranks(d, sources, tallies);
    const int32_t own_lists = assign_own_lists(&d, sources, tallies);
    int32_t lists = own_lists;
    for (int64_t row = 1, i = 0; row <= d.rows; row++) {
        int32_t shared = own_lists;
        for (const int32_t end = d.offsets[row]; i < end; i++) {
            const int32_t list = tallies[d.list[i]], shares = list == SHARED;
            d.list[i] = list + ((shared - SHARED) & -shares);
            shared += shares;
        }
        lists = shared > lists ? shared : lists;
    }
    return lists;
}

/* Splitting repeats */

typedef struct entry {
    int32_t position, row, key;
} entry;

/* The latest occurrence of a pair. split_each_list() need not clear these between lists: a
 * sighting from an earlier list is at most deal()'s `first`, and so has no effect. */
typedef struct sighting {
    int32_t lists; /* 1 + the list that it went to */
    int32_t row;
} sighting;

/* Gives each entry in [e, end) the list after the one that its pair last went to, and at least
 * `first`. With `keeps_runs`, a pair that was in the row before stays in its list. Returns the
 * new number of lists. */
static int32_t deal(description d, const entry *e, const entry *end, bool keeps_runs,
                    sighting *latest, int32_t first) {
    int32_t lists = first;
    for (; e < end; e++) {
        if (end - e > 16)
            __builtin_prefetch(&latest[e[16].key]);
        sighting *seen = &latest[e->key];
        const int32_t wanted = seen->lists - (keeps_runs & (seen->row + 1 == e->row));
        const int32_t list = wanted > first ? wanted : first;
        *seen = (sighting){list + 1, e->row};
        d.list[e->position] = list;
        lists = list + 1 > lists ? list + 1 : lists;
    }
    return lists;
}

void dio_split_repeats(description *d, bool keeps_runs) {
    int32_t *spare = d->spare;
    sighting *latest = take_zeroed(&spare, d->keys, sizeof *latest);
    entry *entries = (entry *)spare, *end = entries;
    for (int32_t i = 0; i < d->count; i++) {
        d->list[i] = NONE;
        *end = (entry){i, i, d->key[i]};
        end += d->source[i] != NONE;
    }
    d->lists = deal(*d, entries, end, keeps_runs, latest, 0);
}

/* A counting sort: the nones come first, and then each list in the order of its rows. ends[1 +
 * l] is then where list l ends. */
static void sort_by_list(description d, entry *sorted, int32_t *ends) {
    for (int32_t i = 0; i < d.count; i++)
        ends[d.list[i] + 2]++;
    for (int32_t list = 1; list <= d.lists; list++)
        ends[list] += ends[list - 1];
    for (int32_t row = 0, i = 0; row < d.rows; row++) {
        for (const int32_t end = d.offsets[row + 1]; i < end; i++)
            sorted[ends[d.list[i] + 1]++] = (entry){i, row, d.key[i]};
    }
}

static bool has_lone_source(const description *d, const entry *begin, const entry *end) {
    const entry *e = begin;
    while (e < end && d->source[e->position] == d->source[begin->position])
        e++;
    return e == end;
}

static int32_t split_each_list(description d) {
    sighting *latest = take_zeroed(&d.spare, d.keys, sizeof *latest);
    int32_t *ends = take_zeroed(&d.spare, d.lists + 2, sizeof *ends), lists = 0;
    entry *sorted = (entry *)d.spare;
    sort_by_list(d, sorted, ends);
    for (int32_t old = 0; old < d.lists; old++) {
        const entry *begin = sorted + ends[old], *end = sorted + ends[old + 1];
        lists = deal(d, begin, end, has_lone_source(&d, begin, end), latest, lists);
    }
    return lists;
}

/* Often every row has the same sources, as in a layer that sums the same terms for each frame.
 * One row's lists then serve for all. */

/* The length of a row if all rows have the same sources, and otherwise 0. */
static int32_t period_of(description d) {
    const int32_t period = d.rows > 1 ? d.offsets[1] : 0;
    if (period == 0 ||
        memcmp(d.source, d.source + period, (size_t)(d.count - period) * sizeof *d.source) != 0)
        return 0;
    int32_t differences = 0;
    for (int32_t row = 1; row < d.rows; row++)
        differences |= (d.offsets[row + 1] - d.offsets[row]) ^ period;
    return differences ? 0 : period;
}

/* Whether no key is below the one a row earlier. If so, no list returns to a pair that it has
 * left, and none needs splitting for the backward pass. */
static bool keys_rise(description d, int32_t period) {
    int32_t falls = 0;
    for (int32_t i = period; i < d.count; i++)
        falls |= -(d.key[i] < d.key[i - period]);
    return !falls;
}

void dio_split_by_source(description *d, bool for_backward) {
    const int32_t period = period_of(*d);
    description distinct_rows = *d;
    distinct_rows.rows = period ? 1 : d->rows;
    d->lists = split_by_source(distinct_rows);
    for (int64_t done = period; done > 0 && done < d->count; done *= 2)
        memcpy(d->list + done, d->list, (size_t)min64(done, d->count - done) * sizeof *d->list);
    if (for_backward && !(period && keys_rise(*d, period)))
        d->lists = split_each_list(*d);
}
