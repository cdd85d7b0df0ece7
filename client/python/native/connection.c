/*
 * A gred_client is for one thread at a time, but a resident buffer or a submitted job may be wanted
 * from any thread. The rules:
 *
 * - The library is called with the mutex and without the GIL. Nobody waits for the mutex while
 *   holding the GIL, and no Python code runs under a mutex that anyone else may want.
 * - Of the threads that wait for jobs, one listens on the socket and the others sleep on `changed`,
 *   all without the mutex. Only wait_briefly() keeps it.
 * - Any call of the library may read replies ahead. So whoever gives up the mutex first ends the
 *   jobs that have been answered, and tells those who wait.
 * - A job keeps its Python objects until it has ended, because ending it is what writes its
 * outputs.
 */
#include "native.h"

#include <poll.h>
#include <sys/eventfd.h>

/* A signal normally ends poll() at once, but it can come just before, or go to another thread. */
#define NAP_MS 100

#define BRIEF_MS 10

/* How long Ctrl-C waits for the daemon to confirm that the job has stopped. */
#define GRACE_MS 1000

static LIST_HEAD(, connection) connections;

/* ---- With the mutex ---- */

static void record(struct outcome *outcome, gred_status status, const char *message)
{
    outcome->status = status;
    if (status)
        snprintf(outcome->message, sizeof outcome->message, "%s", message);
}

static void end_job(struct connection *connection, struct job *job, gred_status status,
                    const char *message)
{
    record(&job->outcome, status, message);
    job->ended = true;
    TAILQ_REMOVE(&connection->pending, job, link);
    if (job->destination)
        TAILQ_INSERT_TAIL(job->destination, job, link);
    if (connection->listening)
        eventfd_write(connection->doorbell, 1);
    pthread_cond_broadcast(&connection->changed);
}

static void end_answered_jobs(struct connection *connection)
{
    gred_ticket ticket;

    while (!TAILQ_EMPTY(&connection->pending) && !gred_ready(connection->client, &ticket)) {
        struct job *job = TAILQ_FIRST(&connection->pending);

        while (job->ticket != ticket)
            job = TAILQ_NEXT(job, link);

        gred_status status = gred_wait(connection->client, ticket, 0, &job->report);

        end_job(connection, job, status, gred_last_error(connection->client));
    }
}

static int64_t now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Gives up the mutex until a job may have ended, or a signal may have come. */
static void nap(struct connection *connection)
{
    if (connection->listening) {
        int64_t until = now_ms() + NAP_MS;

        pthread_cond_clockwait(&connection->changed, &connection->mutex, CLOCK_MONOTONIC,
                               &(struct timespec){until / 1000, until % 1000 * 1000000});
        return;
    }

    struct pollfd sources[] = {{.fd = gred_fd(connection->client), .events = POLLIN},
                               {.fd = connection->doorbell, .events = POLLIN}};

    /* Without a descriptor the connection has ended, and so has every job. */
    if (sources[0].fd >= 0) {
        connection->listening = true;
        pthread_mutex_unlock(&connection->mutex);
        poll(sources, COUNT(sources), NAP_MS);
        pthread_mutex_lock(&connection->mutex);
        connection->listening = false;
    }
    if (sources[1].revents)
        eventfd_read(connection->doorbell, &(eventfd_t){0});
    end_answered_jobs(connection);

    /* One of the others must take over the listening. */
    pthread_cond_broadcast(&connection->changed);
}

static void close_client(struct connection *connection, gred_status status, const char *why)
{
    if (!connection->client)
        return;
    record(&connection->ending, status, why);
    gred_disconnect(connection->client);
    connection->client = NULL;
    while (!TAILQ_EMPTY(&connection->pending))
        end_job(connection, TAILQ_FIRST(&connection->pending), status, why);
}

/* ---- Visits ---- */

static void free_jobs(struct job_list *jobs)
{
    for (struct job *job = TAILQ_FIRST(jobs), *next; job; job = next) {
        next = TAILQ_NEXT(job, link);
        job_free(job);
    }
}

gred_client *enter(struct visit *visit, struct connection *connection)
{
    visit->connection = connection;
    visit->thread = PyEval_SaveThread();
    pthread_mutex_lock(&connection->mutex);
    record(&visit->outcome, connection->ending.status, connection->ending.message);
    return connection->client;
}

bool note(struct visit *visit, gred_status status)
{
    record(&visit->outcome, status, gred_last_error(visit->connection->client));
    return status == GRED_OK;
}

PyObject *convert_lent(struct visit *visit, PyObject *(*convert)(const void *), const void *lent)
{
    PyEval_RestoreThread(visit->thread);

    /* A collection could run a destructor that wants the mutex. */
    int was_collecting = PyGC_Disable();
    PyObject *result = convert(lent);

    if (was_collecting)
        PyGC_Enable();
    visit->thread = PyEval_SaveThread();
    return result;
}

