/* A lattice's log partition and marginals, by the equations of src/structures/lattice.c. Each state
 * has an exponent of its own (see structures/weights.h). The exponentials are in vectors, and the
 * sums are scalar, since each may depend on the one before.
 *
 * A state first tries the exponent of the state before it, the *gauge*. That takes one loop over
 * its arcs and no normalising, and fails only if its mass is then far from 1.
 *
 * The forward pass leaves each arc's part of its target's mass. The backward pass only splits each
 * state's marginal by those parts. */
#include "exported.h"
#include "preconditions.h"

#if REAL_BITS == 64
#include "structures/scores.h"
#include "structures/weights.h"

/* About so many arcs are exponentiated at a time, and summed while they are in L1. */
enum { ARC_BLOCK = 512 };

/* Between these, a term that underflows is under 2^-400 of its sum. */
#define LEAST_MASS 0x1p-300
#define LARGEST_MASS 0x1p300

typedef struct lattice_state {
    wide_scalar weight;
    real inverse_mass;
    union {
        real top; /* the exponent of that mass, in the forward pass */
        real marginal;
    };
} lattice_state;

/* A state whose start or final score is above -inf. Few are. */
typedef struct lattice_end {
    int64_t state;
    wide_scalar weight; /* in the end, the mantissa is its share of the state's mass, or of Z */
} lattice_end;

typedef struct end_list {
    lattice_end *ends;
    int64_t count;
} end_list;

typedef struct lattice_sums {
    lattice_state *states;
    real *parts;                 /* for each arc */
    real *mantissas, *exponents; /* of a block's arcs */
    end_list starts, finals;
} lattice_sums;

static size_t lay_out(void *memory, const model_item *largest, unsigned uses, int64_t k) {
    assert(is_vector_aligned(memory) && !(uses & ~(unsigned)(FOR_WEIGHTS | FOR_MARGINALS)));
    const sentence *s = &largest->sentence;
    allotment a = {memory, 0};
    lattice_sums *placed = take(&a, true, 1, sizeof *placed), m = {0};
    m.states = take(&a, true, s->states, sizeof *m.states);
    m.parts = reals(&a, true, s->entries);
    m.mantissas = reals(&a, true, s->entries + LANES);
    m.exponents = reals(&a, true, s->entries + LANES);
    m.starts.ends = take(&a, true, s->states, sizeof(lattice_end));
    m.finals.ends = take(&a, true, s->states, sizeof(lattice_end));
    if (placed)
        *placed = m;
    return a.used;
}

/* The item, with what is usual as constants if it `is_usual`: dense float32, and a dense topology.
 */
INLINE model_item specialised(bool is_usual, const model_item *given) {
    model_item item = *given;
    if (is_usual) {
        item.holds_floats = true;
        item.sentence.topology.at = (plane){item.sentence.topology.at.data, ARC_COLUMNS, 1};
        item.scores[LATTICE_ARCS].strides[1] = item.outputs[LATTICE_ARCS].strides[1] = 1;
    }
    return item;
}

static bool is_usual_item(const model_item *item) {
    const plane table = item->sentence.topology.at;
    const score_view *out = &item->outputs[LATTICE_ARCS];
    return item->holds_floats && table.line_stride == ARC_COLUMNS && table.step == 1 &&
           item->scores[LATTICE_ARCS].strides[1] == 1 && (!out->data || out->strides[1] == 1);
}

/* Each of these two returns a checksum of its exponents. */

static real list_ends(const model_item *given, int tensor, end_list *list) {
    const model_item item = *given;
    real checksum = 0;
    lattice_end *next = list->ends;
    for (int64_t state = 0; state < item.sentence.states; state++) {
        const real score = score_of_item(&item, tensor, state, 0);
        if (score == -REAL_INF)
            continue;
        const wide own = wide_exp(vec_splat(score));
        *next++ = (lattice_end){state, {own.mantissa[0], own.exponent[0]}};
        checksum += own.exponent[0] * 0x1p-64;
    }
    list->count = next - list->ends;
    return checksum;
}

