/* Running work on several threads. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The most threads that a call may use now, given a context's setting. */
int dio_thread_limit(int32_t setting);

typedef struct team {
    int workers; /* threads that get work */
    int size;    /* threads that OpenMP is asked for */
    bool flush;  /* subnormals to zero while the work runs */
} team;

/* As many workers as get `grain` units of `work` each. */
team dio_team(int32_t setting, int64_t work, int64_t grain);

/* Does the tasks [begin, end). No two run at once with the same `worker`, which is below the team's
 * number of workers. */
typedef void task_range(const void *job, int worker, int64_t begin, int64_t end);

/* Does the tasks [0, count) in the kernels' floating-point mode, and returns when all are done. */
void dio_run(team t, task_range *run, const void *job, int64_t count);
