/* A mask is turned into bits one chunk at a time. Threads first count the true entries of their
 * parts, which tells each where its share of the list begins. */
#include "movement/masks.h"

#include "loop/flat.h"
#include "loop/loop_nest.h"
#include "runtime/sizes.h"
#include "runtime/threads.h"

#include <inttypes.h>

enum { CHUNK = 1 << 14, MOST_PARTS = 256, PARTS_PER_WORKER = 8 };

/* A worker's scratch has a chunk of each of these, and then the chunk's bits. */
enum { STAGED_X, STAGED_LIST, STAGED_OUT, STAGES };

/* A single worker that has to count first keeps the bits of up to so many entries, and each chunk's
 * count. They follow its own scratch. */
enum { MOST_KEPT = 48 * CHUNK };
typedef struct kept_chunk {
    uint64_t words[CHUNK / 64];
    _Alignas(CACHE_LINE) int64_t count;
} kept_chunk;

typedef struct job {
    const dioid_context *ctx;
    const masking *masking;
    flat mask, x, out, list;
    team team;
    int64_t parts, part, stage_bytes;
    int64_t *places;  /* where each part's share of the list begins, and where the last ends */
    kept_chunk *kept; /* or NULL */
} job;

static int64_t stage_bytes(int64_t elements) {
    return round_up(min64(elements, CHUNK), 512) * (int64_t)sizeof(uint64_t);
}

static int64_t worker_bytes(int64_t stage) { return STAGES * stage + stage / 64; }

static team team_for(const dioid_context *ctx, int64_t elements) {
    return dio_team(&ctx->threads, elements, GRAIN_READ_WRITE);
}

dioid_status dio_reserve_for_masks(dioid_context *ctx, int64_t elements) {
    const int64_t kept = elements > CHUNK ? ceil_div(min64(elements, MOST_KEPT), CHUNK) : 0;
    return dio_reserve(
        ctx, 1,
        (size_t)(team_for(ctx, elements).workers * worker_bytes(stage_bytes(elements)) +
                 kept * (int64_t)sizeof(kept_chunk)));
}

static dioid_status begin_job(dioid_context *ctx, const dioid_tensor *mask, job *j) {
    j->ctx = ctx, j->kept = NULL;
    dio_flatten(ctx, mask, &j->mask);
    j->team = team_for(ctx, j->mask.count);
    j->parts = j->team.workers == 1 ? 1 : min64(MOST_PARTS, PARTS_PER_WORKER * j->team.workers);
    j->part = round_up(ceil_div(j->mask.count, j->parts), 64);
    j->stage_bytes = stage_bytes(j->mask.count);
    return dio_reserve_for_masks(ctx, j->mask.count);
}

static char *stage(const job *j, int worker, int which) {
    return j->ctx->scratch + worker * worker_bytes(j->stage_bytes) + which * j->stage_bytes;
}

static void fill_bits(const job *j, int worker, int64_t begin, bit_mask *bits) {
    const void *entries = dio_flat_read(&j->mask, begin, bits->length, stage(j, worker, STAGED_X));
    kernels_for_size(j->ctx, j->mask.size)->masks->read(bits, entries, j->mask.size);
}

static bit_mask read_bits(const job *j, int worker, int64_t begin, int64_t end) {
    bit_mask bits = {(uint64_t *)stage(j, worker, STAGES), min64(CHUNK, end - begin)};
    kept_chunk *own = j->kept ? j->kept + begin / CHUNK : NULL;
    if (own)
        return (bit_mask){own->words, bits.length, own->count};
    fill_bits(j, worker, begin, &bits);
    return bits;
}

/* Returns the number of true entries. */
static int64_t keep_bits(job *j) {
    kept_chunk *next = (kept_chunk *)stage(j, 1, 0);
    int64_t total = 0;
    j->kept = next;
    for (int64_t begin = 0; begin < j->mask.count; begin += CHUNK, next++) {
        bit_mask bits = {next->words, min64(CHUNK, j->mask.count - begin)};
        fill_bits(j, 0, begin, &bits);
        total += next->count = bits.count;
    }
    return total;
}

