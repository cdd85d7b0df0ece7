#include "problem.h"

#include "failure.h"

bool op_is_backward(gred_op op)
{
    return op == GRED_SOFTMAX_BACKWARD || op == GRED_LOG_SOFTMAX_BACKWARD;
}

bool op_yields_indices(gred_op op)
{
    return op == GRED_ARGMIN || op == GRED_ARGMAX;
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

    if (arguments->indices || arguments->indices_output) {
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

static const gred_tensor *tensor_of(const struct problem *problem, enum role role)
{
    return problem->tensors[role].size ? &problem->tensors[role] : NULL;
}

gred_job problem_job(const struct problem *problem)
{
    gred_job job = problem->job;

    job.x = tensor_of(problem, ROLE_X);
    job.dy = tensor_of(problem, ROLE_DY);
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
