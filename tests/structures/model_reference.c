#include "model_reference.h"

/* Listing */

typedef struct lister {
    const model_case *c;
    int64_t item;
    int length;
    listed_structure current;
    listing made;
    int64_t room;
} lister;

static void keep(lister *l) {
    if (l->made.count == l->room) {
        l->room = 2 * l->room + 16;
        listed_structure *grown = realloc(l->made.all, (size_t)l->room * sizeof *grown);
        if (!grown)
            fail_case("out of memory");
        l->made.all = grown;
    }
    l->current.part_count = parts_of(l->c, l->length, l->current.written, l->current.parts);
    l->made.all[l->made.count++] = l->current;
}

/* Counts through all values of `places` digits that lie `step` apart. */
static bool next_digits(int *digits, int places, int step, int64_t base) {
    for (int i = 0; i < places; i++) {
        if (++digits[i * step] < base)
            return true;
        digits[i * step] = 0;
    }
    return false;
}

static bool descends(const int *heads, int length, int word, int ancestor) {
    for (int steps = 0; word != ancestor; steps++, word = heads[word]) {
        if (word == 0 || steps > length)
            return false;
    }
    return true;
}

static bool is_tree(const model_case *c, const int *heads, int length) {
    int roots = 0;
    for (int word = 1; word <= length; word++) {
        roots += heads[word] == 0;
        if (!descends(heads, length, word, 0))
            return false;
        for (int between = 1; between <= length && !is_spanning(c); between++) {
            if ((between - word) * (between - heads[word]) < 0 &&
                !descends(heads, length, between, heads[word]))
                return false;
        }
    }
    return !has_one_root(c) || roots <= 1;
}

/* In preorder, a span's split decides where both its children stand. */
static bool place_spans(int *spans, int columns, int length, const int *splits) {
    spans[0] = 0, spans[1] = length;
    for (int place = 0, inner = 0; place < 2 * length - 1; place++) {
        int *span = spans + place * columns;
        if (span[1] - span[0] == 1)
            continue;
        const int left = 1 + splits[inner++];
        if (left >= span[1] - span[0])
            return false;
        int *first = span + columns, *second = span + 2 * left * columns;
        first[0] = span[0], first[1] = second[0] = span[0] + left, second[1] = span[1];
    }
    return true;
}

static void list_trees(lister *l) {
    const int columns = 2 + l->c->labelled, labels = l->c->labelled ? 2 * l->length - 1 : 0;
    int splits[MOST_LISTED_PARTS] = {0}, *spans = l->current.written;
    for (int i = 0; i < labels; i++)
        spans[3 * i + 2] = 0;
    do {
        if (place_spans(spans, columns, l->length, splits)) {
            do
                keep(l);
            while (next_digits(spans + 2, labels, 3, l->c->choices));
        }
    } while (next_digits(splits, l->length - 1, 1, l->length - 1));
}

static bool spells_target(const lister *l, const int *classes) {
    int64_t spelt = 0;
    for (int t = 0; t < l->length; t++) {
        const bool is_new = classes[t] != l->c->blank && (t == 0 || classes[t] != classes[t - 1]);
        if (is_new && classes[t] != label_of(l->c, l->item, spelt++))
            return false;
    }
    return label_of(l->c, l->item, spelt) == -1;
}

/* Keeps all paths that go on from `state`, which they reach after so many `steps`. */
static void list_paths(lister *l, int steps, int state) { // NOLINT(misc-no-recursion)
    const model_case *c = l->c;
    const bool has_frames = c->kind == DIOID_FRAME_GRAPH;
    int *step = l->current.written + steps * (2 + has_frames);
    step[0] = state;
    if (!has_frames || steps == l->length)
        keep(l);
    for (int arc = 0; arc < c->arcs && (!has_frames || steps < l->length); arc++) {
        if (end_of(c, l->item, arc, SOURCE) != state)
            continue;
        step[1] = arc;
        if (has_frames)
            step[2] = (int)end_of(c, l->item, arc, LABEL);
        list_paths(l, steps + 1, (int)end_of(c, l->item, arc, TARGET));
    }
    memset(step, -1, (size_t)(2 + has_frames) * sizeof *step);
}

