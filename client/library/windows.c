/* Runs a job window by window. One is copied while the daemon works on the one before. */
#include "client/library/message.h"
#include "client/library/tiling.h"

#define DEFAULT_WINDOW_BYTES (16 * GRED_MIB)

/* Two windows, and between them a merge for each level and one conversion. */
#define MOST_IN_FLIGHT 64

/* Where a result goes, if not to a set of states by its number. */
#define TO_THE_OUTPUT (-1)

struct run {
    gred_client *client;
    const gred_windows *options;
    struct gred_tiling tiling;
    struct gred_piece states;
    int64_t began_ms;
    uint64_t done, total; /* elements of x */
    gred_report report;

    struct flight {
        struct gred_call *call;
        uint64_t elements; /* 0 for a merge */
    } flights[MOST_IN_FLIGHT];
    uint64_t sent, landed;
};

static gred_status land(struct run *run)
{
    struct flight flight = run->flights[run->landed % MOST_IN_FLIGHT];
    const gred_windows *options = run->options;
    gred_report report = {.size = sizeof report};

    GRED_TRY(gred_call_await(run->client, flight.call));
    run->landed++;
    GRED_TRY(gred_job_collect(run->client, flight.call, &report));
    run->report.slices += report.slices;
    run->report.queued_ns += report.queued_ns;
    run->report.run_ns += report.run_ns;
    if (!flight.elements)
        return GRED_OK;
    run->report.device = report.device;
    run->done += flight.elements;
    if (options->progress && options->progress(options->context, run->done, run->total))
        return gred_fail(&run->client->error, GRED_ERR_CANCELLED, "the job was cancelled");
    return gred_client_yield(run->client, 0);
}

static gred_status land_all_but(struct run *run, uint64_t count)
{
    while (run->sent - run->landed > count)
        GRED_TRY(land(run));
    return GRED_OK;
}

/* Only the first job follows the caller's previous one, and nothing may be written if it fails. */
static gred_status send(struct run *run, gred_job *job, uint64_t elements)
{
    struct flight *flight = &run->flights[run->sent % MOST_IN_FLIGHT];
    uint64_t spent_us = (uint64_t)(gred_now_ms() - run->began_ms) * 1000;

    job->follows = job->follows && !run->sent;
    if (job->deadline_us)
        job->deadline_us = job->deadline_us > spent_us ? job->deadline_us - spent_us : 1;
    flight->elements = elements;
    GRED_TRY(gred_job_hold(run->client, job, &flight->call));
    run->sent++;
    gred_client_send(run->client);
    return elements ? land_all_but(run, !job->follows) : GRED_OK;
}

/* Set `number` of the states, for the results of a window. The reduced axes have extent 1. */
static gred_tensor states_of(const struct run *run, const struct gred_window *window, int number)
{
    const struct gred_tiling *tiling = &run->tiling;
    int64_t ones[GRED_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1}, stride = 1;
    gred_tensor states = gred_dense(tiling->state, tiling->job.x->rank, ones, NULL);

    for (int i = 0; i < tiling->count; i++) {
        int axis = tiling->order[i];

        if (gred_tiling_reduces(tiling, axis))
            continue;
        states.strides[axis] = stride;
        stride *= states.shape[axis] = window->extents[axis];
    }
    states.buffer = run->states.buffer;
    states.offset = run->states.offset + (uint64_t)(number * tiling->state_bytes);
    return states;
}

/* Makes `job` a copy of the whole one that writes a window's results to `destination`. */
static void aim(const struct run *run, gred_job *job, gred_tensor tensors[GRED_SLOTS],
                const struct gred_window *window, int destination)
{
    *job = run->tiling.job;
    for (int slot = 0; slot < GRED_SLOTS; slot++) {
        if (!gred_job_tensor(job, slot))
            continue;
        tensors[slot] = gred_tiling_part(&run->tiling, slot, window);
        gred_job_set_tensor(job, slot, &tensors[slot]);
    }
    if (destination == TO_THE_OUTPUT)
        return;
    tensors[GRED_OUT] = states_of(run, window, destination);
    job->indices = NULL;
    job->alpha = 1;
    job->beta = 0;
}

