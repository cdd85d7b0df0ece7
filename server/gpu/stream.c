#include "server/gpu/stream.h"

#include "server/gpu/pinning.h"
#include "server/task.h"

/* A larger slice keeps the device busy by itself, and would hold up the small ones beside it. */
#define SMALL_SLICE_BYTES GRED_MIB

#define TABLE_BYTES (STREAM_BATCH * (int64_t)sizeof(struct gpu_entry))

#define CALL(stream, error, ...) \
    RUNTIME_CALL((stream)->runtime, error, __VA_ARGS__, (stream)->handle)

static const struct gred_pass *pass_of(const struct claim *claim)
{
    return &claim->task->plan.passes[claim->stage];
}

/* Where row 0, position 0 of an operand lies. */
static struct region origin_of(const struct claim *claim, int slot)
{
    const struct gred_pass *pass = pass_of(claim);
    struct region origin = claim->task->memory[pass->operands[slot].memory];

    origin.address += (uint64_t)pass->operands[slot].offset;
    return origin;
}

static bool is_staged(const struct claim *claim, int slot)
{
    return pass_of(claim)->work.dtype[slot] && !origin_of(claim, slot).on_gpu;
}

/* ---- Gathering a batch ---- */

static bool is_small_job(const struct claim *claim)
{
    return claim->task->kind == TASK_JOB && claim_bytes(claim) <= SMALL_SLICE_BYTES;
}

static bool reserve(struct batch *batch, const struct claim *claim)
{
    struct stream *stream = GRED_OWNER(batch, struct stream, batch);
    int64_t bytes = batch->count ? stream->reserved_bytes : 0;

    if (!is_small_job(claim))
        return false;

    struct gred_slice slice = gred_pass_slice(pass_of(claim), claim->slice);

    for (int slot = 0; slot < GRED_SLOTS; slot++)
        if (is_staged(claim, slot))
            bytes += piece_of(pass_of(claim), slice, slot).bytes;
    if (bytes > stream->area_bytes)
        return false;
    stream->reserved_bytes = bytes;
    return true;
}

static int by_kernel(const void *a, const void *b)
{
    uintptr_t one = (uintptr_t)kernel_for_claim(a), other = (uintptr_t)kernel_for_claim(b);

    return (one > other) - (one < other);
}

/* ---- Pinned buffers ---- */

/* Sets a piece aside to be moved in place, if it can be. */
static bool goes_directly(struct stream *stream, const struct claim *claim, struct piece piece)
{
    int memory = pass_of(claim)->operands[piece.slot].memory;
    const struct buffer *buffer = memory < GRED_SLOTS ? claim->task->uses[memory].buffer : NULL;
    struct runs runs;

    if (stream->batch.count > 1 ||
        !piece_lies_in_runs(&piece, region_pointer(origin_of(claim, piece.slot)), &runs) ||
        !pinning_covers(buffer, runs))
        return false;
    stream->directs[stream->direct_count++] = (struct direct_piece){piece, runs, buffer, 0};
    return true;
}

static bool is_read(const struct piece *piece)
{
    const struct gred_work *work = &piece->pass->work;

    return !piece_is_output(piece) || (piece->slot == GRED_OUT && work->params.beta != 0 &&
                                       work->dtype[GRED_OUT] != GRED_STATE);
}

static void place_directs(struct stream *stream, struct gpu_entry *entry)
{
    uint64_t address = stream->area.device + (uint64_t)stream->input_end;

    for (int i = 0; i < stream->direct_count; i++) {
        struct direct_piece *direct = &stream->directs[i];

        direct->address = address;
        piece_redirect(&direct->piece, entry, address);
        address += (uint64_t)direct->piece.bytes;
    }
}

static gred_status transfer_directs(struct stream *stream, bool uploads, struct gred_error *error)
{
    for (int i = 0; i < stream->direct_count; i++) {
        const struct direct_piece *direct = &stream->directs[i];

        if (uploads ? is_read(&direct->piece) : piece_is_output(&direct->piece))
            GRED_TRY(pinned_transfer(stream->runtime, stream->handle, direct->buffer, direct->runs,
                                     direct->address, uploads, error));
    }
    return GRED_OK;
}

/* ---- Running it ---- */

static void stage(struct stream *stream, const struct piece *piece, char *origin,
                  struct gpu_entry *entry)
{
    bool output = piece_is_output(piece), read = is_read(piece);
    int64_t at = output ? stream->output_begin - piece->bytes : stream->input_end;

