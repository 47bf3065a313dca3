#include "loop/move.h"

#include "loop/loop_nest.h"
#include "runtime/sizes.h"
#include "runtime/threads.h"
#include "tensor/floats.h"

#include <string.h>

/* In bytes. */
enum {
    TILE = 128 * KIB,
    TRANSPOSED_RUN = 256,
    SMALLEST_TILE = 512,
    BAND = 4 * KIB,
    LONG_PIECE = 512,     /* blocks with rows this long take turns row by row */
    WIDE_PIECE = 4 * KIB, /* blocks with rows this long gain nothing from bands */
};

typedef struct block {
    transfer how;
    char *to;
    const char *from;
    int rank; /* axis 0 is innermost; axis 1 is valid even if the rank is 1 */
    int64_t shape[DIOID_MAX_RANK], to_strides[DIOID_MAX_RANK], from_strides[DIOID_MAX_RANK];
    int line_axis;
    int64_t run, lines; /* a tile's lengths along axis 0 and along line_axis */
    int64_t end_task;
} block;

dioid_status dio_check_transfer(dioid_context *ctx, const argument *data, bool adds, double alpha,
                                transfer *how) {
    argument floats = *data;
    if (adds)
        TRY(dio_check_floats(ctx, &floats, NULL));
    else if (alpha != 1)
        return REFUSE(ctx, DIOID_ERROR_ARGUMENT, "alpha is %g, but a copy needs 1", alpha);
    *how =
        (transfer){element_size(data->tensor->dtype), adds, alpha, format_of(data->tensor->dtype)};
    return DIOID_OK;
}

dioid_tensor dio_repeated(const void *element, const dioid_tensor *like) {
    const extents shape = shape_without(like, NO_AXIS);
    return dio_stretched(&(dioid_tensor){(void *)element, like->dtype}, &shape);
}

dioid_tensor dio_without_repeats(const dioid_tensor *t) {
    dioid_tensor view = *t;
    for (int i = 0; i < t->rank; i++)
        view.shape[i] = t->strides[i] == 0 ? min64(t->shape[i], 1) : t->shape[i];
    return view;
}

static int64_t tiles_along(const block *b, int axis) {
    return ceil_div(b->shape[axis], axis == 0 ? b->run : axis == b->line_axis ? b->lines : 1);
}

/* Chooses the block's tile size, and returns its number of tiles. */
static int64_t cut(block *b) {
    const int shift = __builtin_ctz((unsigned)b->how.size),
              turned = transposed_axis(b->from_strides, b->rank);
    b->run = min64(b->shape[0], (turned ? TRANSPOSED_RUN : TILE) >> shift);
    b->line_axis = turned ? turned : 1;
    for (int i = 2; i < b->rank && b->run * b->shape[b->line_axis] < SMALLEST_TILE >> shift; i++)
        b->line_axis = b->shape[i] > b->shape[b->line_axis] ? i : b->line_axis;
    b->lines = ceil_div(TILE >> shift, b->run);
    int64_t tiles = 1;
    for (int i = 0; i < b->rank; i++)
        tiles *= tiles_along(b, i);
    return tiles;
}

dioid_status dio_begin_blocks(dioid_context *ctx, int64_t most, block_list *list) {
    TRY(dio_reserve(ctx, (size_t)most, sizeof(block)));
    *list = (block_list){ctx, (block *)ctx->scratch};
    return DIOID_OK;
}

void dio_add_block(block_list *list, transfer how, const dioid_tensor *to,
                   const dioid_tensor *from) {
    const argument target = dio_trusted(to);
    if (target.count == 0)
        return;
    loop_nest nest;
    loops_begin(&nest);
    dio_loops_add(&nest, &target, NO_AXIS, NO_AXIS);
    dio_loops_add(&nest, &(argument){.tensor = from, .count = target.count}, NO_AXIS, NO_AXIS);
    dio_loops_simplify(&nest);

    block *b = &list->blocks[list->count++];
    b->how = how;
    b->to = to->data;
    b->from = from->data;
    b->rank = nest.rank;
    b->shape[1] = 1;
    b->to_strides[1] = b->from_strides[1] = 0;
    for (int i = 0; i < nest.rank; i++) {
        b->shape[i] = nest.shape[i];
        b->to_strides[i] = nest.operands[0].strides[i];
        b->from_strides[i] = nest.operands[1].strides[i];
    }
    b->end_task = list->tasks += cut(b);
    list->bytes += target.count * how.size;
}

static void move_part(const dioid_context *ctx, const block *b, const int64_t *first, int line_axis,
                      int64_t lines, int64_t length) {
    int64_t to = 0, from = 0;
    for (int i = 0; i < b->rank; i++) {
        to += first[i] * b->to_strides[i];
        from += first[i] * b->from_strides[i];
    }
    kernels_for_size(ctx, b->how.size)
        ->move->plane(
            &b->how, &(plane){b->to + to * b->how.size, b->to_strides[line_axis], b->to_strides[0]},
            &(plane){(char *)b->from + from * b->how.size, b->from_strides[line_axis],
                     b->from_strides[0]},
            lines, length);
}

static void move_tile(const dioid_context *ctx, const block *b, int64_t number) {
    int64_t first[DIOID_MAX_RANK] = {0};
    for (int i = 0; number > 0; i++) {
        const int64_t count = tiles_along(b, i);
        first[i] = number % count;
        number /= count;
    }
    first[0] *= b->run;
    first[b->line_axis] *= b->lines;
    move_part(ctx, b, first, b->line_axis,
              min64(b->lines, b->shape[b->line_axis] - first[b->line_axis]),
              min64(b->run, b->shape[0] - first[0]));
}

