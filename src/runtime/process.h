/* What Linux knows about this process and OpenMP runtimes overlook: forks and CPU limits. */
#pragma once

#include <stdbool.h>

/* Whether this process was forked and has not called exec since. */
bool dio_is_forked_child(void);

/* The number of CPUs in the calling thread's affinity mask, or INT_MAX if that is unknown. */
int dio_affinity_cpus(void);

/* The tightest quota on the process's control group and its ancestors, in CPUs rounded up, or
 * INT_MAX. `membership` is the process's cgroup file, and `mount` is where the groups are mounted.
 */
int dio_cpu_quota(const char *membership, const char *mount);
