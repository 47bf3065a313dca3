/* Tensors for tests. Each has poison between its elements and a guard page against one of its ends.
 */
#pragma once

#include "harness.h"

typedef struct dims {
    int rank;
    int64_t size[DIOID_MAX_RANK + 1];
} dims;

#define DIMS(...) ((dims){COUNT(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})

dims dims_of(const dioid_tensor *t);
dims dims_without(dims d, int axis);
dims dims_resized(dims d, int axis, int64_t size);
dims dims_inserted(dims d, int axis, int64_t size);
int64_t dims_product(dims d, int begin, int end);
const char *dims_text(dims d); /* valid until the next call */

/* Up to `max_rank` axes and about `budget` elements, some of them empty or of length 1. */
dims random_dims(int max_rank, int64_t budget);

typedef enum layout {
    DENSE,
    STRIDED, /* axes in any order and direction, with gaps */
    ALIASED, /* for inputs: STRIDED, and perhaps broadcast or overlapping itself */
} layout;

typedef struct buffer {
    dioid_tensor view;
    int64_t count;
    int64_t *offsets; /* of the elements, in row-major order */
    char *memory;     /* all that is accessible */
    size_t bytes;
} buffer;

buffer new_buffer(int32_t type, dims d, layout l);
buffer buffer_like(const buffer *model); /* with the same strides */
buffer buffer_of(int32_t type, dims d, const double *values);

/* Frees buffers, and fails if anything between or around their elements has been written. */
#define FREE(...) free_buffers((buffer *[]){__VA_ARGS__, NULL})
void free_buffers(buffer **list);

/* Any later write to it faults. */
void make_read_only(const buffer *b);

double get(const buffer *b, int64_t i);
void set(const buffer *b, int64_t i, double value);
uint64_t get_bits(const buffer *b, int64_t i);
void set_bits(const buffer *b, int64_t i, uint64_t bits);
double *get_all(const buffer *b);

void expect_untouched(const buffer *b);
void expect_same_bits(const buffer *a, const buffer *b);

/* The lines along one axis, in row-major order, of a tensor or of one of its components. */
typedef struct lines {
    int64_t count, length, inner;
} lines;

lines lines_along(dims d, int axis);

static inline int64_t flat_index(lines l, int64_t line, int64_t i) {
    return (line / l.inner * l.length + i) * l.inner + line % l.inner;
}
