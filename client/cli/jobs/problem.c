#include "client/cli/jobs/problem.h"

#include "client/cli/arguments/job_options.h"
#include "client/cli/arguments/operand_flags.h"
#include "client/cli/util/failure.h"

const gred_role_info *op_input(gred_op op, int number)
{
    const gred_role_info *role;

    for (int i = 0; (role = gred_op_operand(op, i)) && !role->is_output; i++)
        if (!operand_flag_of(role->role).name && number-- == 0)
            return role;
    return NULL;
}

const gred_role_info *op_paired_input(gred_op op)
{
    const gred_role_info *role = op_input(op, 1);

    return role && (role->broadcasts || role->reach == GRED_EACH_QUERY) ? role : NULL;
}

int64_t element_count(const gred_tensor *tensor)
{
    uint64_t count = 1; /* it may wrap for a shape that the library has yet to refuse */

    for (int axis = 0; axis < tensor->rank; axis++)
        count *= (uint64_t)tensor->shape[axis];
    return (int64_t)count;
}

int problem_from_arguments(struct problem *problem, gred_op op, const struct arguments *arguments)
{
    const gred_op_info *info = gred_op_describe(op);
    bool selects = info->last_stage == GRED_SELECT || op_searches(op);

    *problem = (struct problem){
        .job = arguments->job, .out_dtype = arguments->out_dtype, .keepdims = arguments->keepdims};
    problem->job.op = op;

    if (selects && !arguments->job.k)
        return fail(EX_USAGE, "%s needs -k, as in -k 5", info->name);
    if (arguments->indices || arguments->indices_output || selects) {
        problem->index_dtype = arguments->index_dtype ? arguments->index_dtype : GRED_I64;
    } else if (arguments->index_dtype) {
        if (!info->yields_indices)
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
    problem.tensors[GRED_ROLE_X] = gred_dense(dtype, 2, shape, NULL);
    problem_add_sample_inputs(&problem);
    return problem;
}

unsigned problem_reduced_axes(const struct problem *problem)
{
    gred_job job = problem_job(problem);

    return gred_job_reduced_axes(&job);
}

int64_t problem_row_length(const struct problem *problem)
{
    const gred_tensor *x = &problem->tensors[GRED_ROLE_X];
    unsigned reduced = problem_reduced_axes(problem);
    int64_t length = 1;

    for (int axis = 0; axis < x->rank; axis++)
        if (reduced >> axis & 1 && __builtin_mul_overflow(length, x->shape[axis], &length))
            return 0;
    return length;
}

bool problem_has_groups(const struct problem *problem)
{
    return problem->tensors[GRED_ROLE_OFFSETS].size || problem->tensors[GRED_ROLE_LABELS].size;
}

gred_tensor problem_elements(const struct problem *problem)
{
    const gred_tensor *x = &problem->tensors[GRED_ROLE_X], *y = &problem->tensors[GRED_ROLE_Y];
    const gred_tensor *queries = &problem->tensors[GRED_ROLE_QUERIES];
    int rank = x->rank > y->rank ? x->rank : y->rank;
    int64_t shape[GRED_MAX_RANK] = {0};

    if (queries->rank > 1)
        return gred_dense(x->dtype, 2, (int64_t[]){queries->shape[0], x->shape[0]}, NULL);
    if (queries->size)
        return gred_dense(x->dtype, 1, x->shape, NULL);
    if (!y->size)
        return *x;
    for (int back = 1; back <= rank; back++) {
        int64_t of_x = back <= x->rank ? x->shape[x->rank - back] : 1;

        shape[rank - back] = of_x == 1 && back <= y->rank ? y->shape[y->rank - back] : of_x;
    }
    return gred_dense(x->dtype, rank, shape, NULL);
}

gred_tensor problem_sample_input(const struct problem *problem, const gred_role_info *role)
{
    const gred_tensor *x = &problem->tensors[GRED_ROLE_X];
    unsigned reduced = problem_reduced_axes(problem);
    int64_t shape[GRED_MAX_RANK] = {0};
    int rank = 0;

    if (role->reach == GRED_EACH_ELEMENT)
        return problem_elements(problem);
    if (role->reach == GRED_EACH_QUERY)
        return gred_dense(x->dtype, 1, &x->shape[1], NULL);
    for (int axis = 0; axis < x->rank; axis++)
        if (!(reduced >> axis & 1))
            shape[rank++] = x->shape[axis];
    return gred_dense(role->holds_indices ? GRED_I64 : x->dtype, rank, shape, NULL);
}

void problem_add_sample_inputs(struct problem *problem)
{
    const gred_role_info *role;

    for (int i = 1; (role = op_input(problem->job.op, i)); i++)
        problem->tensors[role->role] = problem_sample_input(problem, role);
}

gred_job problem_job(const struct problem *problem)
{
    gred_job job = problem->job;
    const gred_role_info *role;

    for (gred_role i = 0; (role = gred_role_describe(i)); i++)
        *(const gred_tensor **)((char *)&job + role->member) =
            problem->tensors[i].size ? &problem->tensors[i] : NULL;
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
    gred_tensor *out = &problem->tensors[GRED_ROLE_OUT],
                *indices = &problem->tensors[GRED_ROLE_INDICES];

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
    const gred_tensor *x = &problem->tensors[GRED_ROLE_X], *out = &problem->tensors[GRED_ROLE_OUT];
    const gred_role_info *paired = op_paired_input(job->op);
    struct phrase phrase = {""};

    phrase_append(&phrase, "%s %s %s", gred_op_name(job->op), gred_dtype_name(x->dtype),
                  shape_phrase(x).text);
    if (x->layout)
        phrase_append(&phrase, " %s", x->layout);
    if (paired && problem->tensors[paired->role].size)
        phrase_append(&phrase, " with %s %s", gred_dtype_name(problem->tensors[paired->role].dtype),
                      shape_phrase(&problem->tensors[paired->role]).text);
    if (job->axis_count == 0 || job->axis_count == GRED_AXES_ALL)
        phrase_append(&phrase, " axis=%s", job->axis_count ? "all" : "none");
    for (int i = 0; i < job->axis_count; i++)
        phrase_append(&phrase, "%s%d", i ? "," : " axis=", job->axes[i]);
    if (out->size && out->dtype != x->dtype)
        phrase_append(&phrase, " out=%s", gred_dtype_name(out->dtype));
    if (problem->tensors[GRED_ROLE_INDICES].size)
        phrase_append(&phrase, " indices=%s",
                      gred_dtype_name(problem->tensors[GRED_ROLE_INDICES].dtype));
    for (gred_role role = 0; gred_role_describe(role); role++)
        if (operand_flag_of(role).name && problem->tensors[role].size)
            phrase_append(&phrase, " %s=%s", gred_role_describe(role)->name,
                          shape_phrase(&problem->tensors[role]).text);
    job_options_describe(job, &phrase);
    return phrase;
}
