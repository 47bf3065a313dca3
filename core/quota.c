#include "core/quota.h"

#include "core/arithmetic.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The first two numbers of a file; 0 for a missing one, and for version 2's "max". */
static void read_numbers(const char *mount, const char *group, const char *name, int64_t *numbers) {
    char path[PATH_MAX], text[64] = "", *rest;
    const int length = snprintf(path, sizeof path, "%s%s/%s", mount, group, name);
    FILE *file = length < PATH_MAX ? fopen(path, "re") : NULL;
    if (file) {
        if (!fgets(text, sizeof text, file))
            text[0] = '\0';
        (void)fclose(file);
    }
    numbers[0] = strtoll(text, &rest, 10);
    numbers[1] = strtoll(rest, NULL, 10);
}

static int64_t group_quota(const char *mount, const char *group, bool version_2) {
    int64_t numbers[3];
    if (version_2) {
        read_numbers(mount, group, "cpu.max", numbers);
    } else {
        read_numbers(mount, group, "cpu.cfs_quota_us", numbers);
        read_numbers(mount, group, "cpu.cfs_period_us", numbers + 1);
    }
    return numbers[0] > 0 && numbers[1] > 0 ? ceil_div(numbers[0], numbers[1]) : INT_MAX;
}

int dio_cpu_quota(const char *membership, const char *mount) {
    FILE *file = fopen(membership, "re");
    if (!file)
        return INT_MAX;
    char line[PATH_MAX], version_1_mount[PATH_MAX];
    (void)snprintf(version_1_mount, sizeof version_1_mount, "%s/cpu", mount);
    int64_t cpus = INT_MAX;
    while (fgets(line, sizeof line, file)) {
        /* id:controllers:path, where version 2 lists no controllers */
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":"), *group = strsep(&rest, "\n");
        if (!group)
            continue;
        const bool version_2 = !*controllers;
        bool has_cpu = version_2;
        while (controllers && !has_cpu)
            has_cpu = strcmp(strsep(&controllers, ","), "cpu") == 0;
        /* Up to the root, which is the container's own group when it sees only that. */
        while (has_cpu) {
            cpus = min64(cpus, group_quota(version_2 ? mount : version_1_mount, group, version_2));
            char *slash = strrchr(group, '/');
            if (!slash)
                break;
            *slash = '\0';
        }
    }
    (void)fclose(file);
    return (int)cpus;
}
