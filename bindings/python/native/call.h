/* One call from Python into the library, on the calling thread's default context. */
#pragma once

#include "view.h"

enum { MOST_ARGUMENTS = 8 };

typedef struct call {
    const host *host;
    /* By position among the arguments. */
    const dioid_tensor *tensor[MOST_ARGUMENTS];
    int32_t number[MOST_ARGUMENTS];

    borrowed views[MOST_ARGUMENTS];
    int open_views;
    PyThreadState *suspended; /* NULL if the GIL is held */
} call;

/* Converts the arguments and releases the GIL. `signature` has a letter for each: r for a tensor
 * that is read, w for one that is written, and i for an int32. None is a NULL tensor. On failure,
 * it sets an exception and leaves nothing to end. */
bool begin_call(call *c, PyObject *self, const char *signature, PyObject *const *args,
                Py_ssize_t count);

/* Returns None, or raises the host's exception for the refusal. */
PyObject *end_call(call *c, dioid_status status);

/* Gives the context the host's thread limit, or sets an exception. */
bool follow_thread_limit(const host *h);