    if (output) {
        stream->output_begin = at;
        stream->reads_outputs |= read;
        stream->outputs[stream->output_count++] = (struct staged_output){*piece, origin, at};
    } else {
        stream->input_end += piece->bytes;
    }
    if (read)
        piece_pack(piece, origin, stream->area.host + at);
    piece_redirect(piece, entry, stream->area.device + (uint64_t)at);
}

/* Returns the number of blocks. */
static uint32_t describe(struct stream *stream, const struct claim *claim, struct gpu_entry *entry)
{
    const struct gred_pass *pass = pass_of(claim);
    struct gred_slice slice = gred_pass_slice(pass, claim->slice);
    uint32_t blocks = gpu_entry_make(entry, pass, &kernel_for_claim(claim)->spec, slice);

    for (int slot = 0; slot < GRED_SLOTS; slot++) {
        entry->address[slot] = origin_of(claim, slot).address;
        if (is_staged(claim, slot)) {
            struct piece piece = piece_of(pass, slice, slot);

            if (!goes_directly(stream, claim, piece))
                stage(stream, &piece, region_pointer(origin_of(claim, slot)), entry);
        }
    }
    place_directs(stream, entry);
    return blocks;
}

static gred_status upload(struct stream *stream, struct twin twin, int64_t from, int64_t to,
                          struct gred_error *error)
{
    if (from == to)
        return GRED_OK;
    return CALL(stream, error, upload, twin.device + (uint64_t)from, twin.host + from,
                (size_t)(to - from));
}

/* `ends` has, for each entry, the number of the block after its last. */
static gred_status launch_all(struct stream *stream, const uint32_t *ends, struct gred_error *error)
{
    for (int first = 0, end = 1; first < stream->batch.count; first = end++) {
        const struct kernel *kernel = kernel_for_claim(&stream->claims[first]);

        while (end < stream->batch.count && kernel_for_claim(&stream->claims[end]) == kernel)
            end++;

        struct gpu_launch launch = {stream->table.device +
                                        (uint64_t)first * sizeof(struct gpu_entry),
                                    (uint64_t)(end - first)};

        GRED_TRY(runtime_launch(stream->runtime, stream->handle, kernel->function, ends[end - 1],
                                (unsigned)kernel->spec.block, &launch, sizeof launch, error));
        atomic_fetch_add_explicit(&stream->launches, 1, memory_order_relaxed);
    }
    return GRED_OK;
}

static gred_status enqueue_jobs(struct stream *stream, struct gred_error *error)
{
    struct gpu_entry *table = (struct gpu_entry *)(void *)stream->table.host;
    const struct claim *claims = stream->claims;
    uint32_t ends[STREAM_BATCH] = {0};

    stream->input_end = 0;
    stream->output_begin = stream->area_bytes;
    stream->reads_outputs = false;
    for (int i = 0; i < stream->batch.count; i++) {
        bool joins = i && kernel_for_claim(&claims[i]) == kernel_for_claim(&claims[i - 1]);

        table[i].first_block = joins ? ends[i - 1] : 0;
        ends[i] = table[i].first_block + describe(stream, &claims[i], &table[i]);
    }

    int64_t begin = stream->output_begin, end = stream->area_bytes;

    GRED_TRY(upload(stream, stream->table, 0, stream->batch.count * (int64_t)sizeof *table, error));
    GRED_TRY(upload(stream, stream->area, 0, stream->input_end, error));
    GRED_TRY(upload(stream, stream->area, stream->reads_outputs ? begin : end, end, error));
    GRED_TRY(transfer_directs(stream, true, error));
    GRED_TRY(launch_all(stream, ends, error));
    GRED_TRY(transfer_directs(stream, false, error));
    if (begin == end)
        return GRED_OK;
    return CALL(stream, error, download, stream->area.host + begin,
                stream->area.device + (uint64_t)begin, (size_t)(end - begin));
}

static gred_status enqueue_bytes(struct stream *stream, const struct claim *claim,
                                 struct gred_error *error)
{
    const struct task *task = claim->task;
    struct region from = task->memory[GRED_X], to = task->memory[GRED_OUT];
    uint64_t offset = (uint64_t)(claim->slice * task->slice_bytes);
    size_t bytes = (size_t)claim_bytes(claim);

    if (task->kind == TASK_ALLOCATE)
        return CALL(stream, error, fill, task->memory[GRED_WORKSPACE].address + offset, 0, bytes);
    if (from.on_gpu && to.on_gpu)
        return CALL(stream, error, copy, to.address + offset, from.address + offset, bytes);

