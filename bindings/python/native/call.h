/* One call from Python into the library, on the calling thread's default context. */
#pragma once

#include "view.h"

enum { MOST_ARGUMENTS = 10, MOST_LISTS = 4, SHORT_LIST = 4 };

/* The tensors of a Python sequence. None is a descriptor with the dtype 0. */
typedef struct tensor_list {
    dioid_tensor *tensors;
    borrowed *views;
    Py_ssize_t count;                     /* of the views that are open */
    dioid_tensor few_tensors[SHORT_LIST]; /* a short list needs no allocation */
    borrowed few_views[SHORT_LIST];
} tensor_list;

typedef struct call {
    const host *host;
    const char *signature;
    /* The converted arguments, by position. For a list, `number` is its length. */
    const dioid_tensor *tensor[MOST_ARGUMENTS];
    int64_t number[MOST_ARGUMENTS];
    double real[MOST_ARGUMENTS];
    uint64_t seed;
    int64_t result; /* for a function that gives a count */

    const borrowed *first; /* the first input array, whose type a new output has by default */
    PyObject *first_array, *dtype;  /* that array, and its dtype once that has been asked for */
    int32_t float_type;             /* of the first array of floats in a plain call, or 0 */
    PyObject *made[MOST_ARGUMENTS]; /* the outputs that the call has allocated, by position */

    borrowed views[MOST_ARGUMENTS];
    tensor_list lists[MOST_LISTS];
    int open_views, open_lists;
    PyThreadState *suspended; /* NULL if the GIL is held */
} call;

/* Describes the output at `position`, from the converted arguments: see results.h. */
typedef dioid_status result_rule(const call *c, int position, dioid_tensor *out);

/* Converts the arguments, allocates outputs and releases the GIL. `signature` has a letter for
 * each:
 *
 *   r, w   a tensor that is read, or written; None is NULL
 *   x      a tensor of indices that is written
 *   m, M   a tensor that is read, or written, whose elements are only copied: any type will do
 *   v      one element, like m; in a plain call, a number that takes the first array's type
 *   k, b   a mask that is read, or a boolean one that is written
 *   l, L   a sequence of tensors like m, or like M
 *   s      a sequence of a model's scores; even a small model is enough work to release the GIL
 *   i, n   an int32, or an int64
 *   a      an axis
 *   d      a double
 *   u      the seed
 *
 * In place of a w, x, M or b, True asks for a new array by `rule`, and a tuple for one of that
 * shape.
 *
 * If it fails, return failed_call() in place of end_call(). */
bool begin_call(call *c, PyObject *self, const char *signature, result_rule *rule,
                PyObject *const *args, Py_ssize_t count);
PyObject *failed_call(const call *c);

/* Takes the GIL back and closes the views. If the call has allocated, it returns the output, or a
 * tuple with an entry for each output, which is None for those that were not allocated. Otherwise
 * it returns c->result if the function set it, or None. If `status` is an error, it fails as the
 * host does. */
PyObject *end_call(call *c, dioid_status status);

/* Whether the open arrays are so small that a call on them should keep the GIL. */
bool is_small(const call *c);

/* Gives the context the host's thread limit, or fails as the host does. */
bool follow_thread_limit(const host *h);

/* The Host's method are_plain(arguments): whether the call is unobserved, and each argument is a
 * plain array, or None, a number, a string, or a tuple or list, which is not looked into. */
PyObject *call_are_plain(PyObject *self, PyObject *arguments);
