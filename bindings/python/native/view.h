/* Python's arrays as dioid's tensors, without a copy. */
#pragma once

#include "host.h"

typedef struct borrowed {
    dioid_tensor tensor;
    Py_buffer buffer; /* the buffer or the owner keeps the memory alive */
    PyObject *owner;
    DLDataType type; /* all 0 for a buffer */
} borrowed;

/* Refuses, as the host does, an array with more axes than a dioid_tensor has. */
bool refuse_rank(const host *h, int rank);

/* Describes `array` in v->tensor. With `moved`, the elements will only be copied, so a type that
 * dioid lacks passes as integers of its size. On failure, it refuses as the host does, and leaves
 * nothing to close. */
bool open_view(const host *h, PyObject *array, bool writable, bool moved, borrowed *v);
void close_view(borrowed *v);

/* As open_view(), but it is also false unless `array` is plain (see is_plain_array()). */
bool open_plain_view(const host *h, PyObject *array, bool writable, bool moved, borrowed *v);

/* The number of elements of `t`. It is a double, since the library has not yet checked that it fits
 * in an integer. */
static inline double elements_of(const dioid_tensor *t) {
    double elements = 1;
    for (int i = 0; i < t->rank; i++)
        elements *= (double)t->shape[i];
    return elements;
}

/* The number of elements of `t` if they span that many from t->data on, and otherwise -1. */
int64_t dense_count(const dioid_tensor *t);
