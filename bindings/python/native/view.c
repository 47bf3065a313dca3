#include "view.h"

#include "pages.h"

#include <dioid/dlpack.h>

#include <string.h>

bool refuse_rank(const host *h, int rank) {
    return refuse(h, DIOID_ERROR_SHAPE, "an array has %d dimensions, and dioid takes at most %d",
                  rank, DIOID_MAX_RANK);
}

/* An integer type of this size, or 0 if there is none. */
static int32_t dtype_of_size(Py_ssize_t bytes) {
    static const int32_t dtypes[] = {
        [1] = DIOID_U8, [2] = DIOID_U16, [4] = DIOID_I32, [8] = DIOID_I64};
    return bytes <= 8 ? dtypes[bytes] : 0;
}

static bool describe_dlpack(const host *h, const DLTensor *source, bool moved, borrowed *v) {
    dioid_tensor *t = &v->tensor;
    v->type = source->dtype;
    DLTensor seen = *source;
    if (moved && !dioid_dtype_from_dlpack(seen.dtype))
        seen.dtype.code = seen.dtype.bits <= 16 ? kDLUInt : kDLInt;
    const dioid_status status = dioid_tensor_from_dlpack(&seen, t);
    if (status == DIOID_ERROR_SHAPE)
        return refuse_rank(h, source->ndim);
    return status == DIOID_OK ||
           refuse(h, status, "dioid cannot read DLPack's type %d of %d bits on device type %d",
                  source->dtype.code, source->dtype.bits, source->device.device_type);
}

/* 0 for a type that dioid lacks, and for the other byte order. */
static int32_t buffer_dtype(const Py_buffer *b) {
    const char *code = b->format;
    if (code[0] && code[1])
        code += strspn(code, PY_LITTLE_ENDIAN ? "@=<" : "@=>!");
    const bool wide = b->itemsize == 8, narrow = b->itemsize == 4;
    switch (code[0] && !code[1] ? code[0] : 0) {
    case '?': return DIOID_U8;
    case 'e': return DIOID_F16;
    case 'f':
    case 'd': return wide ? DIOID_F64 : narrow ? DIOID_F32 : 0;
    case 'i':
    case 'l':
    case 'q': return wide ? DIOID_I64 : narrow ? DIOID_I32 : 0;
    default: return 0;
    }
}

static bool describe_buffer(const host *h, const Py_buffer *b, bool moved, dioid_tensor *t) {
    if (b->ndim > DIOID_MAX_RANK)
        return refuse_rank(h, b->ndim);
    t->data = b->buf;
    t->rank = b->ndim;
    t->dtype = b->format ? buffer_dtype(b) : DIOID_BF16; /* see get_buffer() */
    /* The format "O" holds Python objects: copying their bytes would miss the reference counts. */
    if (moved && !t->dtype && !strchr(b->format, 'O'))
        t->dtype = dtype_of_size(b->itemsize);
    if (!t->dtype)
        return refuse(h, DIOID_ERROR_DTYPE, "dioid cannot read the format \"%s\"", b->format);
    for (int i = 0; i < b->ndim; i++) {
        t->shape[i] = b->shape[i];
        t->strides[i] = b->strides[i] / b->itemsize;
        if (b->len && b->shape[i] > 1 && b->strides[i] % b->itemsize)
            return refuse(h, DIOID_ERROR_ARGUMENT,
                          "a stride of %zd bytes is not a whole number of elements", b->strides[i]);
    }
    return true;
}

/* Whether a NumPy array holds bfloat16 in this machine's byte order. Packages such as ml_dtypes add
 * that type to NumPy, so it is known by its name. */
static bool holds_bfloat16(PyObject *array) {
    PyObject *dtype = dtype_of(array);
    PyObject *is_native = dtype ? PyObject_GetAttrString(dtype, "isnative") : NULL;
    PyObject *type = is_native == Py_True ? PyObject_GetAttrString(dtype, "type") : NULL;
    PyObject *name = type ? PyObject_GetAttrString(type, "__name__") : NULL;
    const bool holds =
        name && PyUnicode_Check(name) && PyUnicode_CompareWithASCIIString(name, "bfloat16") == 0;
    Py_XDECREF(name);
    Py_XDECREF(type);
    Py_XDECREF(is_native);
    Py_XDECREF(dtype);
    PyErr_Clear();
    return holds;
}

/* The buffer protocol has no format for bfloat16, but NumPy lends the memory if none is asked for.
 */
static bool get_buffer(PyObject *array, bool writable, Py_buffer *b) {
    const int flags = writable ? PyBUF_STRIDED : PyBUF_STRIDED_RO;
    if (PyObject_GetBuffer(array, b, flags | PyBUF_FORMAT) == 0)
        return true;
    if (!PyErr_ExceptionMatches(PyExc_ValueError))
        return false;
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    const bool is_bfloat16 = holds_bfloat16(array);
    PyErr_Restore(type, error, traceback);
    if (!is_bfloat16)
        return false;
    PyErr_Clear();
    return PyObject_GetBuffer(array, b, flags) == 0;
}

int64_t dense_count(const dioid_tensor *t) {
    int64_t count = 1, span = 1;
    for (int i = 0; i < t->rank; i++) {
        if (__builtin_mul_overflow(count, t->shape[i], &count) || t->strides[i] < 0)
            return -1;
        span += (t->shape[i] - 1) * t->strides[i];
    }
    return count == 0 || span == count ? count : -1;
}

bool open_view(const host *h, PyObject *array, bool writable, bool moved, borrowed *v) {
    bool described;
    v->owner = v->buffer.obj = NULL;
    v->type = (DLDataType){0};
    if (!h->to_dlpack) {
        described = get_buffer(array, writable, &v->buffer) &&
                    describe_buffer(h, &v->buffer, moved, &v->tensor);
    } else if (h->describe) {
        DLTensor source;
        v->owner = Py_NewRef(array);
        described = h->describe(array, &source) == 0 && describe_dlpack(h, &source, moved, v);
    } else { /* the capsule is borrowed, not consumed: its own destructor lets go of the tensor */
        v->owner = PyObject_CallFunctionObjArgs(h->to_dlpack, array, NULL);
        const DLTensor *source = v->owner ? PyCapsule_GetPointer(v->owner, "dltensor") : NULL;
        described = source && describe_dlpack(h, source, moved, v);
    }
    if (!described)
        close_view(v);
    else if (writable && h->to_dlpack)
        ask_for_huge_pages(&v->tensor);
    return described;
}

bool open_plain_view(const host *h, PyObject *array, bool writable, bool moved, borrowed *v) {
    if (!is_plain_array(h, array, false) || !open_view(h, array, writable, moved, v))
        return false;
    /* Some of PyTorch's wrappers have a shape and no memory. */
    if (v->tensor.data && (v->type.code != kDLComplex || is_plain_array(h, array, true)))
        return true;
    close_view(v);
    return false;
}

void close_view(borrowed *v) {
    if (v->buffer.obj)
        PyBuffer_Release(&v->buffer);
    Py_XDECREF(v->owner);
}
