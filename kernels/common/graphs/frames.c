/* The shortcut (see kernels/structures.h) for a graph with frames that the items share: the
 * equations of src/structures/types/frame_graph.c in plain weights, with an item in each lane. The
 * alphas of each frame are scaled so that the largest is near 1.
 *
 * A weight that underflows is lost, and later frames may have needed it. So each alpha gets a
 * *floor* added, which is more than it can have lost. That makes up paths that start anywhere, and
 * the backward pass finds their whole probability, the *leak*:
 *
 *     leak = sum over the frames t and states j of floor[t] * beta[t][j]
 *
 * The leak bounds the error of every marginal, and the relative error of the partition. The guard
 * declines an item unless that is far below the rounding. So inside() runs both directions, and
 * outside() only hands the marginals over. */
#include "exported.h"
#include "graphs/arc_lists.h"
#include "math/log.h"
#include "preconditions.h"
#include "simd/state.h"
#include "structures/lanes.h"
#include "structures/weights.h"

#include <string.h>

#define LARGEST_GAUGE 0x1p14F
#define LEAST_TOTAL BY_PRECISION(0x1p-60F, 0x1p-900)

typedef struct graph_memory {
    int count;
    lane_int lengths[LANES]; /* 0 past `count` */
    arc_list entering, leaving;
    int32_t *state_labels; /* if the graph has them, a label's weight is applied once for a state */
    bool has_state_labels;
    matrix_cache staged; /* the arcs' scores */
    real arc_gauge;      /* NaN if they have none */
    vec *alphas;         /* for each frame and state */
    vec *labels; /* for each frame and label: the weight; in the end, one frame on, the marginal */
    vec *scales, *floors; /* for each frame */
    vec *betas[2], *ends; /* for each state; the last has the weight, and in the end the marginal */
    vec *arc_marginals;   /* in the order of `leaving` */
    vec leak;
    double exponents[LANES]; /* all that was taken out of an item's weights */
    unsigned declined;
} graph_memory;

static int bundle_size(const sentence *items, int available, unsigned use) {
    return items->length < INT32_MAX ? (int)least(available, LANES) : 0;
}

static size_t lay_out(void *memory, const sentence *s, int most_bundled, unsigned uses) {
    assert(is_vector_aligned(memory));
    allotment a = {memory, 0};
    graph_memory *placed = take(&a, true, 1, sizeof *placed), m = {0};
    m.entering = allot_arc_list(&a, s);
    m.leaving = allot_arc_list(&a, s);
    m.state_labels = take(&a, true, s->states, sizeof *m.state_labels);
    /* Moving a line to the lanes or back may go LANES past its end. */
    m.alphas = take(&a, true, (s->length + 1) * s->states + LANES, sizeof(vec));
    m.labels = take(&a, true, (s->length + 1) * s->choices + LANES, sizeof(vec));
    m.scales = take(&a, true, s->length + 1, sizeof(vec));
    m.floors = take(&a, true, s->length + 1, sizeof(vec));
    m.betas[0] = take(&a, true, s->states + LANES, sizeof(vec));
    m.betas[1] = take(&a, true, s->states + LANES, sizeof(vec));
    m.ends = take(&a, true, s->states + LANES, sizeof(vec));
    m.arc_marginals = take(&a, uses & FOR_MARGINALS, s->entries, sizeof(vec));
    if (placed)
        *placed = m;
    return a.used;
}

static void forget_matrices(void *memory) { ((graph_memory *)memory)->staged.valid = false; }

/* Weights */

INLINE mask has_frame(const graph_memory *m, int64_t frame) {
    return ivec_gt(ivec_load(m->lengths), ivec_splat((lane_int)frame));
}

/* Counts `exponent` towards the items that are `live`. */
INLINE void take_out(graph_memory *m, mask live, vec exponent) {
    const vec kept = vec_keep(live, exponent);
    for (int lane = 0; lane < LANES; lane++)
        m->exponents[lane] += kept[lane];
}

/* The exponent that puts the weights of scores up to `top` under 1. */
INLINE vec gauge_for(vec top) { return vec_floor(top * LOG2_E) + 2; }

INLINE vec weight_under(vec gauge, vec score) {
    const exp_split s = split(vec_max(vec_splat(-4 * LARGEST_GAUGE), score));
    return scaled(1 + s.rest, s.n - gauge);
}

/* One of the items' tensors, with a line for each frame or only one. */
static lane_planes planes_of(const graph_memory *m, const model_item *items, bool outputs,
                             int tensor) {
    const int64_t *strides = (outputs ? items->outputs : items->scores)[tensor].strides;
    lane_planes p = {.line_stride = strides[0], strides[tensor == EMISSIONS], m->count};
    for (int lane = 0; lane < LANES; lane++) {
        const model_item *item = items + (lane < m->count ? lane : 0);
        p.data[lane] = (outputs ? item->outputs : item->scores)[tensor].data;
    }
    return p;
}

