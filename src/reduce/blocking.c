#include "reduce/blocking.h"

#include "loop/fold.h"
#include "loop/form.h"
#include "loop/packing.h"
#include "runtime/sizes.h"

/* In bytes. These keep a thread's scratch under 1 MiB. If a line is one block, the scratch is
 * WHOLE_LINES and three states. Otherwise it is L2_SHARE, STATE_STACK, the backward factors, and
 * SHARED_BYTES of reduce.c. */
enum {
    L1_TILE = 16 * KIB,   /* of one plane */
    ROWS_TILE = 64 * KIB, /* of one plane: enough rows to share the cost of a tile and of a log */
    LARGEST_TILE = 256 * KIB, /* of one plane */
    L2_SHARE = 512 * KIB,     /* of all planes */
    WHOLE_LINES = 896 * KIB,  /* of all planes */
    STATE = 18 * KIB,
    STATE_STACK = 160 * KIB,
    WIDEST_COLUMNS = 4 * KIB,
    NARROWEST_WHOLE_COLUMNS = 256,
    PREFETCH_DISTANCE = 4 * KIB,
};

/* The low part of a compensated sum is itself accurate enough for this many terms in a lane. */
enum { TALLEST_COLUMNS = 4096 };

/* Below both, a row's partial vector costs more than packing does. */
enum { SHORTEST_ROW_VECTORS = 4, SHORTEST_ROW = 32 };

/* The most blocks of a line whose peaks are kept. A longer line is far out of cache anyway. */
enum { MOST_PEAKS = 1024 };

/* What the sizes of tiles and blocks are chosen from. */
typedef struct constraints {
    const reduction *r;
    int64_t length, extent; /* the lengths of a line, and of the axis that tiles are cut from */
    int lanes, shift;       /* bytes >> shift are elements */
    int planes;             /* the number of full operands and planes of weights */
    int64_t most_lines;     /* the most lines whose state is small enough */
    bool is_strided;        /* some operand's step is not 1 */
} constraints;

/* The most elements in one plane, if all planes together may take `total` bytes. */
static int64_t plane_capacity(const constraints *c, int64_t total) {
    return min64(LARGEST_TILE, total / c->planes) >> c->shift;
}

/* The most elements in a plane of whole lines, or 0 if whole lines gain nothing. A backward pass
 * that directly follows its fold finds the lines in cache and their weights ready, which is
 * worth a tile that overflows L2. */
static int64_t whole_capacity(const constraints *c) {
    return c->r->backward && c->r->fold ? plane_capacity(c, WHOLE_LINES) - c->lanes : 0;
}

/* cut_rows() and cut_columns() set b->block, and return the most lines for a tile. */

static int64_t cut_rows(const constraints *c, blocking *b) {
    const fold_kernels *fold = c->r->fold;
    const bool reads_once = fold && !fold->rereads && !c->r->backward && !b->packed_planes;
    const bool streams = reads_once || (fold && fold->streams_rows && !c->is_strided);
    const int64_t cached = (streams ? ROWS_TILE : L1_TILE) >> c->shift;
    b->block = c->length <= 2 * cached || c->length <= whole_capacity(c) ? c->length : cached;
    if (c->extent == 1 || (b->block < c->length && !c->is_strided))
        return 1;
    const bool stays_cached = (c->r->backward || b->packed_planes) && !c->is_strided;
    const int64_t capacity = stays_cached ? cached : ROWS_TILE >> c->shift;
    return max64(capacity / round_up(b->block, c->lanes), 1);
}

static int64_t cut_columns(const constraints *c, blocking *b) {
    const reduction *r = c->r;
    const int64_t width = min64(round_up(c->extent, c->lanes), c->most_lines);
    b->block = c->length;
    if (!b->packed_planes && !r->backward && r->fold && !r->fold->rereads) {
        b->block = even_piece(c->length, TALLEST_COLUMNS, GROUP);
        return width;
    }
    if (is_short_line(c->length, c->lanes)) {
        const int64_t capacity =
            b->packed_planes ? L1_TILE >> c->shift : plane_capacity(c, L2_SHARE);
        return max64(round_down(capacity / c->length, c->lanes), c->lanes);
    }
    const int64_t narrowest = min64(width, NARROWEST_WHOLE_COLUMNS >> c->shift);
    if (c->length <= TALLEST_COLUMNS && c->length * narrowest <= whole_capacity(c))
        return round_down(whole_capacity(c) / c->length, c->lanes);
    const int64_t tallest = min64(plane_capacity(c, L2_SHARE) / width, TALLEST_COLUMNS);
    b->block = even_piece(c->length, round_down(tallest, GROUP), GROUP);
    return width;
}

