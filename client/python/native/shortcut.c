/*
 * The base class of operators. Just after a process wakes, its caches are cold, and interpreting
 * the package's general way to a job takes about as long as a small job does. So the commonest
 * calls,
 *
 *     operator(x[, dy][, axis], axis=, keepdims=, out=, and any option that is not a type)
 *
 * on plain arrays are described here. Whatever else comes, every mistake included, goes to
 * the method _call(), so this file decides nothing but speed.
 */
#include "client/python/native/native.h"

struct shortcut {
    PyObject base;
    PyObject *types; /* dtype: (its number, the dtype of its result); NULL for no shortcut */
    int op, inputs, reduces;
};

struct arguments {
    PyObject *x, *dy, *axis, *keepdims, *out; /* NULL unless given */
};

static PyObject *ndarray, *empty, *dtype_name, *no_index;

/* The session's idle connections, and its pending futures, which a job may have to follow. */
static PyObject *idle, *futures;

bool shortcut_prepare(void)
{
    PyObject *numpy = PyImport_ImportModule("numpy");
    bool good = numpy && (ndarray = PyObject_GetAttrString(numpy, "ndarray")) &&
                (empty = PyObject_GetAttrString(numpy, "empty")) &&
                (dtype_name = PyUnicode_InternFromString("dtype")) && (no_index = PyTuple_New(0));

    Py_XDECREF(numpy);
    return good;
}

PyObject *shortcut_use(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *list, *dictionary, *old_list = idle, *old_dictionary = futures;

    if (!PyArg_ParseTuple(arguments, "O!O!", &PyList_Type, &list, &PyDict_Type, &dictionary))
        return NULL;
    idle = Py_NewRef(list);
    futures = Py_NewRef(dictionary);
    Py_XDECREF(old_list);
    Py_XDECREF(old_dictionary);
    return Py_NewRef(Py_None);
}

static bool sort_arguments(const struct shortcut *shortcut, PyObject *positional,
                           PyObject *keywords, struct arguments *sorted, gred_job *job)
{
    Py_ssize_t count = PyTuple_Size(positional);
    PyObject *name, *value;

    if (count != shortcut->inputs && count != shortcut->inputs + 1)
        return false;
    sorted->x = PyTuple_GetItem(positional, 0);
    sorted->dy = shortcut->inputs == 2 ? PyTuple_GetItem(positional, 1) : NULL;
    sorted->axis = count > shortcut->inputs ? PyTuple_GetItem(positional, count - 1) : NULL;
    for (Py_ssize_t at = 0; keywords && PyDict_Next(keywords, &at, &name, &value);) {
        if (!sorted->axis && is_word(name, "axis"))
            sorted->axis = value;
        else if (is_word(name, "out"))
            sorted->out = value == Py_None ? NULL : value;
        else if (shortcut->reduces && is_word(name, "keepdims") && PyBool_Check(value))
            sorted->keepdims = value;
        else if (is_word(name, "accumulate") || is_word(name, "state_source") ||
                 !take_option(job, name, value))
            return false;
    }
    return !job->follows && (sorted->out || job->beta == 0);
}

static bool take_axis(gred_job *job, PyObject *axis)
{
    if (!axis || !PyLong_CheckExact(axis))
        return !axis || take_axes(job, axis);

    long number = PyLong_AsLong(axis);

    job->axis_count = 1;
    job->axes[0] = (int32_t)number;
    return job->axes[0] == number && !PyErr_Occurred();
}

/* Returns the dtype of a result of this array, which `types` keeps alive; or NULL. */
static PyObject *add_array(const struct shortcut *shortcut, struct connection *connection,
                           struct job *job, enum role role, PyObject *array)
{
    PyObject *dtype =
        (PyObject *)Py_TYPE(array) == ndarray ? PyObject_GetAttr(array, dtype_name) : NULL;
    PyObject *row = dtype ? PyObject_GetItem(shortcut->types, dtype) : NULL;
    bool good = row && job_add_array(connection, job, role, array, PyTuple_GetItem(row, 0)) &&
                (uintptr_t)job->views[role].buf % (uintptr_t)job->views[role].itemsize == 0;
    PyObject *result = good ? PyTuple_GetItem(row, 1) : NULL;

    Py_XDECREF(row);
    Py_XDECREF(dtype);
    return result;
}

