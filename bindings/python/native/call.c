#include "call.h"

#include "pages.h"
#include "results.h"

#include <string.h>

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
    return known &&
           succeeded(h, dioid_set_num_threads(
                            NULL, threads < DIOID_MAX_THREADS ? threads : DIOID_MAX_THREADS));
}

/* Arguments */

static bool is_output(char kind) {
    return kind == 'w' || kind == 'x' || kind == 'M' || kind == 'b';
}

static PyObject *dtype_of_first(call *c) {
    static PyObject *float32; /* PyTorch has one such object, and takes 50 ns to hand it out */
    /* NumPy's arrays have no DLPack type, and so never count. */
    const bool is_float32 = c->first->type.code == kDLFloat && c->first->type.bits == 32;
    if (!c->dtype)
        c->dtype = is_float32 && float32 ? Py_NewRef(float32) : dtype_of(c->first_array);
    if (is_float32 && !float32)
        float32 = Py_XNewRef(c->dtype);
    return c->dtype;
}

/* The library sees only the size of elements that it copies, so their types are compared here. */
static bool has_first_dtype(call *c, PyObject *array, const borrowed *v) {
    if (!c->first || v == c->first)
        return true;
    if (v->type.bits > 8) /* some of PyTorch's types of one byte are alike in DLPack */
        return v->type.code == c->first->type.code && v->type.bits == c->first->type.bits;
    PyObject *own = dtype_of(array);
    Py_XDECREF(own);
    return own && own == dtype_of_first(c);
}

/* The library takes 16-bit floats beside other floats, but the front ends choose the result's type.
 */
static bool has_float_type(call *c, char kind, const borrowed *v) {
    const int32_t dtype = v->tensor.dtype;
    if (kind == 'k' || (dtype != DIOID_F32 && dtype != DIOID_BF16 && dtype != DIOID_F16))
        return true;
    c->float_type = c->float_type ? c->float_type : dtype;
    return dtype == c->float_type;
}

static bool open_argument(call *c, char kind, PyObject *array, borrowed *v) {
    const host *h = c->host;
    const bool writable = is_output(kind) || kind == 'L',
               moved = kind != 'r' && kind != 'w' && kind != 'x' && kind != 'k';
    if (!(h->declines ? open_plain_view(h, array, writable, moved, v)
                      : open_view(h, array, writable, moved || kind == 'k', v)))
        return false;
    if (!c->first && !writable)
        c->first = v, c->first_array = Py_NewRef(array);
    if (!h->declines || (is_untracked(h, array) &&
                         (moved ? has_first_dtype(c, array, v) : has_float_type(c, kind, v))))
        return true;
    close_view(v);
    return false;
}

static bool open_list(call *c, int position, char kind, PyObject *sequence) {
    /* A plain call must leave an iterator for the general one. */
    if (c->host->declines && !PyList_CheckExact(sequence) && !PyTuple_CheckExact(sequence))
        return false;
    PyObject *items = PySequence_Tuple(sequence);
    if (!items)
        return false;
    const Py_ssize_t count = PyTuple_Size(items);
    tensor_list *list = &c->lists[c->open_lists++];
    const bool is_short = count <= SHORT_LIST;
    list->tensors = is_short ? list->few_tensors : PyMem_New(dioid_tensor, (size_t)count);
    list->views = is_short ? list->few_views : PyMem_New(borrowed, (size_t)count);
    list->count = 0;
    bool ready = list->tensors && list->views;
    if (!ready)
        PyErr_NoMemory();
    for (Py_ssize_t i = 0; ready && i < count; i++) {
        PyObject *item = PyTuple_GetItem(items, i);
        if (item == Py_None)
            list->views[i] = (borrowed){0};
        ready = item == Py_None || open_argument(c, kind, item, &list->views[i]);
        list->tensors[i] = list->views[i].tensor;
        list->count += ready;
    }
    Py_DecRef(items);
    c->tensor[position] = list->tensors;
    c->number[position] = count;
    return ready;
}

static bool is_asked_for(char kind, PyObject *argument) {
    return is_output(kind) && (argument == Py_True || PyTuple_Check(argument));
}

static bool convert_integer(call *c, int position, char kind, PyObject *argument) {
    /* The front ends differ on an axis of a scalar, and on integers of other types. */
    if (c->host->declines &&
        (!PyLong_CheckExact(argument) || (kind == 'a' && c->first && c->first->tensor.rank == 0)))
        return false;
    int32_t narrow = 0;
    const bool fits = kind == 'n' || to_int32(argument, &narrow);
    c->number[position] = kind == 'n' ? PyLong_AsLongLong(argument) : narrow;
    return fits && (c->number[position] != -1 || !PyErr_Occurred());
}