static int64_t count_chunk(const job *j, int worker, int64_t begin, int64_t end) {
    if (j->mask.size > 1)
        return read_bits(j, worker, begin, end).count;
    const int64_t length = min64(CHUNK, end - begin);
    return kernels_for_size(j->ctx, 1)->masks->count_bytes(
        dio_flat_read(&j->mask, begin, length, stage(j, worker, STAGED_X)), length);
}

static void count_parts(const void *context, int worker, int64_t first, int64_t last) {
    const job *j = context;
    for (int64_t part = first; part < last; part++) {
        const int64_t end = min64((part + 1) * j->part, j->mask.count);
        int64_t count = 0;
        for (int64_t begin = part * j->part; begin < end; begin += CHUNK)
            count += count_chunk(j, worker, begin, end);
        j->places[part + 1] = count;
    }
}

/* Counts each part's true entries to set j->places, and returns their total. */
static int64_t find_places(const job *j) {
    dio_run(j->team, count_parts, j, j->parts);
    for (int64_t part = 1; part < j->parts; part++)
        j->places[part + 1] += j->places[part];
    return j->places[j->parts];
}

/* Reorders and merges the axes of `views`, which have one shape, so that row-major order follows
 * the memory of views[0]. */
static void order_by_memory(dioid_tensor *views, int count) {
    loop_nest nest;
    loops_begin(&nest);
    for (int i = 0; i < count; i++)
        dio_loops_add(&nest, &(argument){.tensor = &views[i], .count = 1}, NO_AXIS, NO_AXIS);
    dio_loops_simplify(&nest);
    for (int i = 0; i < count; i++) {
        views[i].rank = nest.rank;
        for (int axis = 0; axis < nest.rank; axis++) {
            views[i].shape[nest.rank - 1 - axis] = nest.shape[axis];
            views[i].strides[nest.rank - 1 - axis] = nest.operands[i].strides[axis];
        }
    }
}

dioid_status dio_count_true(dioid_context *ctx, const dioid_tensor *mask, int64_t *count) {
    const int64_t all = dio_trusted(mask).count;
    if (all == 0) {
        *count = 0;
        return DIOID_OK;
    }
    dioid_tensor distinct = dio_without_repeats(mask);
    order_by_memory(&distinct, 1);
    int64_t places[MOST_PARTS + 1];
    job j;
    j.places = places;
    TRY(begin_job(ctx, &distinct, &j));
    *count = find_places(&j) * (all / j.mask.count);
    return DIOID_OK;
}

/* Where a kernel writes the elements [begin, begin + count) of `f`: in place if possible, or
 * else in scratch, from which deliver() moves them. */
static void *target_of(const job *j, int worker, const flat *f, int64_t begin, int64_t count) {
    void *span = j->masking->how.adds ? NULL : dio_flat_span(f, begin, count);
    return span ? span : stage(j, worker, STAGED_OUT);
}

static void deliver(const job *j, int worker, const flat *f, int64_t begin, int64_t count,
                    const void *target) {
    if (target == stage(j, worker, STAGED_OUT))
        dio_flat_write(f, j->masking->how, begin, count, target, 1);
}

static void select_chunk(const job *j, int worker, const bit_mask *bits, int64_t begin,
                         int64_t offset) {
    const int size = j->masking->how.size;
    const mask_kernels *k = kernels_for_size(j->ctx, size)->masks;
    void *target = target_of(j, worker, &j->list, offset, bits->count);
    if (j->masking->operation == POSITIONS)
        k->positions(bits, target, begin);
    else
        k->compress(bits, target,
                    dio_flat_read(&j->x, begin, bits->length, stage(j, worker, STAGED_X)), size);
    deliver(j, worker, &j->list, offset, bits->count, target);
}

