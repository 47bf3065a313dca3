/* A lattice's log partition and marginals, by the equations of src/structures/types/lattice.c. Each
 * state has an exponent of its own (see structures/weights.h). The exponentials are in vectors, and
 * the sums are scalar, since each may depend on the one before.
 *
 * The forward pass leaves a *factor* for each arc: its weight, scaled by the exponents of its ends.
 * A state's *share* is its marginal over its mantissa, and so
 *
 *     mantissa[target] = sum over its arcs of factor * mantissa[source]
 *     share[source]    = sum over its arcs of factor * share[target]
 *     an arc's marginal = mantissa[source] * factor * share[target]
 *
 * States first try the exponent of an earlier one, the *gauge*. That needs no normalising, and
 * fails only if a mantissa is then far from 1. */
#include "exported.h"
#include "preconditions.h"

#if REAL_BITS == 64
#include "graphs/lattice_blocks.h"

static size_t lay_out(void *memory, const model_item *largest, unsigned uses, int64_t k) {
    assert(is_vector_aligned(memory) && !(uses & ~(unsigned)(FOR_WEIGHTS | FOR_MARGINALS)));
    const sentence *s = &largest->sentence;
    allotment a = {memory, 0};
    lattice_sums *placed = take(&a, true, 1, sizeof *placed), m = {0};
    m.states = take(&a, true, s->states, sizeof *m.states);
    m.factors = reals(&a, true, s->entries);
    m.start_factors = reals(&a, true, s->states);
    m.mantissas = reals(&a, true, s->entries + LANES);
    m.exponents = reals(&a, true, s->entries + LANES);
    m.goes_on = reals(&a, true, 2 * (s->entries + LANES));
    m.masses = reals(&a, true, 2 * s->entries + LANES);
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
    return item->holds_floats && item->scores[LATTICE_ARCS].data &&
           table.line_stride == ARC_COLUMNS && table.step == 1 &&
           item->scores[LATTICE_ARCS].strides[1] == 1 && (!out->data || out->strides[1] == 1);
}

/* Each of these two adds its exponents to `seen`. */

static void list_ends(const model_item *given, int tensor, end_list *list, checksum *seen) {
    const model_item item = *given;
    const score_view view = given->scores[tensor];
    lattice_end *next = list->ends;
    for (int64_t first = 0, states = item.sentence.states; first < states; first += LANES) {
        const vec scores = load_from_view(&item, &view, 0, 0, states, first);
        unsigned left = mask_bits(vec_ne(scores, vec_splat(-REAL_INF)));
        for (; UNLIKELY(left) && first + __builtin_ctz(left) < states; left &= left - 1) {
            const int lane = __builtin_ctz(left);
            const wide own = wide_exp(vec_splat(scores[lane]));
            *next = (lattice_end){first + lane, {own.mantissa[0], own.exponent[0]}};
            next += own.exponent[0] != -REAL_INF; /* the lowest double has the weight 0 too */
            add_to_checksum(seen, own.exponent);
        }
    }
    list->count = next - list->ends;
}

INLINE void weigh_arcs(const lattice_sums *m, const model_item *item, int64_t begin, int64_t count,
                       checksum *seen) {
    UNROLL_BY(LIGHT_UNROLLING)
    for (int64_t i = 0; i < count; i++)
        m->exponents[i] =
            score_of_item(item, LATTICE_ARCS, 0, arc_at(&item->sentence, begin + i, ARC_POSITION));
    vec_store(m->exponents + count, vec_zero());
    for (int64_t i = 0; i < count; i += LANES) {
        const vec scores = vec_load(m->exponents + i);
        const wide own = mask_all(adds_exactly(scores)) ? rough_wide_exp(scores) : wide_exp(scores);
        vec_store(m->mantissas + i, own.mantissa);
        vec_store(m->exponents + i, own.exponent);
        add_to_checksum(seen, own.exponent);
    }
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
    const lattice_state start = m->states[target];
    real mass = 0;
    if (UNLIKELY(start.exponent != -REAL_INF))
        mass = m->start_factors[target] = part_of(start.mantissa, start.exponent, top);
    int64_t arc = begin;
    do {
        const lattice_state from = m->states[arc_at(s, arc, ARC_SOURCE)];
        m->factors[arc] =
            part_of(m->mantissas[arc - first], from.exponent + m->exponents[arc - first], top);
        mass += from.mantissa * m->factors[arc];
    } while (++arc < limit && arc_at(s, arc, ARC_TARGET) == target);
    *end = arc;
    return mass;
}

