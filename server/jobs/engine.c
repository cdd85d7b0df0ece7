#include "server/jobs/engine.h"

static void collect_tasks(uv_async_t *async)
{
    struct engine *engine = GRED_OWNER(async, struct engine, tasks_finished);
    struct task *task;

    for (int number = 0; number < DEVICE_COUNT; number++)
        while (engine->devices[number] && (task = queue_collect(&engine->devices[number]->queue)))
            task_finish(task);
}

void engine_start(struct engine *engine, uv_loop_t *loop, const struct settings *settings)
{
    engine->loop = loop;
    engine->settings = settings;
    uv_async_init(loop, &engine->tasks_finished, collect_tasks);
}

/* Workers wake the loop while they hold their queue's mutex, so none does after the last task. */
void engine_stop(struct engine *engine)
{
    uv_close((uv_handle_t *)&engine->tasks_finished, NULL);
}

void engine_wake(struct engine *engine)
{
    for (int number = 0; number < DEVICE_COUNT; number++)
        if (engine->devices[number])
            queue_wake(&engine->devices[number]->queue);
}

gred_status engine_need_gpu(const struct engine *engine, struct device **device,
                            struct gred_error *error)
{
    if (!(*device = engine->devices[DEVICE_GPU]))
        return gred_fail(error, GRED_ERR_NO_DEVICE, "the daemon has no GPU: %s",
                         engine->no_gpu.message);
    return GRED_OK;
}
