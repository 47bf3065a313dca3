#include "core/model.h"

#include "core/arithmetic.h"
#include "core/move.h"
#include "core/threads.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { GRAIN = 60000 }; /* terms */

/* An output without a batch axis is summed in groups of items, which the shapes alone decide. */
enum { FEWEST_GROUPS = 16, MOST_GROUPS = 256, GROUP_BUDGET = 1 << 18 };

static const int64_t MOST_CELLS = (int64_t)1 << 48;

typedef struct model_job {
    const dioid_context *ctx;
    const model_query *q;
    const model_kernels *kernels;
    chart_size largest;
    unsigned uses;
    char *scratch;
    size_t chart_bytes;
    int64_t group_size;
    score_tensor outputs[MOST_OUTPUTS];
    dioid_tensor sums[MOST_OUTPUTS]; /* the first group's; absent ones have the dtype 0 */
} model_job;

static bool has_any(const score_tensor *set) {
    bool any = false;
    for (int i = 0; i < MOST_SCORES; i++)
        any |= set[i].tensor != NULL;
    return any;
}

static void view_item(const score_tensor *tensors, int64_t index, int64_t group,
                      score_view *views) {
    for (int i = 0; i < MOST_SCORES; i++) {
        const score_tensor *t = &tensors[i];
        views[i].data =
            t->tensor ? element_at(t->tensor, (t->has_batch ? index : group) * t->batch_stride)
                      : NULL;
        memcpy(views[i].strides, t->strides, sizeof t->strides);
    }
}

static void set_value(const dioid_tensor *t, int64_t item, int64_t rank, double value) {
    if (t)
        store_real(value_at(t, item, rank), t->dtype, value);
}

/* For a log partition that is not finite. */
static double instead(double log_partition) { return log_partition < 0 ? 0 : NAN; }

static void answer_partition(const model_job *j, chart *c, const model_item *item, int64_t index) {
    const double weight = j->uses & FOR_FLOWS ? weight_of(j->q, index, 0) : 0;
    if (weight == 0 && !j->q->values)
        return;
    const double total = j->kernels->weigh(c, item, false, NO_MEAN).log_partition;
    set_value(j->q->values, index, 0, total);
    if (weight != 0 && total != -INFINITY)
        j->kernels->spread(c, item, isfinite(total) ? weight : NAN, NO_MEAN);
}

static void answer_moments(const model_job *j, chart *c, const model_item *item, int64_t index) {
    const double weight = weight_of(j->q, index, 0);
    if (weight == 0)
        return;
    const totals found = j->kernels->weigh(c, item, false, OF_QUANTITY);
    const double total = found.log_partition;
    double variance = 0;
    if (j->uses & FOR_SLOPES && total != -INFINITY)
        variance = j->kernels->spread(c, item, isfinite(total) ? weight : NAN, OF_QUANTITY);
    set_value(j->q->values, index, 0, isfinite(total) ? found.mean : instead(total));
    set_value(j->q->variances, index, 0, isfinite(total) ? variance : instead(total));
}

static double find_surprise(const model_job *j, chart *c, const model_item *item,
                            bool *is_possible) {
    const expectation of = j->q->of;
    const double other =
        of == ENTROPY ? 0 : j->kernels->weigh(c, item, true, NO_MEAN).log_partition;
    const totals found = j->kernels->weigh(c, item, false, of);
    *is_possible = found.log_partition != -INFINITY;
    if (!isfinite(found.log_partition))
        return instead(found.log_partition);
    return isfinite(other) ? found.mean : other < 0 ? INFINITY : NAN;
}

/* A result that is infinite, or 0 for want of structures, stays so when the scores change. */
static void answer_surprise(const model_job *j, chart *c, model_item *item, int64_t index,
                            int64_t group) {
    const model_query *q = j->q;
    double weight = weight_of(q, index, 0);
    if (weight == 0)
        return;
    bool is_possible;
    const double surprise = find_surprise(j, c, item, &is_possible);
    set_value(q->values, index, 0, surprise);
    if (!is_possible || surprise == INFINITY)
        return;
    weight = isnan(surprise) ? NAN : weight;
    if (has_any(q->outputs))
        j->kernels->spread(c, item, weight, q->of);
    if (!has_any(q->outputs + MOST_SCORES))
        return;
    view_item(j->outputs + MOST_SCORES, index, group, item->outputs);
    j->kernels->spread(c, item, -weight, NO_MEAN);
    memcpy(item->scores, item->others, sizeof item->scores);
    j->kernels->weigh(c, item, false, NO_MEAN);
    j->kernels->spread(c, item, weight, NO_MEAN);
}

