#include "structures/driver.h"

#include "loop/move.h"
#include "loop/packing.h"
#include "runtime/threads.h"
#include "structures/bundling.h"
#include "structures/score_copy.h"

/* An output without a batch axis is summed in groups of bundles, each into its own copy. The
 * shapes alone decide the groups, so the thread count changes no bit. GROUP_BUDGET is in
 * elements. */
enum { FEWEST_GROUPS = 16, MOST_GROUPS = 256, GROUP_BUDGET = 1 << 18 };

typedef struct model_job {
    const dioid_context *ctx;
    const model_query *q;
    const model_algorithm *algorithm;
    /* A worker's scratch has the algorithm's bytes, and then a bundle's widened tensors. */
    size_t algorithm_bytes, worker_bytes;
    bool *needs_exact_run; /* for each item */
    bool has_others, has_outputs;
    bundling bundles;
    int64_t groups;  /* group g has the bundles g, g + groups, g + 2 groups ... */
    int64_t shuffle; /* task i is the group i * shuffle % groups */
    score_tensor outputs[MOST_OUTPUTS];
    /* Group 0's copy of each shared output; the dtype is 0 if there is none. */
    dioid_tensor sums[MOST_OUTPUTS];
} model_job;

static void clear_slice(const model_job *j, const dioid_tensor *t, int64_t offset,
                        bool has_indices) {
    dioid_tensor own = *t;
    own.data = element_at(t, offset);
    own.shape[0] = 1;
    (has_indices ? dio_clear_indices : dio_clear)(j->ctx, &own);
}

/* Zeroes one item's outputs just before they are added to, so that they are in cache then. */
static void clear_item(const model_job *j, int64_t index) {
    for (const score_tensor *t = j->q->outputs; t < j->q->outputs + MOST_OUTPUTS; t++) {
        if (t->tensor && t->has_batch)
            clear_slice(j, t->tensor, index * t->batch_stride, false);
    }
}

static void answer_widened(const model_job *j, char *scratch, const item_views *stored, int count) {
    const model_query *q = j->q;
    const kernels *k = kernels_for(j->ctx, q->dtype);
    ASSUME(count >= 1);
    item_views wide[MOST_BUNDLED];
    const sentence s = sentence_of(q, stored->index); /* the longest, for equal strides */
    char *next = scratch + j->algorithm_bytes;
    for (int i = 0; i < count; i++) {
        char *const first = next;
        wide[i] = stored[i];
        next = dio_widen_scores(q, k, &s, q->scores, MOST_SCORES, wide[i].scores, next);
        next = dio_widen_scores(q, k, &s, q->others, MOST_SCORES, wide[i].others, next);
        wide[i].are_copies = next != first;
        next = dio_widen_scores(q, k, &s, j->outputs, MOST_OUTPUTS, wide[i].outputs, next);
    }
    j->algorithm->answer(scratch, wide, count);
    for (int i = 0; i < count; i++)
        dio_narrow_scores(q, k, &s, j->outputs, MOST_OUTPUTS, stored[i].outputs, wide[i].outputs);
}

/* A worker's bundle. From one to the next only the views' addresses change. */
typedef struct bundle_views {
    item_views items[MOST_BUNDLED];
    int ready; /* the items that have their strides */
} bundle_views;

static void point_at_item(const model_job *j, int64_t index, int64_t group, item_views *item) {
    item->index = index;
    item->needs_exact_run = j->needs_exact_run + index;
    point_views(j->q->scores, index, 0, item->scores);
    if (j->has_others)
        point_views(j->q->others, index, 0, item->others);
    for (int i = 0; i < MOST_OUTPUTS && j->has_outputs; i += MOST_SCORES)
        point_views(j->outputs + i, index, group, item->outputs + i);
}

static void prepare_item(const model_job *j, item_views *item) {
    item->are_copies = false;
    copy_strides(j->q->scores, MOST_SCORES, item->scores);
    copy_strides(j->q->others, MOST_SCORES, item->others);
    copy_strides(j->outputs, MOST_OUTPUTS, item->outputs);
}

static void answer_items(const model_job *j, char *scratch, const item_views *items, int count) {
    if (j->worker_bytes > j->algorithm_bytes)
        answer_widened(j, scratch, items, count);
    else
        j->algorithm->answer(scratch, items, count);
}

/* The first run has left the item's outputs alone, but has written its best structures. */
static void answer_exactly(const model_job *j, char *scratch, const item_views *item) {
    const structure_array *written = &j->q->structures;
    if (written->tensor && j->q->question == BEST)
        clear_slice(j, written->tensor, item->index * written->batch_stride, true);
    answer_items(j, scratch, item, 1);
}

