#include "core/blocking.h"

#include "core/arithmetic.h"

/* Sizes are in bytes of one plane. Together they keep a thread's scratch under 1 MiB: at most eight
 * planes of L2_TILE and STATE_STACK, or else WHOLE_LINES_TOTAL and two states. */
enum {
    L1_TILE = 16 * KIB,
    L2_TILE = 64 * KIB,
    WHOLE_LINES_TILE = 256 * KIB,
    WHOLE_LINES_TOTAL = 896 * KIB,
    PREFETCH_DISTANCE = 4 * KIB,
    STATE = 16 * KIB,
    STATE_STACK = 192 * KIB,
    COLUMNS_WIDTH = 4 * KIB,
    NARROWEST_WHOLE_COLUMNS = 256,
};

/* Up to this many vectors long, rows are transposed: that costs less than folding each row's lanes. */
enum { SHORT_ROW_VECTORS = 6 };

/* Compensation keeps a sum exact for about this many additions in one lane. */
enum { TALLEST_COLUMNS = 4096 };

static form choose_form(reduction *r) {
    plan *p = &r->plan;
    const operand *x = p->operands;
    const int lanes = r->kernels->lanes;
    const bool fills_lanes = 2 * p->shape[0] > lanes;
    if (x->step != 1 && x->strides[0] == 1 && fills_lanes)
        return COLUMNS;
    if (r->length <= (int64_t)SHORT_ROW_VECTORS * lanes) {
        dio_plan_choose_axis(p, 2 * (int64_t)lanes);
        return 2 * p->shape[p->tile_axis] > lanes ? COLUMNS : ROWS;
    }
    return x->strides[0] != 0 && abs64(x->strides[0]) < abs64(x->step) && fills_lanes ? COLUMNS : ROWS;
}

static int count_planes(const reduction *r, int weights) {
    for (int i = 0; i < MAX_COMPONENTS; i++)
        weights += (r->in[i] != NULL) + (r->out[i] != NULL);
    return weights;
}

static bool needs_packing(const reduction *r, const operand *o, form f) {
    const plan *p = &r->plan;
    return o && !suits_form((plane){NULL, o->strides[p->tile_axis], o->step}, f,
                            p->shape[p->tile_axis], r->length);
}

void dio_choose_blocking(reduction *r, blocking *b) {
    plan *p = &r->plan;
    const int lanes = r->kernels->lanes, size = p->operands[0].size;
    const int per_byte = __builtin_ctz((unsigned)size); /* a shift that turns bytes to elements */
    const int fields = r->fold ? r->fold->fields : 0, fold_weights = r->fold ? r->fold->weights : 0;
    const int64_t length = max64(r->length, 1);

    b->form = choose_form(r);
    b->packed_planes = 0;
    for (int i = 0; i < MAX_COMPONENTS; i++)
        b->packed_planes += needs_packing(r, r->in[i], b->form) + needs_packing(r, r->out[i], b->form);
    const int64_t extent = p->shape[p->tile_axis];
    const int kept_weights = r->spread ? r->spread->weights : 0;

    /* A spread that follows its fold at once finds the lines in cache and their weights ready. */
    int64_t whole = 0;
    if (r->spread && r->fold && length > 64)
        whole = min64(WHOLE_LINES_TILE, WHOLE_LINES_TOTAL / count_planes(r, kept_weights)) >> per_byte;

    int64_t lines = extent;
    if (b->form == ROWS) {
        const int64_t cached = L1_TILE >> per_byte;
        b->block = length <= max64(2 * cached, whole - lanes) ? length : cached;
        /* Interleaved lines share their cache lines, so they are packed together. */
        const int64_t budget = (r->spread && p->operands[0].step == 1 ? L1_TILE : L2_TILE) >> per_byte;
        if (b->block < length && !b->packed_planes)
            lines = 1;
        else if (extent > 1)
            lines = min64(max64(budget / round_up(b->block, lanes), 1), STATE / SPREAD_FACTORS >> per_byte);
    } else {
        const bool streams = !b->packed_planes && !r->spread && !r->fold->rereads;
        const int64_t widest = (r->spread || fields > 4 ? STATE / SPREAD_FACTORS : COLUMNS_WIDTH) >> per_byte;
        const int64_t width = round_up(min64(extent, widest), lanes);
        const int64_t narrowest = min64(width, NARROWEST_WHOLE_COLUMNS >> per_byte);
        if (streams) {
            lines = width;
            b->block = even_piece(length, TALLEST_COLUMNS, 4);
        } else if (length <= (int64_t)SHORT_ROW_VECTORS * lanes) {
            lines = round_down(((b->packed_planes ? L1_TILE : L2_TILE) >> per_byte) / length, lanes);
            b->block = length;
        } else if (length <= TALLEST_COLUMNS && length * narrowest <= whole) {
            lines = round_down(whole / length, lanes);
            b->block = length;
        } else {
            lines = min64(width, KIB >> per_byte);
            b->block = even_piece(length, round_down(min64((L2_TILE >> per_byte) / lines, TALLEST_COLUMNS), 4), 4);
        }
        lines = min64(lines, width);
    }

    b->blocks = ceil_div(length, b->block);
    b->levels = 65 - __builtin_clzll((unsigned long long)b->blocks);
    if (b->levels * STATE > STATE_STACK && fields > 0)
        lines = min64(lines, round_down(STATE_STACK / (b->levels * fields) >> per_byte, lanes));
    lines = even_piece(extent, lines, b->form == COLUMNS ? lanes : 1);
    dio_plan_cut(p, lines);

    const int64_t padded_lines = round_up(lines, lanes);
    b->weights = (int)max64(fold_weights, b->blocks == 1 ? kept_weights : 0);
    b->pitch = b->form == ROWS ? round_up(b->block, lanes) : padded_lines;
    b->plane_bytes = round_up(b->pitch * (b->form == ROWS ? lines : b->block) * size, CACHE_LINE);
    b->lines_ahead = b->form == ROWS && !b->packed_planes && lines > 2 ? 1 + ceil_div(PREFETCH_DISTANCE >> per_byte, b->block) : lines;
    b->prefetch = b->plane_bytes <= L2_TILE;
    b->state_bytes = round_up(padded_lines * fields * size, CACHE_LINE);
    b->factor_bytes = r->spread ? padded_lines * SPREAD_FACTORS * size : 0;
}