/* Sums a state's arcs under their largest exponent, and normalises the state. Returns its gauge. */
static real sum_exactly(const lattice_sums *m, const sentence *s, int64_t first, int64_t begin,
                        int64_t end) {
    lattice_state *own = &m->states[arc_at(s, begin, ARC_TARGET)];
    real top = fmax(own->exponent, -REAL_MAX);
    for (int64_t arc = begin; arc < end; arc++)
        top = fmax(top, m->states[arc_at(s, arc, ARC_SOURCE)].exponent + m->exponents[arc - first]);
    const real mass = sum_arcs(m, s, first, begin, &end, top);
    const wide_scalar weight = wide_of(mass, top);
    if (own->exponent != -REAL_INF)
        m->start_factors[own - m->states] *= weight.mantissa / mass;
    *own = (lattice_state){weight.mantissa, {weight.exponent}};
    for (int64_t arc = begin; arc < end && mass > 0; arc++)
        m->factors[arc] *= weight.mantissa / mass;
    return mass > 0 ? weight.exponent : 0;
}

INLINE checksum sum_states(bool is_usual, const lattice_sums *sums, const model_item *given) {
    enum { LONGEST_PAUSE = 16 }; /* in blocks that do not try sum_block() after it has failed */
    const lattice_sums own = *sums, *m = &own;
    const model_item item = specialised(is_usual, given);
    ASSUME(!is_usual || item.scores[LATTICE_ARCS].data);
    const sentence *s = &item.sentence;
    checksum seen = {0};
    real gauge = 0;
    for (int64_t first = 0, last, pause = 0, turn = 0; first < s->entries; first = last) {
        last = least(first + ARC_BLOCK, s->entries);
        while (last < s->entries && arc_at(s, last, ARC_TARGET) == arc_at(s, last - 1, ARC_TARGET))
            last++;
        weigh_arcs(m, &item, first, last - first, &seen);
        const bool tries = is_usual && !FAVOURS_SIZE && first >= turn;
        if (tries && sum_block(m, s, first, last - first, gauge)) {
            gauge = wide_of(m->masses[ROW_LANES * (last - first - 1)], gauge).exponent;
            pause = 0;
            continue;
        }
        pause = tries ? least(2 * pause + 1, LONGEST_PAUSE) : pause;
        turn = tries ? last + pause * ARC_BLOCK : turn;
        for (int64_t arc = first, end = last; arc < last; arc = end, end = last) {
            const real mass = sum_arcs(m, s, first, arc, &end, gauge);
            if (mass >= LEAST_MASS && mass <= LARGEST_MASS)
                m->states[arc_at(s, arc, ARC_TARGET)] = (lattice_state){mass, {gauge}};
            else
                gauge = sum_exactly(sums, &given->sentence, first, arc, end);
        }
    }
    return seen;
}

static totals sum_finals(const lattice_sums *m) {
    lattice_end *const first = m->finals.ends, *const last = first + m->finals.count;
    real top = -REAL_MAX, mass = 0;
    for (lattice_end *e = first; e < last; e++)
        top = fmax(top, e->weight.exponent += m->states[e->state].exponent);
    for (lattice_end *e = first; e < last; e++) {
        e->weight.mantissa = part_of(e->weight.mantissa, e->weight.exponent, top);
        mass += e->weight.mantissa * m->states[e->state].mantissa;
    }
    for (lattice_end *e = first; e < last; e++)
        e->weight.mantissa /= mass;
    const wide_scalar total = wide_of(mass, top);
    return log_of_weight(total.exponent, total.mantissa);
}

