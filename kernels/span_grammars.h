/* The recurrences of CKY and of Eisner's algorithm, as data. The chart's rules follow from these,
 * and so do the loops of kernels/common/trees, which are specialised for each at compile time.
 *
 * A *span* goes from the position i to the position j >= i, and has a cell of each of the grammar's
 * *kinds*. Those are computed in order, each by its rule:
 *
 *     cell(i, j) = score * sum over i + from <= k <= j - before of a(i, k) * b(k + gap, j)
 *
 * A rule without a `b` takes a(i, j) for the sum. For i = j the sum is 1. The goal is the last
 * kind's cell of the whole sentence.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { NO_KIND = -1, MOST_KINDS = 5 };

/* Which score a cell has: [i][j + 1] of the spans, or [i][j] or [j][i] of the arcs. */
typedef enum span_score { UNSCORED, FENCEPOSTS, HEAD_AT_END, HEAD_AT_START } span_score;

typedef struct span_rule {
    int a, b, from, before, gap;
    span_score score;
} span_rule;

typedef struct span_grammar {
    int kinds;
    span_rule rules[MOST_KINDS];
    bool has_root; /* position 0 is the root, which no arc enters, and the words follow it */
} span_grammar;

/* A position is a word, and I(i, j) = w(i, j + 1) * sum over i <= k < j of I(i, k) I(k + 1, j). */
static const span_grammar CKY = {1, {{0, 0, .before = 1, .gap = 1, FENCEPOSTS}}};

/* With w(d, h) for the arc from the head h to the dependent d:
 *
 *     FACING          F(i, j)  = sum over i <= k < j of RC(i, k) * LC(k + 1, j)
 *     LEFT_ARC        LA(i, j) = w(i, j) * F(i, j)
 *     RIGHT_ARC       RA(i, j) = w(j, i) * F(i, j)
 *     LEFT_COMPLETE   LC(i, j) = sum over i <= k < j of LC(i, k) * LA(k, j)
 *     RIGHT_COMPLETE  RC(i, j) = sum over i < k <= j of RA(i, k) * RC(k, j)
 *
 * In a complete span, the head (j in LC, i in RC) has all its dependents on that side. A second
 * child of the root would need RC(0, j) short of the last word, so for a single one those are 0. */
enum { FACING, LEFT_ARC, RIGHT_ARC, LEFT_COMPLETE, RIGHT_COMPLETE };
static const span_grammar EISNER = {
    RIGHT_COMPLETE + 1,
    {[FACING] = {RIGHT_COMPLETE, LEFT_COMPLETE, .before = 1, .gap = 1},
     [LEFT_ARC] = {FACING, NO_KIND, .score = HEAD_AT_END},
     [RIGHT_ARC] = {FACING, NO_KIND, .score = HEAD_AT_START},
     [LEFT_COMPLETE] = {LEFT_COMPLETE, LEFT_ARC, .before = 1},
     [RIGHT_COMPLETE] = {RIGHT_ARC, RIGHT_COMPLETE, .from = 1}},
    .has_root = true};

/* How a grammar of kernels/structures.h names one of these. */
typedef enum span_family {
    NO_SPANS,
    BINARY_SPANS,
    ARCS_FROM_ANY_ROOT,
    ARCS_FROM_ONE_ROOT
} span_family;
