/* Runs a job window by window. One is copied while the daemon works on the one before. */
#include "client/library/message.h"
#include "client/library/search_windows.h"
#include "client/library/tiling.h"
#include "lib/dtype.h"

#define DEFAULT_WINDOW_BYTES (16 * GRED_MIB)

/* Where a result goes, if not to a set of states by its number. */
#define TO_THE_OUTPUT (-1)

struct run {
    gred_client *client;
    struct gred_problem problem;
    struct gred_snapshots snapshots;
    bool is_cut;

    /* Only one of these two is used. */
    struct gred_tiling tiling;
    struct gred_search_tiling search;

    struct gred_piece states;
    struct gred_flights flights;
};

/* Set `number` of the states, for the results of a window. The reduced axes have extent 1. */
static gred_tensor states_of(const struct run *run, const struct gred_window *window, int number)
{
    const struct gred_tiling *tiling = &run->tiling;
    int64_t shape[GRED_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1}, stride = 1;
    int rank = tiling->job.x->rank;

    if (run->problem.adds_axis)
        stride = shape[rank++] = run->problem.k;

    gred_tensor states = gred_dense(tiling->state, rank, shape, NULL);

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

/* Makes the job of a window write its results to `destination`. */
static void aim(const struct run *run, struct gred_part *part, const struct gred_window *window,
                int destination)
{
    if (destination == TO_THE_OUTPUT)
        return;
    part->tensors[GRED_OUT] = states_of(run, window, destination);
    part->job.indices = NULL;
    part->job.alpha = 1;
    part->job.beta = 0;
}

static gred_status send_window(struct run *run, const struct gred_window *window, int destination)
{
    struct gred_part part;
    uint64_t elements = 1;
    gred_status status = gred_part_make(&part, &run->tiling, window, &run->client->error);

    aim(run, &part, window, destination);
    for (int axis = 0; axis < part.job.x->rank; axis++)
        elements *= (uint64_t)window->extents[axis];
    if (!status)
        status = gred_flights_send_window(&run->flights, &part.job, elements);
    gred_part_free(&part);
    return status;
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
    GRED_TRY(gred_flights_send(&run->flights, merge));
    return gred_flights_send(&run->flights, &convert);
}

/* Merges the two sets of states of `level`. */
static gred_status send_merge(struct run *run, const struct gred_window *window, int level,
                              int destination)
{
    const struct gred_tiling *tiling = &run->tiling;
    struct gred_part part;
    gred_job *job = &part.job;
    gred_tensor states = states_of(run, window, 2 * level);
    int axis = tiling->job.axes[0];

    states.shape[axis] = 2;
    states.strides[axis] = tiling->state_bytes / (int64_t)gred_dtype_size(tiling->state);
    gred_part_of_results(&part, tiling, window);
    aim(run, &part, window, destination);
    job->x = &states;
    job->index_offset = 0;
    memset(job->whole_shape, 0, sizeof job->whole_shape);
    if (run->problem.op->info.last_stage == GRED_TALLY) {
        job->op = GRED_SUM;
        job->outliers = 0;
    } else if (tiling->job.y) {
        job->state_source = gred_joint_dtype(tiling->job.x->dtype, tiling->job.y->dtype);
    } else if (!job->state_source) {
        job->state_source = tiling->job.x->dtype;
        job->state_weights = run->problem.views[GRED_Y].dtype;
    }

    bool only_indices = gred_op_describe(job->op)->yields_indices;
    gred_tensor *indices = only_indices   ? &part.tensors[GRED_OUT]
                           : job->indices ? &part.tensors[GRED_INDICES]
                                          : NULL;

    return indices && indices->dtype == GRED_I32 ? send_narrowing(run, job, indices)
                                                 : gred_flights_send(&run->flights, job);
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

/* Steps along the kept axes and the groups among the first `count` of the order, and folds what is
 * left. */
static gred_status sweep(struct run *run, struct gred_window window, int count)
{
    const struct gred_tiling *tiling = &run->tiling;

    if (count == 0)
        return fold(run, &window, 0, TO_THE_OUTPUT);

    int axis = tiling->order[count - 1];

    if (axis == gred_tiling_group_axis(tiling)) {
        window.extents[axis] = window.groups = 0;
        while (gred_tiling_next_groups(tiling, &window))
            GRED_TRY(sweep(run, window, count - 1));
        return GRED_OK;
    }

    int64_t extent = window.extents[axis];
    int64_t step = gred_tiling_reduces(tiling, axis) ? extent : tiling->steps[axis];

    for (; window.starts[axis] < extent; window.starts[axis] += step) {
        window.extents[axis] = gred_min(step, extent - window.starts[axis]);
        GRED_TRY(sweep(run, window, count - 1));
    }
    return GRED_OK;
}

static gred_status run_all(struct run *run)
{
    const struct gred_tiling *tiling = &run->tiling;
    struct gred_window whole = {.groups = run->problem.groups};

    if (tiling->depth)
        GRED_TRY(gred_staging_borrow(
            run->client, (uint64_t)((2 * tiling->depth + 1) * tiling->state_bytes), &run->states));
    memcpy(whole.extents, tiling->shape, sizeof whole.extents);
    GRED_TRY(sweep(run, whole, tiling->count));
    return gred_flights_land(&run->flights);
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

/* A job that is not valid goes in one piece, and is refused there. */
static gred_status choose_windows(struct run *run, const gred_job *job, uint64_t wanted_bytes)
{
    int64_t bytes = !wanted_bytes                  ? DEFAULT_WINDOW_BYTES
                    : wanted_bytes < GRED_MAX_SPAN ? (int64_t)wanted_bytes
                                                   : GRED_MAX_SPAN;
    bool copied[GRED_SLOTS];

    run->is_cut = false;
    run->tiling.uncut = NULL;
    if (!may_be_large(job, bytes) || gred_job_check(run->client, job, &run->problem))
        return GRED_OK;
    for (int slot = 0; slot < GRED_SLOTS; slot++) {
        const gred_tensor *tensor = gred_job_tensor(job, slot);
        uint64_t offset;

        copied[slot] = tensor && !gred_buffer_of(run->client, tensor, &offset);
    }
    if (gred_problem_searches(&run->problem)) {
        gred_search_tiling_make(&run->search, job, &run->problem, copied, bytes);
        run->is_cut = gred_search_is_cut(&run->search);
        return GRED_OK;
    }
    GRED_TRY(
        gred_tiling_make(&run->tiling, job, &run->problem, copied, bytes, &run->client->error));
    run->is_cut = run->tiling.is_cut;
    return GRED_OK;
}

/* All windows read one version of a published tensor, whose shape may call for other windows. */
static gred_status plan(struct run *run, gred_job *job, uint64_t wanted_bytes)
{
    run->snapshots.count = 0;
    GRED_TRY(choose_windows(run, job, wanted_bytes));
    if (run->is_cut)
        GRED_TRY(gred_snapshots_take(run->client, &run->snapshots, job, &run->problem));
    return run->snapshots.count ? choose_windows(run, job, wanted_bytes) : GRED_OK;
}

static gred_status run_cut(struct run *run, const gred_windows *options, gred_report *report)
{
    bool searches = gred_problem_searches(&run->problem);

    run->states.buffer = NULL;
    gred_flights_begin(&run->flights, run->client, options,
                       searches ? gred_search_scores(&run->search)
                                : (uint64_t)run->problem.views[GRED_X].count);

    gred_status status =
        searches ? gred_search_in_windows(&run->flights, &run->search) : run_all(run);

    if (status)
        gred_flights_abandon(&run->flights);
    gred_staging_return(run->states, status && run->states.buffer && !run->states.buffer->share);
    gred_client_send(run->client);
    GRED_TRY(status);
    if (report)
        gred_give_sized(report, &run->flights.report);
    return GRED_OK;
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

    gred_status status = plan(&run, &adopted, options.bytes);

    if (status)
        gred_client_note_unsent(client);
    else
        status =
            run.is_cut ? run_cut(&run, &options, report) : gred_run_whole(client, &adopted, report);
    gred_snapshots_free(&run.snapshots);
    if (status == GRED_ERR_LIMIT && run.tiling.uncut) {
        struct gred_error cause = client->error;

        gred_error_set(&client->error, status, "%s; windows cannot cut %s", cause.message,
                       run.tiling.uncut);
    }
    return status;
}

gred_status gred_run(gred_client *client, const gred_job *job, gred_report *report)
{
    return gred_run_in_windows(client, job, &(gred_windows){.size = sizeof(gred_windows)}, report);
}