static void answer_bundle(const model_job *j, char *scratch, int64_t group, int64_t bundle,
                          bundle_views *views) {
    const int64_t first = bundle_start(&j->bundles, bundle);
    const int count = (int)(bundle_start(&j->bundles, bundle + 1) - first);
    ASSUME(count >= 1);
    item_views *const items = views->items;
    for (; views->ready < count; views->ready++)
        prepare_item(j, &items[views->ready]);
    for (int i = 0; i < count; i++)
        point_at_item(j, item_at(&j->bundles, first + i), group, &items[i]);
    for (int i = 0; i < count; i++) {
        if (j->q->is_exact && *items[i].needs_exact_run)
            answer_exactly(j, scratch, &items[i]);
        else if (!j->q->is_exact && j->has_outputs && !j->q->accumulate)
            clear_item(j, items[i].index);
    }
    if (!j->q->is_exact)
        answer_items(j, scratch, items, count);
}

static void answer_groups(const void *job, int worker, int64_t begin, int64_t end) {
    const model_job *j = job;
    char *scratch = j->ctx->scratch + (size_t)worker * j->worker_bytes;
    j->algorithm->begin(j->q, kernels_for(j->ctx, j->q->dtype), scratch);
    bundle_views views;
    views.ready = 0;
    for (int64_t task = begin; task < end; task++) {
        const int64_t group = j->shuffle == 1 ? task : task * j->shuffle % j->groups;
        for (int64_t bundle = group; bundle < j->bundles.count; bundle += j->groups)
            answer_bundle(j, scratch, group, bundle, &views);
    }
}

/* Threads take runs of tasks, and sorted bundles would give the first thread all long items. A step
 * near the golden section mixes them evenly; it has to share no factor with the count. */
static int64_t mixing_step(int64_t count) {
    for (int64_t step = count * 3 / 8; step > 1 && count <= INT32_MAX; step--) {
        int64_t a = count, b = step;
        while (b > 1) {
            const int64_t rest = a % b;
            a = b, b = rest;
        }
        if (b == 1)
            return step;
    }
    return 1;
}

static int64_t elements_of(const dioid_tensor *t) { return dio_trusted(t).count; }

/* Cuts the batch into bundles and groups, and gives each group its own zeroed copy of the outputs
 * that the items share. */
static dioid_status form_groups(dioid_context *ctx, model_job *j, int most_bundled) {
    const model_query *q = j->q;
    int64_t shared = 0;
    for (int i = 0; i < MOST_OUTPUTS && q->batch > 1; i++) {
        if (q->outputs[i].tensor && !q->outputs[i].has_batch)
            shared = saturating_add(shared, elements_of(q->outputs[i].tensor));
    }
    const int64_t most_groups =
        shared ? min64(min64(max64(GROUP_BUDGET / shared, FEWEST_GROUPS), MOST_GROUPS), q->batch)
               : q->batch;
    const int64_t bytes = saturating_mul(shared, element_size(q->dtype));
    const int64_t flags_at = dio_bundling_bytes(q, most_bundled);
    const int64_t sums_at =
        saturating_add(flags_at, saturating_add(q->batch, CACHE_LINE) & -CACHE_LINE);
    TRY(dio_hold(ctx, 1, (size_t)saturating_add(sums_at, saturating_mul(most_groups, bytes))));
    j->needs_exact_run = memset(ctx->held + flags_at, 0, (size_t)q->batch);
    j->bundles = dio_bundle(q, kernels_for(ctx, q->dtype), j->algorithm, most_bundled, ctx->held);
    j->groups = min64(most_groups, j->bundles.count);
    if (shared == 0)
        return DIOID_OK;
    char *next = memset(ctx->held + sums_at, 0, (size_t)(j->groups * bytes));
    for (int i = 0; i < MOST_OUTPUTS; i++) {
        const dioid_tensor *t = q->outputs[i].tensor;
        if (!t || q->outputs[i].has_batch)
            continue;
        j->sums[i] = *t;
        j->sums[i].data = next;
        j->sums[i].dtype = q->dtype;
        j->outputs[i] = (score_tensor){&j->sums[i], .batch_stride = shared};
        for (int64_t axis = t->rank - 1, stride = 1; axis >= 0; stride *= t->shape[axis--])
            j->outputs[i].strides[q->outputs[i].first_axis + axis] = j->sums[i].strides[axis] =
                stride;
        next += elements_of(t) * element_size(q->dtype);
    }
    return DIOID_OK;
}

/* A shared output of 16-bit floats, which has one or two axes, and its dense sum in float32. */
typedef struct shared_output {
    const dioid_context *ctx;
    const dioid_tensor *out;
    void *sum;
} shared_output;

