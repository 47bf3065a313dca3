/* Derivations, traced from the goal down: the k best, by kernels/ranking.h, and samples. */
#include "preconditions.h"
#include "structures/chart.h"

/* Returns the term that the cell in `lane` takes, as choice number `position` of a derivation. In a
 * sparse STEP, the rule's terms are the cell's own entries. */
typedef int64_t chooser(void *state, const rule *r, int64_t lane, int64_t position);

INLINE cell operand_of(const cell_sequence *o, int64_t lane, int64_t term) {
    return (cell){o->first.row + term * o->step.row, o->first.lane + lane + term * o->step.lane};
}

INLINE bool is_sparse(const chart *c, const rule *r) {
    return r->form == STEP && c->pattern.is_used;
}

/* The lane of a STEP's or a TOTAL's a that a term reads. */
INLINE int64_t source_of(const chart *c, const rule *r, int64_t lane, int64_t term) {
    return is_sparse(c, r) ? c->pattern.sources[entry_of(&c->pattern, lane, term)] : term;
}

/* Walks one derivation depth first, with the terms that `choose` picks, and writes it to
 * `structure` unless that is absent. */
INLINE void trace(const chart *c, const model_item *item, chooser *choose, void *state,
                  index_plane structure) {
    visit v = {&item->sentence, .structure = structure};
    cell at = {item->rows - 1, 0}, *waiting = c->waiting;
    for (int64_t position = 0;;) {
        rule r;
        item->grammar->describe(&item->sentence, at.row, &r);
        r.terms = is_sparse(c, &r) ? c->pattern.degrees[at.lane] : r.terms;
        const int64_t term =
            r.terms > 1 || is_sparse(c, &r) ? choose(state, &r, at.lane, position++) : 0;
        v.at = at;
        v.term = term;
        if (structure.at.data)
            item->grammar->note(&v);
        if (r.form == STEP || r.form == TOTAL) {
            at = (cell){r.a.first.row, source_of(c, &r, at.lane, term)};
        } else if (goes_by_cells(&r) && r.terms > 0) {
            if (r.b.first.row > 0 || r.b.step.row != 0)
                *waiting++ = operand_of(&r.b, at.lane, term);
            at = operand_of(&r.a, at.lane, term);
        } else if (waiting > c->waiting) {
            at = *--waiting;
        } else {
            return;
        }
    }
}

/* Copies the column of the rule's matrix that belongs to `lane`. */
static void read_column(const chart *c, const model_item *item, const rule *r, int64_t lane,
                        real *to) {
    const plane from = plane_of(item->scores, &r->matrix);
    if (is_sparse(c, r)) {
        for (int64_t k = 0; k < r->terms; k++)
            to[k] =
                entry_score(&c->pattern, item->scores, from, lane, entry_of(&c->pattern, lane, k));
        return;
    }
    const real *column = from.data ? (const real *)from.data + lane * from.step : &(real){0};
    for (int64_t k = 0; k < r->terms; k++)
        to[k] = column[k * from.line_stride];
}

/* A field of the a of a STEP's or a TOTAL's terms from `k` on. */
INLINE vec load_sources(const chart *c, const rule *r, const real *field, int64_t lane, int64_t k) {
    const real *row = field + cell_at(c, r->a.first);
    if (!is_sparse(c, r))
        return vec_load(row + k);
    vec v = vec_zero();
    for (int64_t j = 0; j < least(r->terms - k, LANES); j++)
        v[j] = row[source_of(c, r, lane, k + j)];
    return v;
}

INLINE vec terms_below(const rule *r, int64_t k, vec v) {
    return vec_select(lanes_below(r->terms, k), v, vec_splat(-REAL_INF));
}

/* The k best */

/* The item whose derivations are traced. */
typedef struct tracing {
    chart *c;
    const model_item *item;
    int member;
    uint64_t seed; /* for a sample */
} tracing;

/* Leaves the scores of a cell's terms in `to`, and returns the best. */
INLINE real score_terms(const tracing *s, const rule *r, int64_t lane, real *to) {
    const chart *c = s->c;
    const real *from = to;
    if (r->form == TRIPLES)
        read_column(c, s->item, r, lane, to);
    if (goes_by_cells(r)) {
        terms_at t = locate_pairs(c, r, (lane << c->shift) + s->member);
        real best = -REAL_INF;
        for (int64_t k = 0; k < r->terms; k++, next_term(&t)) {
            to[k] = c->maxima[t.a] + (r->form == TRIPLES ? to[k] + c->maxima[t.b] : c->maxima[t.b]);
            best = to[k] > best ? to[k] : best;
        }
        return best;
    }
    if (r->form == TOTAL)
        from = c->maxima + cell_at(c, r->b.first);
    else if (has_plain_matrix(c, s->item))
        from = c->columns + lane * c->pitch;
    else
        read_column(c, s->item, r, lane, to);
    vec best = vec_splat(-REAL_INF);
    for (int64_t k = 0; k < r->terms; k += LANES) {
        const vec own = vec_load(from + k);
        const vec v = r->form == CHOICE ? own : load_sources(c, r, c->maxima, lane, k) + own;
        vec_store(to + k, v);
        best = vec_max(best, terms_below(r, k, v));
    }
    return vec_max_lanes(best);
}

/* The first term that has `score`. It compares 64 terms at a time, as a branch on each would be
 * mispredicted. */
