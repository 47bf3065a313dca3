/* The layouts of the results that a call allocates. The library's own _shape functions state the
 * rules where it has one. Each function here sets `out`, or returns the library's refusal. */
#pragma once

#include <dioid/dioid.h>

#include <stdbool.h>

bool has_shape_of(const dioid_tensor *x, const dioid_tensor *other);
bool is_broadcast(const dioid_tensor *x);

/* Row-major, with the shape of `like`, or with that of `out` itself if that is `like`. */
dioid_status row_major(const dioid_tensor *like, dioid_tensor *out);

/* With the shape of `x`, and its axes in the order that they have in memory. */
dioid_status laid_out_like(const dioid_tensor *x, dioid_tensor *out);

/* The shape of `x` with `length` along `axis`, and without `dropped` unless that is NULL. */
dioid_status resized(const dioid_tensor *x, int32_t axis, int64_t length, const int32_t *dropped,
                     dioid_tensor *out);

/* In the layout that NumPy and PyTorch would choose, or else row-major. `b` may be NULL. */
dioid_status operator_result(dioid_operator op, const dioid_tensor *a, const dioid_tensor *b,
                             dioid_tensor *out);

/* Concatenated parts. With `keeps_columns`, column-major parts give a column-major whole. */
dioid_status joined(const dioid_tensor *parts, int64_t count, int32_t axis, int keeps_columns,
                    dioid_tensor *out);

/* The mask of `whole`, a padded stack of one or more parts, with length 1 along the axes on which
 * it would only repeat itself. `masks` is NULL, or has an entry for each part. */
dioid_status validity_mask(const dioid_tensor *whole, const dioid_tensor *parts,
                           const dioid_tensor *masks, int64_t count, int32_t axis,
                           dioid_tensor *out);