/* `best` is what the ranks from `found` on get, unless it is finite. */
static void finish_ranks(const model_query *q, int64_t index, int64_t found, double best) {
    for (int64_t rank = found; rank < q->k && q->values; rank++)
        set_value(q->values, index, rank, isfinite(best) ? -INFINITY : best);
    if (q->counts)
        store_index(value_at(q->counts, index, 0), q->counts->dtype == DIOID_I64, 0, found);
}

static void answer_best(const model_job *j, chart *c, const model_item *item, int64_t index) {
    const model_query *q = j->q;
    const double exact = j->kernels->maximise(c, item);
    const double best = q->dtype == DIOID_F32 && isinf((float)exact) ? (float)exact : exact;
    int64_t found = 0;
    if (isfinite(best) && q->k > 0) {
        const dioid_tensor *t = q->values;
        const series scores = {t ? value_at(t, index, 0) : NULL,
                               t && t->rank > 1 ? t->strides[1] : 0};
        found = j->kernels->rank(c, item, best, q->k, scores, structure_of(q, index, 0),
                                 q->structures.stride);
    }
    finish_ranks(q, index, found, best);
}

static void answer_samples(const model_job *j, chart *c, const model_item *item, int64_t index) {
    if (!isfinite(j->kernels->weigh(c, item, false, NO_MEAN).log_partition))
        return;
    /* Mixed first, or seeds one increment apart would give shifted batches. */
    const uint64_t seed = random_bits(random_bits(j->q->seed, 0), index);
    for (int64_t rank = 0; rank < j->q->k; rank++)
        j->kernels->sample(c, item, random_bits(seed, rank), structure_of(j->q, index, rank));
}

/* There are words, but no tags or labels for them. */
static void answer_without_choices(const model_query *q, int64_t index) {
    if (q->question == BEST) {
        finish_ranks(q, index, 0, -INFINITY);
        return;
    }
    set_value(q->values, index, 0, q->question == PARTITION ? -INFINITY : 0);
    set_value(q->variances, index, 0, 0);
}

/* Just before they are added to, so that they are in cache then. */
static void clear_item(const model_job *j, int64_t index) {
    for (const score_tensor *t = j->q->outputs; t < j->q->outputs + MOST_OUTPUTS; t++) {
        if (t->tensor && t->has_batch) {
            dioid_tensor own = *t->tensor;
            own.data = element_at(&own, index * t->batch_stride);
            own.shape[0] = 1;
            dio_clear(j->ctx, &own);
        }
    }
}

static void answer_item(const model_job *j, chart *c, int64_t index, int64_t group) {
    const model_query *q = j->q;
    model_item item = {&q->kind->grammar, sentence_of(q, index)};
    if (!q->accumulate)
        clear_item(j, index);
    if (item.sentence.length > 0 && q->choices == 0) {
        answer_without_choices(q, index);
        return;
    }
    const chart_size size = item.grammar->measure(&item.sentence);
    item.rows = size.rows;
    item.width = size.width;
    item.shares_matrix = q->kind == &dio_chain && !q->stepwise;
    view_item(q->scores, index, group, item.scores);
    view_item(q->others, index, group, item.others);
    view_item(j->outputs, index, group, item.outputs);
    switch (q->question) {
    case PARTITION: answer_partition(j, c, &item, index); break;
    case MOMENTS: answer_moments(j, c, &item, index); break;
    case SURPRISE: answer_surprise(j, c, &item, index, group); break;
    case BEST: answer_best(j, c, &item, index); break;
    case SAMPLES: answer_samples(j, c, &item, index); break;
    }
}

static void answer_groups(const void *job, int worker, int64_t begin, int64_t end) {
    const model_job *j = job;
    chart *c = (chart *)(j->scratch + (size_t)worker * j->chart_bytes);
    j->kernels->lay_out(c, &j->largest, j->uses, max64(j->q->k, 1));
    for (int64_t group = begin; group < end; group++) {
        const int64_t first = group * j->group_size;
        for (int64_t i = first; i < min64(first + j->group_size, j->q->batch); i++)
            answer_item(j, c, i, group);
    }
}

static unsigned uses_of(const model_query *q) {
    switch (q->question) {
    case PARTITION: return FOR_WEIGHTS | (has_any(q->outputs) ? FOR_FLOWS : 0);
    case MOMENTS:
        return FOR_WEIGHTS | FOR_MEANS |
               (has_any(q->outputs) || q->variances ? FOR_FLOWS | FOR_SLOPES : 0);
    case SURPRISE:
        return FOR_WEIGHTS | FOR_MEANS | FOR_SURPRISE | (q->of == ENTROPY ? 0 : FOR_OTHER_WEIGHTS) |
               (q->values ? 0 : FOR_FLOWS | FOR_SLOPES);
    case BEST: return FOR_MAXIMA | FOR_TRACES;
    default: return FOR_WEIGHTS | FOR_TRACES;
    }
}

