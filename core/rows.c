/* The threads of a gather share out the dense rows. Those of a scatter each own a fixed share
 * of every matrix's rows, and look through all pairs for those, which keeps their order. */
#include "core/rows.h"

#include "core/labels.h"
#include "core/threads.h"

/* In bytes. A row costs as much as MOVE_COST more. */
enum { GRAIN = 256 * KIB, MOVE_COST = 32, CLEARED_BAND = 8 * KIB };

/* A scatter deals runs of 2^OWNED_SHIFT rows to its parts, by a hash. */
enum { OWNED_SHIFT = 3 };

typedef struct job {
    const routing *r;
    const move_kernels *kernels;
    int64_t width, band, parts;
} job;

static void flush(const job *j, row_list *rows) {
    j->kernels->rows(&j->r->how, rows);
    rows->count = 0;
}

/* Row `number` of a matrix, as one line. */
static inline plane row_of(const job *j, const dioid_tensor *matrix, int64_t number) {
    const int64_t pitch = matrix->shape[0] > 1 ? matrix->strides[0] : 0;
    return (plane){(char *)matrix->data + number * pitch * j->r->how.size, pitch,
                   j->width > 1 ? matrix->strides[1] : 1};
}

static inline void enlist(const job *j, row_list *rows, plane to, plane from, bool wanted) {
    if (rows->count == ROW_BATCH || to.step != rows->to_step || from.step != rows->from_step) {
        flush(j, rows);
        rows->to_step = to.step;
        rows->from_step = from.step;
    }
    rows->to[rows->count] = to.data;
    rows->from[rows->count] = from.data;
    rows->count += wanted;
}

static void begin_list(const job *j, row_list *rows) {
    rows->count = 0;
    rows->length = j->width;
    rows->to_step = rows->from_step = 1;
}

static inline int64_t first_pair(const routing *r, int64_t row) {
    return r->offsets.at.data ? index_at(r->offsets, row, 0) : row;
}

static void gather_bands(const void *context, int worker, int64_t first, int64_t last) {
    (void)worker;
    static const uint64_t zero;
    const job *j = context;
    const routing r = *j->r;
    row_list rows, fills;
    begin_list(j, &rows);
    begin_list(j, &fills);
    for (int64_t begin = first * j->band; first < last; first++, begin += j->band) {
        const int64_t end = min64(begin + j->band, r.dense->shape[0]);
        if (r.clears) {
            const plane band = row_of(j, r.dense, begin);
            j->kernels->plane(&(transfer){r.how.size}, &band, &(plane){(void *)&zero}, end - begin,
                              j->width);
        }
        for (int64_t row = begin, i = first_pair(&r, row); row < end; row++) {
            const plane to = row_of(j, r.dense, row);
            for (const int64_t stop = first_pair(&r, row + 1); i < stop; i++) {
                const int64_t source = index_at(r.pairs, i, 0);
                if (source >= 0)
                    enlist(j, &rows, to, row_of(j, &r.matrices[source], index_at(r.pairs, i, 1)),
                           true);
                else if (!r.how.adds)
                    enlist(j, &fills, to, (plane){(void *)&j->r->fill}, true);
            }
        }
        flush(j, &rows);
    }
    flush(j, &fills);
}

static inline int64_t owner_of(const job *j, int64_t target, int64_t row) {
    const uint32_t hash = (uint32_t)(target + (row >> OWNED_SHIFT)) * 0x9e3779b9U;
    return (int64_t)hash * j->parts >> 32;
}

static void scatter_parts(const void *context, int worker, int64_t first, int64_t last) {
    (void)worker;
    const job *j = context;
    const routing r = *j->r;
    row_list rows;
    begin_list(j, &rows);
    for (int64_t row = 0, i = 0; i < r.pair_count; row++) {
        const plane from = row_of(j, r.dense, row);
        for (const int64_t stop = first_pair(&r, row + 1); i < stop; i++) {
            const int64_t target = index_at(r.pairs, i, 0), number = index_at(r.pairs, i, 1);
            if (target >= 0)
                enlist(j, &rows, row_of(j, &r.matrices[target], number), from,
                       (uint64_t)(owner_of(j, target, number) - first) < (uint64_t)(last - first));
        }
    }
    flush(j, &rows);
}

static team begin_job(const dioid_context *ctx, const routing *r, job *j) {
    *j = (job){r, kernels_for_size(ctx, r->how.size)->move, r->dense->shape[1]};
    const int64_t moves = max64(r->pair_count, r->dense->shape[0]);
    const int64_t row_cost = saturating_add(saturating_mul(j->width, r->how.size), MOVE_COST);
    return dio_team(ctx->threads, saturating_mul(moves, row_cost), GRAIN);
}

void dio_gather_rows(const dioid_context *ctx, const routing *r) {
    if (dio_trusted(r->dense).count == 0)
        return;
    job j;
    const team t = begin_job(ctx, r, &j);
    j.band = r->clears ? ceil_div(CLEARED_BAND, j.width * r->how.size)
                       : min64(ceil_div(GRAIN / 4, j.width * r->how.size), ROW_BATCH);
    dio_run(t, gather_bands, &j, ceil_div(r->dense->shape[0], j.band));
}

void dio_scatter_rows(const dioid_context *ctx, const routing *r) {
    if (dio_trusted(r->dense).count == 0)
        return;
    job j;
    const team t = begin_job(ctx, r, &j);
    j.parts = t.workers;
    dio_run(t, scatter_parts, &j, j.parts);
}

dioid_status dio_keep_last_pairs(dioid_context *ctx, routing *r) {
    const int64_t count = r->pair_count;
    if (count == 0)
        return DIOID_OK;
    TRY(dio_hold(ctx, (size_t)count, 2 * sizeof(int64_t)));
    TRY(dio_reserve(ctx, (size_t)saturating_add(count, label_limit(count)), sizeof(int64_t)));
    int64_t *targets = (int64_t *)ctx->held, *rows = targets + count;
    for (int64_t i = 0; i < count; i++) {
        targets[i] = index_at(r->pairs, i, 0);
        rows[i] = index_at(r->pairs, i, 1);
    }
    dio_drop_repeats(targets, rows, count, (int64_t *)ctx->scratch);
    r->pairs = (index_plane){{targets, 1, count}, true};
    return DIOID_OK;
}
