/* Centring: taking large constants out of an item's scores before a dynamic program sees them.
 *
 * Every structure has exactly one tag at each token, or one head for each word. Call such a set
 * of parts a *choice*. A constant on all parts of a choice changes no probability, but a large
 * one, such as a mask of -1e9, would round away the other scores in every sum. So where the best
 * score of a choice is large, the program runs on a copy in which that score is subtracted from
 * the choice. The subtracted total, the *offset*, is added to the results that need it.
 *
 * A structure's `centre` function names its choices. It first runs on the caller's scores
 * without writing, as a *survey*, and if that finds a large constant it runs again on a copy. A
 * survey reads every score, which costs up to half of a pass. So a *glance* comes first, which
 * stops at the first moderate score of each choice. If it finds one in each, the survey is left
 * out, unless the pass then gives a suspiciously high total.
 */
#pragma once

#include "kernels/long_sum.h"
#include "structures/exact_sum.h"

#include <dioid/tensor.h>

typedef enum centring_goal {
    LARGE_CONSTANTS,
    FORCED_PARTS, /* also: a score of +inf forbids the parts that compete with it */
    ALL_CONSTANTS /* so that two models that differ only by constants get the same scores */
} centring_goal;

typedef struct centring {
    const centring_kernels *kernels;
    int32_t dtype;
    const score_view *scores;
    centring_goal goal;
    bool is_survey;   /* the scores are the caller's, and must not be written */
    bool is_needed;   /* the survey's result */
    bool only_forces; /* finite constants stay in */
    /* +inf once a part is forced, and NaN if forced parts exclude each other. The survey has none,
     * and the pointer is then NULL. */
    long_sum *offset;
    bool took_bonus;  /* the structures that lack that bonus have lost digits in the copy */
    bool has_rounded; /* likely structures may have lost digits too */
    /* If not NULL: `sign` times what each subtraction rounds away is added to these. */
    const score_view *roundings;
    double sign;
    /* NULL, or the scores of an item that is at least as long, and has passed the glance. */
    const score_view *passed;
} centring;

/* For the glance: whether each line of `r` has a score of magnitude at most LARGE_SCORE. */
static inline bool is_moderate(const centring *c, const score_region *r) {
    const int tensor = r->strip.first.tensor;
    return (c->passed && c->passed[tensor].data == c->scores[tensor].data) ||
           c->kernels->has_moderate_scores(c->scores, r, LARGE_SCORE);
}

/* The largest score of a region, or -inf if it is empty. NaNs may be overlooked. */
static inline double top_score(const centring *c, score_region r) {
    return c->kernels->line_maxima(c->scores, &r).highest;
}

/* The constant to take out of a choice whose largest score is `top`; 0 if it needs none. */
static inline double constant_for(const centring *c, double top) {
    if (!isfinite(top))
        return c->goal == FORCED_PARTS && top > 0 ? top : 0;
    return fabs(top) > LARGE_SCORE || c->goal == ALL_CONSTANTS ? top : 0;
}

/* Adds `times` * `constant` to the offset: that is what every structure's score has lost. */
void dio_add_offset(centring *c, double constant, int64_t times);

/* Replaces one score by `value`, rounded to the scores' type. */
void dio_replace_score(const centring *c, part p, exact_sum value);

/* Subtracts the constant from a region, unless this is the survey. */
void dio_subtract_constant(const centring *c, score_region r, double constant);

/* Centres a region that is one choice. */
void dio_centre_choice(centring *c, score_region r);

/* Centres a region that has a choice in each line. */
void dio_centre_choices(centring *c, score_region r);

/* Centres each frame of the emissions, where only the labels in one column of the topology are not
 * padding, and `blank` unless that is -1. */
void dio_centre_frames(centring *c, const sentence *s, int column, int64_t blank);

/* Where every structure has the same number of parts from a set, but more than one, only a
 * constant that the whole set shares may be taken out. Call this for each region of the set,
 * with the last result as `so_far`, or +inf at first. The result is the score nearest to 0, or 0
 * as soon as one score is not large. For ALL_CONSTANTS it is the largest score. */
double dio_shared_constant(const centring *c, score_region r, double so_far);
