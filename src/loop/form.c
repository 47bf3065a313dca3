#include "loop/form.h"

#include "runtime/sizes.h"

/* In elements. Smaller tiles cost more to hand out than packing along a longer axis does. */
enum { SMALLEST_TILE = 64 };

/* Whether neighbouring lines lie closer in memory than neighbouring positions of a line. */
static bool lines_are_nearer(const operand *o) { return abs64(o->strides[0]) < abs64(o->step); }

form dio_form_for_reduction(loop_nest *nest, int64_t length, int lanes) {
    const operand *x = nest->operands;
    const bool fills_lanes = 2 * nest->shape[0] > lanes;
    if (x->step != 1 && x->strides[0] == 1 && fills_lanes &&
        length >= SMALLEST_TILE / nest->shape[0])
        return COLUMNS;
    if (is_short_line(length, lanes)) {
        dio_loops_choose_axis(nest, max64(2 * (int64_t)lanes, SMALLEST_TILE / max64(length, 1)));
        return 2 * nest->shape[nest->tile_axis] > lanes ? COLUMNS : ROWS;
    }
    return x->strides[0] != 0 && lines_are_nearer(x) && fills_lanes ? COLUMNS : ROWS;
}

/* Packing segments goes element by element, so even a few lines side by side are quicker. */
form dio_form_for_segments(const loop_nest *nest) {
    enum { FEWEST_LINES = 4 };
    const operand *x = nest->operands;
    return nest->shape[0] >= FEWEST_LINES && (x->step == 0 || lines_are_nearer(x)) ? COLUMNS : ROWS;
}

/* A rough time per element if vectors run along the nest's `axis`, or for NO_AXIS along the
 * lines. */
static double cost_of(const loop_nest *nest, int axis, int64_t length, int lanes, unsigned counted,
                      const int64_t *components) {
    enum { ARITHMETIC = 4, BROADCAST = 1, SHUFFLE = 3, GATHER = 6 };
    double cost = ARITHMETIC;
    for (int i = 0; i < nest->count; i++) {
        const int64_t stride =
            abs64(axis == NO_AXIS ? nest->operands[i].step : nest->operands[i].strides[axis]);
        if (counted >> i & 1 && stride != 1)
            cost += stride == 0 ? BROADCAST : stride <= max64(components[i], 3) ? SHUFFLE : GATHER;
    }
    const int64_t extent = axis == NO_AXIS ? length : nest->shape[axis];
    const double filled = (double)extent, idle = (double)(-extent & (lanes - 1));
    /* Overheads: the lanes of each row have to be folded, and each tile of columns set up. */
    const double fixed = axis == NO_AXIS ? 32.0 * lanes / filled : 2000 / (filled * (double)length);
    return cost * (1 + idle / filled) + fixed;
}

form dio_form_for_broadcast(loop_nest *nest, int64_t length, int lanes, unsigned counted,
                            const int64_t *components) {
    length = max64(length, 1);
    double lowest = cost_of(nest, 0, length, lanes, counted, components);
    for (int axis = 1; axis < nest->rank; axis++) {
        const double cost = cost_of(nest, axis, length, lanes, counted, components);
        if (cost < lowest)
            lowest = cost, nest->tile_axis = axis;
    }
    return length >= lanes && cost_of(nest, NO_AXIS, length, lanes, counted, components) <= lowest
               ? ROWS
               : COLUMNS;
}
