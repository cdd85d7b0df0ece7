/*
 * gpureduce._native: libgpureduce for the Python package, within the stable ABI.
 *
 *   visit.c        makes a client safe for threads and signals; it has the locking rules
 *   connection.c   connects, and runs jobs
 *   job.c          turns Python's description of a job into a gred_job
 *   local.c        runs a job in this process, by crew.c and the threads of helpers.c
 *   memory.c       shared regions and resident buffers
 *   queries.c      published tensors, plans and the daemon's status
 *   shortcut.c     the quick way to the commonest jobs
 *   dlpack.c       looks into DLPack capsules
 *   module.c       the module, and exceptions
 *
 * Py_RETURN_NONE is avoided: built with the headers of Python 3.12, it miscounts on 3.11.
 * Every function here is called with the GIL, unless it says otherwise.
 */
#ifndef GRED_NATIVE_H
#define GRED_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

#include "client/library/hosted.h"
#include "lib/problem.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

#define INHERITED                                                                 \
    "this belongs to the parent process; of the daemon's memory, only published " \
    "tensors can be used after fork()"

/* The library has no such device. */
#define LOCAL_DEVICE ((gred_device)(GRED_DEVICE_GPU + 1))

struct outcome {
    gred_status status;
    char message[512];
};

/* A job, and the Python objects that keep its memory alive until it has ended. */
struct job {
    gred_job job;
    gred_tensor tensors[GRED_SLOTS];
    Py_buffer views[GRED_SLOTS];
    PyObject *operands[GRED_SLOTS]; /* those that are not arrays */
    bool asks_for_local;            /* job.device is then GRED_DEVICE_AUTO */
    bool is_resident, is_shared;    /* of any operand */

    /* Of a submitted job, under the connection's mutex. */
    TAILQ_ENTRY(job) link;
    PyObject *tag; /* stands for it in Python */
    gred_ticket ticket;
};

TAILQ_HEAD(job_list, job);

struct connection {
    PyObject base;
    LIST_ENTRY(connection) link; /* under the GIL */
    bool inherited;              /* set just after fork(), while there is only one thread */

    pthread_mutex_t mutex; /* for all that follows */
    pthread_cond_t changed, submission;
    gred_client *client;   /* NULL only if fork() has caught it in the middle of a change */
    struct outcome ending; /* why it has been closed, if it has */
    struct job_list submitted;
    uint64_t news; /* what the sleepers were last woken for */
    int doorbell;  /* an eventfd that wakes the one that is listening */
    bool listening;
};

/* Resident memory. */
struct buffer {
    PyObject base;
    struct connection *connection;
    gred_buffer *buffer;
};

/* ---- module.c ---- */

extern PyTypeObject *connection_type, *buffer_type;

/* Sets the exception that stands for a status, and returns NULL. */
PyObject *raise_status(gred_status status, const char *message);

/* That exception as an object, or None for a success. */
PyObject *error_from(gred_status status, const char *message);

/* The last step of a type's destructor. */
void free_object(PyObject *object);

/* ---- visit.c ---- */

/* A thread's use of a client: from enter() to leave() it has the mutex, and not the GIL. */
struct visit {
    struct connection *connection;
    PyThreadState *thread;
    int64_t signals_due_ms;
    bool interrupted; /* a signal handler has raised an exception */
    struct outcome outcome;
};

/* Returns the client, or NULL if the connection is closed. Call leave() in either case. */
gred_client *enter(struct visit *visit, struct connection *connection);

/* Keeps the result of a call of the library. Returns whether it is a success. */
bool note(struct visit *visit, gred_status status);

/* Gives up the mutex until the client may have news, or for a short time. A gred_sleeper. */
bool nap(void *visit, int timeout_ms);

/* The same for a thread that has no use for the socket, until a job is submitted. */
void rest(struct visit *visit, int timeout_ms);

/* Returns false, with an exception set, if the visit has failed or been interrupted. */
bool leave(struct visit *visit);

/* For a visit that has not waited, and whose outcome does not matter. */
void leave_quietly(struct visit *visit);

/* leave(), and then makes Python objects of what the library has only lent. */
PyObject *leave_with(struct visit *visit, PyObject *(*convert)(const void *), const void *lent);

/* ---- connection.c ---- */

extern PyType_Spec connection_spec;

