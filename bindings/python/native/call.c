#include "call.h"

/* Less work than this stays on one thread anyway, and keeps the GIL: it takes microseconds, and
 * getting the GIL back from a busy thread takes milliseconds. */
enum { SMALL_CALL_ELEMENTS = 4096 };

static bool succeeded(const host *h, dioid_status status) {
    return status == DIOID_OK || refuse(h, status, "%s", dioid_last_error(NULL));
}

static bool to_int32(PyObject *object, int32_t *number) {
    const long value = PyLong_AsLong(object);
    *number = (int32_t)value;
    if (value != *number)
        PyErr_Format(PyExc_OverflowError, "%ld does not fit in 32 bits", value);
    return !PyErr_Occurred();
}

bool follow_thread_limit(const host *h) {
    PyObject *limit = PyObject_CallNoArgs(h->threads);
    int32_t threads;
    const bool known = limit && to_int32(limit, &threads);
    Py_DecRef(limit);
    return known && succeeded(h, dioid_set_num_threads(NULL, threads));
}

static bool convert(call *c, int position, char kind, PyObject *argument) {
    c->tensor[position] = NULL;
    if (kind == 'i')
        return to_int32(argument, &c->number[position]);
    if (argument == Py_None)
        return true;
    if (!open_view(c->host, argument, kind == 'w', &c->views[c->open_views]))
        return false;
    c->tensor[position] = &c->views[c->open_views++].tensor;
    return true;
}

static bool is_small(const call *c) {
    double total = 0;
    for (const borrowed *v = c->views; v < c->views + c->open_views; v++) {
        double elements = 1;
        for (int i = 0; i < v->tensor.rank; i++)
            elements *= (double)v->tensor.shape[i];
        total += elements;
    }
    return total < SMALL_CALL_ELEMENTS;
}

static void close_views(call *c) {
    while (c->open_views > 0)
        close_view(&c->views[--c->open_views]);
}

bool begin_call(call *c, PyObject *self, const char *signature, PyObject *const *args,
                Py_ssize_t count) {
    c->host = (const host *)self;
    c->open_views = 0;
    c->suspended = NULL;
    bool ready = (size_t)count == strlen(signature);
    if (!ready)
        PyErr_Format(PyExc_TypeError, "expected %zu arguments, got %zd", strlen(signature), count);
    for (int i = 0; ready && i < count; i++)
        ready = convert(c, i, signature[i], args[i]);
    if (ready && is_small(c))
        return true;
    if (ready && follow_thread_limit(c->host)) {
        c->suspended = PyEval_SaveThread();
        return true;
    }
    close_views(c);
    return false;
}

PyObject *end_call(call *c, dioid_status status) {
    if (c->suspended)
        PyEval_RestoreThread(c->suspended);
    close_views(c);
    return succeeded(c->host, status) ? Py_NewRef(Py_None) : NULL;
}
