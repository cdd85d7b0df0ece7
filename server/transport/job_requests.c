/* The requests that run, repeat, warm and explain a job. */
#include "proto/replaced.h"
#include "server/jobs/job.h"
#include "server/telemetry/job_log.h"
#include "server/transport/request.h"

_Static_assert(MOST_PREPARED_JOBS == GRED_KEPT_JOBS,
               "a session has room for what the protocol promises");

static bool has_buffer(const struct gred_decoded_job *decoded, int slot)
{
    const Gred__Tensor *source = decoded->sources[slot];

    return source && source->storage_case == GRED__TENSOR__STORAGE_BUFFER;
}

/* An operand of the reply. */
struct returned {
    Gred__Operand operand;
    Gred__Tensor tensor;
    int64_t shape[GRED_MAX_RANK];
};

/* Puts an output that is in no buffer into the reply, where the job will write it. */
static gred_status return_inline(struct request *request, const struct gred_decoded_job *decoded,
                                 int slot, const struct gred_view *view, ProtobufCBinaryData *data)
{
    const Gred__Tensor *source = decoded->sources[slot];
    Gred__Reply *reply = &request->reply;
    struct returned *returned;

    if (!reply->outputs)
        GRED_TRY(request_take(request, GRED_SLOTS * sizeof(void *), &reply->outputs));
    GRED_TRY(request_take(request, sizeof *returned, &returned));
    gred__operand__init(&returned->operand);
    gred__tensor__init(&returned->tensor);
    if (source) {
        returned->tensor = *source;
    } else {
        returned->tensor.dtype = (Gred__DataType)view->dtype;
        returned->tensor.n_shape = (size_t)view->rank;
        returned->tensor.shape = memcpy(returned->shape, view->shape, sizeof view->shape);
    }
    if (returned->tensor.storage_case != GRED__TENSOR__STORAGE_DATA) {
        int64_t offset = (int64_t)(returned->tensor.offset < GRED_MAX_SPAN ? returned->tensor.offset
                                                                           : GRED_MAX_SPAN);

        GRED_TRY(request_take_output(request, offset + view->high, &returned->tensor.data));
        returned->tensor.storage_case = GRED__TENSOR__STORAGE_DATA;
    }
    returned->operand.role = (Gred__Role)gred_job_role(&decoded->job, slot)->role;
    returned->operand.tensor = &returned->tensor;
    reply->outputs[reply->n_outputs++] = &returned->operand;
    *data = returned->tensor.data;
    return GRED_OK;
}

static gred_status bind_inline(struct request *request, const struct gred_decoded_job *decoded,
                               const struct gred_problem *problem, int slot)
{
    const struct gred_view *view = &problem->views[slot];
    ProtobufCBinaryData data = {0};

    if (gred_slot_is_output(slot))
        GRED_TRY(return_inline(request, decoded, slot, view, &data));
    else if (decoded->sources[slot]->storage_case == GRED__TENSOR__STORAGE_DATA)
        data = decoded->sources[slot]->data;
    else if (view->count)
        return gred_invalid(request->error, "%s has neither data nor a buffer",
                            gred_operand_label(problem, slot));
    return job_bind_host(&request->command, problem, slot, data.data, (int64_t)data.len,
                         decoded->tensors[slot].offset);
}

static gred_status bind_buffer(struct request *request, const struct gred_decoded_job *decoded,
                               const struct gred_problem *problem, int slot)
{
    const Gred__Tensor *source = decoded->sources[slot];

    return job_bind_buffer(&request->command, problem, slot, source->buffer, source->offset);
}

static bool is_in_buffers(const struct gred_decoded_job *decoded,
                          const struct gred_problem *problem)
{
    for (int slot = 0; slot < GRED_SLOTS; slot++)
        if (problem->views[slot].dtype && !has_buffer(decoded, slot))
            return false;
    return true;
}

static gred_status decode_and_validate(struct request *request, const Gred__Job *message,
                                       struct gred_decoded_job *decoded,
                                       struct gred_problem *problem)
{
    GRED_TRY(gred_job_decode(decoded, message, request->error));
    return gred_problem_make(problem, &decoded->job, request->error);
}

/* An output that was left to the daemon takes the shape that the latest versions give it. */
static gred_status follow_names(struct request *request, const Gred__Job *message,
                                struct gred_decoded_job *decoded, struct gred_problem *problem)
{
    struct command *command = &request->command;
    struct gred_error unused;
    gred_tensor out;