/* In bytes. A kernel finds the next row's maximum early, so the prefetch aims beyond that row. A
 * tile of one line prefetches one block ahead, unless that is too far to stay in L1. */
static uintptr_t prefetch_distance(const constraints *c, const blocking *b, int64_t lines) {
    const loop_nest *nest = &c->r->loops;
    if (b->form == COLUMNS || b->packed_planes || nest->lines * b->blocks == 1)
        return 0;
    const int64_t distance = PREFETCH_DISTANCE >> c->shift;
    if (lines == 1)
        return b->block << c->shift <= ROWS_TILE ? (uintptr_t)b->block << c->shift : 0;
    const int64_t rows = 1 + ceil_div(distance, b->block);
    return (uintptr_t)rows * (uintptr_t)nest->operands[0].strides[nest->tile_axis] << c->shift;
}

/* Whether the lines are rows that the fold takes in place although they are short. */
static bool has_short_rows(const reduction *r) {
    const int lanes = r->kernels->lanes;
    bool are_rows = r->fold && r->fold->takes_short_rows &&
                    r->length >= min64(SHORTEST_ROW_VECTORS * (int64_t)lanes, SHORTEST_ROW) &&
                    is_short_line(r->length, lanes) && r->loops.shape[0] >= lanes;
    for (int i = 0; i < r->full_operands; i++)
        are_rows &= r->loops.operands[i].step == 1;
    return are_rows;
}

void dio_choose_blocking(reduction *r, blocking *b) {
    loop_nest *nest = &r->loops;
    const int size = r->kernels->real_size, fields = r->fold ? r->fold->fields : 0;
    const int fold_weights = r->fold ? r->fold->weights : 0;
    const int weights = r->backward ? r->backward->weights : fold_weights;
    b->form = has_short_rows(r) ? ROWS : dio_form_for_reduction(nest, r->length, r->kernels->lanes);
    constraints c = {.r = r,
                     .length = max64(r->length, 1),
                     .extent = nest->shape[nest->tile_axis],
                     .lanes = r->kernels->lanes,
                     .shift = __builtin_ctz((unsigned)size),
                     .planes = weights};
    c.most_lines =
        (r->backward || fields > 4 ? STATE / BACKWARD_FACTORS : WIDEST_COLUMNS) >> c.shift;

    b->packed_planes = 0;
    for (const operand *o = nest->operands; o < nest->operands + r->full_operands;
         o++, c.planes++) {
        b->packed_planes +=
            !is_usable(r->kernels, o, (plane){NULL, o->strides[nest->tile_axis], o->step}, b->form,
                       c.extent, r->length);
        c.is_strided |= o->step != 1 && r->length > 1;
    }

    int64_t lines = min64(b->form == ROWS ? cut_rows(&c, b) : cut_columns(&c, b), c.most_lines);
    b->blocks = ceil_div(c.length, b->block);
    b->levels = stack_depth(b->blocks);
    if (b->levels * STATE > STATE_STACK && fields > 0)
        lines = min64(lines, round_down(STATE_STACK / (b->levels * fields) >> c.shift, c.lanes));
    const int unit = b->form == COLUMNS || lines >= 4 * (int64_t)c.lanes ? c.lanes : 1;
    lines = even_piece(c.extent, b->form == ROWS ? round_down(lines, unit) : lines, unit);
    dio_loops_cut(nest, lines);

    const int64_t padded_lines = round_up(lines, c.lanes);
    const bool may_use_output = weights && r->backward && r->backward->weights_suffice &&
                                !b->packed_planes && r->accumulation == STORE_RESULTS;
    const bool keeps_peaks = may_use_output && r->backward->takes_block_peak && lines == 1 &&
                             b->blocks > 1 && b->blocks <= MOST_PEAKS;
    b->weights_in_output = may_use_output && (b->blocks == 1 || keeps_peaks);
    b->weights = b->blocks == 1 ? weights - b->weights_in_output : fold_weights;
    b->peak_bytes = keeps_peaks ? round_up(2 * b->blocks * size, CACHE_LINE) : 0;
    b->ahead = prefetch_distance(&c, b, lines);
    b->copies_scores = b->weights_in_output && r->fold && r->fold->streams_rows &&
                       r->in[0]->data == r->out[0]->data;
    b->packed_planes += b->copies_scores;
    b->pitch = b->form == ROWS ? round_up(b->block, c.lanes) : padded_lines;
    b->plane_bytes = round_up(b->pitch * (b->form == ROWS ? lines : b->block) * size, CACHE_LINE);
    b->state_bytes = round_up(padded_lines * fields * size, CACHE_LINE);
    b->factor_bytes = r->backward ? padded_lines * BACKWARD_FACTORS * size : 0;
    b->series_bytes = has_half_results(r) ? round_up(lines * size, CACHE_LINE) : 0;
}
