/* A host, NumPy or PyTorch, as the few Python objects in which the two differ. _native.pyi says
 * what each has to be. */
#pragma once

#include <Python.h>

#include <dioid/tensor.h>
#include <dlpack/dlpack.h>

#include <stdbool.h>

enum { MOST_ARRAY_TYPES = 2, MOST_CONDITIONS = 8 };

typedef struct host {
    PyObject ob_base;
    PyObject *settings; /* owns the objects below */
    PyObject *error_type, *threads, *allocate, *to_element, *bool_type, *int32_type, *int64_type;
    PyObject *array_types[MOST_ARRAY_TYPES];

    /* For PyTorch. They are NULL for a host whose arrays are buffers. */
    PyObject *conditions[MOST_CONDITIONS + 1][2]; /* up to the first NULL */
    PyObject *to_dlpack, *is_grad_enabled, *is_neg, *is_conj;
    DLPackDLTensorFromPyObjectNoSync describe; /* quicker than to_dlpack, where PyTorch has it */

    /* The host takes only plain calls, and returns None for all others and for all refusals. */
    bool declines;
} host;

/* The slots of the type Host, and its method plain(). */
PyObject *new_host(PyTypeObject *type, PyObject *args, PyObject *keywords);
void free_host(PyObject *self);
PyObject *new_plain_host(PyObject *self, PyObject *nothing);

/* Sets the host's exception for a status, and returns false. The format is PyErr_Format()'s. */
bool refuse(const host *h, dioid_status status, const char *format, ...);

/* Each of these is also false if it has set an exception. */

/* Whether no mode, tracer or transform of PyTorch's has to see the calls that are made now. */
bool is_unobserved(const host *h);

/* Whether `array` is of no subclass, and its memory holds its values: it is no lazy negation, and
 * with `is_complex` no lazy conjugate. */
bool is_plain_array(const host *h, PyObject *array, bool is_complex);

/* Whether autograd can do without a record of a call on `array`. */
bool is_untracked(const host *h, PyObject *array);

/* A new reference to array.dtype. */
PyObject *dtype_of(PyObject *array);

/* A new array with the shape and the strides of `layout`. */
PyObject *new_array(const host *h, const dioid_tensor *layout, PyObject *dtype);
