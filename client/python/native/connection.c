#include "client/python/native/native.h"

#include <sys/eventfd.h>

#include "client/python/native/crew.h"

/* A blocking call copies an array of more than this in windows. Up to it, one piece is quicker. */
#define LARGE_BYTES (32L << 20)

/* How long submit() may wait for a daemon that has kept up so far. */
#define SUBMIT_MS 1000

/* How long finished() waits for a job to be submitted. */
#define LINGER_MS 500

static LIST_HEAD(, connection) connections;

void free_buffer(struct connection *connection, gred_buffer *buffer)
{
    struct visit visit;

    enter(&visit, connection);
    if (connection->client)
        gred_buffer_free(buffer);
    leave_quietly(&visit);
}

/* ---- Jobs ---- */

gred_status run_job(struct connection *connection, struct job *job, gred_report *report)
{
    gred_windows windows = {.size = sizeof windows, .bytes = UINT64_MAX};
    struct visit visit;

    for (int slot = 0; slot < GRED_SLOTS; slot++)
        if (job->views[slot].len > LARGE_BYTES)
            windows.bytes = 0;

    gred_client *client = enter(&visit, connection);

    if (client)
        note(&visit, gred_run_in_windows(client, &job->job, &windows, report));
    leave(&visit);
    job_free(job);
    return visit.interrupted ? GRED_ERR_CANCELLED : visit.outcome.status;
}

PyObject *give_report(const gred_report *report)
{
    return Py_BuildValue("sIKKKKK", device_name(report->device), report->slices,
                         (unsigned long long)report->queued_ns, (unsigned long long)report->run_ns,
                         (unsigned long long)report->version, (unsigned long long)report->series,
                         (unsigned long long)report->sharers);
}

static PyObject *connection_run(PyObject *self, PyObject *request)
{
    struct job *job = job_make((struct connection *)self, request);
    gred_report report = {.size = sizeof report};

    return job && !run_job((struct connection *)self, job, &report) ? give_report(&report) : NULL;
}

/* With (request, tag, whether it may wait). Waiting lets a refusal be raised here. */
static PyObject *connection_submit(PyObject *self, PyObject *arguments)
{
    struct connection *connection = (struct connection *)self;
    PyObject *request, *tag;
    int may_wait;
    struct job *job;
    struct visit visit;

    if (!PyArg_ParseTuple(arguments, "OOp", &request, &tag, &may_wait) ||
        !(job = job_make(connection, request)))
        return NULL;
    job->tag = Py_NewRef(tag);

    gred_client *client = enter(&visit, connection);

    if (client)
        gred_set_timeout(client, may_wait && !gred_client_is_behind(client) ? SUBMIT_MS : 0);
    if (client && note(&visit, gred_submit(client, &job->job, &job->ticket))) {
        pthread_cond_signal(&connection->submission);
        TAILQ_INSERT_TAIL(&connection->submitted, job, link);
        job = NULL;
    }

    bool sent = leave(&visit);

    job_free(job);
    return sent ? Py_NewRef(Py_None) : NULL;
}

/* Also after the connection has been closed, as a job that was answered has yet to be copied. */
static struct job *job_tagged(struct connection *connection, const PyObject *tag)
{
    struct job *job = connection->inherited ? NULL : TAILQ_FIRST(&connection->submitted);

    while (job && job->tag != tag)
        job = TAILQ_NEXT(job, link);
    return job;
}

/* The job then comes out of finished() within a second. */
static PyObject *connection_stop(PyObject *self, PyObject *tag)
{
    struct connection *connection = (struct connection *)self;
    struct visit visit;

    enter(&visit, connection);

    struct job *job = job_tagged(connection, tag);

    if (job)
        gred_stop(connection->client, job->ticket);
    leave_quietly(&visit);
    return Py_NewRef(Py_None);
}

/* Returns whether the job was still there. It then never comes out of finished(). */
static PyObject *connection_abandon(PyObject *self, PyObject *tag)
{
    struct connection *connection = (struct connection *)self;
    struct visit visit;

    enter(&visit, connection);

    struct job *job = job_tagged(connection, tag);
    bool found = job != NULL;

    if (found) {
        gred_abandon(connection->client, job->ticket);
        TAILQ_REMOVE(&connection->submitted, job, link);
    }
    leave_quietly(&visit);
    job_free(job);
    return PyBool_FromLong(found);
}

static bool is_idle(const struct connection *connection)
{
    return TAILQ_EMPTY(&connection->submitted) && !gred_client_is_behind(connection->client);
}

/* Also after the connection has been closed, which has failed its jobs. */
static struct job *await_any(struct visit *visit, bool briefly, gred_report *report)
{
    struct connection *connection = visit->connection;
    gred_client *client = connection->client;
    gred_ticket ticket;
    int timeout_ms;

    if (is_idle(connection) && !briefly)
        rest(visit, LINGER_MS);
    for (bool has_napped = false; !is_idle(connection); has_napped = true) {
        gred_set_timeout(client, 0);
        if (gred_ready(client, &ticket) == GRED_OK) {
            struct job *job = TAILQ_FIRST(&connection->submitted);

            while (job->ticket != ticket)
                job = TAILQ_NEXT(job, link);
            TAILQ_REMOVE(&connection->submitted, job, link);
            note(visit, gred_wait(client, ticket, 0, report));
            return job;
        }
        if (briefly && has_napped)
            break;
        gred_poll_events(client, &timeout_ms);
        nap(visit, timeout_ms);
    }
    return NULL;
}

