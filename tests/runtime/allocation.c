/* When the library allocates, and what happens if it cannot. A program of its own, because it
 * stands in for glibc's allocator in the whole process, the OpenMP runtime included. */
#include "tests/algebra/algebra_trial.h"
#include "tests/fuzz/any_call.h"
#include "tests/reduce/trial.h"
#include "tests/structures/model_case.h"
#include "tests/support/awkward_host.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-inconsistent-declaration-parameter-name)
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

static atomic_int allocations, granted_until = INT_MAX;

static bool granted(void) { return allocations++ < granted_until; }

void *malloc(size_t size) { return granted() ? __libc_malloc(size) : NULL; }
void *calloc(size_t count, size_t size) { return granted() ? __libc_calloc(count, size) : NULL; }
void *realloc(void *memory, size_t size) { return granted() ? __libc_realloc(memory, size) : NULL; }
void *memalign(size_t alignment, size_t size);
void *memalign(size_t alignment, size_t size) {
    return granted() ? __libc_memalign(alignment, size) : NULL;
}
int posix_memalign(void **memory, size_t alignment, size_t size) {
    *memory = memalign(alignment, size);
    return *memory ? 0 : ENOMEM;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-inconsistent-declaration-parameter-name)

enum { TOPK = 2 * OPERATION_COUNT, KBEST_BACKWARD, MERGE, CALL_COUNT };

/* Every call that needs scratch, with inputs and one output. */
typedef struct call {
    int number;
    trial trial;
    buffer x, g, out;
} call;

static call prepare(int number, dims shape, int axis, layout how) {
    call c = {number, {&operations[number < TOPK ? number / 2 : 0], shape, axis, NORMAL, how}};
    dims result = number % 2 ? trial_input_dims(c.trial) : trial_output_dims(c.trial);
    if (number >= TOPK)
        result = number == TOPK ? dims_resized(shape, axis, 8) : number == MERGE ? DIMS(1) : shape;
    describe("call %d on %s along %d", number, dims_text(shape), axis);
    c.x = trial_input(c.trial);
    c.g = random_buffer(number >= TOPK ? DIMS(8) : trial_output_dims(c.trial), DENSE);
    c.out = new_buffer(dtype, result, how);
    return c;
}

static dioid_status perform(const call *c) {
    const dioid_tensor *x = &c->x.view, *g = &c->g.view, *out = &c->out.view;
    switch (c->number) {
    case TOPK: return dioid_topk(ctx, x, c->trial.axis, out, NULL, 0);
    case KBEST_BACKWARD: return dioid_sum_backward(ctx, DIOID_KBEST, x, 0, NULL, g, out, 0);
    case MERGE: return dioid_topk_merge(ctx, x, NULL, 0, 1, out, NULL, NULL, 0);
    default:
        return c->number % 2 ? run_backward(ctx, c->trial.op, x, g, c->trial.axis, NULL, g, out, 0)
                             : run_forward(ctx, c->trial.op, x, c->trial.axis, out, NULL, 0);
    }
}

TEST(warm_calls_allocate_nothing_and_scratch_is_small) {
    const dims shapes[] = {DIMS(8, 30000), DIMS(3, 65000), DIMS(400, 600), DIMS(60, 3000),
                           DIMS(4096, 40)};
    for (int number = 0; number < CALL_COUNT; number++) {
        for (int s = 0; s < 2 * COUNT(shapes); s++) {
            if ((s / 2 + number / 2 + dtype) % 2) /* left to the other precision */
                continue;
            const int threads = one_in(2) ? 1 : 3;
            call c = prepare(number, shapes[s / 2], s % 2, one_in(3) ? DENSE : STRIDED);
            OK(dioid_set_num_threads(ctx, threads));
            dioid_release_scratch(ctx);
            const int cold = allocations;
            OK(perform(&c));
            const int warm = allocations;
            OK(perform(&c));
            assert_true(warm > cold);
            assert_int_equal(allocations, warm);
            if (dioid_scratch_bytes(ctx) > threads << 20)
                fail_case("%ld bytes of scratch", (long)dioid_scratch_bytes(ctx));
            FREE(&c.x, &c.g, &c.out);
        }
    }
}

/* Releases the scratch, and lets only the next `allowed` allocations succeed. */
static void allow(int allowed) {
    dioid_release_scratch(ctx);
    granted_until = allocations + allowed;
}

static bool ran_out(dioid_status status) {
    granted_until = INT_MAX;
    if (status != DIOID_OK)
        REFUSED(status, MEMORY, "cannot allocate");
    return status != DIOID_OK;
}

