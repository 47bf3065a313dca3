/* Reading and writing a strided tensor as the sequence of its elements in row-major order. */
#pragma once

#include "kernels/movement.h"
#include "tensor/check.h"

typedef struct flat {
    const move_kernels *kernels;
    char *data; /* NULL if there is no tensor, or no element */
    int size;
    int64_t count;
    int64_t shape[DIOID_MAX_RANK], strides[DIOID_MAX_RANK]; /* the merged axes, innermost first */
} flat;

/* Sets up `f` for `t`, which may be NULL. */
void dio_flatten(const dioid_context *ctx, const dioid_tensor *t, flat *f);

/* The address of the elements [begin, begin + count) if they are contiguous, or else NULL. */
void *dio_flat_span(const flat *f, int64_t begin, int64_t count);

/* Returns the elements [begin, begin + count): in place if contiguous, or else copied to
 * `buffer`. */
const void *dio_flat_read(const flat *f, int64_t begin, int64_t count, void *buffer);

/* Copies or adds `from` to the elements [begin, begin + count). `step` is the stride of `from`:
 * 1, or 0 to repeat one element. */
void dio_flat_write(const flat *f, transfer how, int64_t begin, int64_t count, const void *from,
                    int64_t step);
