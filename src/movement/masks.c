/* A mask is turned into bits one chunk at a time. Threads first count the true entries of their
 * parts, which tells each where its share of the list begins. */
#include "movement/masks.h"

#include "loop/flat.h"
#include "loop/loop_nest.h"
#include "runtime/sizes.h"
#include "runtime/threads.h"

#include <inttypes.h>
#include <string.h>

enum { CHUNK = 1 << 14, MOST_PARTS = 256, PARTS_PER_WORKER = 8 };

/* A worker's scratch has a chunk of each of these, and then the chunk's bits. */
enum { STAGED_X, STAGED_LIST, STAGED_OUT, STAGES };

/* A job that has to count its mask first also packs it, after the workers' scratch, so as to read
 * it once. Up to this many entries, the words take half of the scratch that a context keeps. */
enum { MOST_KEPT = 1 << 27 };

typedef struct job {
    const dioid_context *ctx;
    const masking *masking;
    flat mask, x, out, list;
    bool is_packed; /* `mask` holds words */
    flat words;     /* counting packs the mask into these, unless they have no data */
    team team;
    int64_t entries, parts, part, stage_bytes;
    int64_t *counts; /* NULL, or counting leaves each chunk's count here, at chunk_index() */
    int64_t *places; /* where each part's share of the list begins, and where the last ends */
} job;

static int64_t stage_bytes(int64_t elements) {
    return round_up(min64(elements, CHUNK), 512) * (int64_t)sizeof(uint64_t);
}

static int64_t worker_bytes(int64_t stage) { return STAGES * stage + stage / 64; }

static team team_for(const dioid_context *ctx, int64_t elements) {
    return dio_team(&ctx->threads, elements, GRAIN_READ_WRITE);
}

static int64_t team_bytes(team t, int64_t elements) {
    return t.workers * worker_bytes(stage_bytes(elements));
}

dioid_status dio_reserve_for_fills(dioid_context *ctx, int64_t elements) {
    return dio_reserve(ctx, 1, (size_t)team_bytes(team_for(ctx, elements), elements));
}

static dioid_status begin_job(dioid_context *ctx, const dioid_tensor *mask, bool is_packed,
                              job *j) {
    j->ctx = ctx, j->is_packed = is_packed, j->words.data = NULL, j->counts = NULL;
    dio_flatten(ctx, mask, &j->mask);
    j->entries = is_packed ? max64(j->x.count, j->out.count) : j->mask.count;
    j->team = team_for(ctx, j->entries);
    j->parts = j->team.workers == 1 ? 1 : min64(MOST_PARTS, PARTS_PER_WORKER * j->team.workers);
    j->part = round_up(ceil_div(j->entries, j->parts), 64);
    j->stage_bytes = stage_bytes(j->entries);
    return dio_reserve(ctx, 1, (size_t)team_bytes(j->team, j->entries));
}

static char *stage(const job *j, int worker, int which) {
    return j->ctx->scratch + worker * worker_bytes(j->stage_bytes) + which * j->stage_bytes;
}

/* A part need not begin at a multiple of CHUNK, so each may add a chunk. */
static int64_t chunk_index(const job *j, int64_t begin) { return begin / CHUNK + begin / j->part; }

static bit_mask pack_chunk(const job *j, int worker, int64_t begin, int64_t length, void *words) {
    bit_mask bits = {words, length};
    const void *entries = dio_flat_read(&j->mask, begin, length, stage(j, worker, STAGED_X));
    kernels_for_size(j->ctx, j->mask.size)->masks->read(&bits, entries, j->mask.size);
    return bits;
}

/* The kernels only read these words, and need the spare bits of the last one to be 0. */
static uint64_t *stored_words(const job *j, int worker, int64_t begin, int64_t length) {
    const int64_t count = ceil_div(length, 64);
    uint64_t *own = (uint64_t *)stage(j, worker, STAGES);
    uint64_t *words = (uint64_t *)dio_flat_read(&j->mask, begin / 64, count, own);
    if (length % 64) {
        words = memmove(own, words, (size_t)count * sizeof *own);
        words[count - 1] &= ((uint64_t)1 << length % 64) - 1;
    }
    return words;
}

static bit_mask read_bits(const job *j, int worker, int64_t begin, int64_t end,
                          const int64_t *counts) {
    const int64_t length = min64(CHUNK, end - begin);
    if (!j->is_packed)
        return pack_chunk(j, worker, begin, length, stage(j, worker, STAGES));
    uint64_t *words = stored_words(j, worker, begin, length);
    return (bit_mask){
        words, length,
        counts ? counts[chunk_index(j, begin)]
               : kernels_for_size(j->ctx, 1)->masks->count_bits(words, ceil_div(length, 64))};
}