/* Keeps all ways to cover the tokens from `first` on, with the segments from `place` on. */
static void list_segments(lister *l, int place, int first) { // NOLINT(misc-no-recursion)
    if (first == l->length) {
        keep(l);
        return;
    }
    int *own = l->current.written + 3 * place;
    for (int last = first; last < l->length && last - first < l->c->longest_segment; last++) {
        for (own[0] = first, own[1] = last, own[2] = 0; own[2] < l->c->choices; own[2]++)
            list_segments(l, place + 1, last + 1);
    }
    own[0] = own[1] = own[2] = -1;
}

static void list_all(lister *l) {
    const bool is_ctc = l->c->kind == DIOID_CTC, is_chain = is_ctc || l->c->kind == DIOID_CHAIN;
    int *written = l->current.written, *digits = written + !is_chain;
    for (int i = 0; i < MOST_LISTED_PARTS; i++)
        written[i] = -1;
    for (int state = 0; is_graph(l->c) && state < l->c->states; state++)
        list_paths(l, 0, state);
    if (has_segments(l->c))
        list_segments(l, 0, 0);
    if (is_graph(l->c) || has_segments(l->c) || (l->length > 0 && l->c->choices == 0))
        return;
    if (l->length > 0 && l->c->kind == DIOID_BINARY_TREE) {
        list_trees(l);
        return;
    }
    memset(digits, 0, (size_t)l->length * sizeof *digits);
    do {
        if (is_ctc ? spells_target(l, written) : is_chain || is_tree(l->c, written, l->length))
            keep(l);
    } while (next_digits(digits, l->length, 1, is_chain ? l->c->choices : l->length + 1));
}

long double total_of(const listed_structure *x, const score_set *s, int64_t item) {
    long double total = 0;
    for (int i = 0; i < x->part_count; i++)
        total += score_at(s, item, x->parts[i]);
    return total;
}

static int better_first(const void *a, const void *b) {
    const long double x = ((const listed_structure *)a)->score;
    const long double y = ((const listed_structure *)b)->score;
    return (x < y) - (x > y);
}

listing list_structures(const model_case *c, const score_set *s, int64_t item) {
    lister l = {c, item, (int)length_of(c, item)};
    list_all(&l);
    listing made = l.made;
    for (int64_t i = 0; i < made.count; i++) {
        listed_structure *x = &made.all[i];
        x->score = total_of(x, s, item);
        made.possible += x->score > -INFINITY;
    }
    if (made.count)
        qsort(made.all, (size_t)made.count, sizeof *made.all, better_first);
    long double mass = 0;
    for (int64_t i = 0; i < made.possible; i++)
        mass += made.all[i].probability = expl(made.all[i].score - made.all[0].score);
    made.log_partition = made.possible ? made.all[0].score + exact_log(mass) : -INFINITY;
    for (int64_t rank = 0; rank < made.possible; rank++) {
        listed_structure *x = &made.all[rank];
        x->probability /= mass;
        long double size = 0;
        for (int i = 0; i < x->part_count && x->probability > 1e-20; i++)
            size += fabsl(score_at(s, item, x->parts[i]));
        made.magnitude = fmaxl(made.magnitude, size);
    }
    return made;
}

/* Recurrences */

static const summary none = {-INFINITY, -INFINITY}, unit = {0};

static summary product(summary a, summary b) {
    return (summary){a.log_partition + b.log_partition, a.best + b.best, a.mean + b.mean,
                     a.variance + b.variance};
}

static void include(summary *sum, summary x) {
    if (x.log_partition == -INFINITY)
        return;
    if (sum->log_partition == -INFINITY) {
        *sum = x;
        return;
    }
    const summary high = sum->log_partition > x.log_partition ? *sum : x;
    const summary low = sum->log_partition > x.log_partition ? x : *sum;
    const long double odds = expl(low.log_partition - high.log_partition), p = odds / (1 + odds);
    const long double gap = low.mean - high.mean;
    *sum = (summary){high.log_partition + exact_log1p(odds), fmaxl(sum->best, x.best),
                     high.mean + p * gap,
                     (1 - p) * (high.variance + p * gap * gap) + p * low.variance};
}

typedef struct source {
    const score_set *scores, *quantity;
    int64_t item;
} source;

static summary leaf(const source *from, int member, int64_t i, int64_t j, int64_t k) {
    const model_part p = {member, {i, j, k}};
    const long double score = score_at(from->scores, from->item, p);
    return (summary){score, score, score_at(from->quantity, from->item, p)};
}

/* The forward or the backward algorithm. For each token and tag: the paths that end there, or the
 * paths that go on from there, without that token's emission. */
