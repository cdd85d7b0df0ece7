#include "client/library/message.h"
#include "lib/problem.h"

/* A job whose tensors need no memory, and whose output may be left to the operator. */
struct sketch {
    gred_job job;
    gred_tensor out;
    struct gred_problem problem;
    struct gred_message message;
};

static gred_status draw(gred_client *client, struct sketch *sketch, const gred_job *given,
                        gred_dtype out_dtype, bool keepdims)
{
    gred_job *job = &sketch->job;

    GRED_TRY(gred_client_begin(client));
    GRED_TRY(gred_job_adopt(client, job, given));
    if (!job->out) {
        GRED_TRY(gred_default_output(job, out_dtype, keepdims, &sketch->out, &client->error));
        job->out = &sketch->out;
    }
    GRED_TRY(gred_problem_make(&sketch->problem, job, &client->error));
    gred_message_describe(&sketch->message, job);
    return GRED_OK;
}

gred_status gred_explain(gred_client *client, const gred_job *job, gred_dtype out_dtype,
                         int keepdims, gred_explanation *explanation)
{
    struct sketch sketch;
    const struct gred_view *out = &sketch.problem.views[GRED_OUT];
    const Gred__Reply *reply;

    GRED_TRY(draw(client, &sketch, job, out_dtype, keepdims != 0));

    /* Resident data decides where a job runs. */
    for (int slot = 0; slot < GRED_SLOTS; slot++) {
        const gred_tensor *tensor = gred_job_tensor(&sketch.job, slot);
        Gred__Tensor *described = &sketch.message.encoded.tensors[slot];

        if (!tensor || !tensor->buffer)
            continue;
        GRED_TRY(gred_tensor_place(client, described, tensor->buffer, tensor->offset));
        described->whole = gred_tensor_is_whole(tensor);
    }
    sketch.message.request.kind_case = GRED__REQUEST__KIND_EXPLAIN;
    GRED_TRY(gred_client_ask(client, &sketch.message.request, &reply));

    const Gred__Explanation *got = reply->explanation;

    if (!got)
        return gred_fail(&client->error, GRED_ERR_PROTOCOL, "the daemon's reply lacks the plan");

    gred_explanation result = {.size = sizeof result,
                               .out_dtype = out->dtype,
                               .out_rank = out->rank,
                               .device = (gred_device)got->device,
                               .passes = got->passes,
                               .workspace_bytes = got->workspace_bytes,
                               .plan = got->plan};

    memcpy(result.out_shape, out->shape, sizeof result.out_shape);
    gred_give_sized(explanation, &result);
    return GRED_OK;
}

gred_status gred_cache_warm(gred_client *client, const gred_job *job)
{
    struct sketch sketch;
    const Gred__Reply *reply;

    GRED_TRY(draw(client, &sketch, job, GRED_DTYPE_DEFAULT, false));
    sketch.message.request.kind_case = GRED__REQUEST__KIND_WARM;
    return gred_client_ask(client, &sketch.message.request, &reply);
}