static bool is_plain_number(PyObject *x) { return PyFloat_CheckExact(x) || PyLong_CheckExact(x); }

static bool convert_real(call *c, int position, PyObject *argument) {
    if (c->host->declines && !is_plain_number(argument)) /* a tensor may need a gradient */
        return false;
    c->real[position] = PyFloat_AsDouble(argument);
    return !PyErr_Occurred();
}

static bool open_tensor(call *c, int position, char kind, PyObject *array) {
    if (!open_argument(c, kind, array, &c->views[c->open_views]))
        return false;
    c->tensor[position] = &c->views[c->open_views++].tensor;
    return true;
}

static bool convert_element(call *c, int position, PyObject *number) {
    PyObject *dtype = c->first && is_plain_number(number) ? dtype_of_first(c) : NULL;
    PyObject *element =
        dtype ? PyObject_CallFunctionObjArgs(c->host->to_element, number, dtype, NULL) : NULL;
    const bool is_open = element && open_tensor(c, position, 'm', element);
    Py_XDECREF(element); /* the view keeps it alive */
    return is_open;
}

static bool convert(call *c, int position, char kind, PyObject *argument) {
    c->tensor[position] = NULL;
    c->number[position] = 0;
    switch (kind) {
    case 'i':
    case 'a':
    case 'n': return convert_integer(c, position, kind, argument);
    case 'd': return convert_real(c, position, argument);
    case 'u': c->seed = PyLong_AsUnsignedLongLong(argument); return !PyErr_Occurred();
    case 'l':
    case 'L':
    case 's': return argument == Py_None || open_list(c, position, kind, argument);
    default: break;
    }
    if (kind == 'v' && c->host->declines)
        return convert_element(c, position, argument);
    return argument == Py_None || is_asked_for(kind, argument) ||
           open_tensor(c, position, kind, argument);
}

/* New outputs */

static bool read_shape(const call *c, PyObject *shape, dioid_tensor *layout) {
    const int rank = (int)PyTuple_Size(shape);
    *layout = (dioid_tensor){NULL, c->first->tensor.dtype, rank};
    if (rank > DIOID_MAX_RANK)
        return refuse_rank(c->host, rank);
    for (int i = 0; i < rank; i++)
        layout->shape[i] = PyLong_AsLongLong(PyTuple_GetItem(shape, i));
    return !PyErr_Occurred() && succeeded(c->host, row_major(layout, layout));
}

static bool make_output(call *c, int position, result_rule *rule, PyObject *request) {
    const host *h = c->host;
    dioid_tensor layout;
    if (!c->first)
        return refuse(h, DIOID_ERROR_ARGUMENT, "an input is None");
    if (!(request == Py_True ? succeeded(h, rule(c, position, &layout))
                             : read_shape(c, request, &layout)))
        return false;
    const char kind = c->signature[position];
    const int32_t fixed_type = kind == 'x' ? DIOID_I64 : kind == 'b' ? DIOID_U8 : 0;
    layout.dtype = fixed_type ? fixed_type : layout.dtype;
    PyObject *dtype = layout.dtype == c->first->tensor.dtype && !fixed_type ? dtype_of_first(c)
                      : layout.dtype == DIOID_U8                            ? h->bool_type
                      : layout.dtype == DIOID_I32                           ? h->int32_type
                                                                            : h->int64_type;
    c->made[position] = dtype ? new_array(h, &layout, dtype) : NULL;
    borrowed *v = &c->views[c->open_views];
    if (!c->made[position] || !open_view(h, c->made[position], true, true, v))
        return false;
    c->open_views++;
    c->tensor[position] = &v->tensor;
    page_in_ends(&v->tensor);
    return true;
}

/* The call */

bool is_small(const call *c) {
    double total = 0;
    for (int i = 0; i < c->open_views; i++)
        total += elements_of(&c->views[i].tensor);
    for (const tensor_list *list = c->lists; list < c->lists + c->open_lists; list++) {
        for (Py_ssize_t i = 0; i < list->count; i++)
            total += elements_of(&list->tensors[i]);
    }
    return total < SMALL_CALL_ELEMENTS;
}

