/* The simulated device, as the vendor fronts and the core's own files see it.
 *
 * One fair lock guards the whole device. gpusim_enter takes it, gpusim_leave gives it back, and
 * every other function here needs it. There is no device thread: queued work runs on the thread
 * that waits for it, one copy or one block at a time, and other callers get a turn in between. */
#ifndef GPUSIM_DEVICE_H
#define GPUSIM_DEVICE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "abi.h"

enum {
    GPUSIM_POISON = 0xff, /* a NaN in every floating-point type */
    GPUSIM_MAX_BLOCK = 1024,
    GPUSIM_MAX_ARGUMENT = 4096,
    GPUSIM_IPC_HANDLE_SIZE = 64,
};

/* X(name, HIP's code, CUDA's code, text) */
#define GPUSIM_STATUSES(X)                                                                        \
    X(OK, hipSuccess, CUDA_SUCCESS, "no error")                                                   \
    X(INVALID_VALUE, hipErrorInvalidValue, CUDA_ERROR_INVALID_VALUE, "invalid argument")          \
    X(OUT_OF_MEMORY, hipErrorOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY, "out of memory")              \
    X(NOT_INITIALISED, hipErrorNotInitialized, CUDA_ERROR_NOT_INITIALIZED, "not initialised")     \
    X(NO_DEVICE, hipErrorNoDevice, CUDA_ERROR_NO_DEVICE, "no device is detected")                 \
    X(INVALID_DEVICE, hipErrorInvalidDevice, CUDA_ERROR_INVALID_DEVICE, "invalid device")         \
    X(INVALID_CONTEXT, hipErrorInvalidContext, CUDA_ERROR_INVALID_CONTEXT, "invalid context")     \
    X(INVALID_IMAGE, hipErrorInvalidImage, CUDA_ERROR_INVALID_IMAGE, "invalid kernel image")      \
    X(WRONG_ARCHITECTURE, hipErrorNoBinaryForGpu, CUDA_ERROR_NO_BINARY_FOR_GPU,                   \
      "no kernel image for this device")                                                          \
    X(NEWER_PTX, hipErrorInvalidSource, CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "the PTX is too new") \
    X(OUT_OF_RESOURCES, hipErrorLaunchOutOfResources, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES,         \
      "too many resources requested for launch")                                                  \
    X(NOT_FOUND, hipErrorNotFound, CUDA_ERROR_NOT_FOUND, "named symbol not found")                \
    X(ILLEGAL_ADDRESS, hipErrorIllegalAddress, CUDA_ERROR_ILLEGAL_ADDRESS,                        \
      "illegal memory access")                                                                    \
    X(LAUNCH_FAILURE, hipErrorLaunchFailure, CUDA_ERROR_LAUNCH_FAILED, "launch failure")          \
    X(UNKNOWN, hipErrorUnknown, CUDA_ERROR_UNKNOWN, "unknown error")

#define GPUSIM_STATUS_NAME(name, hip, cuda, text) GPUSIM_##name,
typedef enum { GPUSIM_STATUSES(GPUSIM_STATUS_NAME) } gpusim_status;

/* What tells one vendor's device from the other's. */
struct gpusim_model {
    const char *vendor;
    char architecture[32];
    unsigned wave;
    uint64_t max_blocks, max_threads; /* in one launch */
    const void *extra_end;            /* the marker that ends a launch's `extra` list */
    bool borrows_images;              /* a module goes on reading the image that it came from */
};

/* device.c: the lock, the sticky error, and the objects that callers hold. */