/*
 * Gives (tag, error, report) for the next job to end, or None if there has been no job for a while.
 * If `briefly` is True, it also gives None after one nap in which no job ended.
 */
static PyObject *connection_finished(PyObject *self, PyObject *briefly)
{
    gred_report report = {.size = sizeof report};
    struct visit visit;

    if (((struct connection *)self)->inherited)
        return raise_status(GRED_ERR_FORKED, INHERITED);
    enter(&visit, (struct connection *)self);

    struct job *job = await_any(&visit, briefly == Py_True, &report);

    leave_quietly(&visit);
    if (!job)
        return Py_NewRef(Py_None);

    PyObject *result =
        Py_BuildValue("ONN", job->tag, error_from(visit.outcome.status, visit.outcome.message),
                      give_report(&report));

    job_free(job);
    return result;
}

/* ---- Life ---- */

static void start_afresh(struct connection *connection)
{
    pthread_mutex_init(&connection->mutex, NULL);
    pthread_cond_init(&connection->changed, NULL);
    pthread_cond_init(&connection->submission, NULL);
    connection->listening = false;
}

/* Does not wait for the daemon's greeting. The first call does, and so within its own limits. */
static PyObject *connection_new(PyTypeObject *type, PyObject *arguments,
                                PyObject *Py_UNUSED(keywords))
{
    const char *path;
    Py_ssize_t length;
    struct connection *connection;

    if (!PyArg_ParseTuple(arguments, "z#", &path, &length))
        return NULL;
    if (path && strlen(path) != (size_t)length)
        return raise_status(GRED_ERR_INVALID, "a socket path cannot hold a null byte");
    if (!(connection = (struct connection *)PyType_GenericAlloc(type, 0)))
        return NULL;
    start_afresh(connection);
    TAILQ_INIT(&connection->submitted);
    LIST_INSERT_HEAD(&connections, connection, link);
    connection->doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (connection->doorbell < 0) {
        PyErr_SetFromErrno(PyExc_OSError);
    } else {
        gred_status status = gred_connect_within(path, 0, &connection->client);

        if (status == GRED_OK || status == GRED_ERR_DEADLINE)
            return &connection->base;
        raise_status(status, gred_last_error(connection->client));
    }
    Py_DECREF(&connection->base);
    return NULL;
}

static PyObject *connection_await_greeting(PyObject *self, PyObject *Py_UNUSED(unused))
{
    struct visit visit;
    gred_client *client = enter(&visit, (struct connection *)self);

    if (client)
        note(&visit, gred_client_await_greeting(client));
    return leave(&visit) ? Py_NewRef(Py_None) : NULL;
}

/* The client itself lasts as long as the object, since other threads may be asleep in it. */
static PyObject *connection_close(PyObject *self, PyObject *Py_UNUSED(unused))
{
    static const struct outcome closed = {GRED_ERR_DISCONNECTED, "the connection has been closed"};
    struct visit visit;
    gred_client *client = enter(&visit, (struct connection *)self);

    if (client) {
        visit.connection->ending = closed;
        gred_client_close(client, closed.status, closed.message);
    }
    leave_quietly(&visit);
    return Py_NewRef(Py_None);
}

/* No submitted job is left, as each refers to the connection through its tag. */
static void connection_free(PyObject *self)
{
    struct connection *connection = (struct connection *)self;

    LIST_REMOVE(connection, link);
    gred_disconnect(connection->client);
    if (connection->doorbell >= 0)
        close(connection->doorbell);
    free_object(self);
}

/* In the child, where no other thread is left. */
PyObject *after_fork(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    for (struct connection *each = LIST_FIRST(&connections); each; each = LIST_NEXT(each, link)) {
        /* A thread that was in the middle of a change has left nothing that is safe to free. */
        if (pthread_mutex_trylock(&each->mutex) != 0)
            each->client = NULL;
        if (each->client)
            gred_client_close(each->client, GRED_ERR_FORKED, INHERITED);
        start_afresh(each);
        each->ending = (struct outcome){GRED_ERR_FORKED, INHERITED};
        each->inherited = true;
    }
    crew_after_fork();
    return Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {
    {"run", connection_run, METH_O, NULL},
    {"submit", connection_submit, METH_VARARGS, NULL},
    {"stop", connection_stop, METH_O, NULL},
    {"abandon", connection_abandon, METH_O, NULL},
    {"finished", connection_finished, METH_O, NULL},
    {"await_greeting", connection_await_greeting, METH_NOARGS, NULL},
    {"close", connection_close, METH_NOARGS, NULL},
    {"allocate", connection_allocate, METH_VARARGS, NULL},
    {"read", connection_read, METH_VARARGS, NULL},
    {"write", connection_write, METH_VARARGS, NULL},
    {"explain", connection_explain, METH_O, NULL},
    {"status", connection_status, METH_NOARGS, NULL},
    {"publish", connection_publish, METH_VARARGS, NULL},
    {"open", connection_open, METH_VARARGS, NULL},
    {"reopen", connection_reopen, METH_VARARGS, NULL},
    {"remove", connection_remove, METH_VARARGS, NULL},
    {"published", connection_published, METH_NOARGS, NULL},
    {0},
};

PyType_Spec connection_spec = {
    .name = "gpureduce._native.Connection",
    .basicsize = sizeof(struct connection),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = (PyType_Slot[]){{Py_tp_new, connection_new},
                             {Py_tp_dealloc, connection_free},
                             {Py_tp_methods, methods},
                             {0}},
};
