/* One call from Python into the library, on the calling thread's default context. */
#pragma once

#include "view.h"

enum { MOST_ARGUMENTS = 8, MOST_LISTS = 4 };

/* The tensors of a Python sequence. None is a descriptor with the dtype 0. */
typedef struct tensor_list {
    dioid_tensor *tensors;
    borrowed *views;
    Py_ssize_t count; /* of the views that are open */
} tensor_list;

typedef struct call {
    const host *host;
    /* The converted arguments, by position. For a list, `number` is its length. */
    const dioid_tensor *tensor[MOST_ARGUMENTS];
    int32_t number[MOST_ARGUMENTS];
    double real[MOST_ARGUMENTS];
    uint64_t seed;
    int64_t result; /* for a function that gives a count */

    borrowed views[MOST_ARGUMENTS];
    tensor_list lists[MOST_LISTS];
    int open_views, open_lists;
    PyThreadState *suspended; /* NULL if the GIL is held */
} call;

/* Converts the arguments and releases the GIL. `signature` has a letter for each:
 *
 *   r, w   a tensor that is read, or written; None is NULL
 *   m, M   a tensor that is read, or written, whose elements are only copied: any type will do
 *   l, L   a sequence of tensors like m, or like M
 *   s      a sequence of a model's scores; even a small model is enough work to release the GIL
 *   i, d   an int32, or a double
 *   u      the seed
 *
 * On failure, it sets an exception and returns false; do not call end_call() then. */
bool begin_call(call *c, PyObject *self, const char *signature, PyObject *const *args,
                Py_ssize_t count);

/* Takes the GIL back and closes the views. Returns c->result if the function set it, and otherwise
 * None. If `status` is an error, it raises the host's exception for it. */
PyObject *end_call(call *c, dioid_status status);

/* Gives the context the host's thread limit, or sets an exception. */
bool follow_thread_limit(const host *h);