INLINE real weigh_arcs(const lattice_sums *m, const model_item *item, int64_t begin,
                       int64_t count) {
    for (int64_t i = 0; i < count; i++)
        m->exponents[i] =
            score_of_item(item, LATTICE_ARCS, 0, arc_at(&item->sentence, begin + i, ARC_POSITION));
    vec_store(m->exponents + count, vec_zero());
    vec checksum = vec_zero();
    for (int64_t i = 0; i < count; i += LANES) {
        const wide own = wide_exp(vec_load(m->exponents + i));
        vec_store(m->mantissas + i, own.mantissa);
        vec_store(m->exponents + i, own.exponent);
        checksum = add_to_checksum(checksum, own.exponent);
    }
    return vec_sum_lanes(checksum);
}

/* A weight's part of a mass whose exponent is `top`. Far above that, it is merely huge. */
INLINE real part_of(real mantissa, real exponent, real top) {
    return mantissa * power_of_two(exponent - top > 1023 ? 1023 : exponent - top);
}

/* Sums the arcs into one state from arc `begin` on, which is in the block that starts at `first`
 * and ends at *end. Sets *end to the end of those arcs. */
INLINE real sum_arcs(const lattice_sums *m, const sentence *s, int64_t first, int64_t begin,
                     int64_t *end, real top) {
    const int64_t target = arc_at(s, begin, ARC_TARGET), limit = *end;
    const wide_scalar start = m->states[target].weight;
    real mass =
        UNLIKELY(start.exponent != -REAL_INF) ? part_of(start.mantissa, start.exponent, top) : 0;
    int64_t arc = begin;
    do {
        const wide_scalar from = m->states[arc_at(s, arc, ARC_SOURCE)].weight;
        mass += m->parts[arc] =
            from.mantissa *
            part_of(m->mantissas[arc - first], from.exponent + m->exponents[arc - first], top);
    } while (++arc < limit && arc_at(s, arc, ARC_TARGET) == target);
    *end = arc;
    return mass;
}

/* Sums a state's arcs under their largest exponent, and normalises the state. Returns its gauge. */
static real sum_exactly(const lattice_sums *m, const sentence *s, int64_t first, int64_t begin,
                        int64_t end) {
    lattice_state *own = &m->states[arc_at(s, begin, ARC_TARGET)];
    real top = fmax(own->weight.exponent, -REAL_MAX);
    for (int64_t arc = begin; arc < end; arc++)
        top = fmax(top, m->states[arc_at(s, arc, ARC_SOURCE)].weight.exponent +
                            m->exponents[arc - first]);
    const real mass = sum_arcs(m, s, first, begin, &end, top);
    *own = (lattice_state){wide_of(mass, top), mass > 0 ? 1 / mass : 0, {top}};
    return mass > 0 ? own->weight.exponent : 0;
}

INLINE real sum_states(bool is_usual, const lattice_sums *sums, const model_item *given) {
    const lattice_sums own = *sums, *m = &own;
    const model_item item = specialised(is_usual, given);
    const sentence *s = &item.sentence;
    real checksum = 0, gauge = 0;
    for (int64_t first = 0, last; first < s->entries; first = last) {
        last = least(first + ARC_BLOCK, s->entries);
        while (last < s->entries && arc_at(s, last, ARC_TARGET) == arc_at(s, last - 1, ARC_TARGET))
            last++;
        checksum += weigh_arcs(m, &item, first, last - first);
        for (int64_t arc = first, end = last; arc < last; arc = end, end = last) {
            const real mass = sum_arcs(m, s, first, arc, &end, gauge);
            if (mass >= LEAST_MASS && mass <= LARGEST_MASS)
                m->states[arc_at(s, arc, ARC_TARGET)] =
                    (lattice_state){{mass, gauge}, 1 / mass, {gauge}};
            else
                gauge = sum_exactly(sums, &given->sentence, first, arc, end);
        }
    }
    return checksum;
}

