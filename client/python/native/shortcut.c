/*
 * The base class of operators. Just after a process wakes, its caches are cold, and interpreting
 * the package's general way to a job takes about as long as a small job does. So the commonest
 * calls,
 *
 *     operator(x[, other inputs][, k][, axis], axis=, keepdims=, out=, optional inputs, and any
 *              option, with a type given as a NumPy dtype)
 *
 * are described here, if the operands are plain arrays. The inputs that an operator needs may also
 * be resident or published. Whatever else comes, every mistake included, goes to the method
 * _call(), so this file decides nothing but speed.
 */
#include "client/python/native/native.h"

struct shortcut {
    PyObject base;
    PyObject *numbers, *dtypes; /* each maps to the other; NULL for no shortcut */
    PyObject *tensor_type;
    gred_op op;
};

struct arguments {
    PyObject *inputs[GRED_OUT];      /* by slot */
    PyObject *axis, *keepdims, *out; /* NULL unless given */
    bool has_optional_inputs, has_tensors;
};

static PyObject *ndarray, *generic, *empty, *dtype_name, *operand_name, *no_index;

/*
 * The session's idle connections; a list with its common one, once it has that; and its pending
 * futures, which a job may have to follow.
 */
static PyObject *idle, *common, *futures;

/* The pending futures of jobs that run in this process. */
static PyObject *local_futures;

bool shortcut_prepare(void)
{
    PyObject *numpy = PyImport_ImportModule("numpy");
    bool good = numpy && (ndarray = PyObject_GetAttrString(numpy, "ndarray")) &&
                (generic = PyObject_GetAttrString(numpy, "generic")) &&
                (empty = PyObject_GetAttrString(numpy, "empty")) &&
                (dtype_name = PyUnicode_InternFromString("dtype")) &&
                (operand_name = PyUnicode_InternFromString("_operand")) &&
                (no_index = PyTuple_New(0));

    Py_XDECREF(numpy);
    return good;
}

PyObject *shortcut_use(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *given[3], *old[3] = {idle, common, futures};

    if (!PyArg_ParseTuple(arguments, "O!O!O!", &PyList_Type, &given[0], &PyList_Type, &given[1],
                          &PyDict_Type, &given[2]))
        return NULL;
    idle = Py_NewRef(given[0]);
    common = Py_NewRef(given[1]);
    futures = Py_NewRef(given[2]);
    for (int i = 0; i < 3; i++)
        Py_XDECREF(old[i]);
    return Py_NewRef(Py_None);
}

PyObject *shortcut_await(PyObject *Py_UNUSED(module), PyObject *pending)
{
    Py_XDECREF(local_futures);
    local_futures = Py_NewRef(pending);
    return Py_NewRef(Py_None);
}

/* These operators take k after their inputs, and give indices too. */
static bool takes_k(gred_op op)
{
    return gred_op_describe(op)->option_groups & GRED_TAKES_K;
}

/* The general way will make the mistake known. Ctrl-C is none. */
static void give_way(struct job *job)
{
    job_free(job);
    if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_Exception))
        PyErr_Clear();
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

/* The general way also knows names of types, and converts that of integer weights. */
static bool take_type_option(const struct shortcut *shortcut, const gred_option_info *option,
                             PyObject *dtype, struct job *job)
{
    PyObject *number = PyDict_GetItem(shortcut->numbers, dtype);

    return number && option->member != offsetof(gred_job, state_weights) &&
           take_option(job, option, number);
}

static bool take_keyword(const struct shortcut *shortcut, PyObject *name, PyObject *value,
                         struct arguments *sorted, struct job *whole)
{
    const gred_job *job = &whole->job;
    gred_stage stage = gred_op_describe(job->op)->last_stage;
    const gred_option_info *option;