static void expand_chunk(const job *j, int worker, const bit_mask *bits, int64_t begin,
                         int64_t offset) {
    const int size = j->masking->how.size;
    const mask_kernels *k = kernels_for_size(j->ctx, size)->masks;
    const void *rest =
        j->x.data ? dio_flat_read(&j->x, begin, bits->length, stage(j, worker, STAGED_X)) : NULL;
    void *target = target_of(j, worker, &j->out, begin, bits->length);
    if (j->masking->operation == FILL)
        k->fill(bits, target, &j->masking->value, rest, size);
    else
        k->expand(bits, target,
                  dio_flat_read(&j->list, offset, bits->count, stage(j, worker, STAGED_LIST)), rest,
                  size);
    deliver(j, worker, &j->out, begin, bits->length, target);
}

static void run_parts(const void *context, int worker, int64_t first, int64_t last) {
    const job *j = context;
    for (int64_t part = first; part < last; part++) {
        const int64_t end = min64((part + 1) * j->part, j->mask.count);
        int64_t offset = j->masking->list ? j->places[part] : 0;
        for (int64_t begin = part * j->part; begin < end; begin += CHUNK) {
            const bit_mask bits = read_bits(j, worker, begin, end);
            if (j->out.data)
                expand_chunk(j, worker, &bits, begin, offset);
            else if (bits.count > 0)
                select_chunk(j, worker, &bits, begin, offset);
            offset += bits.count;
        }
        if (j->parts == 1)
            j->places[1] = offset;
    }
}

/* Refuses a list that is too short, and sets j->places if there are several parts. A single part
 * needs no count if the list could hold every entry. A broadcast mask is first counted by its
 * distinct entries, so that an absurdly large one is refused at once. */
static dioid_status check_list(dioid_context *ctx, job *j) {
    const argument *list = j->masking->list;
    const dioid_tensor distinct = dio_without_repeats(j->masking->mask);
    int64_t needed = 0;
    const bool may_be_short = list->count < j->mask.count;
    if (may_be_short && j->parts == 1 && j->mask.count > CHUNK && j->mask.count <= MOST_KEPT)
        needed = keep_bits(j);
    else if (may_be_short && (j->parts == 1 || dio_trusted(&distinct).count < j->mask.count))
        TRY(dio_count_true(ctx, j->masking->mask, &needed));
    if (j->parts > 1 && needed <= list->count)
        needed = find_places(j);
    if (needed > list->count)
        return REFUSE(ctx, DIOID_ERROR_SHAPE,
                      "%s has %" PRId64 " elements, but the mask selects %" PRId64, list->name,
                      list->count, needed);
    return DIOID_OK;
}

dioid_status dio_mask(dioid_context *ctx, const masking *m, int64_t *count) {
    int64_t places[MOST_PARTS + 1];
    places[0] = 0;
    job j;
    j.masking = m;
    j.places = places;
    /* A fill has no list, so any order will do. */
    if (m->operation == FILL && m->x && dio_trusted(m->x).count > 0) {
        dioid_tensor views[] = {*m->out, *m->x, *m->mask};
        order_by_memory(views, 3);
        dio_flatten(ctx, &views[0], &j.out);
        dio_flatten(ctx, &views[1], &j.x);
        TRY(begin_job(ctx, &views[2], &j));
    } else {
        dio_flatten(ctx, m->out, &j.out);
        dio_flatten(ctx, m->x, &j.x);
        TRY(begin_job(ctx, m->mask, &j));
    }
    if (m->list) {
        dio_flatten(ctx, m->list->tensor, &j.list);
        TRY(check_list(ctx, &j));
    }
    dio_run(j.team, run_parts, &j, j.parts);
    if (m->clears_rest)
        dio_flat_write(&j.list, m->how, places[j.parts], j.list.count - places[j.parts],
                       &(uint64_t){0}, 0);
    if (count)
        *count = places[j.parts];
    return DIOID_OK;
}