TEST(each_allocation_of_any_call_may_fail) {
    int failures = 0;
    for (int round = 0; round < 40 * entry_point_count; round++) {
        call_pair p;
        draw_call(&p, &entry_points[round % entry_point_count]);
        for (int allowed = 0;; allowed++, failures++) {
            allow(allowed);
            const dioid_status status = make_call(ctx, &p.call);
            granted_until = INT_MAX;
            if (status != DIOID_ERROR_MEMORY || allowed == 9)
                break;
            expect_clean_refusal(&p, ctx);
        }
        finish_call(&p, ctx);
    }
    assert_true(failures > 10 * entry_point_count);
}

TEST(no_call_keeps_scratch_past_the_limit) {
    OK(dioid_set_scratch_limit(ctx, 0));
    for (int round = 0; round < 40 * entry_point_count; round++) {
        call_pair p;
        draw_call(&p, &entry_points[round % entry_point_count]);
        make_call(ctx, &p.call);
        assert_int_equal(dioid_scratch_bytes(ctx), 0);
        finish_call(&p, ctx);
    }
}

TEST(a_large_product_needs_only_its_scratch) {
    buffer a = random_buffer(DIMS(520, 520), DENSE), out = buffer_like(&a);
    allow(0);
    assert_true(ran_out(dioid_gemm(ctx, 1, &a.view, &a.view, 0, &out.view, 0)));
    expect_untouched(&out);
    allow(1);
    assert_false(ran_out(dioid_gemm(ctx, 1, &a.view, &a.view, 0, &out.view, 0)));
    FREE(&a, &out);
}

TEST(a_context_may_fail_to_be_made) {
    dioid_context *none = NULL;
    granted_until = 0;
    const dioid_status status = dioid_context_create(&none);
    granted_until = INT_MAX;
    assert_int_equal(status, DIOID_ERROR_MEMORY);
    assert_null(none);
}

static void *call_without_memory(void *statuses) {
    dioid_status *status = statuses;
    const dioid_tensor x = {&(float){1}, DIOID_F32}, out = {&(float){0}, DIOID_F32};
    granted_until = 0;
    status[0] = dioid_set_isa(NULL, "generic");
    status[1] = dioid_logsumexp(NULL, &x, 0, &out, 0);
    granted_until = INT_MAX;
    status[2] = dioid_logsumexp(NULL, &x, 0, &out, 0);
    return NULL;
}

TEST(so_may_a_default_context) {
    dioid_status got[3];
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, call_without_memory, got), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_true(got[0] == DIOID_ERROR_MEMORY && got[1] == DIOID_ERROR_MEMORY && !got[2]);
}

static void *allocate_uncounted(void *unused, size_t bytes, size_t alignment) {
    (void)unused;
    return __libc_memalign(alignment, bytes);
}

static void release_uncounted(void *unused, void *memory, size_t bytes) {
    (void)unused, (void)bytes;
    free(memory);
}

/* These two sort, and glibc's qsort takes memory from malloc for more than 1 KiB. */
static void split_and_plan_in_reverse(void) {
    enum { PARTS = 500 };
    static float whole[PARTS], pieces[PARTS];
    static dioid_tensor parts[PARTS];
    static int64_t pairs[PARTS][2], offsets[PARTS + 1];
    for (int i = 0; i < PARTS; i++) {
        parts[i] = (dioid_tensor){&pieces[PARTS - 1 - i], DIOID_F32, 1, {1}, {1}};
        pairs[i][0] = PARTS - i;
        offsets[i + 1] = i + 1;
    }
    OK(dioid_split(ctx, &(dioid_tensor){whole, DIOID_F32, 1, {PARTS}, {1}}, 0, parts, PARTS, 0));
    int64_t lists;
    OK(dioid_plan_split_for_backward(ctx, &(dioid_tensor){offsets, DIOID_I64, 1, {PARTS + 1}, {1}},
                                     &(dioid_tensor){pairs, DIOID_I64, 2, {PARTS, 2}, {2, 1}}, NULL,
                                     &lists, 0));
}

TEST(with_the_hosts_hooks_nothing_comes_from_malloc) {
    awkward_pool pool = {BACKWARDS, .is_steady = true};
    OK(dioid_set_allocator(ctx, allocate_uncounted, release_uncounted, NULL));
    OK(dioid_set_thread_pool(ctx, run_awkwardly, &pool, 11));
    OK(dioid_set_num_threads(ctx, 0));
    OK(dioid_set_scratch_limit(ctx, 0));
    for (int number = 0; number < CALL_COUNT; number++) {
        call c = prepare(number, DIMS(400, 1000), 1, STRIDED);
        const int before = allocations;
        OK(perform(&c));
        assert_int_equal(allocations, before);
        FREE(&c.x, &c.g, &c.out);
    }
    assert_true(pool.calls >= CALL_COUNT - 1);
    for (int round = 0; round < 40 * entry_point_count; round++) {
        call_pair p;
        draw_call(&p, &entry_points[round % entry_point_count]);
        const int before = allocations;
        make_call(ctx, &p.call);
        assert_int_equal(allocations, before);
        finish_call(&p, ctx);
    }
    const int before = allocations;
    split_and_plan_in_reverse();
    assert_int_equal(allocations, before);
}

