#include "server/devices/gpu/background.h"

#include <stdlib.h>

static void run(void *argument)
{
    struct errands *errands = argument;

    uv_mutex_lock(&errands->mutex);
    while (!errands->closing) {
        struct gred_list *link = gred_list_pop(&errands->to_do);

        if (!link) {
            uv_cond_wait(&errands->sent, &errands->mutex);
            continue;
        }

        struct errand *errand = GRED_OWNER(link, struct errand, link);

        errands->busy_since_ns = uv_hrtime();
        uv_mutex_unlock(&errands->mutex);
        errand->work(errand);
        uv_mutex_lock(&errands->mutex);
        errands->busy_since_ns = 0;
        gred_list_insert_before(&errands->finished, link);
        uv_async_send(&errands->wake_loop);
    }
    uv_mutex_unlock(&errands->mutex);
}

static void report(uv_async_t *async)
{
    struct errands *errands = GRED_OWNER(async, struct errands, wake_loop);

    while (!errands->closing) {
        uv_mutex_lock(&errands->mutex);

        struct gred_list *link = gred_list_pop(&errands->finished);

        uv_mutex_unlock(&errands->mutex);
        if (!link)
            return;
        GRED_OWNER(link, struct errand, link)->done(GRED_OWNER(link, struct errand, link));
    }
}

bool errands_start(struct errands *errands, uv_loop_t *loop)
{
    gred_list_init(&errands->to_do);
    gred_list_init(&errands->finished);
    errands->closing = false;
    if (uv_mutex_init(&errands->mutex) || uv_cond_init(&errands->sent))
        abort();
    if (uv_thread_create(&errands->thread, run, errands))
        return false;
    uv_async_init(loop, &errands->wake_loop, report);
    return true;
}

void errand_send(struct errands *errands, struct errand *errand, errand_step *work,
                 errand_step *done)
{
    errand->work = work;
    errand->done = done;
    uv_mutex_lock(&errands->mutex);
    gred_list_insert_before(&errands->to_do, &errand->link);
    uv_cond_signal(&errands->sent);
    uv_mutex_unlock(&errands->mutex);
}

uint64_t errands_busy_ns(struct errands *errands)
{
    uv_mutex_lock(&errands->mutex);

    uint64_t busy_ns = errands->busy_since_ns ? uv_hrtime() - errands->busy_since_ns : 0;

    uv_mutex_unlock(&errands->mutex);
    return busy_ns;
}

void errands_stop(struct errands *errands)
{
    uv_mutex_lock(&errands->mutex);
    errands->closing = true;
    uv_cond_signal(&errands->sent);
    uv_mutex_unlock(&errands->mutex);
    uv_thread_join(&errands->thread);
    uv_cond_destroy(&errands->sent);
    uv_mutex_destroy(&errands->mutex);
    uv_close((uv_handle_t *)&errands->wake_loop, NULL);
}
