/*
 * What libraries would otherwise get on first use, and abort for if clients had used it up by then:
 * libuv's thread pool, its table of descriptors, and room for the loop thread's stack.
 */
#ifndef GRED_RESERVES_H
#define GRED_RESERVES_H

#include <stdbool.h>
#include <uv.h>

#include "lib/error.h"

/* Once, before any other thread reads the environment. */
gred_status reserves_take(uv_loop_t *loop, int64_t connections, struct gred_error *error);

/* Whether a library could start this many threads now. At most 8. */
bool reserves_have_threads(int count);

#endif
