#include "elementwise.h"

#include <dioid/elementwise.h>

/* The address of the first byte, or with `end`, the address past the last. */
static uintptr_t bound(const dioid_tensor *t, bool end) {
    uintptr_t elements = end;
    for (int i = 0; i < t->rank; i++) {
        if (t->shape[i] > 1 && (t->strides[i] > 0) == end)
            elements += (uintptr_t)(t->shape[i] - 1) * (uintptr_t)t->strides[i];
    }
    return (uintptr_t)t->data + elements * (uintptr_t)dioid_dtype_size(t->dtype);
}

/* Whether the spans of two views meet, unless they are the same view. Either may be NULL. */
static bool may_collide(const dioid_tensor *a, const dioid_tensor *b) {
    if (!a || !b || bound(a, true) <= bound(b, false) || bound(b, true) <= bound(a, false))
        return false;
    bool same = a->data == b->data && a->dtype == b->dtype && a->rank == b->rank;
    for (int i = 0; same && i < a->rank; i++)
        same = a->shape[i] == b->shape[i] && a->strides[i] == b->strides[i];
    return !same;
}

PyObject *call_apply(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    call c;
    if (!begin_call(&c, self, "irrwi", args, count))
        return NULL;
    const dioid_operator op = c.number[0];
    const dioid_tensor *a = c.tensor[1], *b = c.tensor[2], *out = c.tensor[3];
    const uint32_t flags = (uint32_t)c.number[4];
    dioid_status status;
    if (may_collide(out, a) || may_collide(out, b))
        status = DIOID_ERROR_OVERLAP;
    else if (dioid_operator_arity(op) == 1)
        status = dioid_unary(NULL, op, a, out, flags);
    else if (dioid_operator_compares(op))
        status = dioid_compare(NULL, op, a, b, out, flags);
    else
        status = dioid_binary(NULL, op, a, b, out, flags);
    /* The caller then computes into a temporary, and refuses only an `out` that overlaps itself. */
    c.result = status != DIOID_ERROR_OVERLAP;
    return end_call(&c, c.result ? status : DIOID_OK);
}

/* What a function from shortcut() needs. It is kept as the state of a module, since a built-in
 * function can only be pickled if it belongs to one. It lives as long as the process. */
typedef struct shortcut {
    PyMethodDef method;
    PyObject *given; /* shortcut()'s arguments, which own method's strings and the next three */
    PyObject *op, *array_type, *general;
    PyObject *host, *out_name, *accumulate_name;
    Py_ssize_t arity;
} shortcut;

_Static_assert(DIOID_ACCUMULATE == 1, "True is that flag");

/* Fills `parsed` with the arguments of apply(), if the call has plain arrays and an `out`. */
static bool parse(const shortcut *s, PyObject *args, PyObject *keywords, PyObject **parsed) {
    const Py_ssize_t count = PyTuple_Size(args), named = keywords ? PyDict_Size(keywords) : 0;
    const bool names_out = count == s->arity;
    if (names_out ? named == 0 : count != s->arity + 1)
        return false;
    parsed[0] = s->op;
    parsed[1] = PyTuple_GetItem(args, 0);
    parsed[2] = s->arity == 2 ? PyTuple_GetItem(args, 1) : Py_None;
    parsed[3] = names_out ? PyDict_GetItem(keywords, s->out_name) : PyTuple_GetItem(args, s->arity);
    parsed[4] = named > names_out ? PyDict_GetItem(keywords, s->accumulate_name) : Py_False;
    const PyTypeObject *type = (PyTypeObject *)s->array_type;
    return named <= names_out + 1 && (parsed[4] == Py_False || parsed[4] == Py_True) && parsed[3] &&
           Py_TYPE(parsed[3]) == type && Py_TYPE(parsed[1]) == type &&
           Py_TYPE(parsed[s->arity]) == type;
}

static PyObject *call_shortcut(PyObject *module, PyObject *args, PyObject *keywords) {
    const shortcut *s = PyModule_GetState(module);
    PyObject *parsed[5];
    if (parse(s, args, keywords, parsed)) {
        PyObject *applied = call_apply(s->host, parsed, 5);
        const bool done = applied && PyObject_IsTrue(applied);
        Py_DecRef(applied);
        if (done)
            return Py_NewRef(parsed[3]);
        PyErr_Clear(); /* `general` converts the arguments, or raises the error again */
    }
    return PyObject_Call(s->general, args, keywords);
}

PyObject *new_shortcut(PyObject *self, PyObject *args) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "dioid",
                                     .m_size = sizeof(shortcut)};
    shortcut s = {{NULL, (PyCFunction)(void (*)(void))call_shortcut, METH_VARARGS | METH_KEYWORDS}};
    if (!PyArg_ParseTuple(args, "O!OOss", &PyLong_Type, &s.op, &s.array_type, &s.general,
                          &s.method.ml_name, &s.method.ml_doc))
        return NULL;
    s.arity = dioid_operator_arity((dioid_operator)PyLong_AsLong(s.op));
    s.out_name = PyUnicode_InternFromString("out");
    s.accumulate_name = PyUnicode_InternFromString("accumulate");
    PyObject *module = s.out_name && s.accumulate_name ? PyModule_Create(&definition) : NULL;
    if (!module)
        return NULL;
    s.given = Py_NewRef(args);
    s.host = Py_NewRef(self);
    shortcut *kept = PyModule_GetState(module);
    *kept = s;
    return PyCFunction_NewEx(&kept->method, module, PyModule_GetNameObject(module));
}
