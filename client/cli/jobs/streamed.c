#include "client/cli/jobs/streamed.h"

#include <stdlib.h>

#include "client/cli/util/failure.h"
#include "client/cli/util/progress.h"

/* A power of two, for the bits of one piece, and small enough to stay in the cache. */
#define PIECE_BYTES (INT64_C(1) << 20)
#define IN_FLIGHT 4

bool streamed_suits(const gred_job *job, const struct region *region)
{
    const gred_tensor *x = job->x;
    gred_tensor dense = gred_dense(x->dtype, x->rank, x->shape, NULL);

    return region && region->has_fd && !job->deadline_us && gred_tensor_bytes(x) > PIECE_BYTES &&
           memcmp(dense.strides, x->strides, sizeof dense.strides) == 0;
}

/* Folds each piece into one of `states`. Nothing is in flight afterwards. */
static int fold_pieces(gred_client *client, const gred_job *whole, const struct windowed *source,
                       char *ring, const gred_tensor *states)
{
    const struct region *region = source->regions[0];
    int64_t item = (int64_t)gred_dtype_size(whole->x->dtype), total = gred_tensor_bytes(whole->x);
    int64_t start = (char *)whole->x->data - region->data, sent = 0, landed = 0;
    gred_ticket tickets[IN_FLIGHT];
    int code = 0;

    while (sent < states->shape[0] && !code) {
        int64_t done = sent * PIECE_BYTES;
        int64_t count = (total - done < PIECE_BYTES ? total - done : PIECE_BYTES) / item;
        gred_tensor x =
            gred_dense(whole->x->dtype, 1, &count, ring + sent % IN_FLIGHT * PIECE_BYTES);
        gred_tensor state = gred_dense(
            states->dtype, 0, NULL, (char *)states->data + sent * gred_dtype_size(states->dtype));
        gred_job job = *whole;

        job.x = &x;
        job.out = &state;
        job.axis_count = GRED_AXES_ALL;
        job.index_offset = done / item;
        if ((code =
                 region_read(region, (uint64_t)(start + done), x.data, (uint64_t)(count * item))) ||
            (code = check(client, gred_submit(client, &job, &tickets[sent % IN_FLIGHT]))))
            break;
        if (++sent - landed == IN_FLIGHT)
            code = check(client, gred_wait(client, tickets[landed++ % IN_FLIGHT], -1, NULL));
        progress_show(source->done_before + (uint64_t)done);
    }
    while (landed < sent) {
        gred_status status = gred_wait(client, tickets[landed++ % IN_FLIGHT], -1, NULL);

        code = code ? code : check(client, status);
    }
    return code;
}

int streamed_run(gred_client *client, const gred_job *job, const struct windowed *source,
                 gred_buffer **ring)
{
    int64_t pieces = (gred_tensor_bytes(job->x) + PIECE_BYTES - 1) / PIECE_BYTES;
    gred_tensor states = gred_dense(GRED_SUMMARY_STATE, 1, &pieces, NULL);
    gred_job merge = *job;

    if (!*ring)
        TRY(check(client, gred_shared_alloc(client, IN_FLIGHT * PIECE_BYTES, ring)));
    if (!(states.data = malloc((size_t)gred_tensor_bytes(&states))))
        return fail_no_memory();
    merge.x = &states;
    merge.axis_count = GRED_AXES_ALL;
    merge.state_source = job->x->dtype;

    int code = fold_pieces(client, job, source, gred_buffer_data(*ring), &states);

    if (!code)
        code = check(client, gred_run(client, &merge, NULL));
    free(states.data);
    return code;
}
