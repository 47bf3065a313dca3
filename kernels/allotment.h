/* Shares a block of scratch out among arrays. If the memory is NULL, it only counts the bytes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct allotment {
    char *memory;
    size_t used;
} allotment;

static inline void *take(allotment *a, bool wanted, int64_t count, size_t size) {
    if (!wanted)
        return NULL;
    const size_t start = a->used;
    /* An odd number of cache lines, so that the fields start in different sets. */
    a->used += (((size_t)count * size + 63) / 64 | 1) * 64;
    return a->memory ? a->memory + start : NULL;
}
