#include "server/jobs/prepared.h"

#include <inttypes.h>

#include "server/transport/connection.h"

gred_status prepared_job_store(struct task *task, uint32_t number,
                               const struct decoded_job *decoded,
                               const struct gred_problem *problem)
{
    if (number > GRED_KEPT_JOBS)
        return gred_fail(&task->error, GRED_ERR_LIMIT, "keep_as is %" PRIu32 "; the limit is %d",
                         number, GRED_KEPT_JOBS);
    for (int role = 0; role < GRED_SLOTS; role++)
        if (problem->views[role].dtype &&
            (!job_has_buffer(decoded, role) || *decoded->sources[role]->layout))
            return gred_invalid(&task->error, "a job can be kept only if its tensors are in "
                                              "buffers, and have strides rather than a layout");

    struct prepared_job **prepared = &task->connection->prepared_jobs[number - 1];

    if (!*prepared && !(*prepared = malloc(sizeof **prepared)))
        return gred_no_memory(&task->error);
    (*prepared)->job = decoded->job;
    (*prepared)->problem = *problem;
    (*prepared)->planned = false;
    for (int role = 0; role < GRED_SLOTS; role++)
        gred_job_set_tensor(&(*prepared)->job, role, NULL);
    return GRED_OK;
}

gred_status prepared_job_find(struct task *task, uint32_t number, struct prepared_job **prepared)
{
    if (number - 1 >= GRED_KEPT_JOBS || !(*prepared = task->connection->prepared_jobs[number - 1]))
        return gred_invalid(&task->error, "this connection has kept no job as %" PRIu32, number);
    return GRED_OK;
}

void prepared_job_log(const struct prepared_job *prepared)
{
    gred_job job = prepared->job;
    gred_tensor tensors[GRED_SLOTS];

    for (int role = 0; role < GRED_SLOTS; role++) {
        const struct gred_view *view = &prepared->problem.views[role];

        if (!view->dtype)
            continue;
        tensors[role] = gred_dense(view->dtype, view->rank, view->shape, NULL);
        for (int axis = 0; axis < view->rank; axis++)
            if (view->shape[axis] > 1)
                tensors[role].strides[axis] = view->strides[axis] / view->item;
        gred_job_set_tensor(&job, role, &tensors[role]);
    }
    job_log(&job, &prepared->problem);
}

void prepared_jobs_free(struct connection *connection)
{
    for (int i = 0; i < GRED_KEPT_JOBS; i++)
        free(connection->prepared_jobs[i]);
}
