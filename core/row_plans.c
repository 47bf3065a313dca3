#include "core/row_plans.h"

#include "core/labels.h"

#include <stdlib.h>
#include <string.h>

/* Beside the entries' own arrays, a function takes at most this many integers for each entry, and
 * for each label. */
enum { FOR_EACH_ENTRY = 8, FOR_EACH_LABEL = 3 };

dioid_status dio_reserve_entries(dioid_context *ctx, int64_t most, bool has_ids, entries *e) {
    const int64_t integers =
        saturating_add(saturating_mul(saturating_add(most, 1), 4 + FOR_EACH_ENTRY),
                       saturating_mul(label_limit(most), FOR_EACH_LABEL));
    TRY(dio_reserve(ctx, (size_t)integers, sizeof(int64_t)));
    *e = (entries){.free = (int64_t *)ctx->scratch};
    e->row = take_integers(&e->free, most);
    e->source = take_integers(&e->free, most);
    e->id = has_ids ? take_integers(&e->free, most) : NULL;
    e->list = take_integers(&e->free, most);
    return DIOID_OK;
}

static void *take_zeroed(int64_t **free, int64_t count, size_t size) {
    void *taken = take_integers(free, count * (int64_t)(size / sizeof **free));
    return memset(taken, 0, (size_t)count * size);
}

static int compare(int64_t a, int64_t b) { return (a > b) - (a < b); }

/* Splitting by source. A pair's *rank* is the number of its source's pairs before it in its row.
 * Round r takes the pairs of rank r from the sources that are still frequent. */

typedef struct tally {
    int64_t count, row;  /* of its pairs; later, the rank of its latest pair and 1 + its row */
    int64_t first_round; /* where a frequent source's rounds begin, or 0 */
} tally;

typedef struct frequent_source {
    int64_t source, label;
    int64_t left;    /* pairs that no round has taken */
    int64_t *rounds; /* for each rank: the number of its pairs, or ~list once it has one */
} frequent_source;

static int by_source(const void *a, const void *b) {
    return compare(((const frequent_source *)a)->source, ((const frequent_source *)b)->source);
}

static int64_t longest_row(const entries *e) {
    int64_t longest = 0;
    for (int64_t i = 0, begin = 0; i < e->count; i++) {
        begin = e->row[i] == e->row[begin] ? begin : i;
        longest = max64(longest, i + 1 - begin);
    }
    return longest;
}

/* Returns the number of lists. It reorders and uses up `sources`. */
static int64_t play_rounds(frequent_source *sources, int64_t count, int64_t rows) {
    int64_t lists = 0;
    for (int64_t round = 0; count > 0; round++) {
        int64_t kept = 0;
        for (const frequent_source *f = sources; f < sources + count; f++) {
            const int64_t left = f->left - f->rounds[round];
            f->rounds[round] = ~lists++;
            if (left > rows / 2)
                sources[kept++] = (frequent_source){.left = left, .rounds = f->rounds};
        }
        count = kept;
    }
    return lists;
}

void dio_split_by_source(entries *e) {
    int64_t *free = e->free, *labels = take_integers(&free, e->count);
    const int64_t limit = dio_label(e->source, NULL, e->count, labels, free);
    tally *tallies = take_zeroed(&free, limit, sizeof *tallies);
    int64_t *rounds = take_integers(&free, e->count + 1), *next = rounds + 1;
    frequent_source *frequent = (frequent_source *)free;
    int64_t found = 0;
    for (int64_t i = 0; i < e->count; i++) {
        if (tallies[labels[i]].count++ == e->rows / 2)
            frequent[found++] = (frequent_source){e->source[i], labels[i]};
    }
    qsort(frequent, (size_t)found, sizeof *frequent, by_source);
    const int64_t most_ranks = found ? longest_row(e) : 0;
    for (frequent_source *f = frequent; f < frequent + found; f++) {
        f->left = tallies[f->label].count;
        tallies[f->label].first_round = next - rounds;
        f->rounds = take_zeroed(&next, min64(f->left, most_ranks), sizeof *next);
    }

    /* For now, an entry's list is the place of its rank in `rounds`. Place 0 is for the others. */
    rounds[0] = 0;
    for (int64_t i = 0; i < e->count; i++) {
        tally *t = &tallies[labels[i]];
        t->count = t->row == e->row[i] + 1 ? t->count + 1 : 0;
        t->row = e->row[i] + 1;
        e->list[i] = t->first_round ? t->first_round + t->count : 0;
        rounds[e->list[i]]++;
    }
    const int64_t own_lists = e->lists = play_rounds(frequent, found, e->rows);
    for (int64_t i = 0, row = -1, shared = 0; i < e->count; i++) {
        const int64_t round = rounds[e->list[i]];
        shared = e->row[i] == row ? shared : own_lists;
        row = e->row[i];
        e->list[i] = round < 0 ? ~round : shared;
        shared += round >= 0;
        e->lists = max64(e->lists, shared);
    }
}

