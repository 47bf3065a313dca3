/* Dynamic programs. A grammar states a structure's recurrence, and each query is a pass over it.
 *
 * A chart has rows of cells. A row's rule makes its cells from earlier rows, one cell in each lane:
 *
 *     cell[i] = score[i] * sum over the terms k of a[k][i] * b[k][i]
 *
 * A rule without terms has the scores alone. Row 0 is all ones, and the first cell of the last row
 * is the goal. Each structure has exactly one derivation of the goal.
 */
#pragma once

#include "kernels/kernels.h"

enum { MOST_SCORES = 4, SCORE_AXES = 3 };

/* One item's share of a tensor that is like the scores. It is absent if the data are NULL. */
typedef struct score_view {
    void *data;
    int64_t strides[SCORE_AXES];
} score_view;

/* One score. */
typedef struct part {
    int tensor;
    int64_t at[SCORE_AXES];
} part;

/* The scores of a row. The masks have a bit for each axis that advances with the lane, or with the
 * term. Without the first, there are no scores. */
typedef struct strip {
    part first;
    unsigned by_lane, by_term;
} strip;

/* A rectangle of scores, with a line for each term of the strip. */
typedef struct score_region {
    strip strip;
    int64_t lines, count;
} score_region;

typedef struct maxima_range {
    double lowest, highest;
} maxima_range;

typedef struct cell {
    int64_t row, lane;
} cell;

/* The cell of term 0 in lane 0, and how it moves with the term. */
typedef struct cell_sequence {
    cell first, step;
} cell_sequence;

typedef enum rule_form {
    PAIRS, /* a and b are cells */
    STEP, /* a[k] is cell k of one row, of which every structure has one; b is a matrix of scores */
    CHOICE /* a is one, and b is a matrix of scores */
} rule_form;

typedef struct rule {
    rule_form form;
    int64_t count, terms;
    cell_sequence a, b;
    strip scores, matrix;
    bool bars_first; /* the first cell is zero, and has no score */
} rule;

/* All that a grammar knows of an item. */
typedef struct sentence {
    int64_t length, choices; /* the second are tags or labels */
} sentence;

typedef struct chart_size {
    int64_t rows, width;
    int64_t matrix_terms;
    int64_t nodes; /* a bound on a derivation's cells with terms, and on those that wait at once */
} chart_size;

/* One cell of a derivation, and the structure that is written from them. */
typedef struct visit {
    const sentence *sentence;
    cell at;
    int64_t term;
    index_plane structure; /* with a line for each place */
    int64_t places;        /* written so far, if the grammar appends them */
} visit;

typedef struct grammar {
    chart_size (*measure)(const sentence *s);
    void (*describe)(const sentence *s, int64_t row, rule *r);
    /* Is given a derivation's cells from the goal down, and a's before b's. */
    void (*note)(visit *v);
} grammar;

typedef struct model_item {
    const grammar *grammar;
    sentence sentence;
    int64_t rows, width;
    bool shares_matrix; /* among all its STEP rules, in all these views */
    score_view scores[MOST_SCORES], others[MOST_SCORES], outputs[MOST_SCORES];
} model_item;

/* What a chart has room for. */
enum {
    FOR_WEIGHTS = 1 << 0,
    FOR_OTHER_WEIGHTS = 1 << 1,
    FOR_MEANS = 1 << 2,
    FOR_FLOWS = 1 << 3,
    FOR_SLOPES = 1 << 4,
    FOR_MAXIMA = 1 << 5,
    FOR_TRACES = 1 << 6,
    FOR_SURPRISE = 1 << 7
};

/* The quantity is in the item's `others`, and so are the scores of q. */
typedef enum expectation { NO_MEAN, OF_QUANTITY, ENTROPY, CROSS_ENTROPY, DIVERGENCE } expectation;

/* An output of SplitMix64 (Steele, Lea and Flood), which needs none of those before it. */
static inline uint64_t random_bits(uint64_t seed, int64_t index) {
    uint64_t z = seed + ((uint64_t)index + 1) * 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

typedef struct totals {
    double log_partition, mean;
    double rounding; /* what log_partition lacks of the sum that the chart holds */
} totals;

typedef struct chart chart;

typedef struct model_kernels {
    /* Returns the bytes of a chart for k structures, and sets one up in `memory` unless that is
     * NULL. It serves any number of items of one call. */
    size_t (*lay_out)(void *memory, const chart_size *largest, unsigned uses, int64_t k);
    /* A chart knows a shared matrix by its address. Call this once other scores lie there. */
    void (*forget_matrices)(chart *c);
    /* Of the scores, or of the others. A mean that involves q needs the others weighed first. */
    totals (*inside)(chart *c, const model_item *item, bool others, expectation of);
    /* These two follow inside(). */
    void (*sample)(chart *c, const model_item *item, uint64_t seed, index_plane structure);
    /* Adds the weight times the marginals to the outputs. Given the mean that inside() had, it adds
     * that one's gradient instead, and returns a quantity's variance. */
    double (*outside)(chart *c, const model_item *item, double weight, expectation of);
    /* Returns the best score. */
    double (*maximise)(chart *c, const model_item *item);
    /* Follows that if it is finite. Writes up to k structures, `stride` apart, and returns their
     * number. `offset` is added to the scores. Either output may be absent. */
    int64_t (*rank)(chart *c, const model_item *item, double best, double offset, int64_t k,
                    series scores, index_plane structures, int64_t stride);
    /* Whether each line has a score of at most that magnitude. It stops at a line's first. */
    bool (*has_moderate_scores)(const score_view *views, const score_region *r, double limit);
    /* The range of the lines' largest scores. NaNs may be overlooked. */
    maxima_range (*line_maxima)(const score_view *views, const score_region *r);
    /* In place, in lines of step 1. A score that equals the constant becomes 0, even if infinite.
     */
    void (*subtract)(const score_view *views, const score_region *r, double constant);
} model_kernels;
