/* From a request in Python's values to a gred_job, by the library's tables. */
#include "client/python/native/native.h"

/* An option's name as a keyword, with underscores. */
struct keyword {
    char text[32];
};

static struct keyword keyword_of(const gred_option_info *option)
{
    struct keyword keyword = {""};

    for (size_t i = 0; option->name[i] && i + 1 < sizeof keyword.text; i++)
        keyword.text[i] = (char)(option->name[i] == '-' ? '_' : option->name[i]);
    return keyword;
}

static bool take_real(const gred_option_info *Py_UNUSED(option), PyObject *value, void *member)
{
    *(double *)member = PyFloat_AsDouble(value);
    return !PyErr_Occurred();
}

static bool take_integer(const gred_option_info *Py_UNUSED(option), PyObject *value, void *member)
{
    *(int64_t *)member = PyLong_AsLongLong(value);
    return !PyErr_Occurred();
}

static bool take_count(const gred_option_info *option, PyObject *value, void *member)
{
    int64_t count;

    if (!take_integer(option, value, &count))
        return false;
    return (*(int32_t *)member = (int32_t)count) == count ||
           PyErr_Format(PyExc_OverflowError, "%s is out of range", keyword_of(option).text);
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

static bool take_shape(const gred_option_info *option, PyObject *value, void *member)
{
    if (!PyTuple_Check(value) || PyTuple_Size(value) > GRED_MAX_RANK)
        return PyErr_Format(PyExc_TypeError, "%s must be a tuple of at most %d extents",
                            keyword_of(option).text, GRED_MAX_RANK);
    return take_numbers(value, member) >= 0;
}

static bool take_flag(const gred_option_info *Py_UNUSED(option), PyObject *value, void *member)
{
    return (*(int32_t *)member = PyObject_IsTrue(value)) >= 0;
}

/* The number of a type, which the package has looked up. */
static bool take_type(const gred_option_info *Py_UNUSED(option), PyObject *value, void *member)
{
    *(gred_dtype *)member = (gred_dtype)PyLong_AsLong(value);
    return !PyErr_Occurred();
}

static bool take_seconds(const gred_option_info *option, PyObject *value, void *member)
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

static bool take_word(const gred_option_info *option, PyObject *value, void *member)
{
    char message[128];

    for (unsigned i = 0; option->words[i]; i++) {
        if (is_word(value, option->words[i])) {
            *(unsigned *)member = i;
            return true;
        }
    }

    size_t used = (size_t)snprintf(message, sizeof message, "%s must be", keyword_of(option).text);

    for (const char *const *word = option->words; *word; word++)
        used += (size_t)snprintf(message + used, sizeof message - used, "%s '%s'",
                                 word == option->words ? ""
                                 : word[1]             ? ","
                                                       : " or",
                                 *word);
    return raise_status(GRED_ERR_INVALID, message);
}

static bool (*const takers[])(const gred_option_info *, PyObject *value, void *member) = {
    [GRED_OPTION_REAL] = take_real,   [GRED_OPTION_INT64] = take_integer,
    [GRED_OPTION_INT32] = take_count, [GRED_OPTION_FLAG] = take_flag,
    [GRED_OPTION_WORD] = take_word,   [GRED_OPTION_DTYPE] = take_type,
    [GRED_OPTION_SHAPE] = take_shape, [GRED_OPTION_DURATION] = take_seconds,
};

/* From each keyword to its option's number. */
static PyObject *option_numbers;

static const char *const devices[] = {"auto", "cpu", "gpu", [LOCAL_DEVICE] = "local", NULL};

const char *device_name(gred_device device)
{
    return devices[device == GRED_DEVICE_GPU || device == LOCAL_DEVICE ? device : GRED_DEVICE_CPU];
}

PyObject *give_options(void)
{
    PyObject *options = PyDict_New();
    bool good = options && (option_numbers = PyDict_New());
    const gred_option_info *option;

    for (int i = 0; good && (option = gred_option_describe(i)); i++) {
        PyObject *number = PyLong_FromLong(i);
        PyObject *is_type = option->type == GRED_OPTION_DTYPE ? Py_True : Py_False;

        good = number &&
               PyDict_SetItemString(option_numbers, keyword_of(option).text, number) == 0 &&
               PyDict_SetItemString(options, keyword_of(option).text, is_type) == 0;
        Py_XDECREF(number);
    }
    if (!good)
        Py_CLEAR(options);
    return options;
}

const gred_option_info *find_option(PyObject *name)
{
    PyObject *number = PyDict_GetItem(option_numbers, name);

    return number ? gred_option_describe((int)PyLong_AsLong(number)) : NULL;
}

static bool take_device(struct job *job, gred_option_info option, PyObject *value)
{
    gred_device device = GRED_DEVICE_AUTO;

    option.words = devices;
    if (!take_word(&option, value, &device))
        return false;
    job->asks_for_local = device == LOCAL_DEVICE;
    job->job.device = job->asks_for_local ? GRED_DEVICE_AUTO : device;
    return true;
}

bool take_option(struct job *job, const gred_option_info *option, PyObject *value)
{
    if (option->member == offsetof(gred_job, device))
        return take_device(job, *option, value);
    return takers[option->type](option, value, gred_option_member(option, &job->job));
}

static bool take_options(struct job *job, PyObject *options)
{
    PyObject *name, *value;

    for (Py_ssize_t at = 0; PyDict_Next(options, &at, &name, &value);) {
        const gred_option_info *option = find_option(name);

        if (!option)
            return PyErr_Format(PyExc_TypeError, "there is no option %R", name);
        if (!take_option(job, option, value))
            return false;
    }
    return true;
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
    PyObject *storage, *shape, *strides, *whole;
    unsigned long long offset;
    int type;

    *tensor = (gred_tensor){.size = sizeof *tensor};
    if (!PyArg_ParseTuple(description, "OiOOKz|O", &storage, &type, &shape, &strides, &offset,
                          &tensor->layout, &whole))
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

static gred_tensor *add_tensor(struct job *job, int slot)
{
    gred_job_set_tensor(&job->job, slot, &job->tensors[slot]);
    return &job->tensors[slot];
}

/* No format is asked for, as NumPy has none to give for bf16 and fp8. */
static bool borrow(struct job *job, int slot, PyObject *array, int flags)
{
    Py_buffer *view = &job->views[slot];

    if (PyObject_GetBuffer(array, view, flags | (gred_slot_is_output(slot) ? PyBUF_WRITABLE : 0)) <
        0)
        return false;
    job->tensors[slot].data = view->buf;
    job->is_shared |= is_in_a_region(view->buf);
    return true;
}

bool job_share(struct connection *connection, const struct job *job)
{
    for (int slot = 0; job->is_shared && slot < GRED_SLOTS; slot++)
        if (!share_region_at(connection, job->views[slot].buf))
            return false;
    return true;
}

bool job_add_array(struct job *job, int slot, PyObject *array, PyObject *type)
{
    gred_tensor *tensor = add_tensor(job, slot);
    const Py_buffer *view = &job->views[slot];

    if (!take_type(NULL, type, &tensor->dtype) || !borrow(job, slot, array, PyBUF_STRIDES))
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

static bool place_in_buffer(struct connection *connection, gred_tensor *tensor,
                            PyObject *description)
{
    bool is_whole = PyTuple_Size(description) == 7;

    tensor->buffer = buffer_unwrap(connection, PyTuple_GetItem(description, 0));
    if (!is_whole && gred_published_of(tensor->buffer))
        gred_tensor_mark_as_part(tensor);
    return tensor->buffer != NULL;
}

bool job_add_placed(struct connection *connection, struct job *job, int slot, PyObject *description)
{
    gred_tensor *tensor = add_tensor(job, slot);

    job->operands[slot] = Py_NewRef(description);
    if (!take_geometry(description, tensor))
        return false;

    PyObject *storage = PyTuple_GetItem(description, 0);

    job->is_resident |= Py_IS_TYPE(storage, buffer_type);
    if (Py_IS_TYPE(storage, buffer_type))
        return !connection || place_in_buffer(connection, tensor, description);
    if (!borrow(job, slot, storage, PyBUF_SIMPLE))
        return false;
    if (!tensor->layout || gred_tensor_bytes(tensor) > job->views[slot].len)
        return raise_status(GRED_ERR_INVALID, "the array does not hold the whole layout");
    return true;
}

/* From (array, type), or from what take_geometry() reads. */
static bool add_operand(struct connection *connection, struct job *job, PyObject *name,
                        PyObject *description)
{
    static const gred_tensor unwanted;
    Py_ssize_t length = PyTuple_Size(description);
    const gred_role_info *role;
    struct gred_error unused;
    int slot;

    for (gred_role number = 0; (role = gred_role_describe(number)); number++)
        if (is_word(name, role->name))
            break;
    if (!role)
        return PyErr_Format(PyExc_TypeError, "there is no operand %R", name);

    /* The library refuses the job when it is sent, so that one that follows it is skipped. */
    if (gred_role_slot(job->job.op, role, &slot, &unused)) {
        *gred_role_member(role, &job->job) = &unwanted;
        return true;
    }
    if (length != 2)
        return length >= 0 && job_add_placed(connection, job, slot, description);
    return job_add_array(job, slot, PyTuple_GetItem(description, 0),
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

    if (!gred_operator((gred_op)op))
        return (struct job *)PyErr_Format(PyExc_ValueError, "there is no operator %d", op);

    struct job *job = job_new((gred_op)op);
    bool good = job && take_axes(&job->job, axes) && take_options(job, chosen);

    for (Py_ssize_t at = 0; good && PyDict_Next(operands, &at, &name, &value);)
        good = add_operand(connection, job, name, value);
    if (good && (!connection || job_share(connection, job)))
        return job;
    job_free(job);
    return NULL;
}

PyObject *default_output(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *request;
    struct gred_error unused;
    struct job *job;
    gred_tensor out;
    int keepdims;

    if (!PyArg_ParseTuple(arguments, "Op", &request, &keepdims) || !(job = job_make(NULL, request)))
        return NULL;

    gred_status status =
        gred_default_output(&job->job, GRED_DTYPE_DEFAULT, keepdims, &out, &unused);

    job_free(job);
    return status ? Py_NewRef(Py_None)
                  : Py_BuildValue("iN", (int)out.dtype, give_numbers(out.shape, out.rank));
}

void job_free(struct job *job)
{
    if (!job)
        return;
    for (int slot = 0; slot < GRED_SLOTS; slot++) {
        PyBuffer_Release(&job->views[slot]);
        Py_XDECREF(job->operands[slot]);
    }
    Py_XDECREF(job->tag);
    free(job);
}
