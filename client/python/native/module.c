#include "client/python/native/native.h"

#include "client/python/native/crew.h"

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

/* From (bins, low, high) to the bytes of the edges. */
static PyObject *equal_bins(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    double low, high;
    int bins;

    if (!PyArg_ParseTuple(arguments, "idd", &bins, &low, &high))
        return NULL;
    if (bins < 1 || bins > GRED_MAX_BINS)
        return PyErr_Format(PyExc_ValueError, "there cannot be %d bins", bins);

    PyObject *edges = PyByteArray_FromStringAndSize(NULL, (bins + 1) * (Py_ssize_t)sizeof(double));

    if (edges)
        gred_equal_bins((double *)(void *)PyByteArray_AsString(edges), bins, low, high);
    return edges;
}

/* Merged states have the bits of one job if each stands for a power of two of at least this. */
static int shortest_piece(const struct gred_operator *op)
{
    return op->pairs ? GRED_PAIR_BLOCK : op->row != GRED_ROW_NONE ? GRED_ROW_CHUNK : 1;
}

/* In the order of the fields of Traits, in _table.py. */
static PyObject *operator_row(int number)
{
    const struct gred_operator *op = gred_operator((gred_op)number);

    return Py_BuildValue("isiiiN", number, op->info.summary, (int)op->info.last_stage,
                         (int)gred_state_dtype(op), shortest_piece(op),
                         PyBool_FromLong(op->info.option_groups & GRED_TAKES_INDEX_OFFSET));
}

static PyObject *type_row(int number)
{
    return PyLong_FromLong(number);
}

static const char *operator_name(int number)
{
    return gred_op_name((gred_op)number);
}

static const char *type_name(int number)
{
    return gred_dtype_name((gred_dtype)number);
}

/* A dictionary by name, of rows that the library numbers from 1 without gaps. */
static PyObject *give_table(const char *(*name_of)(int), PyObject *(*row_of)(int))
{
    PyObject *table = PyDict_New();

    for (int i = 1; table && name_of(i); i++) {
        PyObject *row = row_of(i);

        if (!row || PyDict_SetItemString(table, name_of(i), row) < 0)
            Py_CLEAR(table);
        Py_XDECREF(row);
    }
    return table;
}

/* Takes over `table`, which may be NULL after a failure. */
static bool add_table(PyObject *module, const char *title, PyObject *table)
{
    bool good = PyModule_AddObjectRef(module, title, table) == 0;

    Py_XDECREF(table);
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
    {"default_output", default_output, METH_VARARGS, NULL},
    {"equal_bins", equal_bins, METH_VARARGS, NULL},
    {"inspect_dlpack", inspect_dlpack, METH_O, NULL},
    {"local_allow_auto", local_allow_auto, METH_O, NULL},
    {"local_explain", local_explain, METH_O, NULL},
    {"local_limit", local_limit, METH_O, NULL},
    {"local_run", local_run, METH_VARARGS, NULL},
    {"region_of", region_of, METH_O, NULL},
    {"shortcut_await", shortcut_await, METH_O, NULL},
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
        add_table(module, "OPERATORS", give_table(operator_name, operator_row)) &&
        add_table(module, "TYPES", give_table(type_name, type_row)) &&
        add_table(module, "OPTIONS", give_options()) &&
        PyModule_AddIntConstant(module, "MAX_BINS", GRED_MAX_BINS) == 0 &&
        PyModule_AddIntConstant(module, "MAX_GROUPS", GRED_MAX_GROUPS) == 0 &&
        PyModule_AddIntConstant(module, "MAX_K", GRED_MAX_K) == 0 &&
        PyModule_AddIntConstant(module, "MAX_QUANTILES", GRED_MAX_QUANTILES) == 0 &&
        PyModule_AddIntConstant(module, "MAX_RANK", GRED_MAX_RANK) == 0 &&
        PyModule_AddIntConstant(module, "NUMERICS_VERSION", GRED_NUMERICS_VERSION) == 0 &&
        PyModule_AddIntConstant(module, "MOST_THREADS", MOST_THREADS) == 0 &&
        PyModule_AddStringConstant(module, "VERSION", gred_version()) == 0)
        return module;
    Py_XDECREF(module);
    return NULL;
}
