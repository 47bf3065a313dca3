/* Living inside somebody else's process: threads, forks and floating-point modes. */
#include "tests/reduce/trial.h"

#include "dispatch/float_mode.h"

#include <fenv.h>
#include <omp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LENGTH = 140000, K = 5, CALLERS = 8 };

/* Long enough to be split among threads. */
static float scores[LENGTH];

typedef struct answer {
    dioid_status status;
    float logsumexp, sum, best[K], product, entropies[2];
} answer;

/* Large enough for BLIS and for threads, unless an emulator would take too long. */
static dioid_status multiply(dioid_context *with, float *corner) {
    const int64_t side = scaled(520, 8);
    float *entries = allocate(side * side, sizeof(float));
    const dioid_tensor a = {scores, DIOID_F32, 2, {side, side}, {200, 1}};
    const dioid_tensor out = {entries, DIOID_F32, 2, {side, side}, {side, 1}};
    const dioid_status status = dioid_gemm(with, 1, &a, &a, 0, &out, 0);
    *corner = entries[side * side - 1];
    free(entries);
    return status;
}

static answer compute(dioid_context *with) {
    answer a = {0};
    const dioid_tensor x = {scores, DIOID_F32, 1, {LENGTH}, {1}};
    const dioid_tensor arcs = {scores, DIOID_F32, 3, {2, 32, 32}, {1024, 32, 1}};
    const dioid_model trees = {sizeof trees, DIOID_DEPENDENCY_TREE, &arcs, 1};
    a.status =
        dioid_logsumexp(with, &x, 0, &(dioid_tensor){&a.logsumexp, DIOID_F32}, 0) ||
        dioid_sum(with, DIOID_REAL, &x, 0, &(dioid_tensor){&a.sum, DIOID_F32}, NULL, 0) ||
        dioid_topk(with, &x, 0, &(dioid_tensor){a.best, DIOID_F32, 1, {K}, {1}}, NULL, 0) ||
        multiply(with, &a.product) ||
        dioid_model_entropy(with, &trees, &(dioid_tensor){a.entropies, DIOID_F32, 1, {2}, {1}}, 0);
    return a;
}

static answer serial_answer(double scale) {
    for (int i = 0; i < LENGTH; i++)
        scores[i] = (float)(scale * random_uniform(-1, 1));
    const answer a = compute(ctx);
    assert_int_equal(a.status, DIOID_OK);
    OK(dioid_set_num_threads(ctx, 2));
    return a;
}

static void *call_with_default_context(void *result) {
    dioid_set_num_threads(NULL, 2);
    *(answer *)result = compute(NULL);
    return NULL;
}

TEST(many_threads_call_at_once) {
    const answer wanted = serial_answer(9);
    answer got[CALLERS];
    pthread_t threads[CALLERS];
    for (int i = 0; i < CALLERS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, call_with_default_context, &got[i]), 0);
    for (int i = 0; i < CALLERS; i++) {
        assert_int_equal(pthread_join(threads[i], NULL), 0);
        assert_memory_equal(&got[i], &wanted, sizeof wanted);
    }
}

TEST(calls_from_an_openmp_region) {
    const answer wanted = serial_answer(9);
    const int setting = omp_get_max_threads();
    answer got[3];
#pragma omp parallel for num_threads(3)
    for (int i = 0; i < 3; i++)
        call_with_default_context(&got[i]);
    for (int i = 0; i < 3; i++)
        assert_memory_equal(&got[i], &wanted, sizeof wanted);
    assert_int_equal(compute(ctx).status, DIOID_OK);
    assert_int_equal(omp_get_max_threads(), setting);
}

TEST(a_forked_child_finishes) {
    const answer wanted = serial_answer(9);
    assert_int_equal(compute(ctx).status, DIOID_OK); /* starts the threads that the child lacks */
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        const answer got = compute(ctx);
        _exit(got.status || got.logsumexp != wanted.logsumexp || got.product != wanted.product ||
              got.best[K - 1] != wanted.best[K - 1]);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static dioid_status multiply_squares(dioid_context *with) {
    enum { SIDE = 128 };
    float entries[SIDE * SIDE];
    const dioid_tensor a = {scores, DIOID_F32, 2, {SIDE, SIDE}, {SIDE, 1}};
    return dioid_gemm(with, 1, &a, &a, 0,
                      &(dioid_tensor){entries, DIOID_F32, 2, {SIDE, SIDE}, {SIDE, 1}}, 0);
}

static void *multiply_until(void *stop) {
    dioid_set_num_threads(NULL, 1);
    while (!*(atomic_bool *)stop)
        multiply_squares(NULL);
    return NULL;
}

/* A lock that the other thread held at the fork would never be released in the child. */
TEST(a_child_finishes_whatever_another_thread_was_doing) {
    if (slow_machine)
        skip();
    atomic_bool stop = false;
    pthread_t thread;
    OK(multiply_squares(ctx));
    assert_int_equal(pthread_create(&thread, NULL, multiply_until, &stop), 0);
    int status = 0;
    for (int i = 0; i < 2000 && status == 0; i++) {
        const pid_t child = fork();
        if (child == 0) {
            alarm(60);
            _exit(multiply_squares(ctx));
        }
        status = waitpid(child, &status, 0) == child ? status : -1;
    }
    stop = true;
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_int_equal(status, 0);
}

TEST(the_float_mode_neither_matters_nor_changes) {
    const double scales[] = {9, 1e-39};
    for (int i = 0; i < COUNT(scales); i++) {
        const answer wanted = serial_answer(scales[i]);
        const uint64_t usual = read_float_mode();
        const answer in_usual_mode = compute(ctx);
        const uint64_t after_usual = read_float_mode();

        write_float_mode(MODE_FLUSHED);
        (void)fesetround(FE_UPWARD);
        (void)feclearexcept(FE_ALL_EXCEPT);
        feenableexcept(FE_INVALID | FE_OVERFLOW | FE_UNDERFLOW);
        const uint64_t unusual = read_float_mode();
        const answer in_unusual_mode = compute(ctx);
        const uint64_t after_unusual = read_float_mode();
        (void)fesetenv(FE_DFL_ENV);

        assert_int_equal(after_usual | MODE_FLAGS, usual | MODE_FLAGS);
        assert_int_equal(after_unusual, unusual);
        assert_memory_equal(&in_usual_mode, &wanted, sizeof wanted);
        assert_memory_equal(&in_unusual_mode, &wanted, sizeof wanted);
    }
}

GROUP_OF(host, ONCE(many_threads_call_at_once), ONCE(calls_from_an_openmp_region),
         ONCE(a_forked_child_finishes), ONCE(a_child_finishes_whatever_another_thread_was_doing),
         ONCE(the_float_mode_neither_matters_nor_changes));
