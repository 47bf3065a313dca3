/* The k best derivations without lists in the cells, by Lawler's method.
 *
 * Number a derivation's choices of terms in the order of its trace: those are its *positions*.
 * Every derivation but the best *deviates* from exactly one better derivation. It takes either the
 * next best term at that derivation's last deviation, or the second best term at a later position.
 * So tracing the best candidate yields the next candidates, and the k best cost k traces:
 *
 *     for (begin_ranking(...); next_rank(r);)
 *         at each position: take_deviation() if deviates_at() it, or else the best term;
 *                           add_candidate() for the term after that, if it branches_at() it
 */
#pragma once

#include "kernels/allotment.h"
#include "kernels/kernels.h"

#include <float.h>

/* A derivation that follows derivation number `parent` up to its choice number `position`, takes
 * `term` there, and goes on by the best terms. */
typedef struct deviation {
    /* Near a huge best score, only the `lag` behind that has the digits to order two derivations.
     * It is capped where the score has more, and may be 0 throughout. */
    double score, lag;
    int64_t parent, position, term;
} deviation;

typedef struct ranking {
    /* The derivations so far, of which the last is being traced; a max-heap of candidates for the
     * next; and the deviations of the one being traced, last first. */
    deviation *found, *candidates, *route;
    int64_t count, wanted, waiting;
    const deviation *next_deviation; /* it moves down the route */
    bool holds_floats;               /* the scores' type, past whose range a derivation is none */
} ranking;

/* For k derivations with up to so many `positions` each. */
static inline ranking allot_ranking(allotment *a, bool wanted, int64_t k, int64_t positions) {
    ranking r = {0};
    r.found = take(a, wanted, k, sizeof(deviation));
    r.candidates = take(a, wanted, (k - 1) * positions + 1, sizeof(deviation));
    r.route = take(a, wanted, positions + 1, sizeof(deviation));
    return r;
}

static inline bool ranks_before(const deviation *a, const deviation *b) {
    return a->lag == b->lag ? a->score > b->score : a->lag < b->lag;
}

static inline void push_candidate(ranking *r, deviation d) {
    deviation *heap = r->candidates;
    int64_t i = r->waiting++;
    for (; i > 0 && ranks_before(&d, &heap[(i - 1) / 2]); i = (i - 1) / 2)
        heap[i] = heap[(i - 1) / 2];
    heap[i] = d;
}

static inline deviation pop_candidate(ranking *r) {
    deviation *heap = r->candidates;
    const deviation best = heap[0], last = heap[--r->waiting];
    int64_t i = 0;
    for (int64_t child = 1; child < r->waiting; i = child, child = 2 * i + 1) {
        child += child + 1 < r->waiting && ranks_before(&heap[child + 1], &heap[child]);
        if (!ranks_before(&heap[child], &last))
            break;
        heap[i] = heap[child];
    }
    heap[i] = last;
    return best;
}

static inline void begin_ranking(ranking *r, double best, int64_t k, bool holds_floats) {
    r->count = r->waiting = 0;
    r->wanted = k;
    r->holds_floats = holds_floats;
    push_candidate(r, (deviation){best, 0, -1, -1, 0});
}

static inline bool wants_more(const ranking *r) { return r->count < r->wanted; }

/* Moves on to the next best derivation, if there is one and it is wanted. */
static inline bool next_rank(ranking *r) {
    if (!wants_more(r) || r->waiting == 0)
        return false;
    deviation *own = &r->found[r->count];
    *own = pop_candidate(r);
    if (r->count > 0 && own->score > own[-1].score) /* by rounding */
        own->score = own[-1].score;
    deviation *last = r->route;
    last->position = -1;
    for (int64_t i = r->count++; i > 0; i = r->found[i].parent)
        *++last = r->found[i];
    r->next_deviation = last;
    return true;
}

/* Writes the score of rank number `rank`, and returns where its structure goes. The outputs are
 * those of model_passes.rank. */
static inline index_plane write_ranked(int64_t rank, double score, bool holds_floats, series scores,
                                       index_plane structures, int64_t stride) {
    if (scores.data && holds_floats)
        ((float *)scores.data)[rank * scores.stride] = (float)score;
    else if (scores.data)
        ((double *)scores.data)[rank * scores.stride] = score;
    if (structures.at.data)
        structures.at.data = (char *)structures.at.data + rank * stride * (structures.wide ? 8 : 4);
    return structures;
}

static inline index_plane write_rank(const ranking *r, double offset, series scores,
                                     index_plane structures, int64_t stride) {
    return write_ranked(r->count - 1, r->found[r->count - 1].score + offset, r->holds_floats,
                        scores, structures, stride);
}

static inline bool deviates_at(const ranking *r, int64_t position) {
    return r->next_deviation->position == position;
}

static inline int64_t take_deviation(ranking *r) { return (r->next_deviation--)->term; }

static inline bool branches_at(const ranking *r, int64_t position) {
    return wants_more(r) && position >= r->found[r->count - 1].position;
}

/* Adds the derivation that takes `term` at `position`, and so lags behind the best by `lag`. */
static inline void add_scored_candidate(ranking *r, double score, double lag, int64_t position,
                                        int64_t term) {
    const deviation *own = &r->found[r->count - 1];
    const int64_t parent = position == own->position ? own->parent : r->count - 1;
    const double cap = __builtin_fabs(r->found->score) / 2;
    if (score >= (r->holds_floats ? -FLT_MAX : -DBL_MAX))
        push_candidate(r, (deviation){score, lag < cap ? lag : cap, parent, position, term});
}

/* The same for one that scores `loss` less than this one, if the best score is not huge. */
static inline void add_candidate(ranking *r, double loss, int64_t position, int64_t term) {
    add_scored_candidate(r, r->found[r->count - 1].score - loss, 0, position, term);
}
