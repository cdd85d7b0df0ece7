#include "server/devices/gpu/background.h"

#include <stdlib.h>

static void work_until_closed(void *argument)
{
    struct background_thread *background = argument;

    uv_mutex_lock(&background->mutex);
    while (!background->closing) {
        struct gred_list *link = gred_list_pop(&background->to_do);

        if (!link) {
            uv_cond_wait(&background->sent, &background->mutex);
            continue;
        }

        struct background_work *work = GRED_OWNER(link, struct background_work, link);

        background->busy_since_ns = uv_hrtime();
        uv_mutex_unlock(&background->mutex);
        work->run(work);
        uv_mutex_lock(&background->mutex);
        background->busy_since_ns = 0;
        gred_list_insert_before(&background->finished, link);
        uv_async_send(&background->wake_loop);
    }
    uv_mutex_unlock(&background->mutex);
}

static void report(uv_async_t *async)
{
    struct background_thread *background = GRED_OWNER(async, struct background_thread, wake_loop);

    while (!background->closing) {
        uv_mutex_lock(&background->mutex);

        struct gred_list *link = gred_list_pop(&background->finished);

        uv_mutex_unlock(&background->mutex);
        if (!link)
            return;
        GRED_OWNER(link, struct background_work, link)
            ->done(GRED_OWNER(link, struct background_work, link));
    }
}

bool background_start(struct background_thread *background, uv_loop_t *loop)
{
    gred_list_init(&background->to_do);
    gred_list_init(&background->finished);
    background->closing = false;
    if (uv_mutex_init(&background->mutex) || uv_cond_init(&background->sent))
        abort();
    if (uv_thread_create(&background->thread, work_until_closed, background))
        return false;
    uv_async_init(loop, &background->wake_loop, report);
    return true;
}

void background_submit(struct background_thread *background, struct background_work *work,
                       background_step *run, background_step *done)
{
    work->run = run;
    work->done = done;
    uv_mutex_lock(&background->mutex);
    gred_list_insert_before(&background->to_do, &work->link);
    uv_cond_signal(&background->sent);
    uv_mutex_unlock(&background->mutex);
}

uint64_t background_busy_ns(struct background_thread *background)
{
    uv_mutex_lock(&background->mutex);

    uint64_t busy_ns = background->busy_since_ns ? uv_hrtime() - background->busy_since_ns : 0;

    uv_mutex_unlock(&background->mutex);
    return busy_ns;
}

void background_stop(struct background_thread *background)
{
    uv_mutex_lock(&background->mutex);
    background->closing = true;
    uv_cond_signal(&background->sent);
    uv_mutex_unlock(&background->mutex);
    uv_thread_join(&background->thread);
    uv_cond_destroy(&background->sent);
    uv_mutex_destroy(&background->mutex);
    uv_close((uv_handle_t *)&background->wake_loop, NULL);
}
