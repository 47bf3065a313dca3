#include "loop/sweep_plan.h"

#include "kernels/algebra.h"
#include "loop/form.h"

enum {
    PLANE = 16 * KIB, /* bytes of a plane of scratch, for up to FEW_COMPONENTS */
    FEW_COMPONENTS = 4,
    LONG_RUN = 256,     /* elements, from which a run is worth a patch of its own */
    DIRECT_PLANES = 16, /* a patch without scratch need not fit in cache, and is this much larger */
    TRANSPOSED_RUN = 64,  /* elements */
    SMALLEST_PATCH = 128, /* elements */
    NARROWEST_COLUMNS = 64,
};

static void add_operand(sweep *s, slot which, bool component_axis) {
    const broadcast_op *problem = s->problem;
    const elements *e = &problem->of[which];
    loop_nest *p = &s->loops;
    operand *o = &p->operands[p->count++];
    s->operands[which] = o;
    s->components[which] = component_axis ? 1 : e->components;
    o->data = e->view.data;
    o->size = element_size(e->view.dtype);
    o->step = 0;
    o->second_step = e->component_stride;

    const bool reduced = which == RESULT || which == WHERE;
    int own = e->view.rank, to = p->rank;
    for (int i = problem->shape.rank - 1; i >= 0; i--) {
        const int64_t stride =
            (reduced && i == problem->axis) || --own < 0 ? 0 : e->view.strides[own];
        *(i == problem->axis ? &o->step : &o->strides[--to]) = stride;
    }
    if (component_axis)
        o->strides[0] = e->component_stride;
}

/* Whether the operand is present and not broadcast. */
static bool is_whole(const broadcast_op *problem, slot which) {
    const dioid_tensor *t = &problem->of[which].view;
    bool whole = is_present(&problem->of[which]) && t->rank >= problem->of[RESULT].view.rank;
    for (int i = 0; whole && i < t->rank; i++)
        whole = t->strides[i] != 0 || t->shape[i] == 1;
    return whole;
}

static void add_operands(sweep *s, bool component_axis) {
    const broadcast_op *problem = s->problem;
    loop_nest *p = &s->loops;
    loops_begin(p);
    p->rank = 0;
    if (component_axis)
        p->shape[p->rank++] = problem->of[RESULT].components;
    for (int i = 0; i < problem->shape.rank; i++) {
        if (i != problem->axis)
            p->shape[p->rank++] = problem->shape.sizes[i];
    }
    /* The first operand decides the order of the loops. */
    const slot guide = !is_whole(problem, RESULT) && is_whole(problem, A) ? A : RESULT;
    for (int i = -1; i < SLOTS; i++) {
        const slot which = i < 0 ? guide : (slot)i;
        if (i == (int)guide)
            continue;
        s->operands[which] = NULL;
        s->components[which] = 0;
        if (is_present(&problem->of[which]))
            add_operand(s, which, component_axis);
    }
    dio_loops_simplify(p);
}

/* An axis along which some operand is contiguous while it is strided along axis 0, or NO_AXIS. */
static int transposed_axis(const loop_nest *p) {
    for (const operand *o = p->operands; o < p->operands + p->count; o++) {
        for (int i = 1; abs64(o->strides[0]) > 3 && i < p->rank; i++) {
            if (o->strides[i] == 1)
                return i;
        }
    }
    return NO_AXIS;
}

/* Whether all operands are contiguous or repeated along the runs, and no gradient is summed. */
static bool is_direct(const sweep *s) {
    bool direct = !s->gapless;
    for (slot which = A; which < SLOTS; which++) {
        const operand *o = s->operands[which];
        direct &= !o || o->strides[0] == 1 || (o->strides[0] == 0 && which < GRAD_A);
        for (int i = 0; o && which >= GRAD_A && i < s->loops.rank; i++)
            direct &= o->strides[i] != 0;
    }
    return direct;
}

/* Whether each operand's runs follow one another in memory, except for inputs that repeat one
 * run. */
static bool runs_join(const sweep *s) {
    bool joined = true;
    for (slot which = A; which < SLOTS; which++) {
        const int64_t *strides = s->operands[which] ? s->operands[which]->strides : NULL;
        joined &= !strides || (strides[0] == 1 && strides[1] == s->loops.shape[0]) ||
                  (which <= B && strides[1] == 0 && (strides[0] == 0 || strides[0] == 1));
    }
    return joined && s->loops.shape[0] * s->loops.shape[1] >= SMALLEST_PATCH;
}

