/* Jobs that run in this process. gpureduce/_placement.py keeps them in order with the daemon's. */
#include "client/python/native/native.h"

#include <fenv.h>

#include "client/python/native/crew.h"
#include "lib/util.h"

/* Giving up the GIL for less than this would cost more than it gives to other threads. */
#define BRIEF_NS 5000

#define SIGNALS_NS 50000000

/* What the daemon adds to a job on ordinary arrays: the round trips, and copying each byte. */
#define ROUND_TRIPS_NS 1e6
#define COPY_NS 0.25

/* The estimates are rough, so the daemon must seem this many times as quick. */
#define DAEMON_MARGIN 1.25

static int thread_limit; /* 0 until the package has looked at the environment */

/*
 * Returns how many threads the daemon has. It is False if `auto` never chooses this process, and
 * NULL if the package has yet to decide that, or to connect to a socket that was named.
 */
static PyObject *daemon_threads;

PyObject *local_limit(PyObject *Py_UNUSED(module), PyObject *threads)
{
    long count = PyLong_AsLong(threads);

    if (PyErr_Occurred())
        return NULL;
    thread_limit = (int)gred_clamp(count, 1, MOST_THREADS);
    return Py_NewRef(Py_None);
}

PyObject *local_allow_auto(PyObject *Py_UNUSED(module), PyObject *given)
{
    PyObject *old = daemon_threads;

    daemon_threads = given == Py_None ? NULL : Py_NewRef(given);
    Py_XDECREF(old);
    return Py_NewRef(Py_None);
}

/* ---- Planning ---- */

static gred_status make_plan(struct crew_job *planned, const struct job *job)
{
    if (!job->is_resident)
        return crew_plan(planned, &job->job, thread_limit);
    *planned = (struct crew_job){0};
    return gred_fail(&planned->error, GRED_ERR_NO_DEVICE,
                     "the job asks for this process, but has a tensor in the daemon's memory");
}

/*
 * The daemon is asked only if enough threads could make up for the copy. Asking knows no deadline.
 * Returns -1 with an exception.
 */
static int daemon_ends_sooner(const struct crew_job *planned, const struct job *job)
{
    double allowed_ns =
        planned->ns / thread_limit / DAEMON_MARGIN - ROUND_TRIPS_NS - planned->bytes * COPY_NS;

    if (job->asks_for_local || job->job.deadline_us || allowed_ns <= 0)
        return false;

    PyObject *ask = Py_NewRef(daemon_threads), *answer = PyObject_CallNoArgs(ask);
    double threads = answer ? PyFloat_AsDouble(answer) : 0;

    Py_DECREF(ask);
    Py_XDECREF(answer);
    return PyErr_Occurred() ? -1 : planned->ns < allowed_ns * threads;
}

/* ---- Running ---- */

struct watcher {
    struct watch watch;
    PyThreadState *thread; /* NULL if the job keeps the GIL */
    PyObject *is_cancelled;
    uint64_t began_ns, deadline_us, signals_due_ns;
    fenv_t callers_modes;
};

/* A caller may have set its thread to flush subnormal numbers, or to round in another way. */
static void leave_python(struct watcher *watcher, bool keeps_gil)
{
    watcher->thread = keeps_gil ? NULL : PyEval_SaveThread();
    fegetenv(&watcher->callers_modes);
    fesetenv(FE_DFL_ENV);
}

static void return_to_python(struct watcher *watcher)
{
    fesetenv(&watcher->callers_modes);
    if (watcher->thread)
        PyEval_RestoreThread(watcher->thread);
}

static bool is_to_stop(struct watcher *watcher)
{
    return_to_python(watcher);

    PyObject *answer = watcher->is_cancelled ? PyObject_CallNoArgs(watcher->is_cancelled) : NULL;
    bool stops = answer == Py_True || PyErr_Occurred() || PyErr_CheckSignals() < 0;

    Py_XDECREF(answer);
    leave_python(watcher, !watcher->thread);
    return stops;
}

static gred_status check(struct watch *watch, struct gred_error *error)
{
    struct watcher *watcher = GRED_OWNER(watch, struct watcher, watch);
    uint64_t now = now_ns();

    if (watcher->deadline_us && (now - watcher->began_ns) / 1000 >= watcher->deadline_us)
        return gred_fail(error, GRED_ERR_DEADLINE, "the job's deadline has passed");
    if (now < watcher->signals_due_ns)
        return GRED_OK;
    if (is_to_stop(watcher))
        return gred_fail(error, GRED_ERR_CANCELLED, "the job was cancelled");
    watcher->signals_due_ns = now_ns() + SIGNALS_NS;
    return GRED_OK;
}

static gred_status run_plan(struct crew_job *planned, const struct job *job, PyObject *is_cancelled,
                            gred_report *report)
{
    uint64_t began_ns = now_ns();
    struct watcher watcher = {.watch = {check},
                              .is_cancelled = is_cancelled,
                              .began_ns = began_ns,
                              .deadline_us = job->job.deadline_us,
                              .signals_due_ns = began_ns + SIGNALS_NS};

    leave_python(&watcher, planned->ns < BRIEF_NS);

    gred_status status = crew_run(planned, &watcher.watch);

    return_to_python(&watcher);
    report->device = LOCAL_DEVICE;
    report->run_ns = now_ns() - began_ns;
    report->slices = (uint32_t)crew_slices(planned);
    return status;
}

static bool is_for_auto(const struct job *job)
{
    return job->job.device == GRED_DEVICE_AUTO && !job->job.follows && !job->is_resident &&
           !job->is_shared;
}

bool place_is_known(const struct job *job)
{
    return job->asks_for_local ? thread_limit > 0 : daemon_threads || !is_for_auto(job);
}

int run_locally(const struct job *job, PyObject *is_cancelled, gred_report *report)
{
    struct crew_job planned;

    if (!job->asks_for_local && !(is_for_auto(job) && daemon_threads && daemon_threads != Py_False))
        return 0;

    gred_status status = make_plan(&planned, job);
    int declines = status ? 0 : daemon_ends_sooner(&planned, job);

    if (!status && !declines)
        status = run_plan(&planned, job, is_cancelled, report);
    gred_plan_free(&planned.plan);
    if (status && !PyErr_Occurred())
        raise_status(status, planned.error.message);
    return status || declines < 0 ? -1 : !declines;
}

PyObject *local_run(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *request, *is_cancelled = NULL;
    gred_report report = {.size = sizeof report};
    struct job *job;

    if (!PyArg_ParseTuple(arguments, "O|O", &request, &is_cancelled) ||
        !(job = job_make(NULL, request)))
        return NULL;

    int ran = run_locally(job, is_cancelled, &report);

    job_free(job);
    return ran < 0 ? NULL : ran ? give_report(&report) : Py_NewRef(Py_None);
}

static PyObject *give_explanation(const struct crew_job *planned)
{
    char *text = crew_explain(planned);
    PyObject *result = text ? Py_BuildValue("siLs", device_name(LOCAL_DEVICE), planned->plan.count,
                                            (long long)planned->plan.workspace_bytes, text)
                            : PyErr_NoMemory();

    free(text);
    return result;
}

PyObject *local_explain(PyObject *Py_UNUSED(module), PyObject *request)
{
    struct job *job = job_make(NULL, request);
    struct crew_job planned;

    if (!job)
        return NULL;

    gred_status status = make_plan(&planned, job);
    PyObject *result =
        status ? raise_status(status, planned.error.message) : give_explanation(&planned);

    gred_plan_free(&planned.plan);
    job_free(job);
    return result;
}