/* Each allocation fails in turn. */
static void check_algebra(algebra_kind kind, dioid_semiring semiring, bool backward) {
    const algebra_trial t = {
        kind, semiring,  {DIMS(2, 60, 70, 1), DIMS(1, 70, kind == ADD || kind == MUL ? 3 : 80)},
        2,    {3, 3, 3}, .accumulate = one_in(2)};
    describe("%s %s, backward %d", dioid_semiring_name(semiring), kind_names[kind], backward);
    buffer a = algebra_operand(t, 0), b = algebra_operand(t, 1),
           upstream = random_buffer(algebra_result_dims(t), DENSE);
    buffer out = buffer_like(&upstream), grad_a = buffer_like(&a), grad_b = buffer_like(&b);
    const algebra_call c = {kind,         semiring,
                            t.axis,       &a.view,
                            &b.view,      backward ? &upstream.view : &out.view,
                            NULL,         &grad_a.view,
                            &grad_b.view, t.accumulate ? DIOID_ACCUMULATE : 0};
    dioid_status (*const run)(dioid_context *, algebra_call) =
        backward ? algebra_backward : algebra_forward;

    for (int allowed = 0; allow(allowed), ran_out(run(ctx, c)); allowed++) {
        expect_untouched(&out);
        expect_untouched(&grad_a);
        expect_untouched(&grad_b);
    }
    const int warm = allocations;
    OK(run(ctx, c));
    assert_int_equal(allocations, warm);
    const int64_t fixed = kind == MATMUL && semiring < DIOID_KBEST ? 9 << 18 : 1 << 20;
    if (dioid_scratch_bytes(ctx) > fixed + 4 * (a.count + b.count + out.count) * 4)
        fail_case("%ld bytes of scratch", (long)dioid_scratch_bytes(ctx));
    FREE(&a, &b, &upstream, &out, &grad_a, &grad_b);
}

TEST(the_algebra_needs_little_memory_and_may_go_without) {
    for (int i = 0; i < 2 * 9 * KIND_COUNT; i++)
        check_algebra((algebra_kind)(i / 18), i % 9, i / 9 % 2);
}

enum { MOVES = 10 };

/* Runs data movement number `which` on a square matrix, with an index or a range for each row. */
static dioid_status move_data(int which, const dioid_tensor *x, const dioid_tensor *out) {
    static int64_t zeros[2], ranges[] = {0, 900}, count;
    const int64_t rows = x->shape[0];
    const dioid_tensor indices = {zeros, DIOID_I64, 1, {rows}},
                       pairs = {zeros, DIOID_I64, 2, {rows, 2}},
                       all = {ranges, DIOID_I64, 2, {rows, 2}, {0, 1}},
                       valid = {&count, DIOID_U8, 1, {1}};
    switch (which) {
    case 0: return dioid_masked_select(ctx, x, x, out, NULL, 0);
    case 1: return dioid_masked_scatter(ctx, x, x, x, out, 0);
    case 2: return dioid_masked_fill(ctx, x, &valid, NULL, out, 0);
    case 3: return dioid_gather(ctx, 1, x, 0, &indices, NULL, out, 0);
    case 4: return dioid_scatter_backward(ctx, 1, 0, &indices, x, out, DIOID_OVERWROTE);
    case 5: return dioid_scatter_rows_backward(ctx, 1, NULL, &pairs, x, 1, out, DIOID_OVERWROTE);
    case 6: return dioid_segment_sum(ctx, DIOID_LOG, x, 1, &all, out, NULL, 0);
    case 7: return dioid_segment_sum_backward(ctx, DIOID_LOG, x, 0, &all, x, out, 0);
    case 8: return dioid_concatenate(ctx, x, 1, 0, out, 0);
    default: return dioid_stack_padded(ctx, x, NULL, 1, 0, NULL, out, NULL, 0);
    }
}

TEST(moving_data_needs_no_memory_of_their_size) {
    buffer x = random_buffer(DIMS(1000, 1000), STRIDED);
    for (int which = 0; which < MOVES; which++) {
        describe("call %d", which);
        buffer out = new_buffer(dtype, dims_of(&x.view), STRIDED);
        for (int allowed = 0; allow(allowed), ran_out(move_data(which, &x.view, &out.view));
             allowed++) {
            expect_untouched(&out);
        }
        assert_in_range(dioid_scratch_bytes(ctx), 0, 1 << 19);
        FREE(&out);
    }
    FREE(&x);
}

