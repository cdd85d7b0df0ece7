/* Device memory, pinned host memory, and transfers between them. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "control.h"
#include "device.h"

static size_t device_bytes_used[GPUSIM_MAX_DEVICES];

static void *allocate_poisoned(size_t size)
{
    void *bytes;
    if (size >> (GPUSIM_OFFSET_BITS - 1) || posix_memalign(&bytes, 4096, size))
        return NULL;
    /* Counting samples tensors of gigabytes, whose pages must stay untouched. */
    return gpusim_settings()->counts_traffic ? bytes : memset(bytes, GPUSIM_POISON, size);
}

gpusim_status gpusim_memory_info(size_t *available, size_t *total)
{
    *total = gpusim_settings()->memory;
    *available = *total - device_bytes_used[gpusim_current_device];
    return GPUSIM_OK;
}

gpusim_status gpusim_allocate(uint64_t *address, size_t size)
{
    if (size == 0)
        return GPUSIM_INVALID_VALUE;
    if (size > gpusim_settings()->memory - device_bytes_used[gpusim_current_device])
        return GPUSIM_OUT_OF_MEMORY;
    void *bytes = allocate_poisoned(size);
    if (!bytes)
        return GPUSIM_OUT_OF_MEMORY;
    device_bytes_used[gpusim_current_device] += size;
    *address = gpusim_address_of(gpusim_object_add(GPUSIM_ALLOCATION, bytes, size));
    return GPUSIM_OK;
}

gpusim_status gpusim_free(uint64_t address)
{
    gpusim_status status = gpusim_stream_wait_all();
    if (status || address == 0)
        return status;
    struct gpusim_object *allocation = gpusim_allocation_at(address);
    if (!allocation || allocation->sharing == GPUSIM_IMPORTED || gpusim_offset_of(address) != 0)
        return gpusim_violation(GPUSIM_ILLEGAL_ADDRESS,
                                "double or invalid free of device address %#" PRIx64, address);
    status = gpusim_check_device(GPUSIM_ALLOCATION, allocation);
    if (status)
        return status;
    device_bytes_used[gpusim_current_device] -= allocation->size;
    gpusim_object_release(allocation);
    return GPUSIM_OK;
}

static struct gpusim_object *find_host(enum gpusim_kind kind, uint64_t address, size_t size)
{
    for (gpusim_handle handle = gpusim_tables[kind].count; handle > 0; handle--) {
        struct gpusim_object *pinned = gpusim_object_find(kind, handle);
        if (!pinned)
            continue;
        uint64_t offset = address - (uintptr_t)pinned->data;
        if (offset <= pinned->size && size <= pinned->size - offset)
            return pinned;
    }
    return NULL;
}

gpusim_status gpusim_pinned_allocate(void **pointer, size_t size)
{
    if (size == 0)
        return GPUSIM_INVALID_VALUE;
    *pointer = allocate_poisoned(size);
    if (!*pointer)
        return GPUSIM_OUT_OF_MEMORY;
    gpusim_object_add(GPUSIM_PINNED, *pointer, size);
    return GPUSIM_OK;
}

gpusim_status gpusim_pinned_free(void *pointer)
{
    gpusim_status status = gpusim_stream_wait_all();
    if (status || !pointer)
        return status;
    struct gpusim_object *pinned = find_host(GPUSIM_PINNED, (uintptr_t)pointer, 1);
    if (!pinned || pinned->data != pointer)
        return gpusim_violation(GPUSIM_ILLEGAL_ADDRESS,
                                "double or invalid free of pinned address %p", pointer);
    gpusim_object_release(pinned);
    return GPUSIM_OK;
}

