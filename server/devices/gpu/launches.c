/*
 * From a batch of jobs' slices to the work of a stream. It goes level by level: first the earliest
 * pass that each job has in the batch, then the passes that follow those. Within a level, slices
 * that use one kernel share a launch.
 */
#include "server/devices/gpu/pinning.h"
#include "server/devices/gpu/stream.h"

struct level {
    struct stream *stream;
    bool is_lone; /* it has one slice */
    bool reads_outputs;

    int launch_count;
    struct launch {
        const struct kernel *kernel;
        int first_entry, entries;
        uint32_t blocks;
        struct claim *claims; /* one for each entry */
    } launches[STREAM_BATCH];

    /* What a lone slice moves in place. On the device these follow the staged inputs. */
    int pinned_count;
    struct pinned_piece {
        struct piece piece;
        struct runs runs;
        const struct buffer *buffer;
        uint64_t address;
    } pinned_pieces[GRED_SLOTS];
};

/* Where row 0, position 0 of an operand lies. */
static struct region origin_of(const struct claim *claim, int slot)
{
    const struct gred_pass *pass = claim_pass(claim);
    struct region origin = claim->task->memory[pass->operands[slot].memory];

    origin.address += (uint64_t)pass->operands[slot].offset;
    return origin;
}

static bool is_staged(const struct claim *claim, int slot)
{
    return claim_pass(claim)->work.dtype[slot] && !origin_of(claim, slot).on_gpu;
}

int64_t staged_bytes(const struct claim *claim)
{
    struct gred_slice slice = gred_pass_slice(claim_pass(claim), claim->slice);
    int64_t bytes = 0;

    for (int slot = 0; slot < GRED_SLOTS; slot++)
        if (is_staged(claim, slot))
            bytes += piece_of(claim_pass(claim), slice, slot).bytes;
    return bytes;
}

static bool is_read(const struct piece *piece)
{
    const struct gred_work *work = &piece->pass->work;

    return !piece_is_output(piece) || (piece->slot == GRED_OUT && work->params.beta != 0 &&
                                       work->dtype[GRED_OUT] != GRED_STATE);
}

static struct gpu_entry *table_of(const struct stream *stream)
{
    return (struct gpu_entry *)(void *)stream->table.host;
}

/* ---- Pinned buffers ---- */

/* Sets a piece aside to be moved in place, if it can be. */
static bool transfers_in_place(struct level *level, const struct claim *claim, struct piece piece)
{
    int memory = claim_pass(claim)->operands[piece.slot].memory;
    const struct buffer *buffer = memory < GRED_SLOTS ? claim->task->uses[memory].buffer : NULL;
    struct runs runs;

    if (!level->is_lone || !buffer || !atomic_load(&buffer->pinned_bytes) ||
        !piece_lies_in_runs(&piece, region_pointer(origin_of(claim, piece.slot)), &runs) ||
        !pinning_covers(buffer, runs))
        return false;
    level->pinned_pieces[level->pinned_count++] = (struct pinned_piece){piece, runs, buffer, 0};
    return true;
}

static void place_pinned_pieces(struct level *level)
{
    struct stream *stream = level->stream;

    for (int i = 0; i < level->pinned_count; i++) {
        struct pinned_piece *pinned = &level->pinned_pieces[i];

        pinned->address = stream->area.device + (uint64_t)stream->input_end;
        piece_redirect(&pinned->piece, &table_of(stream)[level->launches->first_entry],
                       pinned->address);
        stream->input_end += pinned->piece.bytes;
    }
}

static gred_status transfer_pinned_pieces(struct level *level, bool uploads,
                                          struct gred_error *error)
{
    for (int i = 0; i < level->pinned_count; i++) {
        const struct pinned_piece *pinned = &level->pinned_pieces[i];

        if (uploads ? is_read(&pinned->piece) : piece_is_output(&pinned->piece))
            GRED_TRY(pinned_transfer(level->stream->runtime, level->stream->handle, pinned->buffer,
                                     pinned->runs, pinned->address, uploads, error));
    }
    return GRED_OK;
}

/* ---- Describing the slices ---- */

static void stage(struct level *level, const struct claim *claim, const struct piece *piece,
                  struct gpu_entry *entry)
{
    struct stream *stream = level->stream;
    char *origin = region_pointer(origin_of(claim, piece->slot));
    bool output = piece_is_output(piece), read = is_read(piece);
    int64_t at = output ? stream->output_begin - piece->bytes : stream->input_end;

    if (output) {
        stream->output_begin = at;
        level->reads_outputs |= read;
        stream->outputs[stream->output_count++] = (struct staged_output){claim, *piece, origin, at};
    } else {
        stream->input_end += piece->bytes;
    }
    if (read)
        piece_pack(piece, origin, stream->area.host + at);
    piece_redirect(piece, entry, stream->area.device + (uint64_t)at);
}

/* Returns the number of blocks. */
static uint32_t describe(struct level *level, const struct claim *claim, struct gpu_entry *entry)
{
    const struct gred_pass *pass = claim_pass(claim);
    struct gred_slice slice = gred_pass_slice(pass, claim->slice);
    uint32_t blocks = gpu_entry_make(entry, pass, &kernel_for_claim(claim)->spec, slice);

    for (int slot = 0; slot < GRED_SLOTS; slot++) {
        entry->address[slot] = origin_of(claim, slot).address;
        if (is_staged(claim, slot)) {
            struct piece piece = piece_of(pass, slice, slot);

            if (!transfers_in_place(level, claim, piece))
                stage(level, claim, &piece, entry);
        }
    }
    return blocks;
}

/* The latest launch if the slice can join it, or else a new one. */
static struct launch *launch_for(struct level *level, struct claim *claim)
{
    const struct kernel *kernel = kernel_for_claim(claim);
    bool searches = kernel->spec.kind == GRED_PASS_SEARCH;

