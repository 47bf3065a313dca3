/* Python's arrays as dioid's tensors, without a copy. */
#pragma once

#include <Python.h>

#include <dioid/tensor.h>

#include <stdbool.h>
#include <string.h>

/* A host, NumPy or PyTorch, as the three Python functions in which the two differ. */
typedef struct host {
    PyObject ob_base;
    PyObject *error_type; /* returns the exception for the name of a status */
    PyObject *threads;    /* returns the thread limit */
    PyObject *to_dlpack;  /* returns a tensor's capsule; None if arrays are buffers */
} host;

typedef struct borrowed {
    dioid_tensor tensor;
    Py_buffer buffer; /* the buffer or the capsule keeps the memory alive */
    PyObject *capsule;
} borrowed;

/* Sets the host's exception for a status, and returns false. The format is PyErr_Format()'s. */
bool refuse(const host *h, dioid_status status, const char *format, ...);

/* Describes `array` in v->tensor. With `moved`, the elements will only be copied, so a type that
 * dioid lacks passes as integers of its size. On failure, it sets an exception and leaves nothing
 * to close. */
bool open_view(const host *h, PyObject *array, bool writable, bool moved, borrowed *v);
void close_view(borrowed *v);