/* Takes over the job, and waits for it. Sets an exception unless it returns GRED_OK. */
gred_status run_job(struct connection *connection, struct job *job, gred_report *report);
PyObject *give_report(const gred_report *report);

/* For destructors, which cannot fail. */
void free_buffer(struct connection *connection, gred_buffer *buffer);

PyObject *after_fork(PyObject *module, PyObject *unused);

/* ---- job.c ---- */

/* For each keyword, whether its value is a type. Call it once, before the rest. */
PyObject *give_options(void);

/*
 * From (operator, axes, operands, options); NULL with an exception set. Without a connection, the
 * job can be looked at or run locally, but not sent.
 */
struct job *job_make(struct connection *connection, PyObject *request);
void job_free(struct job *job);

/* From (request, keepdims) to (type, shape), or to None if the job is not valid. */
PyObject *default_output(PyObject *module, PyObject *arguments);

/* The steps of job_make(). */
struct job *job_new(gred_op op);
bool take_axes(gred_job *job, PyObject *axes);
const gred_option_info *find_option(PyObject *name); /* NULL without an exception */
bool take_option(struct job *job, const gred_option_info *option, PyObject *value);
bool job_add_array(struct job *job, int slot, PyObject *array, PyObject *type);

/* Makes sure that the connection knows the regions that the operands lie in. */
bool job_share(struct connection *connection, const struct job *job);

/* A view of a resident buffer, or a contiguous array that holds a blocked layout. */
bool job_add_placed(struct connection *connection, struct job *job, int slot,
                    PyObject *description);
bool is_word(PyObject *value, const char *word);

/*
 * From (storage, type, shape, strides, offset, layout), without looking at the storage. A seventh
 * item marks the whole of a published tensor, which follows its name.
 */
bool take_geometry(PyObject *description, gred_tensor *tensor);

/* (type, shape, strides, offset, layout) */
PyObject *give_geometry(const gred_tensor *tensor);
PyObject *give_numbers(const int64_t *numbers, int count);
const char *device_name(gred_device device);

/* ---- local.c ---- */

/* False until the package has made the settings that run_locally() needs for this job. */
bool place_is_known(const struct job *job);

/*
 * Returns 1 if the job has run, 0 if it is for the daemon, and -1 with an exception. `is_cancelled`
 * is a function, or NULL.
 */
int run_locally(const struct job *job, PyObject *is_cancelled, gred_report *report);

PyObject *local_limit(PyObject *module, PyObject *threads);
PyObject *local_allow_auto(PyObject *module, PyObject *given);
PyObject *local_run(PyObject *module, PyObject *arguments);
PyObject *local_explain(PyObject *module, PyObject *request);

/* ---- memory.c ---- */

extern PyType_Spec region_spec, buffer_spec;

PyObject *region_of(PyObject *module, PyObject *array);
bool is_in_a_region(const void *address);

/* If `address` lies in a region, makes sure that the connection knows that region. */
bool share_region_at(struct connection *connection, const void *address);

/* Takes over `buffer`, even if it fails. */
PyObject *buffer_wrap(struct connection *connection, gred_buffer *buffer);

/* The library's buffer, if `object` is a Buffer that can be used on this connection. */
gred_buffer *buffer_unwrap(struct connection *connection, PyObject *object);

PyObject *connection_allocate(PyObject *self, PyObject *arguments);
PyObject *connection_read(PyObject *self, PyObject *arguments);
PyObject *connection_write(PyObject *self, PyObject *arguments);

/* ---- queries.c ---- */

PyObject *connection_explain(PyObject *self, PyObject *request);
PyObject *connection_status(PyObject *self, PyObject *unused);
PyObject *connection_publish(PyObject *self, PyObject *arguments);
PyObject *connection_open(PyObject *self, PyObject *arguments);
PyObject *connection_reopen(PyObject *self, PyObject *arguments);
PyObject *connection_remove(PyObject *self, PyObject *arguments);
PyObject *connection_published(PyObject *self, PyObject *unused);

/* ---- shortcut.c ---- */

extern PyType_Spec shortcut_spec;

bool shortcut_prepare(void);
PyObject *shortcut_use(PyObject *module, PyObject *arguments);
PyObject *shortcut_await(PyObject *module, PyObject *pending);

/* ---- dlpack.c ---- */

PyObject *inspect_dlpack(PyObject *module, PyObject *capsule);

#endif
