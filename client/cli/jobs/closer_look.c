#include "client/cli/jobs/closer_look.h"

#include <float.h>
#include <stdlib.h>

#include "client/cli/util/failure.h"

/* The same input, mask, device and deadline. */
static gred_job job_like(const struct problem *stats, gred_op op, const gred_tensor *out)
{
    gred_job old = problem_job(stats), job = gred_job_of(op, old.x, out);

    job.where = old.where;
    job.device = old.device;
    job.deadline_us = old.deadline_us;
    return job;
}

/* Every finite number is within DBL_MAX of 0, so only the others fail to match it. */
int closer_look_find_faults(struct closer_look *look)
{
    const gred_tensor *summaries = &look->stats->tensors[GRED_ROLE_OUT];
    const gred_summary *summary = summaries->data, *end = summary + element_count(summaries);

    while (summary < end && !summary->nans && !summary->infinities)
        summary++;
    if (summary == end)
        return 0;
    if (!(look->faults = calloc((size_t)element_count(summaries), sizeof *look->faults)))
        return fail_no_memory();

    gred_tensor zero = gred_dense(GRED_F32, 0, NULL, &(float){0});
    gred_tensor out = gred_dense(GRED_COMPARISON, summaries->rank, summaries->shape, look->faults);
    gred_job job = job_like(look->stats, GRED_COMPARE, &out);

    job.y = &zero;
    job.atol = DBL_MAX;
    job.axis_count = look->stats->job.axis_count;
    memcpy(job.axes, look->stats->job.axes, sizeof job.axes);

    int code = windowed_run(look->client, &job, look->source, NULL);

    if (code != EX_PROTOCOL)
        return code;

    /* A daemon that is older than compare still gives all the rest. */
    free(look->faults);
    look->faults = NULL;
    return 0;
}

/* `within` counts through the reduced axes, and `part` through the others. */
static void locate(const struct problem *stats, int64_t part, int64_t within, int64_t *place)
{
    const gred_tensor *x = &stats->tensors[GRED_ROLE_X];
    unsigned reduced = problem_reduced_axes(stats);

    for (int axis = x->rank - 1; axis >= 0; axis--) {
        int64_t *index = reduced >> axis & 1 ? &within : &part;

        place[axis] = *index % x->shape[axis];
        *index /= x->shape[axis];
    }
}

int64_t closer_look_first_fault(const struct closer_look *look, int64_t part)
{
    const gred_tensor *x = &look->stats->tensors[GRED_ROLE_X];
    int64_t place[GRED_MAX_RANK] = {0}, index = 0;

    if (!look->faults || look->faults[part].first_mismatch < 0)
        return -1;
    locate(look->stats, part, look->faults[part].first_mismatch, place);
    for (int axis = 0; axis < x->rank; axis++)
        index = index * x->shape[axis] + place[axis];
    return index;
}

/* One part of the input, or of a mask that broadcasts to it. */
static int narrow_to_part(const struct problem *stats, int64_t part, gred_tensor *tensor)
{
    int lacking = stats->tensors[GRED_ROLE_X].rank - tensor->rank;
    unsigned reduced = problem_reduced_axes(stats);
    int64_t place[GRED_MAX_RANK] = {0}, bytes = 0;

    locate(stats, part, 0, place);
    for (int axis = 0; axis < tensor->rank; axis++) {
        if (reduced >> (axis + lacking) & 1 || tensor->shape[axis] == 1)
            continue;
        if (tensor->layout)
            return fail(EX_USAGE, "--histogram takes no --axis for a tensor in a blocked layout");
        bytes +=
            place[axis + lacking] * tensor->strides[axis] * (int64_t)gred_dtype_size(tensor->dtype);
        tensor->shape[axis] = 1;
    }
    if (tensor->buffer)
        tensor->offset += (uint64_t)bytes;
    else
        tensor->data = (char *)tensor->data + bytes;
    return 0;
}

int closer_look_histogram(const struct closer_look *look, int64_t part,
                          int64_t counts[SMALL_HISTOGRAM_BINS])
{
    const gred_tensor *tensors = look->stats->tensors;
    const gred_summary *summary = (const gred_summary *)tensors[GRED_ROLE_OUT].data + part;
    double levels[SMALL_HISTOGRAM_BINS + 1];
    gred_tensor edges = gred_dense(GRED_F64, 1, &(int64_t){COUNT(levels)}, levels);
    gred_tensor out = gred_dense(GRED_I64, 1, &(int64_t){SMALL_HISTOGRAM_BINS}, counts);
    gred_tensor x = tensors[GRED_ROLE_X], where = tensors[GRED_ROLE_WHERE];
    gred_job job = job_like(look->stats, GRED_HISTOGRAM, &out);

    /* As in NumPy, a single value lies in the middle. */
    if (summary->argmin < 0 || summary->min == summary->max) {
        memset(counts, 0, SMALL_HISTOGRAM_BINS * sizeof *counts);
        counts[SMALL_HISTOGRAM_BINS / 2] = summary->count - summary->nans - summary->infinities;
        return 0;
    }
    TRY(narrow_to_part(look->stats, part, &x));
    if (job.where) {
        TRY(narrow_to_part(look->stats, part, &where));
        job.where = &where;
    }
    gred_equal_bins(levels, SMALL_HISTOGRAM_BINS, summary->min, summary->max);
    job.x = &x;
    job.edges = &edges;
    job.axis_count = GRED_AXES_ALL;
    return windowed_run(look->client, &job, look->source, NULL);
}