INLINE int64_t find_term(const real *scores, int64_t terms, real score) {
    for (int64_t start = 0; start < terms; start += 64) {
        uint64_t equal = 0;
        for (int64_t k = 0; k < least(terms - start, 64); k += LANES)
            equal |= (uint64_t)mask_bits(vec_eq(vec_load(scores + start + k), vec_splat(score)))
                     << k;
        if (equal)
            return least(start + __builtin_ctzll(equal), terms - 1);
    }
    return 0;
}

/* Adds the candidate that takes, at `position`, the term that ranks next after `term`. Ties go by
 * index. It overwrites `scores`. */
static void branch(ranking *ranks, const rule *r, real *scores, int64_t term, int64_t position) {
    const real own = scores[term];
    vec best = vec_splat(-REAL_INF);
    for (int64_t k = 0; k < r->terms; k += LANES) {
        const vec v = terms_below(r, k, vec_load(scores + k));
        const mask later = mask_not(mask_first(term < k ? 0 : least(term - k + 1, LANES)));
        const mask after =
            mask_or(vec_lt(v, vec_splat(own)), mask_and(later, vec_eq(v, vec_splat(own))));
        const vec left = vec_select(after, v, vec_splat(-REAL_INF));
        vec_store(scores + k, left);
        best = vec_max(best, left);
    }
    const real next = vec_max_lanes(best);
    add_candidate(ranks, (double)own - next, position, find_term(scores, r->terms, next));
}

INLINE int64_t choose_ranked(void *state, const rule *r, int64_t lane, int64_t position) {
    const tracing *s = state;
    ranking *ranks = &s->c->ranking;
    real *scores = s->c->lines[0];
    const real best = score_terms(s, r, lane, scores);
    const int64_t term =
        deviates_at(ranks, position) ? take_deviation(ranks) : find_term(scores, r->terms, best);
    if (branches_at(ranks, position))
        branch(ranks, r, scores, term, position);
    return term;
}

int64_t EXPORTED(rank)(void *memory, const model_item *item, int member, double best, double offset,
                       int64_t k, series scores, index_plane structures, int64_t stride) {
    chart *c = memory;
    assert(isfinite(best) && k >= 1);
    assert(c->maxima && c->waiting && member < c->bundled);
    ranking *ranks = &c->ranking;
    for (begin_ranking(ranks, best, k, REAL_BITS == 32); next_rank(ranks);) {
        const index_plane to = write_rank(ranks, offset, scores, structures, stride);
        if (to.at.data || wants_more(ranks))
            trace(c, item, choose_ranked, &(tracing){c, item, member}, to);
    }
    return ranks->count;
}

/* Samples */

/* Leaves the plain weights of a cell's terms in c->lines[0], up to a common factor. */
static void find_term_weights(const tracing *s, const rule *r, int64_t lane) {
    const chart *c = s->c;
    const inside_weights *w = &c->p;
    real *mantissas = c->lines[0], *exponents = c->lines[1];
    if (!has_matrix(r) || r->form == TRIPLES) {
        terms_at t = locate_pairs(c, r, (lane << c->shift) + s->member);
        for (int64_t k = 0; k < r->terms; k++, next_term(&t)) {
            mantissas[k] = w->mantissas[t.a] * w->mantissas[t.b];
            exponents[k] = w->exponents[t.a] + w->exponents[t.b];
        }
    }
    if (has_matrix(r))
        read_column(c, s->item, r, lane, c->lines[2]);
    vec top = vec_splat(-REAL_MAX);
    for (int64_t k = 0; k < r->terms; k += LANES) {
        wide term = has_matrix(r) ? wide_exp(vec_load(c->lines[2] + k)) : (wide){vec_splat(1)};
        if (!has_matrix(r) || r->form == TRIPLES) {
            term.mantissa *= vec_load(mantissas + k);
            term.exponent += vec_load(exponents + k);
        }
        if (r->form == STEP) {
            term.mantissa *= load_sources(c, r, w->mantissas, lane, k);
            term.exponent += load_sources(c, r, w->exponents, lane, k);
        }
        vec_store(mantissas + k, term.mantissa);
        vec_store(exponents + k, term.exponent);
        top = vec_max(top, terms_below(r, k, term.exponent));
    }
    const real shift = vec_max_lanes(top);
    for (int64_t k = 0; k < r->terms; k += LANES)
        vec_store(mantissas + k, scaled(vec_load(mantissas + k), vec_load(exponents + k) - shift));
}

/* Picks a term in proportion to its weight, by inverting the cumulative sum. */
static int64_t choose_at_random(void *state, const rule *r, int64_t lane, int64_t position) {
    const tracing *s = state;
    find_term_weights(s, r, lane);
    const real *weights = s->c->lines[0];
    double total = 0, reached = 0;
    for (int64_t k = 0; k < r->terms; k++)
        total += weights[k];
    const double drawn = random_fraction(s->seed, position) * total;
    int64_t passed = 0;
    for (int64_t k = 0; k + 1 < r->terms; k++) {
        reached += weights[k];
        passed += reached <= drawn;
    }
    return passed;
}

void EXPORTED(sample)(void *memory, const model_item *item, int member, uint64_t seed,
                      index_plane structure) {
    chart *c = memory;
    assert(c->p.mantissas && c->waiting && member < c->bundled);
    trace(c, item, choose_at_random, &(tracing){c, item, member, seed}, structure);
}
