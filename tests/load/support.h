/* What the soak and the latency benchmark share. Every failure ends the process, and says why. */
#ifndef LOAD_SUPPORT_H
#define LOAD_SUPPORT_H

#include <gpureduce.h>
#include <stdbool.h>
#include <sys/types.h>

#include "lib/util.h"

double seconds_now(void);
void sleep_seconds(double seconds);

void check(const gred_client *client, gred_status status);

/* Made-up user `number`; without root, the caller. */
uid_t user_id(int number);
gred_client *connect_as(const char *socket, int number);

/* From now on this process cannot outlive its parent. */
void die_with_parent(void);

/* Sealed and mapped, for gred_shared_register(). */
struct region {
    int fd;
    void *data;
    size_t bytes;
};

struct region region_make(int64_t bytes);
void region_free(struct region *region);

#endif