static summary *walk_chain(const source *from, int64_t n, int64_t tags, bool forward) {
    summary *paths = allocate(n * tags, sizeof *paths);
    for (int64_t step = 0; step < n; step++) {
        const int64_t t = forward ? step : n - 1 - step;
        for (int64_t tag = 0; tag < tags; tag++) {
            summary sum = step ? none : leaf(from, forward ? 2 : 3, tag, 0, 0);
            for (int64_t other = 0; step && other < tags; other++)
                include(&sum, forward ? product(paths[(t - 1) * tags + other],
                                                leaf(from, 1, t - 1, other, tag))
                                      : product(product(paths[(t + 1) * tags + other],
                                                        leaf(from, 0, t + 1, other, 0)),
                                                leaf(from, 1, t, tag, other)));
            paths[t * tags + tag] = forward ? product(sum, leaf(from, 0, t, tag, 0)) : sum;
        }
    }
    return paths;
}

static summary summarise_chain(const source *from, int64_t n, int64_t tags) {
    summary *paths = walk_chain(from, n, tags, true), total = none;
    for (int64_t tag = 0; tag < tags; tag++)
        include(&total, product(paths[(n - 1) * tags + tag], leaf(from, 3, tag, 0, 0)));
    free(paths);
    return total;
}

long double *tag_marginals(const model_case *c, const score_set *s, int64_t item) {
    const source from = {s, s, item};
    const int64_t n = length_of(c, item), tags = c->choices;
    summary *before = walk_chain(&from, n, tags, true), *after = walk_chain(&from, n, tags, false);
    summary total = none;
    for (int64_t tag = 0; tag < tags; tag++)
        include(&total, product(before[tag], after[tag]));
    long double *marginals = allocate(n * tags, sizeof *marginals);
    for (int64_t i = 0; i < n * tags; i++)
        marginals[i] = expl(product(before[i], after[i]).log_partition - total.log_partition);
    free(before), free(after);
    return marginals;
}

static summary summarise_tree(const source *from, int64_t n, int64_t labels) {
    summary(*spans)[n + 1] = allocate((n + 1) * (n + 1), sizeof(summary));
    for (int64_t j = 1; j <= n; j++) {
        for (int64_t i = j - 1; i >= 0; i--) {
            summary own = none, children = j == i + 1 ? unit : none;
            for (int64_t label = 0; label < labels; label++)
                include(&own, leaf(from, 0, i, j, label));
            for (int64_t k = i + 1; k < j; k++)
                include(&children, product(spans[i][k], spans[k][j]));
            spans[i][j] = product(own, children);
        }
    }
    const summary total = spans[0][n];
    free(spans);
    return total;
}

/* Eisner's algorithm. The tables of complete and incomplete spans are indexed by [head][other
 * end]. */
static summary summarise_arcs(const source *from, int64_t n, bool single_root) {
    summary(*complete)[n + 1] = allocate((n + 1) * (n + 1), sizeof(summary));
    summary(*open)[n + 1] = allocate((n + 1) * (n + 1), sizeof(summary));
    for (int64_t j = 1; j <= n; j++) {
        for (int64_t i = j - 1; i >= single_root; i--) {
            summary inner = complete[i][j] = complete[j][i] = none;
            for (int64_t k = i; k < j; k++)
                include(&inner, product(complete[i][k], complete[j][k + 1]));
            open[i][j] = product(inner, leaf(from, 0, j, i, 0));
            open[j][i] = i ? product(inner, leaf(from, 0, i, j, 0)) : none;
            for (int64_t k = i; k < j; k++) {
                include(&complete[j][i], product(open[j][k], complete[k][i]));
                include(&complete[i][j], product(open[i][k + 1], complete[k + 1][j]));
            }
        }
    }
    summary total = single_root ? none : complete[0][n];
    for (int64_t top = 1; single_root && top <= n; top++)
        include(&total,
                product(leaf(from, 0, top, 0, 0), product(complete[top][1], complete[top][n])));
    free(complete), free(open);
    return total;
}

summary summarise(const model_case *c, const score_set *s, const score_set *quantity,
                  int64_t item) {
    const source from = {s, quantity, item};
    const int64_t n = length_of(c, item);
    if (n == 0)
        return unit;
    if (c->kind == DIOID_CHAIN)
        return summarise_chain(&from, n, c->choices);
    if (c->kind == DIOID_BINARY_TREE)
        return summarise_tree(&from, n, c->choices);
    return summarise_arcs(&from, n, c->kind == DIOID_DEPENDENCY_TREE);
}
