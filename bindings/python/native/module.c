/* dioid._native: the type Host, and the library's constants. */
#include "host.h"
#include "operations.h"

#include <dioid/dioid.h>

/* Slots hold functions as void *, which POSIX allows and ISO C does not. */
__extension__ static PyType_Slot host_slots[] = {{Py_tp_new, (void *)new_host},
                                                 {Py_tp_dealloc, (void *)free_host},
                                                 {Py_tp_methods, host_methods},
                                                 {0}};

static PyType_Spec host_spec = {"dioid._native.Host", sizeof(host), 0, Py_TPFLAGS_DEFAULT,
                                host_slots};

/* A tuple of name(0), name(1), ..., up to the first NULL. */
static PyObject *names(const char *(*name)(int32_t)) {
    int32_t count = 0;
    while (name(count))
        count++;
    PyObject *tuple = PyTuple_New(count);
    for (int32_t i = 0; tuple && i < count; i++) {
        PyObject *text = PyUnicode_FromString(name(i));
        if (!text || PyTuple_SetItem(tuple, i, text) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

/* Takes the reference to `value`, which may be NULL after an error. */
static bool add(PyObject *module, const char *name, PyObject *value) {
    const bool added = PyModule_AddObjectRef(module, name, value) == 0;
    Py_DecRef(value);
    return added;
}

/* A bad DIOID_ISA or DIOID_NUM_THREADS fails the import. */
static bool check_environment(void) {
    dioid_context *probe = NULL;
    const bool valid = dioid_context_create(&probe) == DIOID_OK;
    dioid_context_destroy(probe);
    if (!valid)
        PyErr_Format(PyExc_ValueError, "%s", dioid_last_error(NULL));
    return valid;
}

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "dioid._native", .m_size = -1};

PyMODINIT_FUNC PyInit__native(void) {
    PyObject *module = check_environment() ? PyModule_Create(&definition) : NULL;
    if (module && add(module, "Host", PyType_FromSpec(&host_spec)) &&
        add(module, "VERSION", PyUnicode_FromString(dioid_version())) &&
        add(module, "DEPENDENCIES", PyUnicode_FromString(dioid_dependencies())) &&
        add(module, "ISAS", names(dioid_available_isa)) &&
        add(module, "SEMIRINGS", names(dioid_semiring_name)) &&
        add(module, "OPERATORS", names(dioid_operator_name)) &&
        add(module, "NEW", Py_NewRef(Py_True)) &&
        add(module, "MAX_THREADS", PyLong_FromLong(DIOID_MAX_THREADS)) &&
        add(module, "ACCUMULATE", PyLong_FromLong(DIOID_ACCUMULATE)) &&
        add(module, "EXCLUSIVE", PyLong_FromLong(DIOID_EXCLUSIVE)) &&
        add(module, "REVERSE", PyLong_FromLong(DIOID_REVERSE)) &&
        add(module, "COMPLETE", PyLong_FromLong(DIOID_COMPLETE)) &&
        add(module, "CHAIN", PyLong_FromLong(DIOID_CHAIN)) &&
        add(module, "BINARY_TREE", PyLong_FromLong(DIOID_BINARY_TREE)) &&
        add(module, "DEPENDENCY_TREE", PyLong_FromLong(DIOID_DEPENDENCY_TREE)) &&
        add(module, "DEPENDENCY_FOREST", PyLong_FromLong(DIOID_DEPENDENCY_FOREST)) &&
        add(module, "CTC", PyLong_FromLong(DIOID_CTC)) &&
        add(module, "LATTICE", PyLong_FromLong(DIOID_LATTICE)) &&
        add(module, "FRAME_GRAPH", PyLong_FromLong(DIOID_FRAME_GRAPH)) &&
        add(module, "SPANNING_TREE", PyLong_FromLong(DIOID_SPANNING_TREE)) &&
        add(module, "SPANNING_FOREST", PyLong_FromLong(DIOID_SPANNING_FOREST)) &&
        add(module, "SIBLING_TREE", PyLong_FromLong(DIOID_SIBLING_TREE)) &&
        add(module, "SIBLING_FOREST", PyLong_FromLong(DIOID_SIBLING_FOREST)) &&
        add(module, "SEMI_MARKOV", PyLong_FromLong(DIOID_SEMI_MARKOV)) &&
        add(module, "SEMI_MARKOV_BY_LENGTH", PyLong_FromLong(DIOID_SEMI_MARKOV_BY_LENGTH)) &&
        add(module, "FROM_END", PyLong_FromLong(DIOID_FROM_END)) &&
        add(module, "OVERWROTE", PyLong_FromLong(DIOID_OVERWROTE)) &&
        add(module, "SEVERAL_SOURCES", PyLong_FromLong(DIOID_SEVERAL_SOURCES)) &&
        add(module, "SMALLEST", PyLong_FromLong(DIOID_SMALLEST)))
        return module;
    Py_DecRef(module);
    return NULL;
}