gpusim_status gpusim_register(void *pointer, size_t size)
{
    uint64_t address = (uintptr_t)pointer;
    if (!pointer || size == 0)
        return GPUSIM_INVALID_VALUE;
    for (gpusim_handle handle = gpusim_tables[GPUSIM_REGISTERED].count; handle > 0; handle--) {
        const struct gpusim_object *other = gpusim_object_find(GPUSIM_REGISTERED, handle);
        if (other && address < (uintptr_t)other->data + other->size &&
            (uintptr_t)other->data < address + size)
            return gpusim_violation(GPUSIM_ILLEGAL_ADDRESS, "%p is already registered", pointer);
    }
    gpusim_object_add(GPUSIM_REGISTERED, pointer, size);
    return GPUSIM_OK;
}

gpusim_status gpusim_unregister(void *pointer)
{
    gpusim_status status = gpusim_stream_wait_all();
    if (status)
        return status;
    struct gpusim_object *range = find_host(GPUSIM_REGISTERED, (uintptr_t)pointer, 1);
    if (!range || range->data != pointer)
        return gpusim_violation(GPUSIM_ILLEGAL_ADDRESS, "%p begins no registered range", pointer);
    range->data = NULL; /* the memory is the caller's */
    return GPUSIM_OK;
}

static gpusim_status check_range(bool on_host, uint64_t address, size_t size)
{
    if (on_host
            ? find_host(GPUSIM_PINNED, address, size) || find_host(GPUSIM_REGISTERED, address, size)
            : gpusim_device_bytes(address, size) != NULL)
        return GPUSIM_OK;
    const struct gpusim_object *allocation = on_host ? NULL : gpusim_allocation_at(address);
    if (allocation && allocation->device != gpusim_current_device)
        return gpusim_check_device(GPUSIM_ALLOCATION, allocation);
    return gpusim_violation(GPUSIM_ILLEGAL_ADDRESS,
                            "transfer of %zu bytes at %#" PRIx64 " is out of bounds of %s memory",
                            size, address, on_host ? "pinned" : "device");
}

gpusim_status gpusim_transfer_check(const struct gpusim_transfer *transfer)
{
    uint64_t to = transfer->to, from = transfer->from;
    size_t size = transfer->size;
    gpusim_status status = check_range(transfer->kind == GPUSIM_DOWNLOAD, to, size);
    if (status || transfer->kind == GPUSIM_FILL)
        return status;
    if (transfer->kind == GPUSIM_COPY && (to - from < size || from - to < size))
        return gpusim_violation(GPUSIM_ILLEGAL_ADDRESS,
                                "copy of %zu bytes to %#" PRIx64 " overlaps its source", size, to);
    return check_range(transfer->kind == GPUSIM_UPLOAD, from, size);
}

static void *resolve(bool on_host, uint64_t address, size_t size)
{
    return on_host ? (void *)(uintptr_t)address : gpusim_device_bytes(address, size);
}

gpusim_status gpusim_transfer_run(const struct gpusim_transfer *transfer)
{
    /* Again: another thread may have been freeing this memory while the transfer was queued. */
    gpusim_status status = gpusim_transfer_check(transfer);
    if (status)
        return status;
    size_t size = transfer->size;
    if (transfer->kind <= GPUSIM_DOWNLOAD &&
        find_host(GPUSIM_REGISTERED,
                  transfer->kind == GPUSIM_UPLOAD ? transfer->from : transfer->to, size))
        gpusim_log("%s bytes=%zu",
                   transfer->kind == GPUSIM_UPLOAD ? "direct-upload" : "direct-download", size);
    void *to = resolve(transfer->kind == GPUSIM_DOWNLOAD, transfer->to, size);
    if (transfer->kind == GPUSIM_FILL)
        memset(to, (int)transfer->from, size);
    else
        memcpy(to, resolve(transfer->kind == GPUSIM_UPLOAD, transfer->from, size), size);
    return GPUSIM_OK;
}

gpusim_status gpusim_upload_now(uint64_t to, const void *from, size_t size)
{
    gpusim_status status = check_range(false, to, size);
    if (!status)
        memcpy(gpusim_device_bytes(to, size), from, size);
    return status;
}