static void inside(void *memory, const model_item *item, int count, bool others, expectation of,
                   totals *found) {
    assert(count == 1 && !others && of == NO_MEAN);
    lattice_sums *m = memory;
    checksum seen = {0};
    list_ends(item, LATTICE_STARTS, &m->starts, &seen);
    list_ends(item, LATTICE_ENDS, &m->finals, &seen);
    for (lattice_state *s = m->states, *end = s + item->sentence.states; s < end; s++)
        *s = UNREACHED;
    for (const lattice_end *e = m->starts.ends; e < m->starts.ends + m->starts.count; e++) {
        m->states[e->state] = (lattice_state){e->weight.mantissa, {e->weight.exponent}};
        m->start_factors[e->state] = e->weight.mantissa;
    }
    merge_checksums(&seen,
                    is_usual_item(item) ? sum_states(true, m, item) : sum_states(false, m, item));
    *found = checked(sum_finals(m), seen);
}

INLINE real at_most_one(real marginal) { return marginal > 1 ? 1 : marginal; }

INLINE void pass_back(const lattice_sums *m, const model_item *item, int64_t arc, real weight) {
    const sentence *s = &item->sentence;
    lattice_state *source = &m->states[arc_at(s, arc, ARC_SOURCE)];
    const real share = m->factors[arc] * m->states[arc_at(s, arc, ARC_TARGET)].share;
    source->share += share;
    add_to_output(item, LATTICE_ARCS, 0, arc_at(s, arc, ARC_POSITION),
                  weight * at_most_one(share * source->mantissa));
}

static void split_marginals(const lattice_sums *sums, const model_item *given, real weight) {
    const lattice_sums own = *sums, *m = &own;
    const model_item usual = specialised(true, given), any = *given;
    const uintptr_t out = (uintptr_t)usual.outputs[LATTICE_ARCS].data;
    int64_t left = any.sentence.entries;
    for (const bool is_usual = out && is_usual_item(given); is_usual && left > ARC_BLOCK;
         left -= ROWS_IN_LINE) {
        prefetch_arc(m, &usual.sentence, left - 3L * ARC_BLOCK);
        prefetch(out + (uintptr_t)arc_at(&usual.sentence, left - ARC_BLOCK, ARC_POSITION) *
                           sizeof(float));
        UNROLL
        for (int i = 1; i <= ROWS_IN_LINE; i++)
            pass_back(m, &usual, left - i, weight);
    }
    while (left > 0)
        pass_back(m, &any, --left, weight);
}

static void outside(void *memory, const model_item *item, const double *weight, expectation of,
                    double *variances) {
    assert(of == NO_MEAN);
    const lattice_sums *m = memory;
    for (lattice_state *s = m->states, *end = s + item->sentence.states; s < end; s++)
        s->share = 0;
    for (const lattice_end *e = m->finals.ends; e < m->finals.ends + m->finals.count; e++) {
        lattice_state *own = &m->states[e->state];
        own->share = e->weight.mantissa;
        add_to_output(item, LATTICE_ENDS, e->state, 0,
                      *weight * at_most_one(own->share * own->mantissa));
    }
    split_marginals(m, item, *weight);
    for (const lattice_end *e = m->starts.ends; e < m->starts.ends + m->starts.count; e++)
        add_to_output(item, LATTICE_STARTS, e->state, 0,
                      *weight *
                          at_most_one(m->start_factors[e->state] * m->states[e->state].share));
}

const model_passes EXPORTED(lattice_sums) = {
    .lay_out = lay_out, .inside = inside, .outside = outside, .in_float64 = true};
#endif
