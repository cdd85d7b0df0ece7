#include "client/python/native/native.h"

#include <fcntl.h>
#include <sys/mman.h>

/* Ctrl-C is looked for between pieces. */
#define COPY_PIECE_BYTES ((Py_ssize_t)32 << 20)

/* ---- Regions: the memory of gpureduce.empty() ---- */

/*
 * A region belongs to no connection, so it outlives them, and a forked child inherits it. Each
 * connection is given it with the first job that uses it there. Regions are found by address, which
 * also covers views that have been through another library. All of this is under the GIL.
 */
struct region {
    PyObject base;
    LIST_ENTRY(region) link;
    struct registration *registrations;
    void *data;
    Py_ssize_t bytes;
    int fd;
};

struct registration {
    struct registration *next;
    struct connection *connection;
    gred_buffer *buffer;
};

static LIST_HEAD(, region) regions;

static PyObject *region_new(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords))
{
    Py_ssize_t bytes;
    struct region *region;

    if (!PyArg_ParseTuple(arguments, "n", &bytes) ||
        !(region = (struct region *)PyType_GenericAlloc(type, 0)))
        return NULL;
    LIST_INSERT_HEAD(&regions, region, link);
    region->data = MAP_FAILED;
    region->fd = memfd_create("gpureduce", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (region->fd >= 0 && ftruncate(region->fd, bytes) == 0 &&
        fcntl(region->fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
        region->data = mmap(NULL, (size_t)bytes, PROT_READ | PROT_WRITE, MAP_SHARED, region->fd, 0);
    if (region->data != MAP_FAILED) {
        region->bytes = bytes;
        return &region->base;
    }

    char message[128];

    snprintf(message, sizeof message, "cannot make %zd bytes of shared memory: %m", bytes);
    Py_DECREF(&region->base);
    return raise_status(GRED_ERR_NO_MEMORY, message);
}

static void region_free(PyObject *self)
{
    struct region *region = (struct region *)self;

    LIST_REMOVE(region, link);
    for (struct registration *each = region->registrations, *next; each; each = next) {
        next = each->next;
        free_buffer(each->connection, each->buffer);
        Py_DECREF(&each->connection->base);
        free(each);
    }
    if (region->data != MAP_FAILED)
        munmap(region->data, (size_t)region->bytes);
    if (region->fd >= 0)
        close(region->fd);
    free_object(self);
}

static int region_lend(PyObject *self, Py_buffer *view, int flags)
{
    struct region *region = (struct region *)self;

    return PyBuffer_FillInfo(view, self, region->data, region->bytes, false, flags);
}

PyType_Spec region_spec = {
    .name = "gpureduce._native.Region",
    .basicsize = sizeof(struct region),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = (PyType_Slot[]){{Py_tp_new, region_new},
                             {Py_tp_dealloc, region_free},
                             {Py_bf_getbuffer, region_lend},
                             {0}},
};

/* Two threads may do this at once. The region is then registered twice, and freed twice. */
static bool register_region(struct connection *connection, struct region *region)
{
    struct registration *registration = malloc(sizeof *registration);
    struct visit visit;

    if (!registration)
        return PyErr_NoMemory();

    gred_client *client = enter(&visit, connection);

    if (client)
        note(&visit, gred_shared_adopt(client, region->fd, region->data, &registration->buffer));
    if (!leave(&visit)) {
        free(registration);
        return false;
    }
    Py_INCREF(&connection->base);
    registration->connection = connection;
    registration->next = region->registrations;
    region->registrations = registration;
    return true;
}

static struct region *region_at(const void *address)
{
    struct region *region = LIST_FIRST(&regions);

    while (region && (uintptr_t)address - (uintptr_t)region->data >= (uintptr_t)region->bytes)
        region = LIST_NEXT(region, link);
    return region;
}

bool is_in_a_region(const void *address)
{
    return region_at(address) != NULL;
}

PyObject *region_of(PyObject *Py_UNUSED(module), PyObject *array)
{
    Py_buffer view;

    if (PyObject_GetBuffer(array, &view, PyBUF_STRIDES) < 0)
        return NULL;

    struct region *region = region_at(view.buf);

    PyBuffer_Release(&view);
    return Py_NewRef(region ? &region->base : Py_None);
}

bool share_region_at(struct connection *connection, const void *address)
{
    struct region *region = region_at(address);

    if (!region)
        return true;
    for (struct registration *each = region->registrations; each; each = each->next)
        if (each->connection == connection)
            return true;
    return register_region(connection, region);
}

/* ---- Resident buffers ---- */

PyObject *buffer_wrap(struct connection *connection, gred_buffer *buffer)
{
    struct buffer *wrapper = (struct buffer *)PyType_GenericAlloc(buffer_type, 0);

    if (!wrapper) {
        free_buffer(connection, buffer);
        return NULL;
    }
    Py_INCREF(&connection->base);
    wrapper->connection = connection;
    wrapper->buffer = buffer;
    return &wrapper->base;
}

gred_buffer *buffer_unwrap(struct connection *connection, PyObject *object)
{
    const struct buffer *wrapper = (const struct buffer *)object;

    if (!Py_IS_TYPE(object, buffer_type)) {
        raise_status(GRED_ERR_INVALID, "the tensor is not resident");
        return NULL;
    }
    if (wrapper->connection == connection)
        return wrapper->buffer;
    if (wrapper->connection->inherited)
        raise_status(GRED_ERR_FORKED, INHERITED);
    else
        raise_status(GRED_ERR_LOST, "the tensor was lost with an earlier connection to a daemon");
    return NULL;
}

static void buffer_free(PyObject *self)
{
    struct buffer *wrapper = (struct buffer *)self;

    free_buffer(wrapper->connection, wrapper->buffer);
    Py_DECREF(&wrapper->connection->base);
    free_object(self);
}

PyType_Spec buffer_spec = {
    .name = "gpureduce._native.Buffer",
    .basicsize = sizeof(struct buffer),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = (PyType_Slot[]){{Py_tp_dealloc, buffer_free}, {0}},
};

PyObject *connection_allocate(PyObject *self, PyObject *arguments)
{
    Py_ssize_t bytes;
    int exportable;
    gred_buffer *buffer = NULL;
    gred_ipc_handle handle;
    struct visit visit;

    if (!PyArg_ParseTuple(arguments, "np", &bytes, &exportable))
        return NULL;

    gred_client *client = enter(&visit, (struct connection *)self);

    if (client)
        note(&visit, exportable ? gred_exportable_alloc(client, (uint64_t)bytes, &buffer, &handle)
                                : gred_resident_alloc(client, (uint64_t)bytes, &buffer));
    if (!leave(&visit))
        return NULL;
    return Py_BuildValue("Ny#", buffer_wrap(visit.connection, buffer),
                         exportable ? handle.bytes : NULL, (Py_ssize_t)sizeof handle.bytes);
}

static bool copy_piece(struct connection *connection, gred_buffer *buffer, uint64_t offset,
                       char *memory, uint64_t bytes, bool writes)
{
    struct visit visit;

    if (enter(&visit, connection))
        note(&visit, writes ? gred_buffer_write(buffer, offset, memory, bytes)
                            : gred_buffer_read(buffer, offset, memory, bytes));
    return leave(&visit) && PyErr_CheckSignals() == 0;
}

/* With (buffer, offset, contiguous array). */
static PyObject *copy(PyObject *self, PyObject *arguments, bool writes)
{
    struct connection *connection = (struct connection *)self;
    PyObject *wrapper;
    unsigned long long offset;
    Py_buffer view;

    if (!PyArg_ParseTuple(arguments, writes ? "OKy*" : "OKw*", &wrapper, &offset, &view))
        return NULL;

    gred_buffer *buffer = buffer_unwrap(connection, wrapper);
    bool good = buffer && share_region_at(connection, view.buf);

    for (Py_ssize_t done = 0; good && done < view.len; done += COPY_PIECE_BYTES)
        good = copy_piece(connection, buffer, offset + (uint64_t)done, (char *)view.buf + done,
                          (uint64_t)Py_MIN(view.len - done, COPY_PIECE_BYTES), writes);
    PyBuffer_Release(&view);
    return good ? Py_NewRef(Py_None) : NULL;
}

PyObject *connection_read(PyObject *self, PyObject *arguments)
{
    return copy(self, arguments, false);
}

PyObject *connection_write(PyObject *self, PyObject *arguments)
{
    return copy(self, arguments, true);
}
