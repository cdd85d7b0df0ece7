#include "server/jobs/prepared.h"

#include <inttypes.h>

#include "server/transport/connection.h"

gred_status precedent_keep(struct task *task, uint32_t number, const struct decoded_job *decoded,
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

    struct precedent **precedent = &task->connection->precedents[number - 1];

    if (!*precedent && !(*precedent = malloc(sizeof **precedent)))
        return gred_no_memory(&task->error);
    (*precedent)->job = decoded->job;
    (*precedent)->problem = *problem;
    (*precedent)->planned = false;
    for (int role = 0; role < GRED_SLOTS; role++)
        gred_job_set_tensor(&(*precedent)->job, role, NULL);
    return GRED_OK;
}

gred_status precedent_find(struct task *task, uint32_t number, struct precedent **precedent)
{
    if (number - 1 >= GRED_KEPT_JOBS || !(*precedent = task->connection->precedents[number - 1]))
        return gred_invalid(&task->error, "this connection has kept no job as %" PRIu32, number);
    return GRED_OK;
}

void precedent_log(const struct precedent *precedent)
{
    gred_job job = precedent->job;
    gred_tensor tensors[GRED_SLOTS];

    for (int role = 0; role < GRED_SLOTS; role++) {
        const struct gred_view *view = &precedent->problem.views[role];

        if (!view->dtype)
            continue;
        tensors[role] = gred_dense(view->dtype, view->rank, view->shape, NULL);
        for (int axis = 0; axis < view->rank; axis++)
            if (view->shape[axis] > 1)
                tensors[role].strides[axis] = view->strides[axis] / view->item;
        gred_job_set_tensor(&job, role, &tensors[role]);
    }
    job_log(&job, &precedent->problem);
}

void precedents_free(struct connection *connection)
{
    for (int i = 0; i < GRED_KEPT_JOBS; i++)
        free(connection->precedents[i]);
}
