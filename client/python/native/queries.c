#include "client/python/native/native.h"

static PyObject *give_explanation(const void *lent)
{
    const gred_explanation *explanation = lent;

    return Py_BuildValue("sIKs", device_name(explanation->device), explanation->passes,
                         (unsigned long long)explanation->workspace_bytes, explanation->plan);
}

PyObject *connection_explain(PyObject *self, PyObject *request)
{
    struct job *job = job_make((struct connection *)self, request);
    gred_explanation explanation = {.size = sizeof explanation};
    struct visit visit;

    if (!job)
        return NULL;

    gred_client *client = enter(&visit, (struct connection *)self);

    if (client)
        note(&visit, gred_explain(client, &job->job, GRED_DTYPE_DEFAULT, 0, &explanation));

    PyObject *result = leave_with(&visit, give_explanation, &explanation);

    job_free(job);
    return result;
}

static PyObject *give_figures(const gred_figure *figures, size_t count)
{
    PyObject *dictionary = PyDict_New();

    for (size_t i = 0; dictionary && i < count; i++) {
        PyObject *value = PyLong_FromUnsignedLongLong(figures[i].value);

        if (!value || PyDict_SetItemString(dictionary, figures[i].name, value) < 0)
            Py_CLEAR(dictionary);
        Py_XDECREF(value);
    }
    return dictionary;
}

/* In the order of the fields of gpureduce.Status. */
static PyObject *give_status(const void *lent)
{
    const gred_daemon_info *info = lent;

    return Py_BuildValue("sIKiK sI ssssKs NN", info->version, info->numerics_version,
                         (unsigned long long)info->instance_id, info->pid,
                         (unsigned long long)info->uptime_ns, info->cpu_variant, info->cpu_threads,
                         info->gpu_name, info->gpu_runtime, info->gpu_architecture,
                         info->gpu_bus_id, (unsigned long long)info->gpu_memory_bytes,
                         info->no_gpu_reason, give_figures(info->limits, info->limit_count),
                         give_figures(info->counters, info->counter_count));
}

PyObject *connection_status(PyObject *self, PyObject *Py_UNUSED(unused))
{
    gred_daemon_info info = {.size = sizeof info};
    struct visit visit;
    gred_client *client = enter(&visit, (struct connection *)self);

    if (client)
        note(&visit, gred_daemon_status(client, &info));
    return leave_with(&visit, give_status, &info);
}

/* Ends a visit that has opened a tensor, and gives (buffer, geometry, version, series). */
static PyObject *leave_with_opened(struct visit *visit, const gred_tensor *tensor)
{
    if (!leave(visit))
        return NULL;

    gred_published entry = *gred_published_of(tensor->buffer);
    PyObject *geometry = give_geometry(tensor);

    return Py_BuildValue("NNKK", buffer_wrap(visit->connection, tensor->buffer), geometry,
                         (unsigned long long)entry.version, (unsigned long long)entry.series);
}

/* With (name, tensor, everyone, replace, version). */
PyObject *connection_publish(PyObject *self, PyObject *arguments)
{
    struct connection *connection = (struct connection *)self;
    const char *name;
    PyObject *description;
    int everyone, replace;
    long long version;
    gred_tensor tensor, opened = {.size = sizeof opened};
    struct visit visit;

    if (!PyArg_ParseTuple(arguments, "sOppL", &name, &description, &everyone, &replace, &version) ||
        !take_geometry(description, &tensor) ||
        !(tensor.buffer = buffer_unwrap(connection, PyTuple_GetItem(description, 0))))
        return NULL;

    gred_publishing options = {.size = sizeof options,
                               .audience = everyone ? GRED_EVERYONE : GRED_SAME_USER,
                               .replace = replace,
                               .version = (uint64_t)version,
                               .opened = &opened};
    gred_client *client = enter(&visit, connection);

    if (client)
        note(&visit, gred_publish_with(client, name, &tensor, &options, NULL));
    return leave_with_opened(&visit, &opened);
}

PyObject *connection_open(PyObject *self, PyObject *arguments)
{
    const char *name;
    gred_tensor tensor = {.size = sizeof tensor};
    struct visit visit;

    if (!PyArg_ParseTuple(arguments, "s", &name))
        return NULL;

    gred_client *client = enter(&visit, (struct connection *)self);

    if (client)
        note(&visit, gred_published_open(client, name, &tensor));
    return leave_with_opened(&visit, &tensor);
}

/* With (buffer, whether to take a snapshot). */
PyObject *connection_reopen(PyObject *self, PyObject *arguments)
{
    PyObject *wrapper;
    int snapshot;
    gred_buffer *opened;
    gred_tensor tensor = {.size = sizeof tensor};
    struct visit visit;

    if (!PyArg_ParseTuple(arguments, "Op", &wrapper, &snapshot) ||
        !(opened = buffer_unwrap((struct connection *)self, wrapper)))
        return NULL;
    if (enter(&visit, (struct connection *)self))
        note(&visit, snapshot ? gred_published_snapshot(opened, &tensor)
                              : gred_published_refresh(opened, &tensor));
    return leave_with_opened(&visit, &tensor);
}

PyObject *connection_remove(PyObject *self, PyObject *arguments)
{
    const char *name;
    struct visit visit;

    if (!PyArg_ParseTuple(arguments, "s", &name))
        return NULL;

    gred_client *client = enter(&visit, (struct connection *)self);

    if (client)
        note(&visit, gred_published_remove(client, name));
    return leave(&visit) ? Py_NewRef(Py_None) : NULL;
}

struct listing {
    const gred_published *const *entries;
    size_t count;
};

static PyObject *give_listing(const void *lent)
{
    const struct listing *listing = lent;
    PyObject *list = PyList_New((Py_ssize_t)listing->count);

    for (size_t i = 0; list && i < listing->count; i++) {
        const gred_published *entry = listing->entries[i];
        PyObject *row =
            Py_BuildValue("sIsNKNKK", entry->name, entry->owner, entry->tenant,
                          PyBool_FromLong(entry->audience == GRED_EVERYONE),
                          (unsigned long long)entry->bytes, give_geometry(entry->tensor),
                          (unsigned long long)entry->version, (unsigned long long)entry->series);

        if (!row || PyList_SetItem(list, (Py_ssize_t)i, row) < 0)
            Py_CLEAR(list);
    }
    return list;
}

PyObject *connection_published(PyObject *self, PyObject *Py_UNUSED(unused))
{
    struct listing listing;
    struct visit visit;
    gred_client *client = enter(&visit, (struct connection *)self);

    if (client)
        note(&visit, gred_published_list(client, &listing.entries, &listing.count));
    return leave_with(&visit, give_listing, &listing);
}
