#include "device.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/shm.h>
#include <unistd.h>

#include "control.h"

struct gpusim_table gpusim_tables[GPUSIM_KINDS];
_Thread_local int gpusim_current_device;

static const char *const kind_names[] = {[GPUSIM_ALLOCATION] = "device allocation",
                                         [GPUSIM_PINNED] = "pinned allocation",
                                         [GPUSIM_REGISTERED] = "registered range",
                                         [GPUSIM_STREAM] = "stream",
                                         [GPUSIM_MODULE] = "module"};

static gpusim_status sticky_error;
static pid_t owner; /* the process that made the objects */

/* A ticket lock. With a plain mutex, a thread that runs a long launch would starve the others. */
static pthread_mutex_t ticket_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t ticket_served = PTHREAD_COND_INITIALIZER;
static uint64_t next_ticket, serving;

static void lock(void)
{
    pthread_mutex_lock(&ticket_mutex);
    for (uint64_t ticket = next_ticket++; ticket != serving;)
        pthread_cond_wait(&ticket_served, &ticket_mutex);
    pthread_mutex_unlock(&ticket_mutex);
}

gpusim_status gpusim_enter(const char *function)
{
    static const gpusim_status injected[GPUSIM_FAULTS] = {[GPUSIM_FAIL] = GPUSIM_UNKNOWN,
                                                          [GPUSIM_REFUSE] = GPUSIM_INVALID_VALUE,
                                                          [GPUSIM_OVERLOAD] =
                                                              GPUSIM_OUT_OF_RESOURCES};
    /* Before the lock, so that a hang stops only its caller. */
    enum gpusim_fault fault = gpusim_call_fails(function);
    lock();
    return injected[fault] ?: sticky_error;
}

void gpusim_leave(void)
{
    pthread_mutex_lock(&ticket_mutex);
    serving++;
    pthread_cond_broadcast(&ticket_served);
    pthread_mutex_unlock(&ticket_mutex);
}

gpusim_status gpusim_take_turns(void)
{
    gpusim_leave();
    lock();
    return sticky_error;
}

gpusim_status gpusim_violation(gpusim_status status, const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "gpusim: violation: %s\n", text);
    sticky_error = status;
    return status;
}

/* SplitMix64. */
uint32_t gpusim_random_below(uint32_t limit)
{
    static uint64_t state;
    if (state == 0)
        state = gpusim_settings()->seed;
    uint64_t bits = state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return (bits >> 32) * limit >> 32;
}

gpusim_status gpusim_device_count(int *count)
{
    *count = (int)gpusim_settings()->devices;
    return gpusim_device_check(0);
}

gpusim_status gpusim_device_check(int ordinal)
{
    uint64_t devices = gpusim_settings()->devices;
    if (devices == 0)
        return GPUSIM_NO_DEVICE;
    return (uint64_t)ordinal < devices ? GPUSIM_OK : GPUSIM_INVALID_DEVICE;
}

gpusim_status gpusim_device_get(int *device, int ordinal)
{
    *device = ordinal;
    return gpusim_device_check(ordinal);
}

gpusim_status gpusim_device_name(const struct gpusim_model *model, char *name, int size, int device)
{
    if (size <= 0)
        return GPUSIM_INVALID_VALUE;
    if (device == 0)
        snprintf(name, size, "simulated %s %s", model->vendor, model->architecture);
    else
        snprintf(name, size, "simulated %s %s #%d", model->vendor, model->architecture, device);
    return gpusim_device_check(device);
}

gpusim_status gpusim_device_bus_id(char *text, int size, int device)
{
    if (size <= 0)
        return GPUSIM_INVALID_VALUE;
    snprintf(text, size, "0000:%02x:00.0", 0x10u + (unsigned)device);
    return gpusim_device_check(device);
}

gpusim_status gpusim_device_select(int device)
{
    gpusim_status status = gpusim_device_check(device);
    if (!status)
        gpusim_current_device = device;
    return status;
}

gpusim_handle gpusim_object_add(enum gpusim_kind kind, void *data, size_t size)
{
    struct gpusim_table *table = &gpusim_tables[kind];
    if (table->count == table->capacity) {
        table->capacity = 2 * table->capacity + 16;
        table->objects =
            gpusim_need(reallocarray(table->objects, table->capacity, sizeof *table->objects));
    }
    table->objects[table->count] =
        (struct gpusim_object){.data = data, .size = size, .device = gpusim_current_device};
    owner = getpid();
    return ++table->count;
}

void gpusim_object_release(struct gpusim_object *object)
{
    if (object->sharing == GPUSIM_PRIVATE)
        free(object->data);
    else
        shmdt(object->data);
    object->data = NULL;
}

gpusim_status gpusim_check_device(enum gpusim_kind kind, const struct gpusim_object *object)
{
    if (object->device == gpusim_current_device)
        return GPUSIM_OK;
    return gpusim_violation(GPUSIM_LAUNCH_FAILURE, "a thread on device %d uses a %s of device %d",
                            gpusim_current_device, kind_names[kind], object->device);
}

static void report_leaks_of(enum gpusim_kind kind)
{
    for (gpusim_handle handle = 1; handle <= gpusim_tables[kind].count; handle++) {
        const struct gpusim_object *object = gpusim_object_find(kind, handle);
        if (object && object->size)
            fprintf(stderr, "gpusim: leak: %s %zu, %zu bytes\n", kind_names[kind], handle,
                    object->size);
        else if (object)
            fprintf(stderr, "gpusim: leak: %s %zu\n", kind_names[kind], handle);
    }
}

/* Nothing can be released after a violation, nor while a kernel that never ends holds the lock. */
__attribute__((destructor)) static void report_leaks(void)
{
    if (owner != getpid())
        return;
    pthread_mutex_lock(&ticket_mutex);
    if (serving == next_ticket && sticky_error == GPUSIM_OK)
        for (int kind = 0; kind < GPUSIM_KINDS; kind++)
            report_leaks_of(kind);
    pthread_mutex_unlock(&ticket_mutex);
}
