/* Masked selection into a list of the exact length, which PyTorch needs: a tensor cannot give back
 * the memory that it does not use. */
#pragma once

#include <Python.h>

/* The Host's method masked_select(x, mask, out). A new `out` needs a mask of the shape of `x`. */
PyObject *call_masked_select(PyObject *self, PyObject *const *args, Py_ssize_t count);
