/* What the kernels for spanning trees share. They work in float64 on one sentence, with a row for
 * each word and the lanes along its heads. Row 0, which would be the root's, is unused. */
#pragma once

#include "exported.h"
#include "kernels/long_sum.h"
#include "kernels/ranking.h"
#include "structures/lanes.h"

/* With a vector to spare, for a loop that starts within one. */
INLINE int64_t pitch_for_words(int64_t words) { return in_whole_vectors(words + 1) + LANES; }

INLINE mask is_lane(int64_t first, int64_t wanted) {
    return ivec_eq(ivec_iota(), ivec_splat((lane_int)(wanted - first)));
}

/* Copies the arcs of one of an item's views to `rows`, with -inf for the padding up to a whole
 * vector. Returns their checksum. */
checksum EXPORTED(load_arcs)(const model_item *item, const score_view *view, int64_t pitch,
                             real *rows);

/* Adds weight * `rows` to the item's output. */
void EXPORTED(add_arcs)(const model_item *item, double weight, int64_t pitch, const real *rows);

/* The memory of best.c. A *group* is a word, or a cycle of earlier groups. */
typedef struct word_group {
    int64_t row; /* the word whose row holds the best arc from each head into the group */
    int64_t dependent, head; /* of the arc that it has chosen */
    real score;              /* of that arc, in that row */
    int64_t parent;          /* the cycle that it is part of, or 0 */
    enum { UNSEEN, ON_PATH, ROOTED, ENTERED } state;
} word_group;

/* See duals.c. */
typedef struct group_dual {
    long_sum sum;
    real capped, entries;
} group_dual;

typedef struct tree_search {
    int64_t words, pitch, group_count; /* the last counts the root, and is 0 if there is no tree */
    bool has_one_root;
    real *rows;
    lane_int *dependents; /* for each entry of those */
    lane_int *owners;     /* each position's outermost group */
    word_group *groups;
    group_dual *duals; /* NULL unless the search is exact; it then leaves `rows` alone */
    int64_t *path;
} tree_search;

tree_search EXPORTED(allot_search)(allotment *a, int64_t words, unsigned uses);

/* Sets `heads` to the best tree under `scores`, which are as load_arcs() leaves them, and returns
 * its score. That is -inf if there is none. */
real EXPORTED(find_best_tree)(tree_search *s, const model_item *item, const real *scores,
                              int64_t *heads);

/* All trees together that lag so far behind the best have no share that a double could hold. */
INLINE double negligible_lag(int64_t words) {
    return (double)words * log((double)words + 1) + 1200 * WIDE_LN2;
}

/* Sets a group's arc and its dual. */
void EXPORTED(choose_arc_exactly)(const tree_search *s, int64_t group);

/* Call after an exact search has found a tree under `scores`. Replaces those by moderate ones with
 * the same probabilities, and returns what each likely tree has lost. With `marginals`, a tree that
 * is likely under those loses the same, so some scores may stay huge. */
long_sum EXPORTED(cap_arcs)(const tree_search *s, real *scores, const real *marginals);
