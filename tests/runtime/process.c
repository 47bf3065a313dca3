/* A Linux process: its forks, its affinity mask and its container's CPU quota. */
#include "mixed_work.h"

#include "src/runtime/system.h"
#include "tests/fuzz/any_call.h"
#include "tests/support/awkward_host.h"

#include <ftw.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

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

/* A call to each function that the library accepts, however often it is made. */
typedef struct repertoire {
    call_pair *calls;
    atomic_bool is_over;
} repertoire;

/* The first call may overwrite an input of the second. */
static bool is_accepted_twice(call_pair *c) {
    if (make_call(ctx, &c->call))
        return false;
    return make_call(ctx, &c->call) == DIOID_OK;
}

static call_pair *draw_valid_calls(void) {
    call_pair *calls = allocate(entry_point_count, sizeof *calls);
    for (int e = 0; e < entry_point_count; e++) {
        while (draw_call(&calls[e], &entry_points[e]), !is_accepted_twice(&calls[e]))
            free_call(&calls[e]);
    }
    return calls;
}

static void *call_until_over(void *work) {
    repertoire *r = work;
    dioid_set_num_threads(NULL, 2);
    dioid_set_scratch_limit(NULL, 0); /* so that a fork may meet it in the allocator */
    for (int e = 0; !r->is_over; e = (e + 1) % entry_point_count) {
        make_call(NULL, &r->calls[e].call);
        if (e % 16 == 0)
            multiply_squares(NULL);
    }
    return NULL;
}

/* A lock that the other thread held at the fork would never be released in the child. */
TEST(a_child_finishes_whatever_another_thread_was_doing) {
    if (slow_machine)
        skip();
    repertoire other = {draw_valid_calls()};
    call_pair *own = draw_valid_calls();
    pthread_t thread;
    OK(multiply_squares(ctx));
    assert_int_equal(pthread_create(&thread, NULL, call_until_over, &other), 0);
    int status = 0;
    for (int i = 0; i < (brief ? 300 : 2000) && status == 0; i++) {
        const pid_t child = fork();
        if (child == 0) {
            alarm(60);
            _exit(multiply_squares(ctx) || make_call(NULL, &own[i % entry_point_count].call));
        }
        status = waitpid(child, &status, 0) == child ? status : -1;
    }
    other.is_over = true;
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_int_equal(status, 0);
    for (int e = 0; e < entry_point_count; e++)
        free_call(&own[e]), free_call(&other.calls[e]);
    free(own), free(other.calls);
}

TEST(a_child_leaves_the_pool_alone_until_it_is_set_again) {
    awkward_pool pool = {IN_ORDER, .is_steady = true};
    serial_answer(9);
    OK(dioid_set_thread_pool(ctx, run_awkwardly, &pool, 2));
    const pid_t child = fork();
    if (child == 0) {
        assert_true(dioid_num_threads(ctx) == 1 && !compute(ctx).status && pool.calls == 0);
        OK(dioid_set_thread_pool(ctx, run_awkwardly, &pool, 2));
        _exit(compute(ctx).status || pool.calls == 0);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

TEST(the_default_respects_the_affinity_mask) {
    if (getenv("OMP_NUM_THREADS") || getenv("OMP_PROC_BIND") || getenv("OMP_PLACES"))
        skip();
    OK(dioid_set_thread_pool(ctx, NULL, NULL, 0));
    cpu_set_t before, one;
    assert_int_equal(sched_getaffinity(0, sizeof before, &before), 0);
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    OK(dioid_set_num_threads(ctx, 0));
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    const int32_t confined = dioid_num_threads(ctx);
    assert_int_equal(sched_setaffinity(0, sizeof before, &before), 0);
    assert_int_equal(confined, 1);
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk) {
    (void)info, (void)kind, (void)walk;
    return remove(path);
}

/* `files` alternates names and contents; a folder has no contents. */
static int quota_of(const char *const *files) {
    char root[] = "/tmp/dioid-cgroup-XXXXXX", path[PATH_MAX];
    assert_non_null(mkdtemp(root));
    for (; *files; files += 2) {
        (void)snprintf(path, sizeof path, "%s/%s", root, files[0]);
        FILE *file = files[1] ? fopen(path, "w") : NULL;
        assert_true(file ? fputs(files[1], file) >= 0 && fclose(file) == 0
                         : mkdir(path, 0700) == 0);
    }
    (void)snprintf(path, sizeof path, "%s/membership", root);
    const int cpus = dio_cgroup_quota(path, root);
    assert_int_equal(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
    return cpus;
}

#define QUOTA(...) quota_of((const char *[]){__VA_ARGS__, NULL})

TEST(quotas_are_read_from_both_cgroup_versions) {
    assert_int_equal(QUOTA("unrelated", ""), INT_MAX);
    assert_int_equal(QUOTA("membership", "0::/\n", "cpu.max", "max 100000\n"), INT_MAX);
    assert_int_equal(QUOTA("membership", "0::/\n", "cpu.max", "150000 100000\n"), 2);
    assert_int_equal(QUOTA("membership", "nonsense\n0::/pod/app\n", "pod", NULL, "pod/app", NULL,
                           "pod/cpu.max", "300000 100000\n", "pod/app/cpu.max", "800000 100000\n"),
                     3);
    assert_int_equal(QUOTA("membership", "5:cpuset:/\n4:cpuacct,cpu:/docker/abc\n", "cpu", NULL,
                           "cpu/cpu.cfs_quota_us", "50000\n", "cpu/cpu.cfs_period_us", "100000\n"),
                     1);
    assert_int_equal(QUOTA("membership", "4:cpu:/\n", "cpu", NULL, "cpu/cpu.cfs_quota_us", "-1\n",
                           "cpu/cpu.cfs_period_us", "100000\n"),
                     INT_MAX);
}

GROUP_OF(process, ONCE(a_forked_child_finishes),
         ONCE(a_child_finishes_whatever_another_thread_was_doing),
         ONCE(a_child_leaves_the_pool_alone_until_it_is_set_again),
         ONCE(the_default_respects_the_affinity_mask),
         ONCE(quotas_are_read_from_both_cgroup_versions));
