#include "client/cli/jobs/problem.h"

#include "client/cli/arguments/job_options.h"
#include "client/cli/util/failure.h"

bool op_is_backward(gred_op op)
{
    return op == GRED_SOFTMAX_BACKWARD || op == GRED_LOG_SOFTMAX_BACKWARD;
}

bool op_yields_indices(gred_op op)
{
    return op == GRED_ARGMIN || op == GRED_ARGMAX;
}

bool op_keeps_shape(gred_op op)
{
    return op == GRED_SOFTMAX || op == GRED_LOG_SOFTMAX || op_is_backward(op);
}

bool op_prefers_last_axis(gred_op op)
{
    return op_keeps_shape(op) || op == GRED_TOPK || op == GRED_LOGPROB || op == GRED_ENTROPY;
}

int64_t element_count(const gred_tensor *tensor)
{
    int64_t count = 1;

    for (int axis = 0; axis < tensor->rank; axis++)
        count *= tensor->shape[axis];
    return count;
}

int problem_from_arguments(struct problem *problem, gred_op op, const struct arguments *arguments)
{
    *problem = (struct problem){
        .job = arguments->job, .out_dtype = arguments->out_dtype, .keepdims = arguments->keepdims};
    problem->job.op = op;

    if (op == GRED_TOPK && !arguments->job.k)
        return fail(EX_USAGE, "topk needs -k, as in -k 5");
    if (arguments->indices || arguments->indices_output || op == GRED_TOPK) {
        problem->index_dtype = arguments->index_dtype ? arguments->index_dtype : GRED_I64;
    } else if (arguments->index_dtype) {
        if (!op_yields_indices(op))
            return fail(EX_USAGE, "--index-dtype needs argmin, argmax or --indices");
        if (arguments->out_dtype && arguments->out_dtype != arguments->index_dtype)
            return fail(EX_USAGE, "--index-dtype and --out-dtype name different types");
        problem->out_dtype = arguments->index_dtype;
    }
    return 0;
}

struct problem problem_on_matrix(gred_op op, gred_dtype dtype, const int64_t *shape, int axis)
{
    struct problem problem = {.job = gred_job_along(op, NULL, axis, NULL)};

    if (axis == GRED_AXES_ALL)
        problem.job.axis_count = GRED_AXES_ALL;
    problem.tensors[ROLE_X] = gred_dense(dtype, 2, shape, NULL);
    if (op_is_backward(op))
        problem.tensors[ROLE_DY] = problem.tensors[ROLE_X];
    if (op == GRED_LOGPROB)
        problem.tensors[ROLE_DY] = problem_targets(&problem);
    return problem;
}

unsigned problem_reduced_axes(const struct problem *problem)
{
    const gred_job *job = &problem->job;
    int rank = problem->tensors[ROLE_X].rank;
    unsigned reduced = 0;

    if (job->axis_count == GRED_AXES_DEFAULT && op_prefers_last_axis(job->op))
        return (1U << rank) >> 1;
    if (job->axis_count < 0)
        return (1U << rank) - 1;

    /* The daemon refuses those that are out of range. */
    for (int i = 0; i < job->axis_count; i++)
        if (job->axes[i] >= -rank && job->axes[i] < rank)
            reduced |= 1U << (job->axes[i] < 0 ? job->axes[i] + rank : job->axes[i]);
    return reduced;
}

gred_tensor problem_targets(const struct problem *problem)
{
    const gred_tensor *x = &problem->tensors[ROLE_X];
    unsigned reduced = problem_reduced_axes(problem);
    int64_t shape[GRED_MAX_RANK] = {0};
    int rank = 0;

    for (int axis = 0; axis < x->rank; axis++)
        if (!(reduced >> axis & 1))
            shape[rank++] = x->shape[axis];
    return gred_dense(GRED_I64, rank, shape, NULL);
}

static const gred_tensor *tensor_of(const struct problem *problem, enum role role)
{
    return problem->tensors[role].size ? &problem->tensors[role] : NULL;
}

gred_job problem_job(const struct problem *problem)
{
    gred_job job = problem->job;

    job.x = tensor_of(problem, ROLE_X);
    *(job.op == GRED_LOGPROB ? &job.targets : &job.dy) = tensor_of(problem, ROLE_DY);
    job.out = tensor_of(problem, ROLE_OUT);
    job.indices = tensor_of(problem, ROLE_INDICES);
    return job;
}

static int ask(const struct problem *problem, gred_client *client, gred_explanation *explanation)
{
    gred_job job = problem_job(problem);

    *explanation = (gred_explanation){.size = sizeof *explanation};
    return check(client,
                 gred_explain(client, &job, problem->out_dtype, problem->keepdims, explanation));
}

int problem_explain(struct problem *problem, gred_client *client, gred_explanation *explanation)
{
    gred_tensor *out = &problem->tensors[ROLE_OUT], *indices = &problem->tensors[ROLE_INDICES];

    TRY(ask(problem, client, explanation));
    if (!out->size)
        *out =
            gred_dense(explanation->out_dtype, explanation->out_rank, explanation->out_shape, NULL);
    if (indices->size || !problem->index_dtype)
        return 0;
    *indices = gred_dense(problem->index_dtype, out->rank, out->shape, NULL);
    return ask(problem, client, explanation);
}

struct phrase problem_phrase(const struct problem *problem)
{
    const gred_job *job = &problem->job;
    const gred_tensor *x = &problem->tensors[ROLE_X], *out = &problem->tensors[ROLE_OUT];
    struct phrase phrase = {""};

    phrase_append(&phrase, "%s %s %s", gred_op_name(job->op), gred_dtype_name(x->dtype),
                  shape_phrase(x).text);
    if (x->layout)
        phrase_append(&phrase, " %s", x->layout);
    if (job->axis_count == 0 || job->axis_count == GRED_AXES_ALL)
        phrase_append(&phrase, " axis=%s", job->axis_count ? "all" : "none");
    for (int i = 0; i < job->axis_count; i++)
        phrase_append(&phrase, "%s%d", i ? "," : " axis=", job->axes[i]);
    if (out->size && out->dtype != x->dtype)
        phrase_append(&phrase, " out=%s", gred_dtype_name(out->dtype));
    if (problem->tensors[ROLE_INDICES].size)
        phrase_append(&phrase, " indices=%s",
                      gred_dtype_name(problem->tensors[ROLE_INDICES].dtype));
    job_options_describe(job, &phrase);
    return phrase;
}
