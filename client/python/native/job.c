/* A new member of gred_job needs a row in the table of roles or in that of options. */
#include "client/python/native/native.h"

static const struct {
    const char *name;
    size_t member;
    bool written;
} roles[ROLES] = {
    [ROLE_X] = {"x", offsetof(gred_job, x), false},
    [ROLE_DY] = {"dy", offsetof(gred_job, dy), false},
    [ROLE_TARGETS] = {"targets", offsetof(gred_job, targets), false},
    [ROLE_OUT] = {"out", offsetof(gred_job, out), true},
    [ROLE_INDICES] = {"indices", offsetof(gred_job, indices), true},
};

struct option {
    const char *name;
    size_t member;
    bool (*take)(const struct option *option, PyObject *value, void *member);
    const char *const *words; /* the values of an enum, in order */
};

static bool take_real(const struct option *Py_UNUSED(option), PyObject *value, void *member)
{
    *(double *)member = PyFloat_AsDouble(value);
    return !PyErr_Occurred();
}

static bool take_integer(const struct option *Py_UNUSED(option), PyObject *value, void *member)
{
    *(int64_t *)member = PyLong_AsLongLong(value);
    return !PyErr_Occurred();
}

static bool take_count(const struct option *option, PyObject *value, void *member)
{
    int64_t count;

    if (!take_integer(option, value, &count))
        return false;
    return (*(int32_t *)member = (int32_t)count) == count ||
           PyErr_Format(PyExc_OverflowError, "%s is out of range", option->name);
}

/* Returns the length of the tuple, or -1. One that is too long is for the library to refuse. */
static int32_t take_numbers(PyObject *tuple, int64_t numbers[GRED_MAX_RANK])
{
    Py_ssize_t count = PyTuple_Size(tuple);

    for (Py_ssize_t i = 0; i < count && i < GRED_MAX_RANK; i++)
        if (!take_integer(NULL, PyTuple_GetItem(tuple, i), &numbers[i]))
            return -1;
    return count < INT32_MAX ? (int32_t)count : INT32_MAX;
}

static bool take_shape(const struct option *option, PyObject *value, void *member)
{
    if (!PyTuple_Check(value) || PyTuple_Size(value) > GRED_MAX_RANK)
        return PyErr_Format(PyExc_TypeError, "%s must be a tuple of at most %d extents",
                            option->name, GRED_MAX_RANK);
    return take_numbers(value, member) >= 0;
}

static bool take_flag(const struct option *Py_UNUSED(option), PyObject *value, void *member)
{
    return (*(int32_t *)member = PyObject_IsTrue(value)) >= 0;
}

/* The number of a type, which the package has looked up. */
static bool take_type(const struct option *Py_UNUSED(option), PyObject *value, void *member)
{
    *(gred_dtype *)member = (gred_dtype)PyLong_AsLong(value);
    return !PyErr_Occurred();
}

static bool take_seconds(const struct option *option, PyObject *value, void *member)
{
    double seconds;

    if (value == Py_None)
        return true;
    if (!take_real(option, value, &seconds))
        return false;
    if (!(seconds > 0))
        return raise_status(GRED_ERR_INVALID, "the deadline must be a positive number of seconds");

    /* 0 is never, and so is infinity. */
    *(uint64_t *)member = seconds < 1e9 ? (uint64_t)(seconds * 1e6) + 1 : 0;
    return true;
}

bool is_word(PyObject *value, const char *word)
{
    return PyUnicode_Check(value) && PyUnicode_CompareWithASCIIString(value, word) == 0;
}

static bool take_word(const struct option *option, PyObject *value, void *member)
{
    char message[128];

    for (unsigned i = 0; option->words[i]; i++) {
        if (is_word(value, option->words[i])) {
            *(unsigned *)member = i;
            return true;
        }
    }

    size_t used = (size_t)snprintf(message, sizeof message, "%s must be", option->name);

    for (const char *const *word = option->words; *word; word++)
        used += (size_t)snprintf(message + used, sizeof message - used, "%s '%s'",
                                 word == option->words ? ""
                                 : word[1]             ? ","
                                                       : " or",
                                 *word);
    return raise_status(GRED_ERR_INVALID, message);
}