/* Returns the scratch of the query, whose allocations have each failed first. */
static int64_t model_scratch(int variant, int64_t length, int64_t k) {
    model_case c = full_case(variant, 2, length, 5);
    if (c.kind == DIOID_SEMI_MARKOV_BY_LENGTH)
        c.longest_segment = 8;
    if (variant == CTC_VARIANT)
        draw_targets(&c, length / 3);
    score_set scores = dense_scores(&c), out = scores_shaped_like(&scores);
    buffer structures = new_structures(&c, k);
    const dioid_model model = model_of(&c, &scores);
    for (int allowed = 0; allow(allowed),
             ran_out(k ? dioid_model_best(ctx, &model, NULL, &structures.view, NULL, 0)
                       : dioid_model_covariance(ctx, &model, scores.views, NULL, out.views, 0));
         allowed++) {
        expect_untouched(k ? &structures : &out.of[0]);
    }
    free_scores(&scores), free_scores(&out);
    FREE(&structures);
    free_case(&c);
    return dioid_scratch_bytes(ctx);
}

TEST(a_model_needs_no_more_than_its_chart) {
    for (int variant = 0; variant < ALL_VARIANTS; variant++) {
        const bool is_linear = variant == DIOID_CHAIN || variant == LATTICE_VARIANT ||
                               variant == FRAME_GRAPH_VARIANT || variant == SEGMENT_VARIANT + 1;
        for (int64_t k = 0; k <= 8; k += 8) {
            describe("variant %d, k %d", variant, (int)k);
            assert_true(model_scratch(variant, 100, k) <=
                        (is_linear ? 4 : 16) * model_scratch(variant, 25, k));
        }
    }
}

TEST(an_item_with_a_huge_bonus_may_lack_the_memory_for_its_exact_run) {
    model_case c = full_case(DIOID_BINARY_TREE, 1, 30, 1);
    score_set scores = dense_scores(&c), out = scores_shaped_like(&scores);
    const int64_t span = index_of(&scores, 0, (model_part){0, {3, 9}});
    set(&scores.of[0], span, 1e20);
    const dioid_model model = model_of(&c, &scores);
    int allowed = 0;
    while (allow(allowed), ran_out(dioid_model_marginals(ctx, &model, NULL, out.views, NULL, 0)))
        allowed++;
    assert_int_equal(allowed, 3);
    expect_near("the forced span", 0, get(&out.of[0], span), 1, 8 * epsilon());
    free_scores(&scores), free_scores(&out), free_case(&c);
}

TEST(broadcast_gradients_are_summed_without_being_expanded) {
    const dims shapes[] = {DIMS(1000), DIMS(1000, 1), DIMS(1, 1)};
    buffer a = random_buffer(DIMS(1000, 1000), STRIDED);
    for (int i = 0; i < COUNT(shapes); i++) {
        describe("b of %s", dims_text(shapes[i]));
        buffer b = random_buffer(shapes[i], DENSE), grad_a = buffer_like(&a),
               grad_b = buffer_like(&b);
        for (int allowed = 0;
             allow(allowed), ran_out(dioid_binary_backward(ctx, DIOID_OP_MUL, &a.view, &b.view,
                                                           &a.view, &grad_a.view, &grad_b.view, 0));
             allowed++) {
            expect_untouched(&grad_a);
            expect_untouched(&grad_b);
        }
        assert_in_range(dioid_scratch_bytes(ctx), 0, 1 << 20);
        FREE(&b, &grad_a, &grad_b);
    }
    FREE(&a);
}

GROUP_OF(allocation, IN_BOTH_PRECISIONS(warm_calls_allocate_nothing_and_scratch_is_small),
         IN_BOTH_PRECISIONS(each_allocation_of_any_call_may_fail),
         ONCE(no_call_keeps_scratch_past_the_limit), ONCE(a_large_product_needs_only_its_scratch),
         ONCE(a_context_may_fail_to_be_made), ONCE(so_may_a_default_context),
         ONCE(with_the_hosts_hooks_nothing_comes_from_malloc),
         ONCE(moving_data_needs_no_memory_of_their_size),
         ONCE(the_algebra_needs_little_memory_and_may_go_without),
         ONCE(a_model_needs_no_more_than_its_chart),
         ONCE(an_item_with_a_huge_bonus_may_lack_the_memory_for_its_exact_run),
         ONCE(broadcast_gradients_are_summed_without_being_expanded));

int main(void) { run_group(groups); }
