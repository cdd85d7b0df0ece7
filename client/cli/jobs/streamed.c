#include "client/cli/jobs/streamed.h"

#include <stdlib.h>

#include "client/cli/jobs/tiles.h"
#include "client/cli/util/failure.h"
#include "client/cli/util/progress.h"

#define IN_FLIGHT 4

struct stream {
    gred_client *client;
    const gred_job *whole;
    const struct windowed *source;
    struct tiles tiles;
    char *ring;         /* has a tile of each input for each job in flight */
    gred_tensor states; /* one for each tile */
};

static bool suits(struct stream *stream)
{
    const gred_job *job = stream->whole;

    if (job->out->rank || job->where || job->deadline_us || !tiles_plan(&stream->tiles, job))
        return false;
    for (int i = 0; i < stream->tiles.input_count; i++)
        if (!stream->source->regions[i] || !stream->source->regions[i]->has_fd)
            return false;
    return true;
}

static int send_tile(const struct stream *stream, int64_t number, gred_ticket *ticket)
{
    const struct tiles *tiles = &stream->tiles;
    gred_dtype dtype = stream->states.dtype;
    gred_tensor state =
        gred_dense(dtype, 0, NULL, (char *)stream->states.data + number * gred_dtype_size(dtype));
    char *room = stream->ring + number % IN_FLIGHT * tiles->input_count * TILE_BYTES;
    struct tile tile = tiles_at(tiles, number);
    gred_tensor copies[MOST_TILED_INPUTS];
    gred_job job = *stream->whole;

    for (int i = 0; i < tiles->input_count; i++)
        TRY(tile_read(&tile, &tiles->inputs[i], stream->source->regions[i], room + i * TILE_BYTES,
                      &copies[i]));
    job.x = &copies[0];
    job.y = job.y ? &copies[1] : NULL;
    job.out = &state;
    job.axis_count = GRED_AXES_ALL;
    job.index_offset = tile.first;
    if (tiles->inputs->rank > 1)
        memcpy(job.whole_shape, tiles->inputs->shape, sizeof job.whole_shape);
    return check(stream->client, gred_submit(stream->client, &job, ticket));
}

/* Folds each tile into one of the states. Nothing is in flight afterwards. */
static int fold_tiles(const struct stream *stream)
{
    const struct windowed *source = stream->source;
    gred_client *client = stream->client;
    int64_t count = stream->tiles.count, sent = 0, landed = 0;
    gred_ticket tickets[IN_FLIGHT];
    int code = 0;

    while (sent < count && !code) {
        if ((code = send_tile(stream, sent, &tickets[sent % IN_FLIGHT])))
            break;
        if (++sent - landed == IN_FLIGHT)
            code = check(client, gred_wait(client, tickets[landed++ % IN_FLIGHT], -1, NULL));
        progress_show(source->done_before + source->bytes / (uint64_t)count * (uint64_t)landed);
    }
    while (landed < sent) {
        gred_status status = gred_wait(client, tickets[landed++ % IN_FLIGHT], -1, NULL);

        code = code ? code : check(client, status);
    }
    return code;
}

int streamed_run(gred_client *client, const gred_job *job, struct windowed *source,
                 gred_buffer **ring)
{
    struct stream stream = {client, job, .source = source};
    gred_job merge = *job;

    if (!suits(&stream))
        return windowed_run(client, job, source, NULL);

    uint64_t ring_bytes = (uint64_t)(IN_FLIGHT * TILE_BYTES * stream.tiles.input_count);

    if (!*ring)
        TRY(check(client, gred_shared_alloc(client, ring_bytes, ring)));
    stream.ring = gred_buffer_data(*ring);
    stream.states = gred_dense(job->y ? GRED_COMPARISON_STATE : GRED_SUMMARY_STATE, 1,
                               &stream.tiles.count, NULL);
    if (!(stream.states.data = malloc((size_t)gred_tensor_bytes(&stream.states))))
        return fail_no_memory();
    merge.x = &stream.states;
    merge.y = NULL;
    merge.axis_count = GRED_AXES_ALL;
    merge.state_source = job->x->dtype;

    int code = fold_tiles(&stream);

    if (!code)
        code = check(client, gred_run(client, &merge, NULL));
    free(stream.states.data);
    return code;
}
