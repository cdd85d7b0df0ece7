#include "server/base/reserves.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include "lib/util.h"

/* One may be busy with the GPU's self-check while the other unmaps memory. */
#define POOL_THREADS "2"

/* Those that are no connections: listeners, the GPU's, and the compilers' pipes. */
#define OTHER_DESCRIPTORS 1024

#define STACK_BYTES (512 * GRED_KIB)

static void wait_at(void *gate)
{
    uv_mutex_lock(gate);
    uv_mutex_unlock(gate);
}

bool reserves_have_threads(int count)
{
    uv_thread_t threads[8];
    uv_mutex_t gate;
    int started = 0;

    if (uv_mutex_init(&gate))
        return false;
    uv_mutex_lock(&gate);
    while (started < count && uv_thread_create(&threads[started], wait_at, &gate) == 0)
        started++;
    uv_mutex_unlock(&gate);
    for (int i = 0; i < started; i++)
        uv_thread_join(&threads[i]);
    uv_mutex_destroy(&gate);
    return started == count;
}

static void do_nothing(uv_work_t *work)
{
    (void)work;
}

static bool start_pool(uv_loop_t *loop)
{
    static uv_work_t first;

    return setenv("UV_THREADPOOL_SIZE", POOL_THREADS, true) == 0 &&
           reserves_have_threads(*POOL_THREADS - '0') &&
           uv_queue_work(loop, &first, do_nothing, NULL) == 0;
}

static void ignore(uv_poll_t *poll, int status, int events)
{
    (void)poll;
    (void)status;
    (void)events;
}

/* The table reaches to the highest descriptor that was ever watched, and never shrinks. */
static void grow_table(uv_loop_t *loop, int64_t descriptors)
{
    static uv_poll_t poll;
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur < (rlim_t)descriptors)
        descriptors = (int64_t)files.rlim_cur;

    int low = eventfd(0, EFD_CLOEXEC);
    int high = fcntl(low, F_DUPFD_CLOEXEC, (int)gred_min(descriptors, GRED_MIB) - 1);

    if (high >= 0 && uv_poll_init(loop, &poll, high) == 0) {
        uv_poll_start(&poll, UV_READABLE, ignore);
        uv_close((uv_handle_t *)&poll, NULL);
    }
    close(high);
    close(low);
}

/* A stack that cannot grow raises SIGSEGV. Touching its far end takes the addresses, not memory. */
__attribute__((noinline)) static void grow_stack(void)
{
    char room[STACK_BYTES];
    char *volatile far_end = room;

    *(volatile char *)far_end = 0;
}

gred_status reserves_take(uv_loop_t *loop, int64_t connections, struct gred_error *error)
{
    struct rlimit stack;

    if (getrlimit(RLIMIT_STACK, &stack) == 0 && stack.rlim_cur >= 2 * STACK_BYTES)
        grow_stack();
    grow_table(loop, connections + OTHER_DESCRIPTORS);
    if (!start_pool(loop))
        return gred_fail(error, GRED_ERR_NO_MEMORY, "cannot start " POOL_THREADS " threads");
    return GRED_OK;
}