static totals sum_finals(const lattice_sums *m) {
    lattice_end *const first = m->finals.ends, *const last = first + m->finals.count;
    real top = -REAL_MAX, mass = 0;
    for (lattice_end *e = first; e < last; e++)
        top = fmax(top, e->weight.exponent += m->states[e->state].weight.exponent);
    for (lattice_end *e = first; e < last; e++)
        mass += e->weight.mantissa *=
            part_of(m->states[e->state].weight.mantissa, e->weight.exponent, top);
    for (lattice_end *e = first; e < last; e++)
        e->weight.mantissa /= mass;
    const wide_scalar total = wide_of(mass, top);
    return log_of_weight(total.exponent, total.mantissa);
}

static void inside(void *memory, const model_item *item, int count, bool others, expectation of,
                   totals *found) {
    assert(count == 1 && !others && of == NO_MEAN);
    lattice_sums *m = memory;
    real checksum =
        list_ends(item, LATTICE_STARTS, &m->starts) + list_ends(item, LATTICE_ENDS, &m->finals);
    for (lattice_state *s = m->states, *end = s + item->sentence.states; s < end; s++)
        *s = (lattice_state){{1, -REAL_INF}};
    lattice_end *const starts = m->starts.ends;
    for (const lattice_end *e = starts; e < starts + m->starts.count; e++)
        m->states[e->state] = (lattice_state){
            e->weight, 1 / e->weight.mantissa, {fmax(e->weight.exponent, -REAL_MAX)}};
    checksum += is_usual_item(item) ? sum_states(true, m, item) : sum_states(false, m, item);
    for (lattice_end *e = starts; e < starts + m->starts.count; e++) {
        const lattice_state *own = &m->states[e->state];
        e->weight.mantissa =
            own->inverse_mass * part_of(e->weight.mantissa, e->weight.exponent, own->top);
    }
    *found = sum_finals(m);
    if (is_nan_or_plus_inf(checksum))
        *found = (totals){checksum, NAN};
}

INLINE real at_most_one(real marginal) { return marginal > 1 ? 1 : marginal; }

INLINE void split_marginals(bool is_usual, const lattice_sums *m, const model_item *given,
                            real weight) {
    const model_item item = specialised(is_usual, given);
    const sentence *s = &item.sentence;
    lattice_state *const states = m->states;
    const real *const parts = m->parts;
    for (int64_t arc = s->entries - 1; arc >= 0; arc--) {
        const lattice_state *target = &states[arc_at(s, arc, ARC_TARGET)];
        const real marginal = parts[arc] * target->inverse_mass * target->marginal;
        states[arc_at(s, arc, ARC_SOURCE)].marginal += marginal;
        add_to_output(&item, LATTICE_ARCS, 0, arc_at(s, arc, ARC_POSITION),
                      weight * at_most_one(marginal));
    }
}

static void outside(void *memory, const model_item *item, const double *weight, expectation of,
                    double *variances) {
    assert(of == NO_MEAN);
    const lattice_sums *m = memory;
    for (lattice_state *s = m->states, *end = s + item->sentence.states; s < end; s++)
        s->marginal = 0;
    for (const lattice_end *e = m->finals.ends; e < m->finals.ends + m->finals.count; e++) {
        m->states[e->state].marginal = e->weight.mantissa;
        add_to_output(item, LATTICE_ENDS, e->state, 0, *weight * e->weight.mantissa);
    }
    if (is_usual_item(item))
        split_marginals(true, m, item, *weight);
    else
        split_marginals(false, m, item, *weight);
    for (const lattice_end *e = m->starts.ends; e < m->starts.ends + m->starts.count; e++)
        add_to_output(item, LATTICE_STARTS, e->state, 0,
                      *weight * at_most_one(e->weight.mantissa * m->states[e->state].marginal));
}

const model_passes EXPORTED(lattice_sums) = {
    .lay_out = lay_out, .inside = inside, .outside = outside, .in_float64 = true};
#endif
