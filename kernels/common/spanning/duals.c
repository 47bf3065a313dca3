/* Spanning trees with huge scores, by the dual solution that the contraction of best.c finds.
 *
 * A group's *dual* y is the score of the arc that it chooses, less the duals of the groups within
 * it that this arc enters. With r for an arc's score less the duals of all groups that it enters:
 *
 *     score(tree) = sum over the groups of y * (the tree's arcs into the group) + sum of its arcs'
 * r
 *
 * Every tree has one arc into a word, and with one root child into the group that chose the root.
 * All other y, and all r, are at most 0, and the best tree has r = 0 and one arc into each group.
 * So a tree that has a huge one of those terms has no probability, and it still has none once that
 * term is *capped*. The duals are long sums, so huge scores cancel exactly before that. */
#include "spanning/arcs.h"

#if REAL_BITS == 64
void EXPORTED(choose_arc_exactly)(const tree_search *s, int64_t group) {
    word_group *own = &s->groups[group];
    long_sum *dual = &s->duals[group].sum;
    own->score = -REAL_INF;
    for (int64_t word = 1; word <= s->words; word++) {
        if (s->owners[word] != group)
            continue;
        const real *row = s->rows + word * s->pitch;
        int64_t head = 0;
        for (int64_t h = 1; h <= s->words; h++) {
            const real top = head == 0 && s->has_one_root ? -REAL_INF : row[head];
            head = s->owners[h] != group && row[h] > top ? h : head;
        }
        long_sum gain = {0};
        add_to_limbs(gain.limbs, row[head]);
        for (int64_t inner = word; inner != group; inner = s->groups[inner].parent)
            add_limbs(gain.limbs, -1, s->duals[inner].sum.limbs, MOST_LIMBS);
        const bool is_first = own->score == -REAL_INF;
        const int preference = s->has_one_root ? (head > 0) - (own->head > 0) : 0;
        if (row[head] > -REAL_INF &&
            (is_first || (preference ? preference > 0 : long_difference(&gain, dual) > 0))) {
            own->dependent = word, own->head = head, own->score = row[head];
            *dual = gain;
        }
    }
}

/* The innermost group that has both positions, or 0. A group is numbered after those within it. */
static int64_t common_group(const tree_search *s, int64_t a, int64_t b) {
    while (a != b && a > 0 && b > 0) {
        int64_t *inner = a < b ? &a : &b;
        *inner = s->groups[*inner].parent;
    }
    return a == b ? a : 0;
}

/* Sets each group's expected number of arcs in. */
static void count_entries(const tree_search *s, const real *marginals) {
    for (int64_t group = 0; group < s->group_count; group++)
        s->duals[group].entries = 0;
    for (int64_t word = 1; word <= s->words && marginals; word++) {
        for (int64_t head = 0; head <= s->words; head++) {
            const int64_t common = common_group(s, word, head);
            for (int64_t group = word; group != common; group = s->groups[group].parent)
                s->duals[group].entries += marginals[word * s->pitch + head];
        }
    }
}

long_sum EXPORTED(cap_arcs)(const tree_search *s, real *scores, const real *marginals) {
    const real cap = -negligible_lag(s->words), noise = 16 * (real)s->words * REAL_EPSILON;
    count_entries(s, marginals);
    long_sum taken_out = s->duals[0].sum = (long_sum){0};
    /* Each dual becomes the sum of its own and those of the groups around it. */
    for (int64_t group = s->group_count - 1; group > 0; group--) {
        group_dual *own = &s->duals[group];
        const bool is_entered_once =
            group <= s->words || (s->has_one_root && s->groups[group].head == 0);
        const real dual = fmax(long_value(&own->sum), -REAL_MAX);
        own->capped = is_entered_once ? 0 : own->entries > 1 + noise ? dual : fmax(dual, cap);
        add_limbs(taken_out.limbs, 1, own->sum.limbs, MOST_LIMBS);
        add_to_limbs(taken_out.limbs, -own->capped);
        add_limbs(own->sum.limbs, 1, s->duals[s->groups[group].parent].sum.limbs, MOST_LIMBS);
    }
    for (int64_t word = 1; word <= s->words; word++) {
        for (int64_t head = 0, at = word * s->pitch; head <= s->words; head++, at++) {
            if (scores[at] == -REAL_INF)
                continue;
            const int64_t common = common_group(s, word, head);
            long_sum sum = s->duals[common].sum;
            add_to_limbs(sum.limbs, scores[at]);
            /* It is positive only for a root arc that no tree with one root child can have. */
            const real r = fmin(long_difference(&sum, &s->duals[word].sum), 0);
            scores[at] = marginals && marginals[at] > 0 ? r : fmax(r, cap);
            for (int64_t group = word; group != common; group = s->groups[group].parent)
                scores[at] += s->duals[group].capped;
        }
    }
    return taken_out;
}
#endif