static gred_status send_window(struct run *run, const struct gred_window *window, int destination)
{
    gred_job job;
    gred_tensor tensors[GRED_SLOTS];
    int64_t elements = 1, weight = 1;

    aim(run, &job, tensors, window, destination);
    for (int axis = job.x->rank - 1; axis >= 0; axis--) {
        elements *= window->extents[axis];
        if (gred_tiling_reduces(&run->tiling, axis) && job.whole_shape[axis]) {
            job.index_offset += window->starts[axis] * weight;
            weight *= job.whole_shape[axis];
        }
    }
    return send(run, &job, (uint64_t)elements);
}

/* Indices from states are i64. Narrower ones go by way of a set of states that is free by now. */
static gred_status send_narrowing(struct run *run, gred_job *merge, gred_tensor *indices)
{
    gred_tensor narrow = *indices;
    gred_job convert = gred_job_of(GRED_MAX, indices, &narrow);

    *indices = gred_dense(GRED_I64, narrow.rank, narrow.shape, NULL);
    indices->buffer = run->states.buffer;
    indices->offset = run->states.offset + (uint64_t)(2 * run->tiling.state_bytes);
    convert.axis_count = 0;
    convert.device = merge->device;
    GRED_TRY(send(run, merge, 0));
    return send(run, &convert, 0);
}

/* Merges the two sets of states of `level`. */
static gred_status send_merge(struct run *run, const struct gred_window *window, int level,
                              int destination)
{
    const struct gred_tiling *tiling = &run->tiling;
    gred_job job;
    gred_tensor tensors[GRED_SLOTS], *states = &tensors[GRED_X];
    int axis = tiling->job.axes[0];

    aim(run, &job, tensors, window, destination);
    if (!job.state_source)
        job.state_source = job.x->dtype;
    job.index_offset = 0;
    memset(job.whole_shape, 0, sizeof job.whole_shape);
    *states = states_of(run, window, 2 * level);
    states->shape[axis] = 2;
    states->strides[axis] = tiling->state_bytes / (int64_t)gred_dtype_size(tiling->state);

    bool only_indices = gred_op_describe(job.op)->yields_indices;
    gred_tensor *indices = only_indices  ? &tensors[GRED_OUT]
                           : job.indices ? &tensors[GRED_INDICES]
                                         : NULL;

    return indices && indices->dtype == GRED_I32 ? send_narrowing(run, &job, indices)
                                                 : send(run, &job, 0);
}

/* The pairwise tree, from its root: the outermost reduced axis is split first. */
static gred_status fold(struct run *run, const struct gred_window *window, int level,
                        int destination)
{
    const struct gred_tiling *tiling = &run->tiling;

    for (int i = tiling->count - 1; i >= 0; i--) {
        int axis = tiling->order[i];
        struct gred_window first = *window, rest = *window;

        if (window->extents[axis] <= tiling->steps[axis])
            continue;
        first.extents[axis] = gred_pow2_floor(window->extents[axis] - 1);
        rest.starts[axis] += first.extents[axis];
        rest.extents[axis] -= first.extents[axis];
        GRED_TRY(fold(run, &first, level + 1, 2 * level));
        GRED_TRY(fold(run, &rest, level + 1, 2 * level + 1));
        return send_merge(run, window, level, destination);
    }
    return send_window(run, window, destination);
}

/* Steps along the kept axes among the first `count` of the order, and folds what is left. */
static gred_status sweep(struct run *run, struct gred_window window, int count)
{
    const struct gred_tiling *tiling = &run->tiling;

    if (count == 0)
        return fold(run, &window, 0, TO_THE_OUTPUT);

    int axis = tiling->order[count - 1];
    int64_t extent = window.extents[axis];
    int64_t step = gred_tiling_reduces(tiling, axis) ? extent : tiling->steps[axis];

    for (; window.starts[axis] < extent; window.starts[axis] += step) {
        window.extents[axis] = gred_min(step, extent - window.starts[axis]);
        GRED_TRY(sweep(run, window, count - 1));
    }
    return GRED_OK;
}