    for (int slot = 0; slot < GRED_SLOTS; slot++)
        if (has_buffer(decoded, slot) && decoded->sources[slot]->whole)
            GRED_TRY(
                job_follow(command, slot, decoded->sources[slot]->buffer, &decoded->tensors[slot]));
    if (!command->followed)
        return GRED_OK;

    gred_job open_ended = decoded->job;

    open_ended.out = NULL;
    if (!decoded->sources[GRED_OUT] &&
        !gred_default_output(&open_ended, (gred_dtype)message->out_dtype, message->keepdims, &out,
                             &unused))
        decoded->tensors[GRED_OUT] = out;
    return gred_problem_follow(problem, &decoded->job, request->error);
}

gred_status serve_job(struct request *request, const Gred__Job *message)
{
    struct command *command = &request->command;
    struct gred_decoded_job decoded;
    struct gred_problem problem;

    command->follows = message->follows;
    command->deadline_us = message->deadline_us;
    GRED_TRY(decode_and_validate(request, message, &decoded, &problem));
    if (message->keep_as)
        GRED_TRY(prepared_job_store(command, message->keep_as, &decoded.job, &problem,
                                    is_in_buffers(&decoded, &problem)));
    GRED_TRY(follow_names(request, message, &decoded, &problem));
    for (int slot = 0; slot < GRED_SLOTS; slot++)
        if (problem.views[slot].dtype)
            GRED_TRY(has_buffer(&decoded, slot) ? bind_buffer(request, &decoded, &problem, slot)
                                                : bind_inline(request, &decoded, &problem, slot));
    GRED_TRY(job_plan(command, &decoded.job, &problem, NULL));
    if (request->connection->transport->settings->log_jobs)
        job_log(&decoded.job, &problem);
    return GRED_OK;
}

gred_status serve_repeat(struct request *request, const Gred__Repeat *message)
{
    struct command *command = &request->command;
    struct places places = {message->places, message->n_places, message->whole};
    struct prepared_job *prepared, spare;

    command->follows = message->follows;
    command->deadline_us = message->deadline_us;
    GRED_TRY(prepared_job_find(command, message->kept, &prepared));
    GRED_TRY(prepared_job_repeat(command, &prepared, &spare, places));
    if (request->connection->transport->settings->log_jobs)
        job_log(&prepared->job, &prepared->problem);
    return GRED_OK;
}

gred_status serve_warm(struct request *request, const Gred__Job *message)
{
    struct gred_decoded_job decoded;
    struct gred_problem problem;

    GRED_TRY(decode_and_validate(request, message, &decoded, &problem));
    return job_warm(&request->command, &problem);
}

static gred_status encode_explanation(struct request *request, const struct gred_view *out,
                                      const char *text)
{
    const struct gred_plan *plan = &request->command.task.plan;
    Gred__Explanation *explanation;

    GRED_TRY(request_take(request, sizeof *explanation, &explanation));
    gred__explanation__init(explanation);
    GRED_TRY(request_take(request, sizeof out->shape, &explanation->out_shape));
    memcpy(explanation->out_shape, out->shape, sizeof out->shape);
    explanation->n_out_shape = (size_t)out->rank;
    explanation->out_dtype = (Gred__DataType)out->dtype;
    explanation->device = (Gred__Device)device_kind(request->command.device);
    explanation->passes = (uint32_t)plan->count;
    explanation->workspace_bytes = (uint64_t)plan->workspace_bytes;
    request->reply.explanation = explanation;
    return request_take_string(request, text, &explanation->plan);
}

gred_status serve_explain(struct request *request, const Gred__Job *message)
{
    struct gred_decoded_job decoded;
    struct gred_problem problem;
    char *text = NULL;

    GRED_TRY(decode_and_validate(request, message, &decoded, &problem));
    GRED_TRY(follow_names(request, message, &decoded, &problem));
    for (int slot = 0; slot < GRED_SLOTS; slot++)
        if (has_buffer(&decoded, slot))
            GRED_TRY(bind_buffer(request, &decoded, &problem, slot));
    GRED_TRY(job_explain(&request->command, &decoded.job, &problem, &text));

    gred_status status = encode_explanation(request, &problem.views[GRED_OUT], text);

    free(text);
    return status;
}
