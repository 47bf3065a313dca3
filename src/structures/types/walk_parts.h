/* Goes over the parts of one written structure. Each structure compiles this with its own function
 * for a place's parts: a call for each place would take as long as the dynamic program. */
#pragma once

#include "structures/score_access.h"
#include "structures/structure.h"

/* Writes the parts that `place` stands for to `found`. Returns their number, NO_STRUCTURE for a -1,
 * or OUT_OF_RANGE. It may rely on the earlier places being in range. */
typedef int place_reader(const sentence *s, index_plane structure, int64_t place, part *found);

/* Out of line, as only the exact run calls it and each unrolled part would get a copy. */
static __attribute__((noinline, unused)) void add_long_score(long_sum *sum, double score) {
    add_to_limbs(sum->limbs, score);
}

/* Adds the part's score to `score`, or the walk's weight to its count. */
static inline __attribute__((always_inline)) void visit_part(walk_goal goal, int32_t dtype,
                                                             bool is_exact, const score_view *views,
                                                             part p, const part_walk *w,
                                                             exact_sum *score) {
    void *at = score_address(views, dtype, p);
    if (at && goal == ADD_UP_SCORES)
        *score = is_exact ? sum_plus(*score, load_real(at, dtype))
                          : (exact_sum){score->high + load_real(at, dtype)};
    else if (at && goal == ADD_UP_EXACTLY)
        add_long_score(w->long_score, load_real(at, dtype));
    else if (at && dtype == DIOID_F32)
        *(float *)at += (float)w->weight;
    else if (at)
        *(double *)at += w->weight;
}

static inline __attribute__((always_inline)) void walk_for(walk_goal goal, place_reader *read,
                                                           part_walk *w) {
    const part_walk own = *w; /* local copies, so that stores cannot force them to be reloaded */
    score_view views[MOST_SCORES];
    for (int i = 0; i < MOST_SCORES && goal != FIND_FAULT; i++)
        views[i] = own.views[i];
    exact_sum score = {0};
    w->fault = -1;
    for (int64_t place = 0; place < own.places; place++) {
        part found[MOST_PARTS];
        const int count = read(&own.sentence, own.structure, place, found);
        if (count <= own.least_fault) {
            w->fault = place;
            break;
        }
        _Static_assert(MOST_PARTS == 3, "the loop is unrolled in full");
#pragma GCC unroll 3
        for (int i = 0; i < MOST_PARTS; i++) {
            if (goal != FIND_FAULT && i < count)
                visit_part(goal, own.dtype, true, views, found[i], &own, &score);
        }
    }
    w->score = score;
}

static inline __attribute__((always_inline)) void walk_parts(place_reader *read, part_walk *w) {
    if (w->goal == FIND_FAULT)
        walk_for(FIND_FAULT, read, w);
    else if (w->goal == ADD_UP_SCORES)
        walk_for(ADD_UP_SCORES, read, w);
    else
        walk_for(w->goal == COUNT_PARTS ? COUNT_PARTS : ADD_UP_EXACTLY, read, w);
}