static void close_views(call *c) {
    while (c->open_views > 0)
        close_view(&c->views[--c->open_views]);
    while (c->open_lists > 0) {
        tensor_list *list = &c->lists[--c->open_lists];
        while (list->count > 0)
            close_view(&list->views[--list->count]);
        if (list->views != list->few_views) {
            PyMem_Free(list->tensors);
            PyMem_Free(list->views);
        }
    }
    Py_XDECREF(c->first_array);
    Py_XDECREF(c->dtype);
}

static void drop_outputs(const call *c) {
    for (int i = 0; i < MOST_ARGUMENTS; i++)
        Py_XDECREF(c->made[i]);
}

bool begin_call(call *c, PyObject *self, const char *signature, result_rule *rule,
                PyObject *const *args, Py_ssize_t count) {
    c->host = (const host *)self;
    c->signature = signature;
    c->open_views = c->open_lists = 0;
    c->result = INT64_MIN;
    c->first = NULL;
    c->float_type = 0;
    c->first_array = c->dtype = NULL;
    c->suspended = NULL;
    memset((void *)c->made, 0, sizeof c->made);
    bool ready = (size_t)count == strlen(signature);
    if (!ready)
        PyErr_Format(PyExc_TypeError, "expected %zu arguments, got %zd", strlen(signature), count);
    ready = ready && (!c->host->declines || is_unobserved(c->host));
    for (int i = 0; ready && i < count; i++)
        ready = convert(c, i, signature[i], args[i]);
    for (int i = 0; ready && i < count; i++)
        ready = !is_asked_for(signature[i], args[i]) || make_output(c, i, rule, args[i]);
    if (ready && !strchr(signature, 's') && is_small(c))
        return true;
    if (ready && follow_thread_limit(c->host)) {
        c->suspended = PyEval_SaveThread();
        return true;
    }
    close_views(c);
    drop_outputs(c);
    return false;
}

/* The general call meets the cause again, and raises it. An interrupt would not come again. */
static bool forget_error(void) {
    if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_Exception))
        PyErr_Clear();
    return !PyErr_Occurred();
}

PyObject *failed_call(const call *c) {
    return c->host->declines && forget_error() ? Py_NewRef(Py_None) : NULL;
}

/* A plain call's result is the user's, and NumPy's functions return a scalar for a 0-D array. */
static PyObject *delivered(const call *c, int position) {
    PyObject *array = c->made[position];
    if (!array || !c->host->declines || c->host->to_dlpack || c->tensor[position]->rank > 0)
        return Py_NewRef(array ? array : Py_None);
    PyObject *no_index = PyTuple_New(0), *scalar = PyObject_GetItem(array, no_index);
    Py_DecRef(no_index);
    return scalar;
}

static PyObject *results_of(const call *c) {
    int positions[MOST_ARGUMENTS], outputs = 0;
    bool has_allocated = false;
    for (int i = 0; c->signature[i]; i++) {
        positions[outputs] = i;
        outputs += is_output(c->signature[i]);
        has_allocated |= c->made[i] != NULL;
    }
    if (!has_allocated)
        return c->result == INT64_MIN ? Py_NewRef(Py_None) : PyLong_FromLongLong(c->result);
    if (outputs == 1)
        return delivered(c, positions[0]);
    PyObject *all = PyTuple_New(outputs);
    for (int i = 0; all && i < outputs; i++) {
        PyObject *one = delivered(c, positions[i]);
        if (!one || PyTuple_SetItem(all, i, one) < 0)
            Py_CLEAR(all);
    }
    return all;
}

PyObject *end_call(call *c, dioid_status status) {
    if (c->suspended)
        PyEval_RestoreThread(c->suspended);
    PyObject *results = succeeded(c->host, status) ? results_of(c) : NULL;
    close_views(c);
    drop_outputs(c);
    return results ? results : failed_call(c);
}

PyObject *call_are_plain(PyObject *self, PyObject *arguments) {
    const host *h = (const host *)self;
    const Py_ssize_t count = PyTuple_Size(arguments);
    bool plain = count >= 0 && is_unobserved(h);
    for (Py_ssize_t i = 0; plain && i < count; i++) {
        PyObject *x = PyTuple_GetItem(arguments, i);
        if (x == Py_None || PyLong_Check(x) || PyUnicode_Check(x) || PyTuple_Check(x) ||
            PyList_Check(x) || PyFloat_CheckExact(x))
            continue;
        borrowed v;
        plain = open_plain_view(h, x, false, true, &v);
        if (plain)
            close_view(&v);
    }
    return forget_error() ? PyBool_FromLong(plain) : NULL;
}
