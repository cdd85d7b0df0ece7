/* From protobuf to the structs that lib/problem.c checks. Nothing here trusts a value yet. */
#include "server/transport/request.h"

gred_status job_decode_tensor(gred_tensor *tensor, const Gred__Tensor *message, const char *name,
                              struct gred_error *error)
{

    if (message->n_shape > GRED_MAX_RANK)
        return gred_fail(error, GRED_ERR_LIMIT, "%s has rank %zu; the limit is %d", name,
                         message->n_shape, GRED_MAX_RANK);
    if (message->n_strides && message->n_strides != message->n_shape)
        return gred_invalid(error, "%s has %zu strides for %zu axes", name, message->n_strides,
                            message->n_shape);
    if (message->n_strides && *message->layout)
        return gred_invalid(error, "%s has both strides and a layout", name);

    *tensor = gred_dense((gred_dtype)message->dtype, (int)message->n_shape, message->shape, NULL);
    tensor->layout = message->layout;
    tensor->offset = message->offset;
    for (size_t axis = 0; axis < message->n_strides; axis++)
        tensor->strides[axis] = message->strides[axis];
    return GRED_OK;
}

static gred_status decode_operands(struct decoded_job *decoded, const Gred__Job *message,
                                   struct gred_error *error)
{
    for (size_t i = 0; i < message->n_operands; i++) {
        const Gred__Operand *operand = message->operands[i];
        int role = 0;

        while (role < GRED_SLOTS && gred_role_on_wire(role) != (int)operand->role)
            role++;
        if (role == GRED_SLOTS)
            return gred_fail(error, GRED_ERR_UNSUPPORTED,
                             "an operand has the unknown role number %d", (int)operand->role);

        const char *name = gred_role_names[role];

        if (decoded->sources[role] || !operand->tensor)
            return gred_invalid(error, "%s %s", name,
                                operand->tensor ? "is given twice" : "has no tensor");
        GRED_TRY(job_decode_tensor(&decoded->tensors[role], operand->tensor, name, error));
        decoded->sources[role] = operand->tensor;
        gred_job_set_tensor(&decoded->job, role, &decoded->tensors[role]);
    }
    return GRED_OK;
}

static void decode_axes(gred_job *job, const Gred__Job *message)
{
    if (message->reduce_case == GRED__JOB__REDUCE_ALL_AXES)
        job->axis_count = GRED_AXES_ALL;
    if (message->reduce_case == GRED__JOB__REDUCE_INFER_AXES)
        job->axis_count = GRED_AXES_INFER;
    if (message->reduce_case != GRED__JOB__REDUCE_AXES)
        return;
    job->axis_count = (int32_t)message->axes->n_axes;
    for (int i = 0; i < job->axis_count && i < GRED_MAX_RANK; i++)
        job->axes[i] = message->axes->axes[i];
}

static gred_status decode_options(gred_job *job, const Gred__Options *options,
                                  struct gred_error *error)
{
    if (options->n_whole_shape > GRED_MAX_RANK)
        return gred_fail(error, GRED_ERR_LIMIT, "whole-shape has rank %zu; the limit is %d",
                         options->n_whole_shape, GRED_MAX_RANK);
    if (options->has_alpha_case)
        job->alpha = options->alpha;
    if (options->has_p_case)
        job->p = options->p;
    if (options->has_temperature_case)
        job->temperature = options->temperature;
    job->beta = options->beta;
    job->eps = options->eps;
    job->correction = options->correction;
    job->index_offset = options->index_offset;
    job->accumulate = (gred_dtype)options->accumulate;
    job->state_source = (gred_dtype)options->state_source;
    job->nan = (gred_nan)options->nan;
    job->tie = (gred_pick)options->tie;
    job->nan_index = (gred_pick)options->nan_index;
    job->eps_mode = (gred_eps_mode)options->eps_mode;
    job->no_root = options->no_root;
    job->round = (gred_round)options->round;
    job->masked = (gred_masked)options->masked;
    job->k = options->k;
    job->scores = (gred_scores)options->scores;
    for (size_t axis = 0; axis < options->n_whole_shape; axis++)
        job->whole_shape[axis] = options->whole_shape[axis];
    return GRED_OK;
}

gred_status job_decode(struct decoded_job *decoded, const Gred__Job *message,
                       struct gred_error *error)
{
    gred_job *job = &decoded->job;

    *job = gred_job_of((gred_op)message->op, NULL, NULL);
    memset(decoded->sources, 0, sizeof decoded->sources);
    job->device = (gred_device)message->device;
    job->follows = message->follows;
    decode_axes(job, message);
    if (message->options)
        GRED_TRY(decode_options(job, message->options, error));
    GRED_TRY(decode_operands(decoded, message, error));

    if (job->out && (message->out_dtype || message->keepdims))
        return gred_invalid(error, "out_dtype and keepdims are for a job that names no output");
    if (!job->out)
        GRED_TRY(gred_default_output(job, (gred_dtype)message->out_dtype, message->keepdims,
                                     &decoded->tensors[GRED_OUT], error));
    job->out = &decoded->tensors[GRED_OUT];
    return GRED_OK;
}
