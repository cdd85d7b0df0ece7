/* Tells systemd that the daemon is well, for as long as its loop turns and no device is stuck. */
#ifndef GRED_WATCHDOG_H
#define GRED_WATCHDOG_H

#include "server/jobs/engine.h"

/* Does nothing unless the unit has a watchdog, so that an idle daemon otherwise never wakes. */
void watchdog_start(uv_timer_t *timer, struct engine *engine);

#endif