static int64_t elements_of(const dioid_tensor *t) { return dio_trusted(t).count; }

/* Gives each group its own zeroed copy of the outputs that the items share. */
static dioid_status hold_sums(dioid_context *ctx, model_job *j) {
    const model_query *q = j->q;
    int64_t shared = 0;
    for (int i = 0; i < MOST_OUTPUTS; i++) {
        if (q->outputs[i].tensor && !q->outputs[i].has_batch)
            shared = saturating_add(shared, elements_of(q->outputs[i].tensor));
    }
    if (shared == 0 || q->batch == 1)
        return DIOID_OK;
    j->group_size =
        ceil_div(q->batch, min64(max64(GROUP_BUDGET / shared, FEWEST_GROUPS), MOST_GROUPS));
    const size_t groups = (size_t)ceil_div(q->batch, j->group_size);
    const size_t bytes = (size_t)saturating_mul(shared, element_size(q->dtype));
    TRY(dio_hold(ctx, groups, bytes));
    char *next = memset(ctx->held, 0, groups * bytes);
    for (int i = 0; i < MOST_OUTPUTS; i++) {
        const dioid_tensor *t = q->outputs[i].tensor;
        if (!t || q->outputs[i].has_batch)
            continue;
        const int64_t side = t->shape[0];
        j->sums[i] =
            (dioid_tensor){next, t->dtype, t->rank, {side, side}, {t->rank > 1 ? side : 1, 1}};
        j->outputs[i] = t->rank > 1 ? (score_tensor){&j->sums[i], false, shared, {0, side, 1}}
                                    : (score_tensor){&j->sums[i], false, shared, {1}};
        next += elements_of(t) * element_size(t->dtype);
    }
    return DIOID_OK;
}

static void add_sums(const dioid_context *ctx, const model_job *j, int64_t groups) {
    for (int i = 0; i < MOST_OUTPUTS; i++) {
        dioid_tensor sum = j->sums[i];
        for (int64_t group = 0; sum.dtype && group < groups; group++) {
            sum.data = element_at(&j->sums[i], group * j->outputs[i].batch_stride);
            dio_move(ctx, (transfer){element_size(sum.dtype), true, 1}, j->q->outputs[i].tensor,
                     &sum);
        }
    }
}

static void clear_structures(const dioid_context *ctx, const dioid_tensor *t) {
    static const int64_t none = -1;
    const dioid_tensor repeated = dio_repeated(&none, t);
    dio_move(ctx, copy_of(t->dtype), t, &repeated);
}

static void clear_shared(const dioid_context *ctx, const model_query *q) {
    for (int i = 0; i < MOST_OUTPUTS && !q->accumulate; i++) {
        if (q->outputs[i].tensor && !q->outputs[i].has_batch)
            dio_clear(ctx, q->outputs[i].tensor);
    }
}

dioid_status dio_answer(dioid_context *ctx, const model_query *q) {
    if (q->batch == 0) {
        clear_shared(ctx, q);
        return DIOID_OK;
    }
    model_job j = {ctx, q, kernels_for(ctx, q->dtype)->models, .uses = uses_of(q), .group_size = 1};
    j.largest = q->kind->grammar.measure(&(sentence){q->longest, q->choices});
    const chart_size *size = &j.largest;
    const int64_t cells =
        saturating_mul(saturating_add(size->rows, size->matrix_terms), max64(size->width, 1));
    const int64_t ranked = q->question == BEST ? max64(q->k, 1) : 1;
    if (cells > MOST_CELLS || saturating_mul(ranked, size->nodes) > MOST_CELLS)
        return REFUSE(ctx, DIOID_ERROR_OVERFLOW,
                      "the chart for length %" PRId64 ", %" PRId64
                      " tags or labels and k = %" PRId64 " would have over 2^48 cells",
                      q->longest, q->choices, ranked);
    memcpy(j.outputs, q->outputs, sizeof j.outputs);
    TRY(hold_sums(ctx, &j));
    const int64_t groups = ceil_div(q->batch, j.group_size);
    const int64_t terms = saturating_mul(cells, max64(size->width / 4, size->matrix_terms) + 8);
    team t = dio_team(ctx->threads, saturating_mul(terms, q->batch), GRAIN);
    t.workers = (int)min64(t.workers, groups);
    t.flush = q->question != BEST;
    j.chart_bytes = j.kernels->lay_out(NULL, size, j.uses, ranked);
    TRY(dio_reserve(ctx, (size_t)t.workers, j.chart_bytes));
    j.scratch = ctx->scratch;

    clear_shared(ctx, q);
    if (q->structures.tensor)
        clear_structures(ctx, q->structures.tensor);
    dio_run(t, answer_groups, &j, groups);
    add_sums(ctx, &j, groups);
    return DIOID_OK;
}
