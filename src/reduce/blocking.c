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

/* What the sizes of tiles and blocks are chosen from. */
typedef struct problem {
    const reduction *r;
    int64_t length, extent; /* the lengths of a line, and of the axis that tiles are cut from */
    int lanes, shift;       /* bytes >> shift are elements */
    int planes;             /* the number of full operands and planes of weights */
    int64_t most_lines;     /* the most lines whose state is small enough */
} problem;

static int64_t plane_room(const problem *q, int64_t total) {
    return min64(LARGEST_TILE, total / q->planes) >> q->shift;
}

/* The most elements in a plane of whole lines, or 0 if whole lines gain nothing. A backward pass
 * that directly follows its fold finds the lines in cache and their weights ready, which is
 * worth a tile that overflows L2. */
static int64_t whole_room(const problem *q) {
    return q->r->backward && q->r->fold ? plane_room(q, WHOLE_LINES) - q->lanes : 0;
}

/* cut_rows() and cut_columns() set b->block, and return the most lines for a tile. */

static int64_t cut_rows(const problem *q, blocking *b) {
    const int64_t cached = L1_TILE >> q->shift;
    b->block = q->length <= 2 * cached || q->length <= whole_room(q) ? q->length : cached;
    if (q->extent == 1 || (b->block < q->length && !b->packed_planes))
        return 1;
    const int64_t room = (q->r->backward && !b->packed_planes ? L1_TILE : ROWS_TILE) >> q->shift;
    return max64(room / round_up(b->block, q->lanes), 1);
}

static int64_t cut_columns(const problem *q, blocking *b) {
    const reduction *r = q->r;
    const int64_t width = min64(round_up(q->extent, q->lanes), q->most_lines);
    b->block = q->length;
    if (!b->packed_planes && !r->backward && r->fold && !r->fold->rereads) {
        b->block = even_piece(q->length, TALLEST_COLUMNS, GROUP);
        return width;
    }
    if (is_short_line(q->length, q->lanes)) {
        const int64_t room = b->packed_planes ? L1_TILE >> q->shift : plane_room(q, L2_SHARE);
        return max64(round_down(room / q->length, q->lanes), q->lanes);
    }
    const int64_t narrowest = min64(width, NARROWEST_WHOLE_COLUMNS >> q->shift);
    if (q->length <= TALLEST_COLUMNS && q->length * narrowest <= whole_room(q))
        return round_down(whole_room(q) / q->length, q->lanes);
    const int64_t tallest = min64(plane_room(q, L2_SHARE) / width, TALLEST_COLUMNS);
    b->block = even_piece(q->length, round_down(tallest, GROUP), GROUP);
    return width;
}

/* In bytes. A kernel finds the next row's maximum early, so the prefetch aims beyond that row. A
 * tile of one line prefetches one block ahead, unless that is too far to stay in L1. */
static uintptr_t prefetch_distance(const problem *q, const blocking *b, int64_t lines) {
    const loop_nest *p = &q->r->loops;
    if (b->form == COLUMNS || b->packed_planes || p->lines * b->blocks == 1)
        return 0;
    const int64_t distance = PREFETCH_DISTANCE >> q->shift;
    if (lines == 1)
        return b->block << q->shift <= ROWS_TILE ? (uintptr_t)b->block << q->shift : 0;
    const int64_t rows = 1 + ceil_div(distance, b->block);
    return (uintptr_t)rows * (uintptr_t)p->operands[0].strides[p->tile_axis] << q->shift;
}

void dio_choose_blocking(reduction *r, blocking *b) {
    loop_nest *p = &r->loops;
    const int size = r->kernels->real_size, fields = r->fold ? r->fold->fields : 0;
    const int fold_weights = r->fold ? r->fold->weights : 0;
    const int weights = r->backward ? r->backward->weights : fold_weights;
    b->form = dio_form_for_reduction(p, r->length, r->kernels->lanes);
    problem q = {.r = r,
                 .length = max64(r->length, 1),
                 .extent = p->shape[p->tile_axis],
                 .lanes = r->kernels->lanes,
                 .shift = __builtin_ctz((unsigned)size),
                 .planes = weights};
    q.most_lines =
        (r->backward || fields > 4 ? STATE / BACKWARD_FACTORS : WIDEST_COLUMNS) >> q.shift;

    b->packed_planes = 0;
    for (const operand *o = p->operands; o < p->operands + r->full_operands; o++, q.planes++)
        b->packed_planes +=
            !is_usable(r->kernels, o, (plane){NULL, o->strides[p->tile_axis], o->step}, b->form,
                       q.extent, r->length);

    int64_t lines = min64(b->form == ROWS ? cut_rows(&q, b) : cut_columns(&q, b), q.most_lines);
    b->blocks = ceil_div(q.length, b->block);
    b->levels = stack_depth(b->blocks);
    if (b->levels * STATE > STATE_STACK && fields > 0)
        lines = min64(lines, round_down(STATE_STACK / (b->levels * fields) >> q.shift, q.lanes));
    lines = even_piece(q.extent, lines, b->form == COLUMNS ? q.lanes : 1);
    dio_loops_cut(p, lines);

    const int64_t padded_lines = round_up(lines, q.lanes);
    b->weights = b->blocks == 1 ? weights : fold_weights;
    b->weights_in_output = b->weights && r->backward && r->backward->weights_suffice &&
                           !b->packed_planes && r->accumulation == STORE_RESULTS;
    b->weights -= b->weights_in_output;
    b->ahead = prefetch_distance(&q, b, lines);
    b->pitch = b->form == ROWS ? round_up(b->block, q.lanes) : padded_lines;
    b->plane_bytes = round_up(b->pitch * (b->form == ROWS ? lines : b->block) * size, CACHE_LINE);
    b->state_bytes = round_up(padded_lines * fields * size, CACHE_LINE);
    b->factor_bytes = r->backward ? padded_lines * BACKWARD_FACTORS * size : 0;
}