/* Returns the injected or sticky error, if any. The lock is held either way. */
gpusim_status gpusim_enter(const char *function);
void gpusim_leave(void);
/* Lets waiting callers go first, and returns the sticky error. Pointers to objects go stale. */
gpusim_status gpusim_take_turns(void);
/* Reports a broken rule, makes `status` sticky and returns it. */
gpusim_status gpusim_violation(gpusim_status status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
uint32_t gpusim_random_below(uint32_t limit);

gpusim_status gpusim_device_count(int *count);
gpusim_status gpusim_device_check(int ordinal);
gpusim_status gpusim_device_get(int *device, int ordinal);
gpusim_status gpusim_device_name(const struct gpusim_model *model, char *name, int size,
                                 int device);
gpusim_status gpusim_device_bus_id(char *text, int size, int device);
gpusim_status gpusim_device_select(int device);

/* The calling thread's. Static TLS, because LeakSanitizer can misjudge the bounds of a dlopened
 * library's, and crash. */
extern _Thread_local int gpusim_current_device __attribute__((tls_model("initial-exec")));

enum gpusim_kind {
    GPUSIM_ALLOCATION,
    GPUSIM_PINNED,
    GPUSIM_REGISTERED,
    GPUSIM_STREAM,
    GPUSIM_MODULE,
    GPUSIM_KINDS
};

/* Handles count from 1 in each kind and are never reused, so a stale one is always recognised. */
typedef uintptr_t gpusim_handle;

struct gpusim_object {
    void *data; /* NULL once released */
    size_t size;
    int device; /* the one that was current when it was made */
    enum { GPUSIM_PRIVATE, GPUSIM_EXPORTED, GPUSIM_IMPORTED } sharing;
    int segment; /* of an exported allocation */
};

extern struct gpusim_table {
    struct gpusim_object *objects; /* indexed by handle - 1 */
    size_t count, capacity;
} gpusim_tables[GPUSIM_KINDS];

gpusim_handle gpusim_object_add(enum gpusim_kind kind, void *data, size_t size);
/* Frees the object's data and retires its handle. */
void gpusim_object_release(struct gpusim_object *object);
/* Using an object of another device than the thread's is a violation. */
gpusim_status gpusim_check_device(enum gpusim_kind kind, const struct gpusim_object *object);

/* NULL unless the handle is live. */
static inline struct gpusim_object *gpusim_object_find(enum gpusim_kind kind, gpusim_handle handle)
{
    const struct gpusim_table *table = &gpusim_tables[kind];
    if (handle - 1 >= table->count || !table->objects[handle - 1].data)
        return NULL;
    return &table->objects[handle - 1];
}

/* memory.c */

/* A device address is its allocation's handle in the high bits and an offset in the low ones, above
 * anything that the host can map. The origin puts a 4 GiB boundary 256 bytes into each allocation,
 * so that 32-bit address arithmetic shows, and promises no more alignment than the vendors do. */
#define GPUSIM_ADDRESS_ORIGIN ((UINT64_C(1) << 52) + (UINT64_C(1) << 32) - 256)
#define GPUSIM_OFFSET_BITS 36

static inline uint64_t gpusim_address_of(gpusim_handle allocation)
{
    return GPUSIM_ADDRESS_ORIGIN + ((uint64_t)allocation << GPUSIM_OFFSET_BITS);
}

static inline uint64_t gpusim_offset_of(uint64_t address)
{
    return (address - GPUSIM_ADDRESS_ORIGIN) % (UINT64_C(1) << GPUSIM_OFFSET_BITS);
}

/* NULL unless the address is in a live allocation, or just past its end. */
static inline struct gpusim_object *gpusim_allocation_at(uint64_t address)
{
    struct gpusim_object *allocation = gpusim_object_find(
        GPUSIM_ALLOCATION, (address - GPUSIM_ADDRESS_ORIGIN) >> GPUSIM_OFFSET_BITS);
    return allocation && gpusim_offset_of(address) <= allocation->size ? allocation : NULL;
}

/* The host memory behind a range of device memory; NULL unless one live allocation of the current
 * device holds it all. */
static inline void *gpusim_device_bytes(uint64_t address, size_t size)
{
    const struct gpusim_object *allocation = gpusim_allocation_at(address);
    uint64_t offset = gpusim_offset_of(address);
    if (!allocation || allocation->device != gpusim_current_device ||
        size > allocation->size - offset)
        return NULL;
    return (char *)allocation->data + offset;
}

gpusim_status gpusim_memory_info(size_t *available, size_t *total);
gpusim_status gpusim_allocate(uint64_t *address, size_t size);
gpusim_status gpusim_free(uint64_t address);
gpusim_status gpusim_pinned_allocate(void **pointer, size_t size);
gpusim_status gpusim_pinned_free(void *pointer);
gpusim_status gpusim_register(void *pointer, size_t size);
gpusim_status gpusim_unregister(void *pointer);

struct gpusim_transfer {
    enum { GPUSIM_UPLOAD, GPUSIM_DOWNLOAD, GPUSIM_COPY, GPUSIM_FILL } kind;
    uint64_t to, from; /* host or device addresses, by kind; `from` is a fill's byte */
    size_t size;
};

gpusim_status gpusim_transfer_check(const struct gpusim_transfer *transfer);
gpusim_status gpusim_transfer_run(const struct gpusim_transfer *transfer);

/* A synchronous upload, which unlike the queued ones takes pageable memory. */
gpusim_status gpusim_upload_now(uint64_t to, const void *from, size_t size);

/* sharing.c */

gpusim_status gpusim_export(char handle[GPUSIM_IPC_HANDLE_SIZE], uint64_t address);
gpusim_status gpusim_import(uint64_t *address, const char handle[GPUSIM_IPC_HANDLE_SIZE]);
gpusim_status gpusim_import_close(uint64_t address);

/* vendor_code.c: what the real compilers make. */

/* Whether a driver would load this cubin or code object. */
gpusim_status gpusim_machine_code_check(const struct gpusim_model *model, const void *elf);
gpusim_status gpusim_ptx_check(const struct gpusim_model *model, const char *ptx);

/* module.c: a module holds one kernel, so its handle is also the function's. */

struct gpusim_module {
    void *library;
    const struct gpusim_entry *entry; /* NULL for machine code, which loads but cannot run */
    const char *borrowed_image;
    char image_start[4];
    char defines[1024];
};

gpusim_status gpusim_module_load(const struct gpusim_model *model, gpusim_handle *handle,
                                 const void *image);
gpusim_status gpusim_module_unload(gpusim_handle handle);
gpusim_status gpusim_module_function(gpusim_handle *function, gpusim_handle handle,
                                     const char *name);
/* Using a handle that is not live is a violation. */
gpusim_status gpusim_module_use(gpusim_handle handle, const struct gpusim_module **module);

/* launch.c */

/* A launch as the caller spelled it. */
struct gpusim_launch_request {
    gpusim_handle function;
    struct gpusim_index grid, block;
    unsigned dynamic_shared;
    void **parameters, **extra;
};

/* An accepted launch. Its blocks run in the order next_block + i * stride, modulo grid. */
struct gpusim_launch {
    gpusim_handle module;
    unsigned grid, block, wave;
    unsigned next_block, stride;
    bool corrupts; /* each block flips a bit of its last store */
    _Alignas(16) char argument[GPUSIM_MAX_ARGUMENT];
};

gpusim_status gpusim_launch_accept(struct gpusim_launch *launch, const struct gpusim_model *model,
                                   const struct gpusim_launch_request *request);
gpusim_status gpusim_launch_run_next_block(struct gpusim_launch *launch);

/* block.c */

gpusim_status gpusim_block_run(const struct gpusim_entry *entry, const struct gpusim_launch *launch,
                               unsigned index);

/* stream.c */

gpusim_status gpusim_stream_create(gpusim_handle *handle);
gpusim_status gpusim_stream_destroy(gpusim_handle handle);
gpusim_status gpusim_stream_transfer(gpusim_handle handle, struct gpusim_transfer transfer);
gpusim_status gpusim_stream_launch(gpusim_handle handle, const struct gpusim_model *model,
                                   const struct gpusim_launch_request *request);
gpusim_status gpusim_stream_wait(gpusim_handle handle);
/* Takes the scheduling flags of a device, which both vendors number alike. */
gpusim_status gpusim_set_waiting(int device, unsigned flags);
/* Those of the current device. */
gpusim_status gpusim_stream_wait_all(void);

#endif