    if (!sorted->axis && is_word(name, "axis") && stage != GRED_MATCH)
        sorted->axis = value;
    else if (is_word(name, "out"))
        sorted->out = value == Py_None ? NULL : value;
    else if (is_word(name, "keepdims") && PyBool_Check(value) && stage != GRED_APPLY &&
             stage != GRED_MATCH)
        sorted->keepdims = value;
    else if (!(option = find_option(name)))
        return take_named_input(name, value, sorted, job);
    else if (option->member == offsetof(gred_job, temperature) && !is_scalar(value))
        return value != Py_None && take_input(GRED_TEMPERATURES, value, sorted, job);
    else if (option->type == GRED_OPTION_DTYPE)
        return take_type_option(shortcut, option, value, whole);
    else
        return take_option(whole, option, value);
    return true;
}

static bool take_k(PyObject *value, PyObject *keywords, gred_job *job)
{
    long k = PyLong_AsLong(value);

    job->k = (int32_t)k;
    return k > 0 && k <= GRED_MAX_K && !(keywords && PyDict_GetItemString(keywords, "k"));
}

static bool sort_arguments(const struct shortcut *shortcut, PyObject *positional,
                           PyObject *keywords, struct arguments *sorted, struct job *whole)
{
    gred_job *job = &whole->job;
    Py_ssize_t count = PyTuple_Size(positional), used = 0;
    PyObject *name, *value;

    for (int slot = 0; slot < GRED_OUT; slot++) {
        if (!gred_job_role(job, slot) || gred_job_role(job, slot)->is_optional)
            continue;
        if (used == count)
            return false;
        sorted->inputs[slot] = PyTuple_GetItem(positional, used++);
        sorted->has_tensors |= (PyObject *)Py_TYPE(sorted->inputs[slot]) == shortcut->tensor_type;
    }
    if (used < count && takes_k(job->op) &&
        !take_k(PyTuple_GetItem(positional, used++), keywords, job))
        return false;
    if (used < count && gred_op_describe(job->op)->last_stage != GRED_MATCH)
        sorted->axis = PyTuple_GetItem(positional, used++);
    for (Py_ssize_t at = 0; keywords && PyDict_Next(keywords, &at, &name, &value);)
        if (!take_keyword(shortcut, name, value, sorted, whole))
            return false;
    return used == count && !job->follows && (sorted->out || job->beta == 0) &&
           (job->k || !takes_k(job->op));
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

static bool add_array(const struct shortcut *shortcut, struct job *job, int slot, PyObject *array)
{
    PyObject *dtype =
        (PyObject *)Py_TYPE(array) == ndarray ? PyObject_GetAttr(array, dtype_name) : NULL;
    PyObject *number = dtype ? PyDict_GetItem(shortcut->numbers, dtype) : NULL;

    Py_XDECREF(dtype);
    return number && job_add_array(job, slot, array, number) &&
           (uintptr_t)job->views[slot].buf % (uintptr_t)job->views[slot].itemsize == 0;
}

static bool add_input(const struct shortcut *shortcut, struct connection *connection,
                      struct job *job, int slot, PyObject *input)
{
    if ((PyObject *)Py_TYPE(input) != shortcut->tensor_type ||
        gred_job_role(&job->job, slot)->is_optional)
        return add_array(shortcut, job, slot, input);

    PyObject *description = PyObject_CallMethodObjArgs(input, operand_name, NULL);
    bool added = description && Py_IS_TYPE(PyTuple_GetItem(description, 0), buffer_type) &&
                 job_add_placed(connection, job, slot, description);

    Py_XDECREF(description);
    return added;
}

/* Adds `given`, or else a new array like `form`. Returns that output. */
static PyObject *add_output(const struct shortcut *shortcut, struct job *job, int slot,
                            PyObject *given, const gred_tensor *form)
{
    PyObject *array = Py_XNewRef(given);

    if (!given) {
        PyObject *number = PyLong_FromLong(form->dtype);
        PyObject *shape = give_numbers(form->shape, form->rank);
        PyObject *dtype = number && shape ? PyDict_GetItem(shortcut->dtypes, number) : NULL;

        array = dtype ? PyObject_CallFunctionObjArgs(empty, shape, dtype, NULL) : NULL;
        Py_XDECREF(number);
        Py_XDECREF(shape);
    }
    if (array && !add_array(shortcut, job, slot, array))
        Py_CLEAR(array);
    return array;
}

/* Returns the output, or it and the indices. */
static PyObject *add_outputs(const struct shortcut *shortcut, struct job *job,
                             const struct arguments *sorted)
{
    struct gred_error unused;
    gred_tensor form;

    if ((!sorted->out || job->job.k) &&
        gred_default_output(&job->job, GRED_DTYPE_DEFAULT, sorted->keepdims == Py_True, &form,
                            &unused))
        return NULL;

    PyObject *out = add_output(shortcut, job, GRED_OUT, sorted->out, &form);

    if (!out || !job->job.k)
        return out;
    form.dtype = GRED_I64;

    PyObject *indices = add_output(shortcut, job, GRED_INDICES, NULL, &form);
    PyObject *both = indices ? PyTuple_Pack(2, out, indices) : NULL;

    Py_DECREF(out);
    Py_XDECREF(indices);
    return both;
}

/* The general way counts groups, converts types and broadcasts temperatures. */
static bool needs_no_help(const gred_job *job)
{
    struct gred_error error;
    gred_tensor out;

    return (!job->labels || job->groups) && (!job->temperatures || job->temperatures->rank) &&
           !gred_default_output(job, GRED_DTYPE_DEFAULT, false, &out, &error);
}

/* Returns the outputs, or NULL if the call is not for the shortcut. */
static PyObject *describe(const struct shortcut *shortcut, struct connection *connection,
                          struct job *job, const struct arguments *sorted)
{
    if (!take_axis(&job->job, sorted->axis))
        return NULL;
    for (int slot = 0; slot < GRED_OUT; slot++)
        if (sorted->inputs[slot] &&
            !add_input(shortcut, connection, job, slot, sorted->inputs[slot]))
            return NULL;

    /* Python's default for these is the axis -1, which does not exist at rank 0. */
    if (gred_op_describe(shortcut->op)->last_axis && job->job.x->rank == 0)
        return NULL;
    if (sorted->has_optional_inputs && !needs_no_help(&job->job))
        return NULL;
    return add_outputs(shortcut, job, sorted);
}

/* Tells the tensors among the inputs which version of a published one the job has read. */
static bool notice_version(const struct shortcut *shortcut, const struct arguments *sorted,
                           const gred_report *report)
{
    for (int slot = 0; slot < GRED_OUT; slot++) {
        PyObject *input = sorted->inputs[slot];

        if (!input || (PyObject *)Py_TYPE(input) != shortcut->tensor_type)
            continue;

        PyObject *none =
            PyObject_CallMethod(input, "_notice", "KK", (unsigned long long)report->version,
                                (unsigned long long)report->series);

        if (!none)
            return false;
        Py_DECREF(none);
    }
    return true;
}

/* The last of a list of connections, or NULL. */
static struct connection *last_of(PyObject *list)
{
    Py_ssize_t count = list ? PyList_Size(list) : 0;
    PyObject *last = count ? PyList_GetItem(list, count - 1) : NULL;

    return last && Py_IS_TYPE(last, connection_type) ? (struct connection *)Py_NewRef(last) : NULL;
}

/* These three take over the job. They fail without an exception if _call() should take over. */
static bool send_on(struct connection *connection, struct job *job, gred_report *report)
{
    bool is_resident = job->is_resident;

    if (!job_share(connection, job)) {
        give_way(job);
        return false;
    }

    gred_status status = run_job(connection, job, report);

    /* After a replacement, the general way describes the job again for the tensor's new shape. */
    if (status == GRED_ERR_CONNECT ||
        (is_resident && (status == GRED_ERR_LOST || status == GRED_ERR_INVALID)))
        PyErr_Clear();
    return !status;
}

static bool send_on_idle(struct job *job, gred_report *report)
{
    struct connection *connection = last_of(idle);

    if (!connection) {
        give_way(job);
        return false;
    }

    PyObject *pool = Py_NewRef(idle);
    bool done = false;

    if (PyList_SetSlice(pool, PyList_Size(pool) - 1, PY_SSIZE_T_MAX, NULL) < 0) {
        give_way(job);
    } else {
        done = send_on(connection, job, report);
        done &= PyList_Append(pool, &connection->base) == 0;
    }
    Py_DECREF(&connection->base);
    Py_DECREF(pool);
    return done;
}

/* Chooses a place as _placement.run() does, and a connection as Session.run() does. */
static bool run_anywhere(struct connection *common_one, struct job *job, gred_report *report)
{
    int ran = place_is_known(job) ? run_locally(job, NULL, report) : -1;

    if (!ran)
        return common_one ? send_on(common_one, job, report) : send_on_idle(job, report);
    job_free(job);
    return ran > 0;
}

static bool are_pending(PyObject *pending)
{
    return pending && PyDict_Size(pending);
}

/* Returns NULL without an exception if _call() should take over. */
static PyObject *try_shortcut(const struct shortcut *shortcut, PyObject *positional,
                              PyObject *keywords, gred_report *report)
{
    struct job *job = shortcut->numbers ? job_new(shortcut->op) : NULL;
    struct arguments sorted = {0};
    bool suits = job && sort_arguments(shortcut, positional, keywords, &sorted, job) &&
                 !are_pending(local_futures);
    struct connection *connection = suits && sorted.has_tensors ? last_of(common) : NULL;
    PyObject *out = NULL, *result = NULL;

    if (suits && (sorted.has_tensors ? connection != NULL : !are_pending(futures)))
        out = describe(shortcut, connection, job, &sorted);

    bool scalar = out && !sorted.out && job->job.out->rank == 0;

    if (!out)
        give_way(job);
    else if (run_anywhere(connection, job, report))
        result = scalar ? PyObject_GetItem(out, no_index) : Py_NewRef(out);
    if (result && report->version && !notice_version(shortcut, &sorted, report))
        Py_CLEAR(result);
    Py_XDECREF((PyObject *)connection);
    Py_XDECREF(out);
    return result;
}

static PyObject *shortcut_call(PyObject *self, PyObject *positional, PyObject *keywords)
{
    gred_report report = {.size = sizeof report};
    PyObject *result = try_shortcut((struct shortcut *)self, positional, keywords, &report);

    if (result || PyErr_Occurred())
        return result;

    PyObject *general = PyObject_GetAttrString(self, "_call");

    result = general ? PyObject_Call(general, positional, keywords) : NULL;
    Py_XDECREF(general);
    return result;
}

/* From (arguments, keywords) to (result, report), or to None if the call is not for the shortcut.
 */
static PyObject *shortcut_with_report(PyObject *self, PyObject *arguments)
{
    gred_report report = {.size = sizeof report};
    PyObject *positional, *keywords;

    if (!PyArg_ParseTuple(arguments, "O!O!", &PyTuple_Type, &positional, &PyDict_Type, &keywords))
        return NULL;

    PyObject *result = try_shortcut((struct shortcut *)self, positional, keywords, &report);

    if (result)
        return Py_BuildValue("NN", result, give_report(&report));
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *shortcut_enable(PyObject *self, PyObject *arguments)
{
    struct shortcut *shortcut = (struct shortcut *)self;
    PyObject *numbers, *dtypes, *tensor_type;

    if (!PyArg_ParseTuple(arguments, "iO!O!O", &shortcut->op, &PyDict_Type, &numbers, &PyDict_Type,
                          &dtypes, &tensor_type))
        return NULL;

    const struct gred_operator *op = gred_operator(shortcut->op);

    /* With q or edges, arguments and results are not the library's. Operators are never freed. */
    if (op && !op->operands[GRED_LEVELS]) {
        shortcut->tensor_type = Py_NewRef(tensor_type);
        shortcut->numbers = Py_NewRef(numbers);
        shortcut->dtypes = Py_NewRef(dtypes);
    }
    return Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {{"_enable_shortcut", shortcut_enable, METH_VARARGS, NULL},
                                {"_shortcut_with_report", shortcut_with_report, METH_VARARGS, NULL},
                                {0}};

PyType_Spec shortcut_spec = {
    .name = "gpureduce._native.Shortcut",
    .basicsize = sizeof(struct shortcut),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .slots = (PyType_Slot[]){{Py_tp_call, shortcut_call}, {Py_tp_methods, methods}, {0}},
};
