#include "client/python/native/native.h"

PyTypeObject *connection_type, *buffer_type;

PyObject *error_from(gred_status status, const char *message)
{
    if (status == GRED_OK)
        return Py_NewRef(Py_None);

    PyObject *errors = PyImport_ImportModule("gpureduce._errors");
    PyObject *error =
        errors ? PyObject_CallMethod(errors, "error_for", "zy", gred_status_name(status), message)
               : NULL;

    Py_XDECREF(errors);
    return error;
}

PyObject *raise_status(gred_status status, const char *message)
{
    PyObject *error = error_from(status, message);

    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    return NULL;
}

void free_object(PyObject *object)
{
    PyObject *type = (PyObject *)Py_TYPE(object);

    PyObject_Free(object);
    Py_DECREF(type);
}

static PyObject *span(PyObject *Py_UNUSED(module), PyObject *description)
{
    gred_tensor tensor;

    return take_geometry(description, &tensor) ? PyLong_FromLongLong(gred_tensor_bytes(&tensor))
                                               : NULL;
}

static const char *operator_name(int number)
{
    return gred_op_name((gred_op)number);
}

static const char *type_name(int number)
{
    return gred_dtype_name((gred_dtype)number);
}

/* A dictionary from names to numbers, which the library counts from 1 without gaps. */
static bool add_vocabulary(PyObject *module, const char *title, const char *(*name_of)(int))
{
    PyObject *numbers = PyDict_New();
    bool good = numbers != NULL;

    for (int i = 1; good && name_of(i); i++) {
        PyObject *number = PyLong_FromLong(i);

        good = number && PyDict_SetItemString(numbers, name_of(i), number) == 0;
        Py_XDECREF(number);
    }
    good = good && PyModule_AddObjectRef(module, title, numbers) == 0;
    Py_XDECREF(numbers);
    return good;
}

/* The type is never freed. */
static PyTypeObject *add_type(PyObject *module, PyType_Spec *spec)
{
    PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(spec);

    return type && PyModule_AddType(module, type) == 0 ? type : NULL;
}

static PyMethodDef functions[] = {
    {"after_fork", after_fork, METH_NOARGS, NULL},
    {"inspect_dlpack", inspect_dlpack, METH_O, NULL},
    {"region_of", region_of, METH_O, NULL},
    {"shortcut_use", shortcut_use, METH_VARARGS, NULL},
    {"span", span, METH_O, NULL},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "gpureduce._native", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
    PyObject *module = PyModule_Create(&definition);

    if (module && (connection_type = add_type(module, &connection_spec)) &&
        add_type(module, &shortcut_spec) && shortcut_prepare() && add_type(module, &region_spec) &&
        (buffer_type = add_type(module, &buffer_spec)) &&
        add_vocabulary(module, "OPERATORS", operator_name) &&
        add_vocabulary(module, "TYPES", type_name) &&
        PyModule_AddIntConstant(module, "MAX_K", GRED_MAX_K) == 0 &&
        PyModule_AddStringConstant(module, "VERSION", gred_version()) == 0)
        return module;
    Py_XDECREF(module);
    return NULL;
}
