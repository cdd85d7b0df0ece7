/* Device memory that another process maps. An exported allocation moves into a System V segment
 * that is already marked for removal: Linux still lets others attach it, and nothing is left behind
 * however the processes end. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/shm.h>
#include <unistd.h>

#include "control.h"
#include "device.h"

static const char magic[8] = "gpusim";

struct ipc_handle {
    char magic[sizeof magic];
    int segment, device;
};

static void *attach(int segment)
{
    void *bytes = shmat(segment, NULL, 0);
    return (intptr_t)bytes == -1 ? NULL : bytes;
}

static void move_to_segment(struct gpusim_object *allocation)
{
    int segment = shmget(IPC_PRIVATE, allocation->size, gpusim_settings()->any_user ? 0666 : 0600);
    void *bytes = attach(segment);
    if (!bytes || shmctl(segment, IPC_RMID, NULL))
        gpusim_die("cannot make a shared segment: %s", strerror(errno));
    memcpy(bytes, allocation->data, allocation->size);
    free(allocation->data);
    allocation->data = bytes;
    allocation->segment = segment;
    allocation->sharing = GPUSIM_EXPORTED;
}

gpusim_status gpusim_export(char handle[GPUSIM_IPC_HANDLE_SIZE], uint64_t address)
{
    struct gpusim_object *allocation = gpusim_allocation_at(address);
    if (!allocation || allocation->sharing == GPUSIM_IMPORTED)
        return GPUSIM_INVALID_VALUE;
    gpusim_status status = gpusim_check_device(GPUSIM_ALLOCATION, allocation);
    if (status)
        return status;
    if (allocation->sharing == GPUSIM_PRIVATE)
        move_to_segment(allocation);
    struct ipc_handle contents = {.segment = allocation->segment, .device = allocation->device};
    memcpy(contents.magic, magic, sizeof magic);
    memset(handle, 0, GPUSIM_IPC_HANDLE_SIZE);
    memcpy(handle, &contents, sizeof contents);
    gpusim_log("export bytes=%zu", allocation->size);
    return GPUSIM_OK;
}

gpusim_status gpusim_import(uint64_t *address, const char handle[GPUSIM_IPC_HANDLE_SIZE])
{
    struct ipc_handle contents;
    struct shmid_ds segment;
    memcpy(&contents, handle, sizeof contents);
    if (memcmp(contents.magic, magic, sizeof magic) != 0 ||
        shmctl(contents.segment, IPC_STAT, &segment))
        return GPUSIM_INVALID_VALUE;
    if (segment.shm_cpid == getpid())
        return GPUSIM_INVALID_CONTEXT;
    if (contents.device != gpusim_current_device)
        return gpusim_violation(GPUSIM_LAUNCH_FAILURE, "memory of device %d is opened on device %d",
                                contents.device, gpusim_current_device);
    void *bytes = attach(contents.segment);
    if (!bytes)
        return GPUSIM_INVALID_VALUE;
    gpusim_handle allocation = gpusim_object_add(GPUSIM_ALLOCATION, bytes, segment.shm_segsz);
    gpusim_object_find(GPUSIM_ALLOCATION, allocation)->sharing = GPUSIM_IMPORTED;
    *address = gpusim_address_of(allocation);
    return GPUSIM_OK;
}

gpusim_status gpusim_import_close(uint64_t address)
{
    gpusim_status status = gpusim_stream_wait_all();
    if (status)
        return status;
    struct gpusim_object *allocation = gpusim_allocation_at(address);
    if (!allocation || allocation->sharing != GPUSIM_IMPORTED || gpusim_offset_of(address) != 0)
        return gpusim_violation(GPUSIM_ILLEGAL_ADDRESS,
                                "double or invalid close of device address %#" PRIx64, address);
    gpusim_object_release(allocation);
    return GPUSIM_OK;
}