INLINE int64_t line_length(const sentence *s, int tensor) {
    return tensor == EMISSIONS ? s->choices : s->states;
}

static void weigh_line(graph_memory *m, const model_item *items, int tensor, int64_t line,
                       vec *to) {
    const int64_t count = line_length(&items->sentence, tensor);
    const lane_planes from = planes_of(m, items, false, tensor);
    if (from.data[0])
        load_lanes(&from, line, 0, count, to);
    const mask live = has_frame(m, tensor == EMISSIONS ? line : -1);
    const mask is_read = from.data[0] ? live : mask_first(0);
    vec top = vec_splat(-REAL_INF);
    mask is_odd = mask_first(0);
    for (int64_t i = 0; i < count; i++) {
        top = vec_max(top, to[i] = vec_keep(is_read, to[i]));
        is_odd = mask_or(is_odd, vec_is_nan(to[i]));
    }
    const vec gauge = gauge_for(top);
    m->declined |= mask_bits(mask_or(is_odd, vec_not_le(vec_abs(gauge), vec_splat(LARGEST_GAUGE))));
    take_out(m, live, gauge);
    for (int64_t i = 0; i < count; i++)
        to[i] = weight_under(gauge, to[i]);
}

/* Returns the gauge of the arcs, or NaN. */
static real stage_graph(graph_memory *m, const model_item *item) {
    const sentence *s = &item->sentence;
    if (check_cache(&m->staged, (plane){item->scores[TRANSITIONS].data}, true))
        return m->arc_gauge;
    list_arcs(m->entering, item, ARC_TARGET, m->state_labels);
    list_arcs(m->leaving, item, ARC_SOURCE, m->state_labels);
    m->has_state_labels = find_state_labels(s, m->state_labels);
    real *const lines[] = {m->entering.weights, m->leaving.weights};
    vec top = vec_splat(-REAL_INF);
    mask is_harmless = mask_first(LANES);
    vec_store(lines[0] + s->entries, top), vec_store(lines[1] + s->entries, top);
    for (int64_t i = 0; i < s->entries; i += LANES) {
        top = vec_max(top, vec_load(lines[0] + i));
        is_harmless = still_harmless(is_harmless, vec_load(lines[0] + i));
    }
    const vec gauge = gauge_for(vec_splat(vec_max_lanes(top)));
    for (int line = 0; line < 2; line++) {
        for (int64_t i = 0; i < s->entries; i += LANES)
            vec_store(lines[line] + i, weight_under(gauge, vec_load(lines[line] + i)));
    }
    const bool has_gauge = mask_all(is_harmless) && vec_abs(gauge)[0] <= LARGEST_GAUGE;
    return m->arc_gauge = has_gauge ? gauge[0] : NAN;
}

/* Steps */

enum {
    ARC_LABELS = 1,  /* each term takes the weight of its arc's label */
    LABEL_FLOWS = 2, /* and adds to that label's marginal */
    ARC_FLOWS = 4    /* each term adds to its arc's marginal */
};

/* One frame in either direction: to[state] = the sum over its arcs of weight * from[neighbour]. */
typedef struct step {
    const arc_list *arcs;
    int64_t states;
    const vec *from, *labels;
    vec *to;
    /* What the next step reads or writes out of order. It would come from memory line by line. */
    const vec *next_states, *next_labels;
    int64_t label_count;
    /* For flows, which are each term times the state's alpha. */
    const vec *alphas;
    vec *label_marginals, *arc_marginals;
} step;

INLINE void sum_groups(unsigned extras, const step *given) {
    const step s = *given;
    const arc_list list = *s.arcs;
    for (int64_t i = 0, arc = 0; i < s.states; i++) {
        const arc_group group = list.groups[i];
        const vec alpha = extras & (LABEL_FLOWS | ARC_FLOWS) ? s.alphas[group.state] : vec_zero();
        prefetch((uintptr_t)(s.next_states + i));
        prefetch((uintptr_t)(s.next_labels + least(i, s.label_count)));
        vec sum = vec_zero();
        UNROLL_BY(2)
        for (; arc < group.end; arc++) {
            const int64_t label = extras & ARC_LABELS ? list.labels[arc] : 0;
            const vec own = vec_splat(list.weights[arc]);
            const vec from = *(const vec *)((const char *)s.from + list.neighbours[arc]);
            const vec weight = extras & ARC_LABELS ? own * s.labels[label] : own;
            sum = vec_fma(weight, from, sum);
            if (extras & LABEL_FLOWS)
                s.label_marginals[label] = vec_fma(weight * from, alpha, s.label_marginals[label]);
            if (extras & ARC_FLOWS)
                s.arc_marginals[arc] = vec_fma(weight * from, alpha, s.arc_marginals[arc]);
        }
        s.to[group.state] = sum;
    }
}