static const char *const devices[] = {"auto", "cpu", "gpu", NULL};

#define MEMBER(name) #name, offsetof(gred_job, name)
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

static const struct option options[] = {
    {MEMBER(alpha), take_real, NULL},
    {MEMBER(beta), take_real, NULL},
    {MEMBER(p), take_real, NULL},
    {MEMBER(eps), take_real, NULL},
    {MEMBER(correction), take_real, NULL},
    {MEMBER(temperature), take_real, NULL},
    {MEMBER(index_offset), take_integer, NULL},
    {MEMBER(accumulate), take_type, NULL},
    {MEMBER(state_source), take_type, NULL},
    {MEMBER(nan), take_word, WORDS("propagate", "omit", "zero")},
    {MEMBER(tie), take_word, WORDS("first", "last")},
    {MEMBER(nan_index), take_word, WORDS("first", "last")},
    {MEMBER(eps_mode), take_word, WORDS("add", "max")},
    {MEMBER(no_root), take_flag, NULL},
    {MEMBER(round), take_word, WORDS("nearest", "trunc")},
    {MEMBER(masked), take_word, WORDS("nan", "zero")},
    {MEMBER(k), take_count, NULL},
    {MEMBER(scores), take_word, WORDS("values", "probabilities", "log-probabilities")},
    {MEMBER(whole_shape), take_shape, NULL},
    {MEMBER(device), take_word, devices},
    {MEMBER(follows), take_flag, NULL},
    {"deadline", offsetof(gred_job, deadline_us), take_seconds, NULL},
};

const char *device_name(gred_device device)
{
    return device <= GRED_DEVICE_GPU ? devices[device] : "unknown";
}

bool take_option(gred_job *job, PyObject *name, PyObject *value)
{
    for (const struct option *option = options; option < options + COUNT(options); option++)
        if (is_word(name, option->name))
            return option->take(option, value, (char *)job + option->member);
    return PyErr_Format(PyExc_TypeError, "there is no option %R", name);
}

