/* Python's arrays as dioid's tensors, without a copy. */
#pragma once

#include <Python.h>

#include <dioid/tensor.h>

#include <stdbool.h>
#include <string.h>

/* A host is what differs between NumPy and PyTorch. */
typedef struct host {
    PyObject ob_base;
    /* Callables */
    PyObject *error_type; /* returns the exception for the name of a status */
    PyObject *threads;    /* returns the thread limit */
    PyObject *to_dlpack;  /* returns a tensor's capsule; None if arrays are buffers */
} host;

typedef struct borrowed {
    dioid_tensor tensor;
    Py_buffer buffer; /* this or the capsule keeps the memory alive */
    PyObject *capsule;
} borrowed;

/* Sets the host's exception for a status, and returns false. The format is PyErr_Format()'s. */
bool refuse(const host *h, dioid_status status, const char *format, ...);

/* Elements that are only `moved` may have any type, and count as integers of their size if dioid
 * lacks it. On failure, it sets an exception and leaves nothing to close. */
bool open_view(const host *h, PyObject *array, bool writable, bool moved, borrowed *v);
void close_view(borrowed *v);