static void take_step(unsigned extras, const step *s) {
    switch (extras) {
    case 0: sum_groups(0, s); break;
    case ARC_FLOWS: sum_groups(ARC_FLOWS, s); break;
    case ARC_LABELS: sum_groups(ARC_LABELS, s); break;
    case ARC_LABELS | LABEL_FLOWS: sum_groups(ARC_LABELS | LABEL_FLOWS, s); break;
    default: sum_groups(ARC_LABELS | LABEL_FLOWS | ARC_FLOWS, s);
    }
}

/* Forward */

/* Scales the alphas that so many `frames` lead to, and adds their floor. Each arc into a state may
 * have lost a few of the smallest normal numbers, before the scaling or in it. Unless `labels` is
 * NULL, each alpha first takes the weight of its state's label. */
static void rescale(graph_memory *m, const sentence *s, int64_t frames, const vec *labels,
                    vec *alphas) {
    const int64_t states = s->states;
    const int32_t *own = m->state_labels;
    vec top = vec_splat(REAL_MIN);
    for (int64_t i = 0; i < states; i++)
        top = vec_max(top, labels ? alphas[i] *= labels[own[i]] : alphas[i]);
    const vec exponent = log_reduce(top).n,
              scale = m->scales[frames] = scaled(vec_splat(1), -exponent);
    const vec floor = m->floors[frames] =
        vec_max(scale, vec_splat(1)) * (8 * REAL_MIN * (real)(s->most_arcs_in + 1));
    take_out(m, has_frame(m, frames - 1), exponent);
    for (int64_t i = 0; i < states; i++)
        alphas[i] = vec_fma(alphas[i], scale, floor);
}

static void go_forward(graph_memory *m, const model_item *items) {
    const sentence *s = &items->sentence;
    vec *alphas = m->alphas, *labels = m->labels;
    weigh_line(m, items, START_SCORES, 0, alphas);
    rescale(m, s, 0, NULL, alphas);
    for (int64_t frame = 0; frame < s->length; frame++, labels += s->choices) {
        const vec *before = alphas;
        alphas += s->states;
        weigh_line(m, items, EMISSIONS, frame, labels);
        take_step(m->has_state_labels ? 0 : ARC_LABELS,
                  &(step){&m->entering, s->states, before, labels, alphas,
                          frame + 1 < s->length ? alphas + s->states : alphas, labels + s->choices,
                          s->choices});
        rescale(m, s, frame + 1, m->has_state_labels ? labels : NULL, alphas);
    }
}

/* Backward */

/* Gives the items that have so many `frames` their betas, their totals, and their final marginals.
 */
static void begin_items(graph_memory *m, int64_t states, int64_t frames, totals *found) {
    const mask ending = ivec_eq(ivec_load(m->lengths), ivec_splat((lane_int)frames));
    if (!mask_any(ending))
        return;
    const vec *alphas = m->alphas + frames * states;
    vec sum[2] = {0};
    for (int64_t i = 0; i < states; i++)
        sum_add(sum, alphas[i] * m->ends[i]);
    const vec total = sum_value(sum);
    m->declined |= mask_bits(mask_and(ending, vec_not_le(vec_splat(LEAST_TOTAL), total)));
    for (int64_t i = 0; i < states; i++) {
        m->betas[0][i] = vec_select(ending, m->ends[i] / total, m->betas[0][i]);
        m->ends[i] = vec_select(ending, m->betas[0][i] * alphas[i], m->ends[i]);
    }
    for (int i = 0; i < m->count; i++) {
        const wide_scalar own = wide_of(total[i], m->exponents[i]);
        if (m->lengths[i] == frames)
            found[i] = log_of_weight(own.exponent, own.mantissa);
    }
}

/* Counts the leak of the betas after so many `frames`, and readies them for the step back: they get
 * that frame's scale, and in a graph with state labels their label's weight. There, a label's
 * marginal is that of its states. At the start, the betas become the marginals. */
static void finish_betas(graph_memory *m, const sentence *s, int64_t frames) {
    const int64_t states = s->states, classes = s->choices;
    const vec *alphas = m->alphas + frames * states, scale = m->scales[frames];
    vec *const betas = m->betas[0], *const marginals = m->labels + frames * classes;
    const int32_t *labels = frames > 0 && m->has_state_labels ? m->state_labels : NULL;
    vec sum = vec_zero();
    for (int64_t i = 0; i < states; i++) {
        const vec beta = betas[i], onward = beta * (frames ? scale : alphas[i]);
        sum += beta;
        betas[i] = labels ? onward * marginals[labels[i] - classes] : onward;
        if (labels)
            marginals[labels[i]] = vec_fma(beta, alphas[i], marginals[labels[i]]);
    }
    m->leak = vec_fma(sum, m->floors[frames], m->leak);
}

