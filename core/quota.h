/* A container's CPU quota, which OpenMP runtimes ignore. */
#pragma once

/* The tightest quota on the process's control group and its ancestors, in CPUs rounded up, or
 * INT_MAX. `membership` is the process's cgroup file, and `mount` is where the groups are mounted.
 */
int dio_cpu_quota(const char *membership, const char *mount);