static PyObject *make_output(const struct shortcut *shortcut, const gred_job *job, bool keepdims,
                             PyObject *dtype)
{
    const gred_tensor *x = job->x;
    int64_t extents[GRED_MAX_RANK];
    int rank = 0;

    if (x->rank > GRED_MAX_RANK || job->axis_count > GRED_MAX_RANK)
        return NULL;
    for (int axis = 0; axis < x->rank; axis++) {
        bool named = job->axis_count < 0;

        for (int i = 0; i < job->axis_count; i++)
            named |= job->axes[i] == axis || job->axes[i] == axis - x->rank;
        if (!named || !shortcut->reduces)
            extents[rank++] = x->shape[axis];
        else if (keepdims)
            extents[rank++] = 1;
    }

    PyObject *shape = give_numbers(extents, rank);
    PyObject *array = shape ? PyObject_CallFunctionObjArgs(empty, shape, dtype, NULL) : NULL;

    Py_XDECREF(shape);
    return array;
}

/* Returns the output, or NULL if the call is not for the shortcut. */
static PyObject *describe(const struct shortcut *shortcut, struct connection *connection,
                          struct job *job, const struct arguments *sorted)
{
    PyObject *dtype;

    if (!take_axis(&job->job, sorted->axis) ||
        !(dtype = add_array(shortcut, connection, job, ROLE_X, sorted->x)) ||
        (sorted->dy && !add_array(shortcut, connection, job, ROLE_DY, sorted->dy)))
        return NULL;

    /* The last axis, which is the default here, does not exist at rank 0. */
    if (!shortcut->reduces && job->job.x->rank == 0)
        return NULL;

    PyObject *out = sorted->out
                        ? Py_NewRef(sorted->out)
                        : make_output(shortcut, &job->job, sorted->keepdims == Py_True, dtype);

    if (out && !add_array(shortcut, connection, job, ROLE_OUT, out))
        Py_CLEAR(out);
    return out;
}

/* Returns NULL without an exception if nothing was sent, and _call() should take over. */
static PyObject *try_on(const struct shortcut *shortcut, struct connection *connection,
                        PyObject *positional, PyObject *keywords)
{
    struct job *job = job_new((gred_op)shortcut->op);
    struct arguments sorted = {0};
    PyObject *out = job && sort_arguments(shortcut, positional, keywords, &sorted, &job->job)
                        ? describe(shortcut, connection, job, &sorted)
                        : NULL;

    if (!out) {
        job_free(job);
        if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_Exception))
            PyErr_Clear();
        return NULL;
    }

    bool scalar = !sorted.out && job->job.out->rank == 0;
    gred_status status = run_job(connection, job);
    PyObject *result = status ? NULL : scalar ? PyObject_GetItem(out, no_index) : Py_NewRef(out);

    if (status == GRED_ERR_CONNECT)
        PyErr_Clear();
    Py_DECREF(out);
    return result;
}

/* Borrows a connection as Session.run() does. */
static PyObject *try_shortcut(const struct shortcut *shortcut, PyObject *positional,
                              PyObject *keywords)
{
    Py_ssize_t count = shortcut->types && idle && !PyDict_Size(futures) ? PyList_Size(idle) : 0;

    if (!count || !Py_IS_TYPE(PyList_GetItem(idle, count - 1), connection_type))
        return NULL;

    PyObject *pool = Py_NewRef(idle), *connection = Py_NewRef(PyList_GetItem(pool, count - 1));
    PyObject *result = NULL;

    if (PyList_SetSlice(pool, count - 1, count, NULL) == 0) {
        result = try_on(shortcut, (struct connection *)connection, positional, keywords);
        if (PyList_Append(pool, connection) < 0)
            Py_CLEAR(result);
    }
    Py_DECREF(connection);
    Py_DECREF(pool);
    return result;
}

static PyObject *shortcut_call(PyObject *self, PyObject *positional, PyObject *keywords)
{
    PyObject *result = try_shortcut((struct shortcut *)self, positional, keywords);

    if (result || PyErr_Occurred())
        return result;

    PyObject *general = PyObject_GetAttrString(self, "_call");

    result = general ? PyObject_Call(general, positional, keywords) : NULL;
    Py_XDECREF(general);
    return result;
}

static PyObject *shortcut_enable(PyObject *self, PyObject *arguments)
{
    struct shortcut *shortcut = (struct shortcut *)self;
    PyObject *types;
    int has_dy;

    if (!PyArg_ParseTuple(arguments, "ippO!", &shortcut->op, &has_dy, &shortcut->reduces,
                          &PyDict_Type, &types))
        return NULL;
    shortcut->inputs = 1 + has_dy;
    shortcut->types = Py_NewRef(types); /* operators last as long as the process */
    return Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {{"_enable_shortcut", shortcut_enable, METH_VARARGS, NULL}, {0}};

PyType_Spec shortcut_spec = {
    .name = "gpureduce._native.Shortcut",
    .basicsize = sizeof(struct shortcut),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .slots = (PyType_Slot[]){{Py_tp_call, shortcut_call}, {Py_tp_methods, methods}, {0}},
};
