/*
 * The base class of operators. Just after a process wakes, its caches are cold, and interpreting
 * the package's general way to a job takes about as long as a small job does. So the commonest
 * calls,
 *
 *     operator(x[, other inputs][, axis], axis=, keepdims=, out=, optional inputs, and any option
 *              that is not a type)
 *
 * on plain arrays are described here. Whatever else comes, every mistake included, goes to
 * the method _call(), so this file decides nothing but speed.
 */
#include "client/python/native/native.h"

struct shortcut {
    PyObject base;
    PyObject *numbers, *dtypes; /* each maps to the other; NULL for no shortcut */
    gred_op op;
};

struct arguments {
    PyObject *inputs[GRED_OUT];      /* by slot */
    PyObject *axis, *keepdims, *out; /* NULL unless given */
    bool has_optional_inputs;
};

static PyObject *ndarray, *generic, *empty, *dtype_name, *no_index;

/* The session's idle connections, and its pending futures, which a job may have to follow. */
static PyObject *idle, *futures;

bool shortcut_prepare(void)
{
    PyObject *numpy = PyImport_ImportModule("numpy");
    bool good = numpy && (ndarray = PyObject_GetAttrString(numpy, "ndarray")) &&
                (generic = PyObject_GetAttrString(numpy, "generic")) &&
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

static bool take_input(int slot, PyObject *value, struct arguments *sorted, const gred_job *job)
{
    sorted->inputs[slot] = value == Py_None ? NULL : value;
    sorted->has_optional_inputs = true;
    return gred_job_role(job, slot) != NULL;
}

static bool take_named_input(PyObject *name, PyObject *value, struct arguments *sorted,
                             const gred_job *job)
{
    for (int slot = 0; slot < GRED_OUT; slot++) {
        const gred_role_info *role = gred_job_role(job, slot);

        if (role && role->is_optional && slot != GRED_TEMPERATURES && is_word(name, role->name))
            return take_input(slot, value, sorted, job);
    }
    return false;
}

static bool is_scalar(PyObject *value)
{
    return PyFloat_Check(value) || PyLong_Check(value) ||
           PyObject_TypeCheck(value, (PyTypeObject *)generic);
}

static bool take_keyword(PyObject *name, PyObject *value, struct arguments *sorted, gred_job *job)
{
    gred_stage stage = gred_op_describe(job->op)->last_stage;
    const gred_option_info *option;

    if (!sorted->axis && is_word(name, "axis"))
        sorted->axis = value;
    else if (is_word(name, "out"))
        sorted->out = value == Py_None ? NULL : value;
    else if (is_word(name, "keepdims") && PyBool_Check(value) && stage != GRED_APPLY)
        sorted->keepdims = value;
    else if (!(option = find_option(name)))
        return take_named_input(name, value, sorted, job);
    else if (option->member == offsetof(gred_job, temperature) && !is_scalar(value))
        return value != Py_None && take_input(GRED_TEMPERATURES, value, sorted, job);
    else
        return option->type != GRED_OPTION_DTYPE && take_option(job, option, value);
    return true;
}

static bool sort_arguments(PyObject *positional, PyObject *keywords, struct arguments *sorted,
                           gred_job *job)
{
    Py_ssize_t count = PyTuple_Size(positional), used = 0;
    PyObject *name, *value;

    for (int slot = 0; slot < GRED_OUT; slot++)
        if (gred_job_role(job, slot) && !gred_job_role(job, slot)->is_optional &&
            !(sorted->inputs[slot] = PyTuple_GetItem(positional, used++)))
            return false;
    if (used < count)
        sorted->axis = PyTuple_GetItem(positional, used++);
    for (Py_ssize_t at = 0; keywords && PyDict_Next(keywords, &at, &name, &value);)
        if (!take_keyword(name, value, sorted, job))
            return false;
    return used == count && !job->follows && (sorted->out || job->beta == 0);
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

static bool add_array(const struct shortcut *shortcut, struct connection *connection,
                      struct job *job, int slot, PyObject *array)
{
    PyObject *dtype =
        (PyObject *)Py_TYPE(array) == ndarray ? PyObject_GetAttr(array, dtype_name) : NULL;
    PyObject *number = dtype ? PyDict_GetItem(shortcut->numbers, dtype) : NULL;

    Py_XDECREF(dtype);
    return number && job_add_array(connection, job, slot, array, number) &&
           (uintptr_t)job->views[slot].buf % (uintptr_t)job->views[slot].itemsize == 0;
}

static PyObject *make_output(const struct shortcut *shortcut, const gred_job *job, bool keepdims)
{
    struct gred_error error;
    gred_tensor out;

    if (gred_default_output(job, GRED_DTYPE_DEFAULT, keepdims, &out, &error))
        return NULL;

    PyObject *number = PyLong_FromLong(out.dtype), *shape = give_numbers(out.shape, out.rank);
    PyObject *dtype = number && shape ? PyDict_GetItem(shortcut->dtypes, number) : NULL;
    PyObject *array = dtype ? PyObject_CallFunctionObjArgs(empty, shape, dtype, NULL) : NULL;

    Py_XDECREF(number);
    Py_XDECREF(shape);
    return array;
}

/* The general way counts groups, converts types and broadcasts temperatures. */
static bool needs_no_help(const gred_job *job)
{
    struct gred_error error;
    gred_tensor out;

    return (!job->labels || job->groups) && (!job->temperatures || job->temperatures->rank) &&
           !gred_default_output(job, GRED_DTYPE_DEFAULT, false, &out, &error);
}

/* Returns the output, or NULL if the call is not for the shortcut. */
static PyObject *describe(const struct shortcut *shortcut, struct connection *connection,
                          struct job *job, const struct arguments *sorted)
{
    if (!take_axis(&job->job, sorted->axis))
        return NULL;
    for (int slot = 0; slot < GRED_OUT; slot++)
        if (sorted->inputs[slot] &&
            !add_array(shortcut, connection, job, slot, sorted->inputs[slot]))
            return NULL;

    /* Python's default for these is the axis -1, which does not exist at rank 0. */
    if (gred_op_describe(shortcut->op)->last_axis && job->job.x->rank == 0)
        return NULL;
    if (sorted->has_optional_inputs && !needs_no_help(&job->job))
        return NULL;

    PyObject *out = sorted->out ? Py_NewRef(sorted->out)
                                : make_output(shortcut, &job->job, sorted->keepdims == Py_True);

    if (out && !add_array(shortcut, connection, job, GRED_OUT, out))
        Py_CLEAR(out);
    return out;
}

/* Returns NULL without an exception if nothing was sent, and _call() should take over. */
static PyObject *try_on(const struct shortcut *shortcut, struct connection *connection,
                        PyObject *positional, PyObject *keywords)
{
    struct job *job = job_new(shortcut->op);
    struct arguments sorted = {0};
    PyObject *out = job && sort_arguments(positional, keywords, &sorted, &job->job)
                        ? describe(shortcut, connection, job, &sorted)
                        : NULL;

    if (!out) {
        job_free(job);
        if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_Exception))
            PyErr_Clear();
        return NULL;
    }

    bool scalar = !sorted.out && job->job.out->rank == 0;
    gred_status status = run_job(connection, job, NULL);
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
    Py_ssize_t count = shortcut->numbers && idle && !PyDict_Size(futures) ? PyList_Size(idle) : 0;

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
    PyObject *numbers, *dtypes;

    if (!PyArg_ParseTuple(arguments, "iO!O!", &shortcut->op, &PyDict_Type, &numbers, &PyDict_Type,
                          &dtypes))
        return NULL;

    const struct gred_operator *op = gred_operator(shortcut->op);

    /* With k, q or edges, arguments and results are not the library's. Operators are never freed.
     */
    if (op && !(op->info.option_groups & GRED_TAKES_K) && !op->operands[GRED_LEVELS]) {
        shortcut->numbers = Py_NewRef(numbers);
        shortcut->dtypes = Py_NewRef(dtypes);
    }
    return Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {{"_enable_shortcut", shortcut_enable, METH_VARARGS, NULL}, {0}};

PyType_Spec shortcut_spec = {
    .name = "gpureduce._native.Shortcut",
    .basicsize = sizeof(struct shortcut),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .slots = (PyType_Slot[]){{Py_tp_call, shortcut_call}, {Py_tp_methods, methods}, {0}},
};