static void cut_flat(sweep *s, geometry g, int64_t room) {
    loop_nest *p = &s->loops;
    const bool is_short = p->rank > 1 && p->shape[0] * s->operands[RESULT]->size < SHORT_RUN;
    s->gapless = g != RUNS || (is_short && !runs_join(s));
    s->direct = is_direct(s);
    room *= s->direct ? DIRECT_PLANES : 1;
    int64_t run = room;
    s->row_axis = transposed_axis(p);
    if (s->row_axis != NO_AXIS) {
        run = max64(room / min64(p->shape[s->row_axis], TRANSPOSED_RUN), 1);
    } else if (p->rank > 1 && p->shape[0] < (s->gapless ? LONG_RUN : room)) {
        s->row_axis = 1;
        for (int i = 2; i < p->rank && p->shape[0] * p->shape[s->row_axis] < SMALLEST_PATCH; i++)
            s->row_axis = p->shape[i] > p->shape[s->row_axis] ? i : s->row_axis;
    }
    dio_loops_cut(p, min64(p->shape[0], run));
    s->block = s->row_axis == NO_AXIS ? 1 : min64(p->shape[s->row_axis], room / p->tile_lines);
    s->rows = s->length = s->block;
    for (operand *o = p->operands; s->row_axis != NO_AXIS && o < p->operands + p->count; o++)
        o->step = o->strides[s->row_axis];
}

static void cut_lines(sweep *s, geometry g, int64_t room, int64_t most_lines) {
    loop_nest *p = &s->loops;
    const int lanes = s->problem->kernels->lanes;
    /* The operands whose layout counts. A result with one element for a whole line hardly does. */
    unsigned streamed = 0;
    int64_t components[MAX_OPERANDS];
    for (slot which = A; which < SLOTS; which++) {
        const operand *o = s->operands[which];
        if (o && !((which == RESULT || which == WHERE) && s->length > 1)) {
            streamed |= 1U << (o - p->operands);
            components[o - p->operands] = s->components[which];
        }
    }
    const form cheapest = dio_form_for_broadcast(p, s->length, lanes, streamed, components);
    s->form = g == ANY_FORM ? cheapest : COLUMNS;
    const int64_t length = max64(s->length, 1), extent = p->shape[p->tile_axis];

    /* Columns are cut into blocks once a cache line's width of whole lines would not fit. */
    const bool whole = s->form == ROWS || length <= room * s->size / CACHE_LINE;
    const int64_t narrowest = whole ? 1 : min64(round_up(extent, lanes), NARROWEST_COLUMNS);
    s->block = even_piece(length, max64(room / narrowest, 1), 1);
    s->blocks = ceil_div(length, s->block);
    const int64_t lines =
        min64(max64(room / s->block, narrowest), min64(most_lines, LOG_DOT_LINES));
    const int unit = s->form == COLUMNS && lines >= lanes ? lanes : 1;
    dio_loops_cut(p, even_piece(extent, round_down(lines, unit), unit));
}

void dio_plan_sweep(sweep *s, const broadcast_op *problem, geometry g, int64_t most_lines) {
    s->problem = problem;
    s->size = problem->kernels->real_size;
    s->flat = g == FLAT || g == FLAT_SCALARS || g == RUNS;
    s->gapless = s->direct = false;
    s->form = COLUMNS;
    s->row_axis = NO_AXIS;
    s->length = length_of(problem);
    s->blocks = 1;
    add_operands(s, g == FLAT_SCALARS && problem->of[RESULT].components > 1);

    int64_t components = 1;
    for (slot which = A; which < SLOTS; which++)
        components = max64(components, s->components[which]);
    s->work = saturating_mul(saturating_mul(s->loops.lines, max64(s->length, 1)), components);
    const int64_t whole = s->size == sizeof(float) ? PLANE / sizeof(float) : PLANE / sizeof(double);
    const int64_t room =
        components <= FEW_COMPONENTS ? whole : max64(whole * FEW_COMPONENTS / components, 1);
    if (s->flat)
        cut_flat(s, g, room);
    else
        cut_lines(s, g, room, components > whole ? 1 : most_lines);

    const int64_t lines = s->loops.tile_lines, lanes = s->flat ? 1 : problem->kernels->lanes;
    const int64_t elements_in_plane =
        s->form == ROWS ? lines * round_up(s->block, lanes) : round_up(lines, lanes) * s->block;
    s->plane_bytes = round_up(elements_in_plane * s->size, CACHE_LINE);
}

void dio_stack_rows(sweep *s, int64_t lines) {
    const loop_nest *p = &s->loops;
    for (int i = 0; i < p->rank; i++) {
        if (i != p->tile_axis && (s->row_axis == NO_AXIS || p->shape[i] > p->shape[s->row_axis]))
            s->row_axis = i;
    }
    const int64_t most = lines / round_up(p->tile_lines, s->problem->kernels->lanes);
    s->rows = s->row_axis == NO_AXIS ? 1 : even_piece(p->shape[s->row_axis], most, 1);
}