PyObject *give_numbers(const int64_t *numbers, int count)
{
    PyObject *tuple = PyTuple_New(count);

    for (int i = 0; tuple && i < count; i++) {
        PyObject *number = PyLong_FromLongLong(numbers[i]);

        if (!number || PyTuple_SetItem(tuple, i, number) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

bool take_axes(gred_job *job, PyObject *axes)
{
    int64_t numbers[GRED_MAX_RANK];

    job->axis_count = axes == Py_None ? GRED_AXES_ALL : take_numbers(axes, numbers);
    for (int i = 0; i < job->axis_count && i < GRED_MAX_RANK; i++) {
        job->axes[i] = (int32_t)numbers[i];
        if (job->axes[i] != numbers[i])
            return raise_status(GRED_ERR_INVALID, "an axis is out of range");
    }
    return job->axis_count != -1;
}

bool take_geometry(PyObject *description, gred_tensor *tensor)
{
    PyObject *storage, *shape, *strides;
    unsigned long long offset;
    int type;

    *tensor = (gred_tensor){.size = sizeof *tensor};
    if (!PyArg_ParseTuple(description, "OiOOKz", &storage, &type, &shape, &strides, &offset,
                          &tensor->layout))
        return false;
    tensor->dtype = (gred_dtype)type;
    tensor->offset = offset;
    tensor->rank = take_numbers(shape, tensor->shape);
    return tensor->rank >= 0 && take_numbers(strides, tensor->strides) >= 0;
}

PyObject *give_geometry(const gred_tensor *tensor)
{
    return Py_BuildValue("iNNKz", (int)tensor->dtype, give_numbers(tensor->shape, tensor->rank),
                         give_numbers(tensor->strides, tensor->rank),
                         (unsigned long long)tensor->offset,
                         tensor->layout && *tensor->layout ? tensor->layout : NULL);
}

static gred_tensor *add_tensor(struct job *job, enum role role)
{
    *(const gred_tensor **)((char *)&job->job + roles[role].member) = &job->tensors[role];
    return &job->tensors[role];
}

/* No format is asked for, as NumPy has none to give for bf16 and fp8. */
static bool borrow(struct connection *connection, struct job *job, enum role role, PyObject *array,
                   int flags)
{
    Py_buffer *view = &job->views[role];

    if (PyObject_GetBuffer(array, view, flags | (roles[role].written ? PyBUF_WRITABLE : 0)) < 0)
        return false;
    job->tensors[role].data = view->buf;
    return share_region_at(connection, view->buf);
}

bool job_add_array(struct connection *connection, struct job *job, enum role role, PyObject *array,
                   PyObject *type)
{
    gred_tensor *tensor = add_tensor(job, role);
    const Py_buffer *view = &job->views[role];

    if (!take_type(NULL, type, &tensor->dtype) ||
        !borrow(connection, job, role, array, PyBUF_STRIDES))
        return false;

    Py_ssize_t item = (Py_ssize_t)gred_dtype_size(tensor->dtype);

    if (!item || item != view->itemsize)
        return raise_status(GRED_ERR_INVALID, "the array's elements are not of the type's size");
    tensor->size = sizeof *tensor;
    tensor->rank = view->ndim;
    for (int axis = 0; axis < view->ndim && axis < GRED_MAX_RANK; axis++) {
        if (view->shape[axis] > 1 && view->strides[axis] % item)
            return raise_status(GRED_ERR_INVALID, "the array's strides are not whole elements");
        tensor->shape[axis] = view->shape[axis];
        tensor->strides[axis] = view->strides[axis] / item;
    }
    return true;
}

/* A view of a resident buffer, or a contiguous array that holds a blocked layout. */
static bool add_placed(struct connection *connection, struct job *job, enum role role,
                       PyObject *description)
{
    gred_tensor *tensor = add_tensor(job, role);

    job->operands[role] = Py_NewRef(description);
    if (!take_geometry(description, tensor))
        return false;

    PyObject *storage = PyTuple_GetItem(description, 0);

    if (Py_IS_TYPE(storage, buffer_type))
        return (tensor->buffer = buffer_unwrap(connection, storage)) != NULL;
    if (!borrow(connection, job, role, storage, PyBUF_SIMPLE))
        return false;
    if (!tensor->layout || gred_tensor_bytes(tensor) > job->views[role].len)
        return raise_status(GRED_ERR_INVALID, "the array does not hold the whole layout");
    return true;
}

/* From (array, type), or from what take_geometry() reads. */
static bool add_operand(struct connection *connection, struct job *job, PyObject *name,
                        PyObject *description)
{
    enum role role = ROLE_X;
    Py_ssize_t length = PyTuple_Size(description);

    while (role < ROLES && !is_word(name, roles[role].name))
        role++;
    if (role == ROLES)
        return PyErr_Format(PyExc_TypeError, "there is no operand %R", name);
    if (length != 2)
        return length >= 0 && add_placed(connection, job, role, description);
    return job_add_array(connection, job, role, PyTuple_GetItem(description, 0),
                         PyTuple_GetItem(description, 1));
}

struct job *job_new(gred_op op)
{
    struct job *job = malloc(sizeof *job);

    if (job)
        *job = (struct job){.job = gred_job_of(op, NULL, NULL)};
    else
        PyErr_NoMemory();
    return job;
}

struct job *job_make(struct connection *connection, PyObject *request)
{
    PyObject *axes, *operands, *chosen, *name, *value;
    int op;

    if (!PyArg_ParseTuple(request, "iOO!O!", &op, &axes, &PyDict_Type, &operands, &PyDict_Type,
                          &chosen))
        return NULL;

    struct job *job = job_new((gred_op)op);
    bool good = job && take_axes(&job->job, axes);

    for (Py_ssize_t at = 0; good && PyDict_Next(chosen, &at, &name, &value);)
        good = take_option(&job->job, name, value);
    for (Py_ssize_t at = 0; good && PyDict_Next(operands, &at, &name, &value);)
        good = add_operand(connection, job, name, value);
    if (good)
        return job;
    job_free(job);
    return NULL;
}

void job_free(struct job *job)
{
    if (!job)
        return;
    for (int role = 0; role < ROLES; role++) {
        PyBuffer_Release(&job->views[role]);
        Py_XDECREF(job->operands[role]);
    }
    Py_XDECREF(job->tag);
    free(job);
}
