#include "server/watchdog.h"

#include <systemd/sd-daemon.h>

/* Three to a period, so that one late message does not cost the daemon its life. */
#define MESSAGES_PER_PERIOD 3

/* A device that has been on one batch for a whole period is stuck, however alive the loop is. */
static void report(uv_timer_t *timer)
{
    struct engine *engine = timer->data;
    uint64_t period_ns = uv_timer_get_repeat(timer) * MESSAGES_PER_PERIOD * 1000000;

    for (int number = 0; number < DEVICE_COUNT; number++) {
        struct device *device = engine->devices[number];

        if (device && device->busy_ns(device) > period_ns)
            return;
    }
    sd_notify(false, "WATCHDOG=1");
}

void watchdog_start(uv_timer_t *timer, struct engine *engine)
{
    uint64_t period_us;

    if (sd_watchdog_enabled(false, &period_us) <= 0)
        return;
    uv_timer_init(engine->loop, timer);
    timer->data = engine;
    uv_timer_start(timer, report, 0, period_us / MESSAGES_PER_PERIOD / 1000 + 1);
    uv_unref((uv_handle_t *)timer);
}