static void leave_quietly(struct visit *visit)
{
    struct connection *connection = visit->connection;
    struct job_list abandoned = TAILQ_HEAD_INITIALIZER(abandoned);

    end_answered_jobs(connection);
    TAILQ_CONCAT(&abandoned, &connection->abandoned, link);
    pthread_mutex_unlock(&connection->mutex);
    PyEval_RestoreThread(visit->thread);
    free_jobs(&abandoned);
}

bool leave(struct visit *visit)
{
    leave_quietly(visit);
    if (visit->outcome.status)
        raise_status(visit->outcome.status, visit->outcome.message);
    return visit->outcome.status == GRED_OK;
}

void free_buffer(struct connection *connection, gred_buffer *buffer)
{
    struct visit visit;

    if (enter(&visit, connection))
        gred_buffer_free(buffer);
    leave_quietly(&visit);
}

/* ---- Jobs ---- */

/* Begins a visit, and returns whether the job is now pending. */
static bool enter_and_send(struct visit *visit, struct connection *connection, struct job *job)
{
    gred_client *client = enter(visit, connection);

    if (!client || !note(visit, gred_submit(client, &job->job, &job->ticket)))
        return false;

    bool alone = TAILQ_EMPTY(&connection->pending);

    TAILQ_INSERT_TAIL(&connection->pending, job, link);
    if (!alone)
        end_answered_jobs(connection);
    return true;
}

/* Saves a short job four system calls, on a connection that no other thread is likely to want. */
static void wait_briefly(struct connection *connection, struct job *job)
{
    gred_status status = gred_wait(connection->client, job->ticket, BRIEF_MS, &job->report);

    if (status != GRED_ERR_AGAIN)
        end_job(connection, job, status, gred_last_error(connection->client));
}

/* Stops a job whose caller has been interrupted, and frees it once it has ended. */
static void abandon(struct connection *connection, struct job *job)
{
    struct visit visit;
    int64_t until = now_ms() + GRACE_MS;

    if (enter(&visit, connection) && !job->ended) {
        gred_cancel(connection->client, job->ticket);
        end_answered_jobs(connection);
    }
    while (!job->ended && now_ms() < until)
        nap(connection);
    job->destination = &connection->abandoned;
    if (job->ended)
        TAILQ_INSERT_TAIL(job->destination, job, link);
    leave_quietly(&visit);
}

gred_status run_job(struct connection *connection, struct job *job)
{
    bool brief = !connection->in_demand;
    struct visit visit;

    if (enter_and_send(&visit, connection, job)) {
        if (brief && !job->ended)
            wait_briefly(connection, job);
        while (!job->ended) {
            nap(connection);
            if (job->ended)
                break;
            leave_quietly(&visit);
            if (PyErr_CheckSignals() < 0) {
                abandon(connection, job);
                return GRED_ERR_CANCELLED;
            }
            enter(&visit, connection);
        }
        record(&visit.outcome, job->outcome.status, job->outcome.message);
    }
    leave(&visit);
    job_free(job);
    return visit.outcome.status;
}

static PyObject *connection_run(PyObject *self, PyObject *request)
{
    struct job *job = job_make((struct connection *)self, request);

    return job && !run_job((struct connection *)self, job) ? Py_NewRef(Py_None) : NULL;
}

static int check_signals(void *context, uint64_t Py_UNUSED(done), uint64_t Py_UNUSED(total))
{
    struct visit *visit = context;

    PyEval_RestoreThread(visit->thread);

    int interrupted = PyErr_Occurred() || PyErr_CheckSignals() < 0;

    visit->thread = PyEval_SaveThread();
    return interrupted;
}

/*
 * This keeps the mutex for the whole job, and runs signal handlers under it. So the connection must
 * be used for nothing else, and keeps no region, whose destructor would come for the mutex.
 */
