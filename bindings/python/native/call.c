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

static bool open_list(call *c, int position, bool writable, PyObject *sequence) {
    PyObject *items = PySequence_Tuple(sequence);
    if (!items)
        return false;
    const Py_ssize_t count = PyTuple_Size(items);
    tensor_list *list = &c->lists[c->open_lists++];
    *list = (tensor_list){PyMem_Calloc((size_t)count, sizeof *list->tensors),
                          PyMem_Calloc((size_t)count, sizeof *list->views)};
    bool ready = count <= INT32_MAX && list->tensors && list->views;
    if (!ready)
        PyErr_NoMemory();
    for (Py_ssize_t i = 0; ready && i < count; i++) {
        PyObject *item = PyTuple_GetItem(items, i);
        ready = item == Py_None || open_view(c->host, item, writable, true, &list->views[i]);
        list->tensors[i] = list->views[i].tensor;
        list->count += ready;
    }
    Py_DecRef(items);
    c->tensor[position] = list->tensors;
    c->number[position] = (int32_t)count;
    return ready;
}

static bool convert(call *c, int position, char kind, PyObject *argument) {
    c->tensor[position] = NULL;
    if (kind == 'i')
        return to_int32(argument, &c->number[position]);
    if (kind == 'd') {
        c->real[position] = PyFloat_AsDouble(argument);
        return !PyErr_Occurred();
    }
    if (kind == 'u') {
        c->seed = PyLong_AsUnsignedLongLong(argument);
        return !PyErr_Occurred();
    }
    c->number[position] = 0;
    if (argument == Py_None)
        return true;
    if (kind == 'l' || kind == 'L' || kind == 's')
        return open_list(c, position, kind == 'L', argument);
    if (!open_view(c->host, argument, kind == 'w' || kind == 'M', kind == 'm' || kind == 'M',
                   &c->views[c->open_views]))
        return false;
    c->tensor[position] = &c->views[c->open_views++].tensor;
    return true;
}

static double elements_of(const borrowed *views, Py_ssize_t count) {
    double total = 0;
    for (const borrowed *v = views; v < views + count; v++) {
        double elements = 1;
        for (int i = 0; i < v->tensor.rank; i++)
            elements *= (double)v->tensor.shape[i];
        total += elements;
    }
    return total;
}

static bool is_small(const call *c) {
    double total = elements_of(c->views, c->open_views);
    for (int i = 0; i < c->open_lists; i++)
        total += elements_of(c->lists[i].views, c->lists[i].count);
    return total < SMALL_CALL_ELEMENTS;
}

static void close_views(call *c) {
    while (c->open_views > 0)
        close_view(&c->views[--c->open_views]);
    while (c->open_lists > 0) {
        tensor_list *list = &c->lists[--c->open_lists];
        while (list->count > 0)
            close_view(&list->views[--list->count]);
        PyMem_Free(list->tensors);
        PyMem_Free(list->views);
    }
}

bool begin_call(call *c, PyObject *self, const char *signature, PyObject *const *args,
                Py_ssize_t count) {
    c->host = (const host *)self;
    c->open_views = c->open_lists = 0;
    c->result = INT64_MIN;
    c->suspended = NULL;
    bool ready = (size_t)count == strlen(signature);
    if (!ready)
        PyErr_Format(PyExc_TypeError, "expected %zu arguments, got %zd", strlen(signature), count);
    for (int i = 0; ready && i < count; i++)
        ready = convert(c, i, signature[i], args[i]);
    if (ready && !strchr(signature, 's') && is_small(c))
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
    if (!succeeded(c->host, status))
        return NULL;
    return c->result == INT64_MIN ? Py_NewRef(Py_None) : PyLong_FromLongLong(c->result);
}