static void move_tiles(const void *context, int worker, int64_t begin, int64_t end) {
    (void)worker;
    const block_list *list = context;
    const block *b = list->blocks;
    for (int64_t task = begin; task < end; task++) {
        while (b->end_task <= task)
            b++;
        move_tile(list->ctx, b, b == list->blocks ? task : task - b[-1].end_task);
    }
}

enum { MOST_STRIPS = 64 };

typedef struct banding {
    const block_list *list;
    int64_t rows, band;
    strip_list alike; /* set if all blocks have one shape, which spares a call per band and block */
} banding;

static void move_bands(const void *context, int worker, int64_t begin, int64_t end) {
    (void)worker;
    const banding *j = context;
    const block *blocks = j->list->blocks;
    strip_list l = j->alike;
    l.begin = begin * j->band;
    l.end = min64(end * j->band, j->rows);
    if (l.count > 0) {
        kernels_for_size(j->list->ctx, blocks->how.size)->move->strips(&blocks->how, &l);
        return;
    }
    for (int64_t row = l.begin; row < l.end; row += j->band) {
        const int64_t lines = min64(j->band, j->rows - row);
        for (const block *b = blocks; b < blocks + j->list->count; b++) {
            ASSUME(b->rank <= 2);
            const bool is_column = b->rank == 1;
            move_part(j->list->ctx, b, (int64_t[]){is_column ? row : 0, row}, b->rank - 1, lines,
                      is_column ? 1 : b->shape[0]);
        }
    }
}

/* Sets j->alike, in `strips`, if the blocks are few, of one width, and have contiguous rows. */
static void find_strips(banding *j, row_strip *strips) {
    const block *first = j->list->blocks;
    const int64_t count = j->list->count, size = first->how.size;
    const int pitch = first->rank - 1;
    for (int64_t i = 0; i < count; i++) {
        const block *b = first + i;
        if (count > MOST_STRIPS || b->rank != first->rank || b->shape[0] != first->shape[0] ||
            (pitch && (b->to_strides[0] != 1 || b->from_strides[0] != 1)))
            return;
        strips[i] =
            (row_strip){b->to, b->from, b->to_strides[pitch] * size, b->from_strides[pitch] * size};
    }
    j->alike = (strip_list){strips, count, pitch ? first->shape[0] : 1};
}

/* If all blocks are matrices that bands suit, with one number of rows, that number. Otherwise 0. */
static int64_t common_rows(const block_list *list) {
    const int64_t rows = list->blocks->shape[list->blocks->rank - 1];
    for (const block *b = list->blocks; b < list->blocks + list->count; b++) {
        if (b->rank > 2 || b->shape[b->rank - 1] != rows ||
            transposed_axis(b->from_strides, b->rank))
            return 0;
    }
    return list->bytes / list->count / rows < WIDE_PIECE ? rows : 0;
}

void dio_move_blocks(const block_list *list, bool interleaved) {
    if (list->count == 0)
        return;
    const team t = dio_team(&list->ctx->threads, list->bytes, GRAIN_COPY);
    const int64_t rows = interleaved && list->bytes > BAND ? common_rows(list) : 0;
    if (rows == 0) {
        dio_run(t, move_tiles, list, list->tasks);
        return;
    }
    const int64_t bytes = max64(BAND, SMALLEST_TILE * list->count);
    banding j = {list, rows, max64(ceil_div(bytes, list->bytes / rows), 4)};
    row_strip strips[MOST_STRIPS];
    find_strips(&j, strips);
    const bool is_long = j.alike.length * list->blocks->how.size >= LONG_PIECE;
    j.band *= j.alike.count ? 1 : 3;
    j.alike.band = is_long ? 1 : j.band;
    dio_run(t, move_bands, &j, ceil_div(rows, j.band));
}

void dio_move(const dioid_context *ctx, transfer how, const dioid_tensor *to,
              const dioid_tensor *from) {
    if (to->data == from->data && !how.adds)
        return;
    block only;
    block_list list = {ctx, &only};
    dio_add_block(&list, how, to, from);
    dio_move_blocks(&list, false);
}

/* The number of bytes of a row-major tensor without gaps, or else -1. */
static int64_t dense_bytes(const dioid_tensor *t) {
    int64_t count = 1;
    for (int axis = t->rank - 1; axis >= 0; count *= t->shape[axis--]) {
        if (t->shape[axis] == 0 || (t->shape[axis] > 1 && t->strides[axis] != count))
            return -1;
    }
    return count * element_size(t->dtype);
}

/* `bits` has to be 0 or -1, whose bytes mean the same in every element size. */
static void fill(const dioid_context *ctx, const dioid_tensor *target, int64_t bits) {
    const int64_t bytes = dense_bytes(target); /* planning takes longer than a small fill */
    if (bytes >= 0 && dio_team(&ctx->threads, bytes, GRAIN_COPY).workers == 1) {
        memset(target->data, (int)bits, (size_t)bytes);
        return;
    }
    const dioid_tensor repeated = dio_repeated(&bits, target);
    dio_move(ctx, copy_of(target->dtype), target, &repeated);
}

void dio_clear(const dioid_context *ctx, const dioid_tensor *target) { fill(ctx, target, 0); }

void dio_clear_indices(const dioid_context *ctx, const dioid_tensor *target) {
    fill(ctx, target, -1);
}