static PyObject *connection_run_in_windows(PyObject *self, PyObject *request)
{
    struct connection *connection = (struct connection *)self;
    struct job *job = job_make(connection, request);

    if (job) {
        struct visit visit;
        gred_windows windows = {
            .size = sizeof windows, .progress = check_signals, .context = &visit};
        gred_client *client = enter(&visit, connection);

        if (client)
            note(&visit, gred_run_in_windows(client, &job->job, &windows, NULL));
        leave_quietly(&visit);
        if (visit.outcome.status && !PyErr_Occurred())
            raise_status(visit.outcome.status, visit.outcome.message);
    }
    unshare_regions(connection);
    job_free(job);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *connection_submit(PyObject *self, PyObject *arguments)
{
    struct connection *connection = (struct connection *)self;
    PyObject *request, *tag;
    struct job *job;
    struct visit visit;

    if (!PyArg_ParseTuple(arguments, "OO", &request, &tag) ||
        !(job = job_make(connection, request)))
        return NULL;
    connection->in_demand = true;
    job->tag = Py_NewRef(tag);
    job->destination = &connection->finished;

    bool sent = enter_and_send(&visit, connection, job);
    gred_ticket ticket = job->ticket; /* after leave(), another thread may free the job */

    leave(&visit);
    if (sent)
        return PyLong_FromUnsignedLongLong(ticket);
    job_free(job);
    return NULL;
}

static PyObject *connection_cancel(PyObject *self, PyObject *arguments)
{
    unsigned long long ticket;
    struct visit visit;

    if (!PyArg_ParseTuple(arguments, "K", &ticket))
        return NULL;

    gred_client *client = enter(&visit, (struct connection *)self);

    /* This fails only if the job has ended, which its own outcome will tell. */
    if (client)
        gred_cancel(client, ticket);
    leave_quietly(&visit);
    return Py_NewRef(Py_None);
}

static PyObject *connection_finished(PyObject *self, PyObject *Py_UNUSED(unused))
{
    struct connection *connection = (struct connection *)self;
    struct visit visit;

    enter(&visit, connection);
    if (TAILQ_EMPTY(&connection->finished))
        nap(connection);

    struct job *job = TAILQ_FIRST(&connection->finished);

    if (job)
        TAILQ_REMOVE(&connection->finished, job, link);
    leave_quietly(&visit);
    if (!job)
        return Py_NewRef(Py_None);

    PyObject *result = Py_BuildValue(
        "ON(sIKK)", job->tag, error_from(job->outcome.status, job->outcome.message),
        device_name(job->report.device), job->report.slices,
        (unsigned long long)job->report.queued_ns, (unsigned long long)job->report.run_ns);

    job_free(job);
    return result;
}

/* ---- Life ---- */

static void start_afresh(struct connection *connection)
{
    pthread_mutex_init(&connection->mutex, NULL);
    pthread_cond_init(&connection->changed, NULL);
    connection->listening = false;
}

static void empty_lists(struct connection *connection)
{
    TAILQ_INIT(&connection->pending);
    TAILQ_INIT(&connection->finished);
    TAILQ_INIT(&connection->abandoned);
}

static PyObject *connection_new(PyTypeObject *type, PyObject *arguments,
                                PyObject *Py_UNUSED(keywords))
{
    const char *path;
    Py_ssize_t length;
    struct connection *connection;
    struct visit visit;

    if (!PyArg_ParseTuple(arguments, "z#", &path, &length))
        return NULL;
    if (path && strlen(path) != (size_t)length)
        return raise_status(GRED_ERR_INVALID, "a socket path cannot hold a null byte");
    if (!(connection = (struct connection *)PyType_GenericAlloc(type, 0)))
        return NULL;
    start_afresh(connection);
    empty_lists(connection);
    LIST_INSERT_HEAD(&connections, connection, link);
    connection->doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (connection->doorbell < 0) {
        PyErr_SetFromErrno(PyExc_OSError);
    } else {
        enter(&visit, connection);
        note(&visit, gred_connect(path, &connection->client));
        if (leave(&visit))
            return &connection->base;
    }
    Py_DECREF(&connection->base);
    return NULL;
}

static PyObject *connection_close(PyObject *self, PyObject *Py_UNUSED(unused))
{
    struct visit visit;

    enter(&visit, (struct connection *)self);
    close_client(visit.connection, GRED_ERR_DISCONNECTED, "the connection has been closed");
    leave_quietly(&visit);
    return Py_NewRef(Py_None);
}

static void connection_free(PyObject *self)
{
    struct connection *connection = (struct connection *)self;

    LIST_REMOVE(connection, link);
    close_client(connection, GRED_ERR_DISCONNECTED, "");
    free_jobs(&connection->finished);
    free_jobs(&connection->abandoned);
    if (connection->doorbell >= 0)
        close(connection->doorbell);
    free_object(self);
}

/* In the child, where no other thread is left. */
PyObject *after_fork(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    static const char why[] = "this belongs to the parent process; of the daemon's memory, only "
                              "published tensors can be used after fork()";

    for (struct connection *each = LIST_FIRST(&connections); each; each = LIST_NEXT(each, link)) {
        /* A thread that was in the middle of a call has left nothing that is safe to free. */
        if (pthread_mutex_trylock(&each->mutex) != 0) {
            each->client = NULL;
            empty_lists(each);
            record(&each->ending, GRED_ERR_FORKED, why);
        }
        start_afresh(each);
        close_client(each, GRED_ERR_FORKED, why);
    }
    return Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {
    {"run", connection_run, METH_O, NULL},
    {"run_in_windows", connection_run_in_windows, METH_O, NULL},
    {"submit", connection_submit, METH_VARARGS, NULL},
    {"cancel", connection_cancel, METH_VARARGS, NULL},
    {"finished", connection_finished, METH_NOARGS, NULL},
    {"close", connection_close, METH_NOARGS, NULL},
    {"allocate", connection_allocate, METH_VARARGS, NULL},
    {"read", connection_read, METH_VARARGS, NULL},
    {"write", connection_write, METH_VARARGS, NULL},
    {"explain", connection_explain, METH_O, NULL},
    {"status", connection_status, METH_NOARGS, NULL},
    {"publish", connection_publish, METH_VARARGS, NULL},
    {"open", connection_open, METH_VARARGS, NULL},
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