static void abandon(struct run *run)
{
    struct gred_call *calls[MOST_IN_FLIGHT];
    size_t count = 0;

    while (run->landed < run->sent)
        calls[count++] = run->flights[run->landed++ % MOST_IN_FLIGHT].call;
    gred_calls_abandon(run->client, calls, count);
    gred_client_note_unsent(run->client);
}

static gred_status run_all(struct run *run)
{
    const struct gred_tiling *tiling = &run->tiling;
    struct gred_window whole = {{0}, {0}};

    if (tiling->depth)
        GRED_TRY(gred_staging_borrow(
            run->client, (uint64_t)((2 * tiling->depth + 1) * tiling->state_bytes), &run->states));
    memcpy(whole.extents, tiling->job.x->shape, sizeof whole.extents);
    GRED_TRY(sweep(run, whole, tiling->count));
    return land_all_but(run, 0);
}

/* A guess that costs a small job nothing. It may be too high, as when an axis is broadcast. */
static bool may_be_large(const gred_job *job, int64_t window_bytes)
{
    double total = 0;

    for (int slot = 0; slot < GRED_SLOTS; slot++) {
        const gred_tensor *tensor = gred_job_tensor(job, slot);

        if (!tensor || tensor->size != sizeof *tensor || tensor->buffer)
            continue;

        double bytes = (double)gred_dtype_size(tensor->dtype);

        for (int axis = 0; axis < tensor->rank && axis < GRED_MAX_RANK; axis++)
            bytes *= (double)tensor->shape[axis];
        total += bytes;
    }
    return total > (double)window_bytes;
}

/* A job that is not valid goes in one piece too, and is refused there. */
static bool takes_windows(struct run *run, const gred_job *job, int64_t window_bytes)
{
    struct gred_problem problem;
    bool copied[GRED_SLOTS];

    if (!may_be_large(job, window_bytes) || gred_job_check(run->client, job, &problem))
        return false;
    for (int slot = 0; slot < GRED_SLOTS; slot++) {
        const gred_tensor *tensor = gred_job_tensor(job, slot);
        uint64_t offset;

        copied[slot] = tensor && !gred_buffer_of(run->client, tensor, &offset);
    }
    run->total = (uint64_t)problem.views[GRED_X].count;
    return gred_tiling_make(&run->tiling, job, &problem, copied, window_bytes);
}

gred_status gred_run_in_windows(gred_client *client, const gred_job *job,
                                const gred_windows *windows, gred_report *report)
{
    gred_windows options = {.size = sizeof options};
    gred_job adopted;
    struct run run;

    GRED_TRY(gred_job_begin(client, &adopted, job));
    gred_give_sized(&options, windows);
    run.client = client;
    if (!takes_windows(
            &run, &adopted,
            options.bytes ? (int64_t)(options.bytes < GRED_MAX_SPAN ? options.bytes : GRED_MAX_SPAN)
                          : DEFAULT_WINDOW_BYTES))
        return gred_run_whole(client, &adopted, report);

    run.options = &options;
    run.states.buffer = NULL;
    run.began_ms = gred_now_ms();
    run.done = run.sent = run.landed = 0;
    run.report = (gred_report){.size = sizeof run.report};

    gred_status status = run_all(&run);

    if (status)
        abandon(&run);
    gred_staging_return(run.states, status && run.states.buffer && !run.states.buffer->share);
    gred_client_send(client);
    GRED_TRY(status);
    if (report)
        gred_give_sized(report, &run.report);
    return GRED_OK;
}

gred_status gred_run(gred_client *client, const gred_job *job, gred_report *report)
{
    return gred_run_in_windows(client, job, &(gred_windows){.size = sizeof(gred_windows)}, report);
}
