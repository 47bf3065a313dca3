#include "host.h"

static PyObject *dtype_name, *requires_grad_name;

/* A framework offers DLPack's table of C functions as an attribute of its array type. */
static DLPackDLTensorFromPyObjectNoSync find_describer(PyObject *array_type) {
    PyObject *capsule = PyObject_GetAttrString(array_type, "__dlpack_c_exchange_api__");
    const DLPackExchangeAPI *table =
        capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
    Py_DecRef(capsule);
    PyErr_Clear();
    return table && table->header.version.major == DLPACK_MAJOR_VERSION
               ? table->dltensor_from_py_object_no_sync
               : NULL;
}

static PyObject *copy_of(PyTypeObject *type, host model) {
    host *h = (host *)PyType_GenericAlloc(type, 0);
    if (h) {
        model.ob_base = h->ob_base;
        *h = model;
        Py_IncRef(h->settings);
    }
    return (PyObject *)h;
}

PyObject *new_host(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    static char *names[] = {"error_type",  "threads",    "allocate",        "to_element",
                            "array_types", "bool_type",  "int32_type",      "int64_type",
                            "to_dlpack",   "conditions", "is_grad_enabled", "is_neg",
                            "is_conj",     NULL};
    host h = {0};
    PyObject *array_types, *conditions = NULL;
    if (!PyArg_ParseTupleAndKeywords(
            args, keywords, "OOOOO!OOO|OO!OOO", names, &h.error_type, &h.threads, &h.allocate,
            &h.to_element, &PyTuple_Type, &array_types, &h.bool_type, &h.int32_type, &h.int64_type,
            &h.to_dlpack, &PyTuple_Type, &conditions, &h.is_grad_enabled, &h.is_neg, &h.is_conj) ||
        !PyArg_UnpackTuple(array_types, "array_types", 1, MOST_ARRAY_TYPES, h.array_types,
                           h.array_types + 1))
        return NULL;
    const Py_ssize_t count = conditions ? PyTuple_Size(conditions) : 0;
    if (count > MOST_CONDITIONS)
        return PyErr_Format(PyExc_ValueError, "there are over %d conditions", MOST_CONDITIONS);
    for (Py_ssize_t i = 0; i < count; i++) {
        if (!PyArg_UnpackTuple(PyTuple_GetItem(conditions, i), "condition", 2, 2, h.conditions[i],
                               h.conditions[i] + 1))
            return NULL;
    }
    dtype_name = PyUnicode_InternFromString("dtype");
    requires_grad_name = PyUnicode_InternFromString("requires_grad");
    h.settings = Py_BuildValue("ON", args, keywords ? PyDict_Copy(keywords) : PyDict_New());
    if (!dtype_name || !requires_grad_name || !h.settings)
        return NULL;
    h.describe = h.to_dlpack ? find_describer(h.array_types[0]) : NULL;
    PyObject *made = copy_of(type, h);
    Py_DecRef(h.settings);
    return made;
}

PyObject *new_plain_host(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    host h = *(host *)self;
    h.declines = true;
    return copy_of(Py_TYPE(self), h);
}

void free_host(PyObject *self) {
    PyObject *settings = ((host *)self)->settings, *type = (PyObject *)Py_TYPE(self);
    PyObject_Free(self);
    Py_DecRef(settings);
    Py_DecRef(type);
}

bool refuse(const host *h, dioid_status status, const char *format, ...) {
    if (h->declines)
        return false;
    /* Format first: error_type() runs Python, which could overwrite dioid_last_error()'s text. */
    va_list arguments;
    va_start(arguments, format);
    PyObject *message = PyUnicode_FromFormatV(format, arguments);
    va_end(arguments);
    PyObject *type =
        message ? PyObject_CallFunction(h->error_type, "s", dioid_status_name(status)) : NULL;
    if (type)
        PyErr_SetObject(type, message);
    Py_DecRef(type);
    Py_DecRef(message);
    return false;
}