    if (level->launch_count &&
        (searches ? level->stream->batch.sharers && !claim->depth : !kernel->spec.alone)) {
        struct launch *latest = &level->launches[level->launch_count - 1];

        if (latest->kernel == kernel && latest->claims + latest->entries == claim)
            return latest;
    }
    level->launches[level->launch_count] =
        (struct launch){kernel, level->stream->entry_count, 0, 0, claim};
    return &level->launches[level->launch_count++];
}

static void add_slice(struct level *level, struct claim *claim)
{
    struct launch *launch = launch_for(level, claim);
    struct gpu_entry *entry = &table_of(level->stream)[level->stream->entry_count++];

    entry->first_block = launch->blocks;
    launch->blocks += describe(level, claim, entry);
    launch->entries++;
}

/* ---- Enqueueing them ---- */

static gred_status upload(struct stream *stream, struct staging_pair pair, int64_t from, int64_t to,
                          struct gred_error *error)
{
    if (from == to)
        return GRED_OK;
    return STREAM_CALL(stream, error, upload, pair.device + (uint64_t)from, pair.host + from,
                       (size_t)(to - from));
}

static bool needs_table(const struct launch *launch)
{
    return launch->entries > 1 || launch->kernel->cache->compiler.table_only;
}

static gred_status upload_table(struct level *level, struct gred_error *error)
{
    struct stream *stream = level->stream;
    const int64_t size = sizeof(struct gpu_entry);

    for (int i = 0; i < level->launch_count; i++)
        if (needs_table(&level->launches[i]))
            return upload(stream, stream->table, level->launches[i].first_entry * size,
                          stream->entry_count * size, error);
    return GRED_OK;
}

/* Their later passes must not run: they would read what another job left in the workspace. */
static void fail_tasks_of(struct stream *stream, const struct launch *launch)
{
    for (struct claim *claim = stream->claims; claim < stream->claims + stream->batch.count;
         claim++)
        for (int i = 0; i < launch->entries; i++)
            if (claim->task == launch->claims[i].task)
                claim->error = &stream->refusal;
}

/* A launch that the runtime only refuses fails its own jobs, and no others of the batch. */
static gred_status enqueue_launch(struct stream *stream, const struct launch *launch,
                                  struct gred_error *error)
{
    struct gpu_launch argument = {.count = (uint64_t)launch->entries};

    if (needs_table(launch))
        argument.table =
            stream->table.device + (uint64_t)launch->first_entry * sizeof argument.single;
    else
        argument.single = table_of(stream)[launch->first_entry];

    gred_status status = runtime_launch(stream->runtime, stream->handle, launch->kernel->function,
                                        launch->blocks, (unsigned)launch->kernel->spec.block,
                                        &argument, sizeof argument, &stream->refusal);

    if (status == GRED_ERR_DEVICE) {
        *error = stream->refusal;
        return status;
    }
    if (status)
        fail_tasks_of(stream, launch);
    else
        atomic_fetch_add_explicit(&stream->launches, 1, memory_order_relaxed);
    return GRED_OK;
}

static gred_status enqueue_level(struct stream *stream, struct claim *first, struct claim *end,
                                 struct gred_error *error)
{
    int64_t inputs_from = stream->input_end, outputs_to = stream->output_begin;
    struct level level; /* too large to clear for every small job */

    level.stream = stream;
    level.is_lone = end == first + 1;
    level.reads_outputs = false;
    level.launch_count = level.pinned_count = 0;
    for (struct claim *claim = first; claim < end; claim++)
        if (!claim->error)
            add_slice(&level, claim);

    GRED_TRY(upload(stream, stream->area, inputs_from, stream->input_end, error));
    if (level.reads_outputs)
        GRED_TRY(upload(stream, stream->area, stream->output_begin, outputs_to, error));
    place_pinned_pieces(&level);
    GRED_TRY(transfer_pinned_pieces(&level, true, error));
    for (struct launch *launch = level.launches; launch < level.launches + level.launch_count;
         launch++)
        if (launch->kernel->spec.kind == GRED_PASS_SEARCH)
            launch->blocks = shared_read_prepare(
                stream, launch->claims, table_of(stream) + launch->first_entry, launch->entries);
    GRED_TRY(upload_table(&level, error));
    for (int i = 0; i < level.launch_count; i++)
        GRED_TRY(enqueue_launch(stream, &level.launches[i], error));
    return first->error ? GRED_OK : transfer_pinned_pieces(&level, false, error);
}

static int by_level_and_kernel(const void *a, const void *b)
{
    int deeper = ((const struct claim *)a)->depth - ((const struct claim *)b)->depth;
    uintptr_t one = (uintptr_t)kernel_for_claim(a), other = (uintptr_t)kernel_for_claim(b);

    return deeper ? deeper : (one > other) - (one < other);
}

gred_status enqueue_jobs(struct stream *stream, struct gred_error *error)
{
    struct claim *last = stream->claims + stream->batch.count;

    qsort(stream->claims, (size_t)stream->batch.count, sizeof *last, by_level_and_kernel);
    stream->entry_count = 0;
    stream->input_end = 0;
    stream->output_begin = stream->area_bytes;
    for (struct claim *first = stream->claims, *end = first; first < last; first = end) {
        while (end < last && end->depth == first->depth)
            end++;
        GRED_TRY(enqueue_level(stream, first, end, error));
    }

    int64_t begin = stream->output_begin;

    if (begin == stream->area_bytes)
        return GRED_OK;
    return STREAM_CALL(stream, error, download, stream->area.host + begin,
                       stream->area.device + (uint64_t)begin, (size_t)(stream->area_bytes - begin));
}
