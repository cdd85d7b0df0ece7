/* Tells systemd that the daemon is well, for as long as its loop turns and no device is stuck. */
#ifndef GRED_WATCHDOG_H
#define GRED_WATCHDOG_H

struct server;

/* Does nothing unless the unit has a watchdog, so that an idle daemon otherwise never wakes. */
void watchdog_start(struct server *server);

#endif