    const struct buffer *buffer = task->uses[from.on_gpu ? GRED_OUT : GRED_X].buffer;
    struct runs host = {region_pointer(from.on_gpu ? to : from) + offset, 1, (int64_t)bytes, 0};

    if (pinning_covers(buffer, host))
        return pinned_transfer(stream->runtime, stream->handle, buffer, host,
                               (from.on_gpu ? from : to).address + offset, to.on_gpu, error);
    if (from.on_gpu) {
        stream->copy_to = host.first;
        return CALL(stream, error, download, stream->area.host, from.address + offset, bytes);
    }
    memcpy(stream->area.host, host.first, bytes);
    return CALL(stream, error, upload, to.address + offset, stream->area.host, bytes);
}

static gred_status run_batch(struct stream *stream, struct gred_error *error)
{
    const struct claim *first = &stream->claims[0];
    const struct task *task = first->task;
    struct gred_error later;

    stream->output_count = stream->direct_count = 0;
    stream->copy_to = NULL;

    gred_status status =
        task->kind == TASK_JOB ? enqueue_jobs(stream, error) : enqueue_bytes(stream, first, error);

    /* Even after a failure: what was enqueued before it still uses the tasks' memory. */
    if (RUNTIME_CALL(stream->runtime, &later, synchronize, stream->handle)) {
        *error = later;
        return error->status = GRED_ERR_DEVICE;
    }
    GRED_TRY(status);

    for (int i = 0; i < stream->output_count; i++) {
        const struct staged_output *output = &stream->outputs[i];

        piece_unpack(&output->piece, output->origin, stream->area.host + output->at);
    }
    if (stream->copy_to)
        memcpy(stream->copy_to, stream->area.host, (size_t)claim_bytes(first));
    return GRED_OK;
}

static void feed(void *argument)
{
    struct stream *stream = argument;
    struct gred_error error = {GRED_OK, ""};
    bool attached = false;

    stream->batch = (struct batch){.claims = stream->claims, .most = STREAM_BATCH, .fits = reserve};
    while (queue_claim(stream->queue, &stream->batch)) {
        qsort(stream->claims, (size_t)stream->batch.count, sizeof *stream->claims, by_kernel);

        /* Within a batch, where a hang is noticed. */
        if (!attached && !error.status)
            attached = runtime_attach(stream->runtime, &error) == GRED_OK;

        /* After a fault, the device may still be reading the table and the area. */
        bool done =
            attached && error.status != GRED_ERR_DEVICE && run_batch(stream, &error) == GRED_OK;

        queue_settle(stream->queue, &stream->batch, done ? NULL : &error);
    }
}

/* ---- Opening and closing ---- */

static gred_status allocate_twin(const struct runtime *runtime, struct twin *twin, size_t bytes,
                                 struct gred_error *error)
{
    GRED_TRY(RUNTIME_CALL(runtime, error, allocate_pinned, &twin->host, bytes, 0));
    return RUNTIME_CALL(runtime, error, allocate, &twin->device, bytes);
}

static void free_twin(const struct runtime *runtime, struct twin twin)
{
    if (twin.host)
        runtime->free_pinned(twin.host);
    if (twin.device)
        runtime->free(twin.device);
}

int64_t stream_bytes(int64_t area_bytes)
{
    return gred_round_up(area_bytes, GPU_PIECE_ALIGNMENT) + TABLE_BYTES;
}

gred_status stream_open(struct stream *stream, const struct runtime *runtime, struct queue *queue,
                        int64_t area_bytes, struct gred_error *error)
{
    stream->runtime = runtime;
    stream->queue = queue;
    stream->area_bytes = gred_round_up(area_bytes, GPU_PIECE_ALIGNMENT);
    GRED_TRY(RUNTIME_CALL(runtime, error, create_stream, &stream->handle, STREAM_NON_BLOCKING));
    GRED_TRY(allocate_twin(runtime, &stream->area, (size_t)stream->area_bytes, error));
    GRED_TRY(allocate_twin(runtime, &stream->table, TABLE_BYTES, error));
    stream->running = uv_thread_create(&stream->thread, feed, stream) == 0;
    return stream->running ? GRED_OK
                           : gred_fail(error, GRED_ERR_NO_MEMORY, "cannot start a thread");
}

void stream_close(struct stream *stream)
{
    if (stream->running)
        uv_thread_join(&stream->thread);
    if (stream->handle)
        stream->runtime->destroy_stream(stream->handle);
    free_twin(stream->runtime, stream->area);
    free_twin(stream->runtime, stream->table);
}