static void add_to_half_output(const void *job, int worker, int64_t begin, int64_t end) {
    (void)worker, (void)begin, (void)end;
    const shared_output *s = job;
    const dioid_tensor *out = s->out;
    const int last = out->rank - 1;
    const int64_t lines = last ? out->shape[0] : 1, length = out->shape[last];
    const plane target = {out->data, lines > 1 ? out->strides[0] : 0,
                          length > 1 ? out->strides[last] : 1};
    dio_add_to_block(kernels_for(s->ctx, DIOID_F32), &(operand){.dtype = out->dtype, .size = 2},
                     target, (plane){s->sum, length, 1}, lines, length, 1);
}

/* To round an output of 16-bit floats once, the other groups are first added to group 0. */
static void add_sums(const dioid_context *ctx, const model_job *j) {
    for (int i = 0; i < MOST_OUTPUTS; i++) {
        const dioid_tensor *out = j->q->outputs[i].tensor;
        dioid_tensor sum = j->sums[i];
        const bool narrows = sum.dtype && is_half(out->dtype);
        for (int64_t group = narrows; sum.dtype && group < j->groups; group++) {
            sum.data = element_at(&j->sums[i], group * j->outputs[i].batch_stride);
            dio_move(ctx, (transfer){element_size(sum.dtype), true, 1}, narrows ? &j->sums[i] : out,
                     &sum);
        }
        if (narrows)
            dio_run((team){.workers = 1}, add_to_half_output,
                    &(shared_output){ctx, out, j->sums[i].data}, 1);
    }
}

static void clear_shared(const dioid_context *ctx, const model_query *q) {
    for (int i = 0; i < MOST_OUTPUTS && !q->accumulate; i++) {
        if (q->outputs[i].tensor && !q->outputs[i].has_batch)
            dio_clear(ctx, q->outputs[i].tensor);
    }
}

static dioid_status reserve_workers(dioid_context *ctx, model_job *j, const item_needs *needs,
                                    int workers) {
    const model_query *q = j->q;
    const size_t item_bytes = (size_t)(dio_widened_bytes(q, q->scores, MOST_SCORES) +
                                       dio_widened_bytes(q, q->others, MOST_SCORES) +
                                       dio_widened_bytes(q, j->outputs, MOST_OUTPUTS));
    j->algorithm_bytes = needs->scratch_bytes;
    j->worker_bytes = needs->scratch_bytes + (size_t)needs->most_bundled * item_bytes;
    return dio_reserve(ctx, (size_t)workers, j->worker_bytes);
}

/* The exact run's scratch may be far larger than the first run's, and few calls need it, so
 * this is the one place that allocates after the first write. */
static dioid_status run_exactly(dioid_context *ctx, const model_job *first, team t) {
    int64_t items = 0;
    for (int64_t i = 0; i < first->q->batch; i++)
        items += first->needs_exact_run[i];
    if (items == 0)
        return DIOID_OK;
    model_query q = *first->q;
    q.is_exact = true;
    model_job j = *first;
    j.q = &q;
    t.workers = (int)min64(t.workers, items);
    item_needs needs = {0};
    TRY(j.algorithm->measure(ctx, &q, &needs));
    TRY(reserve_workers(ctx, &j, &needs, t.workers));
    dio_run(t, answer_groups, &j, j.groups);
    return DIOID_OK;
}

dioid_status dio_answer(dioid_context *ctx, const model_query *q,
                        const model_algorithm *algorithm) {
    if (q->batch == 0) {
        clear_shared(ctx, q);
        return DIOID_OK;
    }
    item_needs needs = {0};
    TRY(algorithm->measure(ctx, q, &needs));
    team t = dio_team(&ctx->threads, saturating_mul(needs.terms, q->batch), GRAIN_CHART);
    if (needs.may_rebundle)
        needs.most_bundled = (int)min64(needs.most_bundled, ceil_div(q->batch, t.workers));
    model_job j = {ctx, q, algorithm};
    j.has_others = has_any(q->others);
    j.has_outputs = has_any(q->outputs) || has_any(q->outputs + MOST_SCORES);
    memcpy(j.outputs, q->outputs, sizeof j.outputs);
    TRY(form_groups(ctx, &j, needs.most_bundled));
    t.workers = (int)min64(t.workers, j.groups);
    j.shuffle = t.workers > 1 && j.bundles.order ? mixing_step(j.groups) : 1;
    t.flush = needs.flushes;
    TRY(reserve_workers(ctx, &j, &needs, t.workers));

    clear_shared(ctx, q);
    if (q->structures.tensor && q->question != PROBABILITY)
        dio_clear_indices(ctx, q->structures.tensor);
    dio_run(t, answer_groups, &j, j.groups);
    TRY(run_exactly(ctx, &j, t));
    add_sums(ctx, &j);
    return DIOID_OK;
}
