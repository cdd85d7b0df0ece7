/* Searches on a stream: several jobs in one launch, and the slices of one job in turn. */
#include "kernels/gpu/search.h"
#include "server/devices/gpu/stream.h"

_Static_assert(STREAM_METRICS == GRED_METRIC_L2 + 1, "a metric would have no count of queries");

/* The queries of each metric begin on a bench of their own. */
static int64_t seats_taken(const int64_t queries[STREAM_METRICS], int seats)
{
    int64_t taken = 0;

    for (int metric = 0; metric < STREAM_METRICS; metric++)
        taken += gred_round_up(queries[metric], GPU_BENCH(seats));
    return taken;
}

bool shared_read_can_take(struct batch *batch, const struct claim *claim)
{
    struct stream *stream = GRED_OWNER(batch, struct stream, batch);
    const struct kernel *kernel = kernel_for_claim(claim);
    const struct gred_work *work = &claim_pass(claim)->work;
    int64_t *queries = stream->sharing_queries;
    int seats = gpu_block_rows(&kernel->spec);

    if (!batch->count)
        memset(stream->sharing_queries, 0, sizeof stream->sharing_queries);
    else if (kernel != kernel_for_claim(batch->claims))
        return false;
    queries[work->params.metric] += work->rows;
    if (seats_taken(queries, seats) <= seats && (!batch->count || stream_reserve(stream, claim)))
        return true;
    queries[work->params.metric] -= work->rows;
    return false;
}

static void assign_seats(struct gpu_entry *entries, int count, int seats)
{
    int64_t taken = 0;

    for (int metric = 0; metric < STREAM_METRICS; metric++) {
        for (struct gpu_entry *entry = entries; entry < entries + count; entry++) {
            if (entry->work.params.metric != metric)
                continue;
            entry->work.own[GPU_SEARCH_FIRST_SEAT] = taken;
            taken += entry->work.rows;
        }
        taken = gred_round_up(taken, GPU_BENCH(seats));
    }
}

uint32_t shared_read_prepare(struct stream *stream, const struct claim *claims,
                             struct gpu_entry *entries, int count)
{
    const struct gred_pass *pass = claim_pass(claims);

    /* Each such slice fills the device, so one lock for all jobs costs little. */
    if (gred_pass_slices(pass) > 1 && !stream->holds_shortlists) {
        uv_mutex_lock(stream->shortlists);
        stream->holds_shortlists = true;
    }
    for (int i = 0; i < count; i++)
        entries[i].work.own[GPU_SEARCH_RESUMES] = !claim_is_first_launched(&claims[i]);
    assign_seats(entries, count, gpu_block_rows(&kernel_for_claim(claims)->spec));

    /* Even the last slice has a block for each shortlist, since it may be the first to run. */
    return entries->row_blocks * (uint32_t)pass->slice_chunks;
}

void shared_read_end(struct stream *stream)
{
    if (stream->holds_shortlists)
        uv_mutex_unlock(stream->shortlists);
    stream->holds_shortlists = false;
}
