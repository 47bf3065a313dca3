#include "selection.h"

#include "call.h"
#include "results.h"

enum { X, MASK, OUT };

static dioid_status rule_of_list(const call *c, int position, dioid_tensor *out) {
    (void)position;
    const dioid_tensor *x = c->tensor[X], *mask = c->tensor[MASK];
    if (!x || !mask || !has_shape_of(x, mask) || !follow_thread_limit(c->host))
        return DIOID_ERROR_SHAPE;
    int64_t count;
    PyThreadState *suspended = is_small(c) ? NULL : PyEval_SaveThread();
    const dioid_status status = dioid_mask_count(NULL, mask, &count, 0);
    if (suspended)
        PyEval_RestoreThread(suspended);
    return status == DIOID_OK ? dioid_tensor_dense(NULL, NULL, x->dtype, 1, &count, out) : status;
}

/* The library counts a mask before it writes to a list that could be too short. For up to this many
 * entries on each thread, that takes no further read from memory. */
enum { SLAB = 3 << 18 };

/* How many entries of axis 0 to select from at once. */
static int64_t slab_rows(const dioid_tensor *x, const dioid_tensor *mask, const dioid_tensor *out) {
    const int64_t entries = mask && x && has_shape_of(x, mask) ? dense_count(mask) : 0;
    if (entries <= SLAB || !out || out->rank != 1 || out->shape[0] >= entries)
        return INT64_MAX;
    const int64_t rows = (int64_t)SLAB * dioid_num_threads(NULL) / (entries / mask->shape[0]);
    return rows > 1 ? rows : 1;
}

static dioid_status select_by_slabs(call *c, int64_t rows) {
    c->result = 0;
    for (int64_t first = 0; first < c->tensor[X]->shape[0]; first += rows) {
        dioid_tensor x = after(*c->tensor[X], 0, first), mask = after(*c->tensor[MASK], 0, first);
        x.shape[0] = mask.shape[0] = rows < x.shape[0] ? rows : x.shape[0];
        const dioid_tensor rest = after(*c->tensor[OUT], 0, c->result);
        int64_t count;
        const dioid_status status = dioid_masked_select(NULL, &x, &mask, &rest, &count, 0);
        if (status != DIOID_OK)
            return status;
        c->result += count;
    }
    return DIOID_OK;
}

PyObject *call_masked_select(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    call state, *c = &state;
    if (!begin_call(c, self, "mkM", rule_of_list, args, count))
        return failed_call(c);
    const dioid_tensor *x = c->tensor[X], *mask = c->tensor[MASK], *out = c->tensor[OUT];
    const int64_t rows = slab_rows(x, mask, out);
    return end_call(c, rows == INT64_MAX ? dioid_masked_select(NULL, x, mask, out, &c->result, 0)
                                         : select_by_slabs(c, rows));
}
