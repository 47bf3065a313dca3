#include "selection.h"

#include "call.h"
#include "results.h"

enum { X, MASK, OUT };

typedef struct selection {
    call call;           /* first, so that rule_of_list() finds `words` from it */
    dioid_tensor *words; /* the mask, which is packed while it is counted for a new list */
} selection;

/* Leaves words->data NULL for a broadcast mask, whose bits might not fit in memory. */
static bool allocate_words(const dioid_tensor *mask, dioid_tensor *words) {
    if (is_broadcast(mask))
        return true;
    const int64_t length = (int64_t)(elements_of(mask) / 64) + 1;
    *words = (dioid_tensor){PyMem_New(int64_t, (size_t)length), DIOID_I64, 1, {length}, {1}};
    return words->data;
}

static dioid_status rule_of_list(const call *c, int position, dioid_tensor *out) {
    (void)position;
    const dioid_tensor *x = c->tensor[X], *mask = c->tensor[MASK];
    dioid_tensor *words = ((const selection *)c)->words;
    if (!x || !mask || !has_shape_of(x, mask) || (!is_small(c) && !follow_thread_limit(c->host)))
        return DIOID_ERROR_SHAPE;
    if (!allocate_words(mask, words))
        return DIOID_ERROR_MEMORY;
    int64_t count;
    PyThreadState *suspended = is_small(c) ? NULL : PyEval_SaveThread();
    const dioid_status status = words->data ? dioid_mask_pack(NULL, mask, words, &count, 0)
                                            : dioid_mask_count(NULL, mask, &count, 0);
    if (suspended)
        PyEval_RestoreThread(suspended);
    return status == DIOID_OK ? dioid_tensor_dense(NULL, NULL, x->dtype, 1, &count, out) : status;
}

static dioid_status fill_list(call *c, const dioid_tensor *words) {
    const bool is_packed = words->data;
    return dioid_masked_select(NULL, c->tensor[X], is_packed ? words : c->tensor[MASK],
                               c->tensor[OUT], &c->result, is_packed ? DIOID_PACKED_MASK : 0);
}

PyObject *call_masked_select(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    dioid_tensor words = {NULL};
    selection state;
    state.words = &words;
    call *c = &state.call;
    PyObject *result = begin_call(c, self, "mkM", rule_of_list, args, count)
                           ? end_call(c, fill_list(c, &words))
                           : failed_call(c);
    PyMem_Free(words.data);
    return result;
}