static int64_t count_chunk(const job *j, int worker, int64_t begin, int64_t end) {
    const int64_t length = min64(CHUNK, end - begin), words = ceil_div(length, 64);
    if (j->words.data) {
        void *span = dio_flat_span(&j->words, begin / 64, words);
        const bit_mask bits =
            pack_chunk(j, worker, begin, length, span ? span : stage(j, worker, STAGES));
        if (!span)
            dio_flat_write(&j->words, copy_of(DIOID_I64), begin / 64, words, bits.words, 1);
        return bits.count;
    }
    if (j->mask.size > 1)
        return read_bits(j, worker, begin, end, NULL).count;
    return kernels_for_size(j->ctx, 1)->masks->count_bytes(
        dio_flat_read(&j->mask, begin, length, stage(j, worker, STAGED_X)), length);
}

static void count_parts(const void *context, int worker, int64_t first, int64_t last) {
    const job *j = context;
    for (int64_t part = first; part < last; part++) {
        const int64_t end = min64((part + 1) * j->part, j->entries);
        int64_t count = 0;
        for (int64_t begin = part * j->part; begin < end; begin += CHUNK) {
            const int64_t own = count_chunk(j, worker, begin, end);
            if (j->counts)
                j->counts[chunk_index(j, begin)] = own;
            count += own;
        }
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
    TRY(begin_job(ctx, &distinct, false, &j));
    *count = find_places(&j) * (all / j.entries);
    return DIOID_OK;
}

dioid_status dio_pack_mask(dioid_context *ctx, const dioid_tensor *mask, const dioid_tensor *words,
                           int64_t *count) {
    int64_t places[MOST_PARTS + 1];
    job j;
    j.places = places;
    TRY(begin_job(ctx, mask, false, &j));
    dio_flatten(ctx, words, &j.words);
    const int64_t found = find_places(&j);
    if (count)
        *count = found;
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
        const int64_t end = min64((part + 1) * j->part, j->entries);
        int64_t offset = j->masking->list ? j->places[part] : 0;
        for (int64_t begin = part * j->part; begin < end; begin += CHUNK) {
            const bit_mask bits = read_bits(j, worker, begin, end, j->counts);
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

/* Like find_places(), and keeps the packed mask and the chunks' counts for the rest of the job. */
static dioid_status count_and_keep(dioid_context *ctx, job *j, int64_t *count) {
    if (j->entries <= MOST_KEPT) {
        const int64_t start = team_bytes(j->team, j->entries),
                      words = j->is_packed ? 0 : ceil_div(j->entries, 64),
                      chunks = j->entries / CHUNK + j->parts;
        TRY(dio_reserve(ctx, 1, (size_t)start + (size_t)(words + chunks) * sizeof(int64_t)));
        int64_t *kept = (int64_t *)(ctx->scratch + start);
        dio_flatten(ctx, &(dioid_tensor){kept, DIOID_I64, 1, {words}, {1}}, &j->words);
        j->counts = kept + words;
    }
    *count = find_places(j);
    if (j->words.data)
        j->mask = j->words, j->is_packed = true;
    return DIOID_OK;
}

/* Refuses a list that is too short, and sets j->places if there are several parts. A single part
 * needs no count if the list could hold every entry. A broadcast mask is first counted by its
 * distinct entries, so that a huge one is refused, or found to select nothing, at once. */
static dioid_status check_list(dioid_context *ctx, job *j) {
    const argument *list = j->masking->list;
    const dioid_tensor distinct = dio_without_repeats(j->masking->mask);
    const bool may_be_short = list->count < j->entries,
               repeats = !j->is_packed && dio_trusted(&distinct).count < j->entries;
    int64_t needed = 0;
    if (may_be_short && repeats) {
        TRY(dio_count_true(ctx, j->masking->mask, &needed));
        j->entries = needed || j->out.data ? j->entries : 0;
    }
    if (j->parts > 1 ? needed <= list->count : may_be_short && !repeats)
        TRY(count_and_keep(ctx, j, &needed));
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
    /* A fill has no list, so any order will do, unless the mask is packed in row-major order. */
    if (m->operation == FILL && !m->is_packed && m->x && dio_trusted(m->x).count > 0) {
        dioid_tensor views[] = {*m->out, *m->x, *m->mask};
        order_by_memory(views, 3);
        dio_flatten(ctx, &views[0], &j.out);
        dio_flatten(ctx, &views[1], &j.x);
        TRY(begin_job(ctx, &views[2], false, &j));
    } else {
        dio_flatten(ctx, m->out, &j.out);
        dio_flatten(ctx, m->x, &j.x);
        TRY(begin_job(ctx, m->mask, m->is_packed, &j));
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