/* Splitting repeats */

/* A pair's latest occurrence. One from an earlier old list has no effect, as its list is too low.
 */
typedef struct sighting {
    int64_t lists; /* one more than its list */
    int64_t row;
} sighting;

/* The entries by list, each list in the order of its rows. `ends` receives where each list ends. */
static void sort_by_list(const entries *e, int64_t *order, int64_t *ends) {
    for (int64_t i = 0; i < e->count; i++)
        ends[e->list[i] + 1]++;
    for (int64_t list = 1; list < e->lists; list++)
        ends[list] += ends[list - 1];
    for (int64_t i = 0; i < e->count; i++)
        order[ends[e->list[i]]++] = i;
}

static bool has_lone_source(const entries *e, const int64_t *begin, const int64_t *end) {
    for (const int64_t *i = begin; i < end; i++) {
        if (e->source[*i] != e->source[*begin])
            return false;
    }
    return true;
}

void dio_split_repeats(entries *e, repeat_rule rule) {
    int64_t *free = e->free, *labels = take_integers(&free, e->count);
    const int64_t limit = dio_label(e->source, e->id, e->count, labels, free);
    sighting *latest = take_zeroed(&free, limit, sizeof *latest);
    int64_t *order = take_integers(&free, e->count);
    int64_t *ends = take_zeroed(&free, e->lists + 1, sizeof *ends);
    sort_by_list(e, order, ends);

    int64_t lists = 0;
    const int64_t *i = order;
    for (int64_t old = 0; old < e->lists; old++) {
        const int64_t *end = order + ends[old], first = lists;
        const bool keeps_runs =
            rule == EACH_RUN || (rule == EACH_RUN_OF_A_LONE_SOURCE && has_lone_source(e, i, end));
        for (; i < end; i++) {
            sighting *seen = &latest[labels[*i]];
            const bool continues = keeps_runs & (seen->row + 1 == e->row[*i]);
            const int64_t list = max64(seen->lists - continues, first);
            *seen = (sighting){list + 1, e->row[*i]};
            e->list[*i] = list;
            lists = max64(lists, list + 1);
        }
    }
    e->lists = lists;
}

/* Distinct pairs */

static int by_pair(const void *a, const void *b) {
    const run_of_rows *x = a, *y = b;
    return x->source != y->source ? compare(x->source, y->source) : compare(x->id, y->id);
}

int64_t dio_find_distinct(const entries *e, const run_of_rows **found) {
    int64_t *free = e->free, *labels = take_integers(&free, e->count), count = 0;
    const int64_t limit = dio_label(e->source, e->id, e->count, labels, free);
    int64_t *places = take_zeroed(&free, limit, sizeof *places); /* counted from 1 */
    run_of_rows *runs = (run_of_rows *)free;
    for (int64_t i = 0; i < e->count; i++) {
        if (places[labels[i]] == 0) {
            runs[count] = (run_of_rows){e->source[i], e->id ? e->id[i] : 0, e->row[i]};
            places[labels[i]] = ++count;
        }
        runs[places[labels[i]] - 1].end = e->row[i] + 1;
    }
    qsort(runs, (size_t)count, sizeof *runs, by_pair);
    *found = runs;
    return count;
}