/* Takes the reference to `answer`, which may be NULL. Booleans and small integers are unique
 * objects, so their addresses can be compared. */
static bool is(PyObject *answer, const PyObject *wanted) {
    Py_XDECREF(answer);
    return answer == wanted;
}

bool is_unobserved(const host *h) {
    for (int i = 0; h->conditions[i][0]; i++) {
        if (!is(PyObject_CallNoArgs(h->conditions[i][0]), h->conditions[i][1]))
            return false;
    }
    return true;
}

bool is_plain_array(const host *h, PyObject *array, bool is_complex) {
    const PyObject *type = (PyObject *)Py_TYPE(array);
    return (type == h->array_types[0] || type == h->array_types[1]) &&
           (!h->is_neg ||
            (is(PyObject_CallFunctionObjArgs(h->is_neg, array, NULL), Py_False) &&
             (!is_complex || is(PyObject_CallFunctionObjArgs(h->is_conj, array, NULL), Py_False))));
}

bool is_untracked(const host *h, PyObject *array) {
    return !h->is_grad_enabled || is(PyObject_GetAttr(array, requires_grad_name), Py_False) ||
           (!PyErr_Occurred() && is(PyObject_CallNoArgs(h->is_grad_enabled), Py_False));
}

PyObject *dtype_of(PyObject *array) { return PyObject_GetAttr(array, dtype_name); }

/* A new tuple of the numbers, each times `factor`. */
static PyObject *tuple_of(const int64_t *numbers, int count, int64_t factor) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *number = PyLong_FromLongLong(numbers[i] * factor);
        if (!number || PyTuple_SetItem(tuple, i, number) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

/* The arguments of h->allocate(). */
static PyObject *request_for(const host *h, const dioid_tensor *layout, PyObject *dtype) {
    const bool is_buffer = !h->to_dlpack;
    PyObject *shape = tuple_of(layout->shape, layout->rank, 1), *request = NULL;
    PyObject *strides =
        tuple_of(layout->strides, layout->rank, is_buffer ? dioid_dtype_size(layout->dtype) : 1);
    if (shape && strides)
        request = is_buffer ? PyTuple_Pack(5, shape, dtype, Py_None, Py_False, strides)
                            : PyTuple_Pack(3, shape, strides, dtype);
    Py_XDECREF(shape);
    Py_XDECREF(strides);
    return request;
}

/* A program's loop asks for a few layouts again and again, and making their three tuples would be
 * a tenth of a small call. The GIL guards these, and a request keeps its `dtype` alive. */
enum { KEPT_REQUESTS = 16 };
static struct kept_request {
    dioid_tensor layout;
    PyObject *dtype, *request;
} kept_requests[KEPT_REQUESTS];

PyObject *new_array(const host *h, const dioid_tensor *layout, PyObject *dtype) {
    uint64_t hash = (uintptr_t)dtype;
    for (int i = 0; i < layout->rank; i++)
        hash = hash * 31 + (uint64_t)layout->shape[i];
    struct kept_request *kept = &kept_requests[(hash * 0x9e3779b97f4a7c15 >> 32) % KEPT_REQUESTS];
    bool is_kept = kept->dtype == dtype && kept->layout.rank == layout->rank;
    for (int i = 0; is_kept && i < layout->rank; i++)
        is_kept = kept->layout.shape[i] == layout->shape[i] &&
                  kept->layout.strides[i] == layout->strides[i];
    PyObject *request = is_kept ? Py_NewRef(kept->request) : request_for(h, layout, dtype);
    if (!request)
        return NULL;
    if (!is_kept) {
        PyObject *evicted = kept->request;
        *kept = (struct kept_request){*layout, dtype, Py_NewRef(request)};
        Py_XDECREF(evicted);
    }
    PyObject *array = PyObject_Call(h->allocate, request, NULL);
    Py_DECREF(request);
    return array;
}
