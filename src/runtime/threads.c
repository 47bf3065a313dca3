#include "runtime/threads.h"

#include "dispatch/float_mode.h"
#include "runtime/process.h"
#include "runtime/sizes.h"

#include <dioid/context.h>

#include <omp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

/* libgomp's threads do not survive a fork, and a child that waits for them hangs. */
static bool forked;
static void note_fork(void) { forked = true; }

/* OpenMP's setting when nobody has chosen one: the CPUs of the affinity mask at start-up. */
static int untouched_setting;
static bool has_chosen_setting; /* OMP_NUM_THREADS is set */

__attribute__((constructor)) static void on_load(void) {
    forked = dio_is_forked_child(); /* the host may have used OpenMP before it loaded us */
    pthread_atfork(NULL, NULL, note_fork);
    untouched_setting = dio_affinity_cpus();
    has_chosen_setting = getenv("OMP_NUM_THREADS") != NULL;
}

static int quota;
static void read_quota(void) { quota = dio_cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup"); }

int dio_thread_limit(int32_t setting) {
    if (forked || omp_in_parallel())
        return 1;
    if (setting > 0)
        return setting;
    int64_t limit = omp_get_max_threads();
    /* Only OMP_NUM_THREADS lifts the quota, since PyTorch calls omp_set_num_threads() unasked. */
    if (!has_chosen_setting) {
        static pthread_once_t once = PTHREAD_ONCE_INIT;
        pthread_once(&once, read_quota);
        /* With thread binding, the affinity mask shows only this thread's CPUs, so it is no
         * limit. */
        if (limit == untouched_setting && omp_get_proc_bind() == omp_proc_bind_false)
            limit = min64(limit, dio_affinity_cpus());
        limit = min64(limit, quota);
    }
    return (int)min64(limit, DIOID_MAX_THREADS);
}

/* The team has its full size even if some threads get no work, because libgomp ends the threads
 * that a smaller team leaves out, and has to start them again for the next. */
team dio_team(int32_t setting, int64_t work, grain unit) {
    if (work < 2 * (int64_t)unit)
        return (team){.workers = 1, .size = 1};
    const int size = dio_thread_limit(setting);
    return (team){.workers = (int)min64(size, work / unit), .size = size};
}

/* Half of the tasks are split into a fixed share for each worker, which so finds its data in the
 * same core's cache from call to call. The other half go in shrinking pieces to whichever worker
 * is free, since cores are rarely equally fast. */
static void take_tasks(task_range *run, const void *job, int64_t count, int worker, int64_t workers,
                       _Atomic int64_t *claimed) {
    const int64_t share = count / (2 * workers), fixed = share * workers;
    if (share > 0)
        run(job, worker, worker * share, (worker + 1) * share);
    for (int64_t seen = *claimed; fixed + seen < count;) {
        const int64_t piece = ceil_div(count - fixed - seen, 2 * workers);
        if (atomic_compare_exchange_weak(claimed, &seen, seen + piece)) {
            run(job, worker, fixed + seen, fixed + seen + piece);
            seen = *claimed;
        }
    }
}

void dio_run(team t, task_range *run, const void *job, int64_t count) {
    if (t.workers == 1 || count <= 1) {
        const float_mode mode = enter_float_mode(t.flush);
        run(job, 0, 0, count);
        leave_float_mode(mode);
        return;
    }
    _Atomic int64_t claimed = 0, *shared = &claimed;
#pragma omp parallel num_threads(t.size)
    {
        /* OpenMP may grant fewer threads than it is asked for. */
        const int64_t workers = min64(t.workers, omp_get_num_threads());
        const float_mode mode = enter_float_mode(t.flush);
        if (omp_get_thread_num() < workers)
            take_tasks(run, job, count, omp_get_thread_num(), workers, shared);
        leave_float_mode(mode);
    }
}
