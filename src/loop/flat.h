/* A tensor as the sequence of its elements in row-major order. */
#pragma once

#include "loop/move.h"

typedef struct flat {
    const move_kernels *kernels;
    char *data; /* NULL if there is no tensor, or no element */
    int size;
    int64_t count;
    int64_t shape[DIOID_MAX_RANK], strides[DIOID_MAX_RANK]; /* merged, and innermost first */
} flat;

/* `t` may be NULL. */
void dio_flatten(const dioid_context *ctx, const dioid_tensor *t, flat *f);

/* The elements [begin, begin + count) if they are contiguous, and otherwise NULL. */
void *dio_flat_span(const flat *f, int64_t begin, int64_t count);

/* Those elements, where they are or else in `buffer`. */
const void *dio_flat_read(const flat *f, int64_t begin, int64_t count, void *buffer);

/* From elements that are `step` apart, which is 1 or 0. */
void dio_flat_write(const flat *f, transfer how, int64_t begin, int64_t count, const void *from,
                    int64_t step);