static void go_back(graph_memory *m, const sentence *s, unsigned extras, totals *found) {
    const int64_t states = s->states, classes = s->choices;
    memset(m->betas[0], 0, (size_t)states * sizeof(vec));
    m->leak = vec_zero();
    if (extras & ARC_FLOWS)
        memset(m->arc_marginals, 0, (size_t)s->entries * sizeof(vec));
    for (int64_t frames = s->length;; frames--) {
        vec *const betas = m->betas[0], *const marginals = m->labels + frames * classes;
        memset(marginals, 0, (size_t)classes * sizeof(vec));
        begin_items(m, states, frames, found);
        finish_betas(m, s, frames);
        if (frames == 0)
            return;
        const vec *alphas = m->alphas + (frames - 1) * states, *weights = marginals - classes;
        const bool reads_alphas = extras & (LABEL_FLOWS | ARC_FLOWS), is_last = frames == 1;
        take_step(extras, &(step){&m->leaving, states, betas, weights, m->betas[1],
                                  reads_alphas && !is_last ? alphas - states : alphas,
                                  is_last ? weights : weights - classes, classes, alphas, marginals,
                                  m->arc_marginals});
        m->betas[0] = m->betas[1];
        m->betas[1] = betas;
    }
}

static unsigned inside(void *memory, const model_item *items, int count, expectation of,
                       totals *found) {
    assert(count >= 1 && count <= LANES && of == NO_MEAN);
    graph_memory *m = memory;
    const sentence *s = &items->sentence;
    const unsigned all = (1U << count) - 1;
    const real gauge = stage_graph(m, items);
    if (isnan(gauge))
        return all;
    m->count = count;
    m->declined = 0;
    for (int i = 0; i < LANES; i++) {
        m->lengths[i] = i < count ? (lane_int)items[i].sentence.length : 0;
        m->exponents[i] = (double)gauge * (double)m->lengths[i];
    }
    weigh_line(m, items, END_SCORES, 0, m->ends);
    go_forward(m, items);
    const unsigned of_labels =
        m->has_state_labels ? 0 : ARC_LABELS | (m->arc_marginals ? LABEL_FLOWS : 0);
    const bool wants_arcs = m->arc_marginals && items->outputs[TRANSITIONS].data;
    go_back(m, s, of_labels | (wants_arcs ? ARC_FLOWS : 0), found);
    m->leak *= 2 * (real)(s->length + 1); /* an arc may leak at every frame */
    return (m->declined | mask_bits(vec_not_le(m->leak, vec_splat(REAL_EPSILON / 16)))) & all;
}

/* A marginal within the leak is dropped, so that a part on no path has exactly 0. */
INLINE vec weighted(vec weights, vec leak, vec marginal, real most) {
    return vec_keep(mask_and(vec_nonzero(weights), vec_lt(leak, marginal)),
                    vec_min(marginal, vec_splat(most)) * weights);
}

static void add_lines(const graph_memory *m, const model_item *items, vec weights, int tensor,
                      vec *from) {
    const int64_t count = line_length(&items->sentence, tensor);
    const int64_t lines = tensor == EMISSIONS ? items->sentence.length : 1;
    const lane_planes to = planes_of(m, items, true, tensor);
    const vec leak = m->leak;
    for (int64_t line = 0; to.data[0] && line < lines; line++, from += count) {
        for (int64_t i = 0; i < count; i++)
            from[i] = weighted(weights, leak, from[i], 1);
        add_lanes(&to, line, 0, count, from);
    }
}

static void outside(void *memory, const model_item *items, const double *item_weights) {
    const graph_memory *m = memory;
    const sentence *s = &items->sentence;
    const vec weights = weights_in_lanes(item_weights, m->count);
    add_lines(m, items, weights, EMISSIONS, m->labels + s->choices);
    add_lines(m, items, weights, START_SCORES, m->betas[0]);
    add_lines(m, items, weights, END_SCORES, m->ends);
    for (int64_t arc = 0; arc < s->entries && items->outputs[TRANSITIONS].data; arc++) {
        const vec own = weighted(weights, m->leak, m->arc_marginals[arc], REAL_INF);
        for (int i = 0; i < m->count; i++)
            add_to_output(items + i, TRANSITIONS, 0, m->leaving.positions[arc], own[i]);
    }
}

const shortcut_kernels EXPORTED(graphs) = {
    .bundle_size = bundle_size,
    .lay_out = lay_out,
    .forget_matrices = forget_matrices,
    .inside = inside,
    .outside = outside,
    .needs_no_centring = true,
};
