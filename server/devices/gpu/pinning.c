#include "server/devices/gpu/pinning.h"

#include "server/base/log.h"
#include "server/devices/gpu/device.h"

/* Each is registered by itself, and CUDA refuses a transfer that spans two registrations. */
#define SEGMENT_BYTES (32 * GRED_MIB)

/* For less, starting a transfer of its own costs about as much as the copy. */
#define LEAST_USE_BYTES GRED_MIB

#define DEFAULT_PINNED_BYTES (4 * GRED_GIB)

struct pinning {
    struct allocator allocator; /* it has taken over the mapping of its buffer */
    struct gpu *gpu;
    struct buffer *buffer; /* NULL once it has been freed */
    char *mapping;
    int64_t bytes;
    int64_t known, coming; /* bytes known to be pinned, and those of a segment on its way */

    /* The background thread's. */
    struct background_work pin, unpin;
    int64_t pinned;
    struct gred_error refusal;
};

static int64_t segment_from(const struct pinning *pinning, int64_t at)
{
    return gred_min(pinning->bytes - at, SEGMENT_BYTES);
}

static void pin_segment(struct background_work *work)
{
    struct pinning *pinning = GRED_OWNER(work, struct pinning, pin);
    int64_t bytes = segment_from(pinning, pinning->pinned);

    if (RUNTIME_CALL(&pinning->gpu->runtime, &pinning->refusal, pin,
                     pinning->mapping + pinning->pinned, (size_t)bytes, 0) == GRED_OK)
        pinning->pinned += bytes;
}

static void pin_more(struct pinning *pinning);

/* A refusal is no fault of the device: the rest of the buffer goes on being staged. */
static void segment_pinned(struct background_work *work)
{
    struct pinning *pinning = GRED_OWNER(work, struct pinning, pin);

    pinning->gpu->pinned_bytes += pinning->pinned - pinning->known;
    pinning->gpu->pinning_bytes -= pinning->coming;
    pinning->known = pinning->pinned;
    pinning->coming = 0;
    if (pinning->refusal.status)
        log_line(LOG_INFO, "a shared buffer stays unpinned: %s", pinning->refusal.message);
    if (!pinning->buffer)
        return;
    atomic_store(&pinning->buffer->pinned_bytes, pinning->known);
    pin_more(pinning);
}

/*
 * By default HIP pins nothing. Its registered pages can still be reclaimed, which stalls the GPU's
 * queues, and unregistering waits for every stream.
 */
static int64_t most_pinned_bytes(const struct gpu *gpu)
{
    int64_t setting = gpu->settings->gpu_pinned_bytes;

    if (setting >= 0)
        return setting;
    return gpu->runtime.vendor->number == VENDOR_HIP ? 0 : DEFAULT_PINNED_BYTES;
}

static void pin_more(struct pinning *pinning)
{
    struct gpu *gpu = pinning->gpu;
    int64_t bytes = segment_from(pinning, pinning->known);

    if (pinning->coming || pinning->refusal.status || !bytes ||
        gpu->pinned_bytes + gpu->pinning_bytes + bytes > most_pinned_bytes(gpu))
        return;
    pinning->coming = bytes;
    gpu->pinning_bytes += bytes;
    background_submit(&gpu->background, &pinning->pin, pin_segment, segment_pinned);
}

static void unpin_all(struct background_work *work)
{
    struct pinning *pinning = GRED_OWNER(work, struct pinning, unpin);

    for (int64_t at = 0; at < pinning->pinned; at += SEGMENT_BYTES)
        pinning->gpu->runtime.unpin(pinning->mapping + at);
}

static void unpinned(struct background_work *work)
{
    struct pinning *pinning = GRED_OWNER(work, struct pinning, unpin);

    pinning->gpu->pinned_bytes -= pinning->known;
    unmap_soon(pinning->gpu->loop, pinning->mapping, pinning->bytes);
    free(pinning);
}

/* Background work runs in order, so a segment that is on its way is unpinned with the others. */
static void release(struct allocator *allocator, struct region memory, int64_t bytes)
{
    struct pinning *pinning = GRED_OWNER(allocator, struct pinning, allocator);

    (void)memory;
    (void)bytes;
    pinning->buffer = NULL;
    background_submit(&pinning->gpu->background, &pinning->unpin, unpin_all, unpinned);
}

static void begin(struct gpu *gpu, struct buffer *buffer)
{
    struct pinning *pinning = malloc(sizeof *pinning);

    if (!pinning)
        return;
    *pinning = (struct pinning){.allocator = {release},
                                .gpu = gpu,
                                .buffer = buffer,
                                .mapping = region_pointer(buffer->memory),
                                .bytes = buffer->bytes};
    buffer->allocator = &pinning->allocator;
}

void pinning_consider(struct gpu *gpu, const struct task *task)
{
    for (const struct use *use = task->uses; use < task->uses + GRED_SLOTS; use++) {
        struct buffer *buffer = use->buffer;
        int64_t bytes = gred_min(use->to - use->from, task->bytes);

        if (!buffer || buffer->resident || bytes < LEAST_USE_BYTES)
            continue;
        if (buffer->staged_bytes <= buffer->bytes)
            buffer->staged_bytes += bytes;
        if (buffer->staged_bytes <= buffer->bytes)
            continue;
        if (!buffer->allocator)
            begin(gpu, buffer);
        if (buffer->allocator)
            pin_more(GRED_OWNER(buffer->allocator, struct pinning, allocator));
    }
}

bool pinning_covers(const struct buffer *buffer, struct runs runs)
{
    int64_t span = gred_max((runs.count - 1) * runs.pitch, 0) + runs.bytes;

    return buffer &&
           runs.first - region_pointer(buffer->memory) + span <= atomic_load(&buffer->pinned_bytes);
}

gred_status pinned_transfer(const struct runtime *runtime, void *stream,
                            const struct buffer *buffer, struct runs runs, uint64_t address,
                            bool uploads, struct gred_error *error)
{
    for (int64_t run = 0; run < runs.count; run++) {
        char *host = runs.first + run * runs.pitch, *end = host + runs.bytes;

        while (host < end) {
            int64_t into_segment = (host - region_pointer(buffer->memory)) % SEGMENT_BYTES;
            size_t bytes = (size_t)gred_min(end - host, SEGMENT_BYTES - into_segment);

            GRED_TRY(uploads
                         ? RUNTIME_CALL(runtime, error, upload, address, host, bytes, stream)
                         : RUNTIME_CALL(runtime, error, download, host, address, bytes, stream));
            host += bytes;
            address += bytes;
        }
    }
    return GRED_OK;
}
