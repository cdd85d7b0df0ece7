/* Runs one block, with a fibre for each GPU thread.
 *
 * Waves are as far out of step as barriers allow: one runs all the way to the next barrier before
 * another starts. Within a wave, each lane runs to its next stop and hands over to the next lane;
 * the last hands back to the scheduler, which checks that they all stopped at the same place.
 *
 * Sanitizers do not know the fibres' stacks, so what runs on them calls nothing outside this file
 * and fibre.c, which are built without. A fibre only notes a fault, and the scheduler reports it.
 */
#include <string.h>

#include "control.h"
#include "device.h"
#include "fibre.h"
#include "traffic.h"

enum { MAX_WAVE = 64, MIN_WAVE = 32, MAX_ACCESSES = 1024 * MAX_WAVE };

enum stop { EXITED, AT_BARRIER, AT_SHUFFLE };

struct thread {
    struct gpusim_fibre fibre;
    unsigned index;
    enum stop stop;
    uintptr_t call_chain;
    struct thread *next; /* the lane that runs after this one */
    /* A shuffle's operands and result. */
    unsigned long long members;
    int value, lane_mask, width, received;
};

static struct thread threads[GPUSIM_MAX_BLOCK];
static struct thread scheduler;
static struct thread *running = &scheduler;
static const struct gpusim_entry *current_entry;
static const struct gpusim_launch *current_launch;
static struct gpusim_runtime runtime;

static struct {
    const char *what; /* NULL if there is none */
    unsigned long long address;
    unsigned size, thread;
} bad_access;

static unsigned char *last_store; /* of this block */

/* Of the running wave since its last stop. */
static struct gpusim_access accesses[MAX_ACCESSES];
static size_t access_count;
static bool counts_traffic;

static void switch_to(struct thread *next)
{
    struct thread *previous = running;
    running = next;
    runtime.thread_index.x = next->index;
    gpusim_fibre_switch(&previous->fibre, &next->fibre);
}

/* On the fibres. */

static void stop_at(enum stop stop)
{
    running->stop = stop;
    running->call_chain = stop == EXITED ? 0 : gpusim_fibre_call_chain(&running->fibre);
    switch_to(running->next);
}

static void thread_body(void)
{
    current_entry->run(&runtime, current_launch->argument);
    stop_at(EXITED);
}

static void thread_barrier(void)
{
    stop_at(AT_BARRIER);
}

static int thread_shuffle_xor(unsigned long long members, int value, int lane_mask, int width)
{
    running->members = members;
    running->value = value;
    running->lane_mask = lane_mask;
    running->width = width;
    stop_at(AT_SHUFFLE);
    return running->received;
}

static void thread_fault(const char *kind_of_access, unsigned long long address, unsigned size)
{
    bad_access.what = kind_of_access;
    bad_access.address = address;
    bad_access.size = size;
    bad_access.thread = running->index;
    switch_to(&scheduler);
}

static void *thread_access(unsigned long long address, unsigned size, unsigned alignment,
                           int stores)
{
    void *bytes = gpusim_device_bytes(address, size);
    if (!bytes || address & (alignment - 1))
        thread_fault(bytes ? "misaligned" : "out-of-bounds", address, size);
    if (counts_traffic && access_count++ < MAX_ACCESSES)
        accesses[access_count - 1] = (struct gpusim_access){
            gpusim_fibre_call_chain(&running->fibre), address, size, running->index, 0, stores};
    if (stores)
        last_store = bytes;
    return bytes;
}

/* On the host thread's stack. */

static void random_order(unsigned *order, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        unsigned other = gpusim_random_below(i + 1);
        order[i] = i;
        order[i] = order[other];
        order[other] = i;
    }
}

static gpusim_status check_same_stop(const struct thread *a, const struct thread *b)
{
    static const char *const stops[] = {[EXITED] = "has exited",
                                        [AT_BARRIER] = "is at a barrier",
                                        [AT_SHUFFLE] = "is at a shuffle"};
    if (a->stop == b->stop && a->call_chain == b->call_chain)
        return GPUSIM_OK;
    return gpusim_violation(GPUSIM_LAUNCH_FAILURE,
                            "divergence in block %u of %s: thread %u %s, thread %u %s%s",
                            runtime.block_index.x, current_entry->name, a->index, stops[a->stop],
                            b->index, stops[b->stop], a->stop == b->stop ? " elsewhere" : "");
}

static gpusim_status exchange(struct thread *lanes, unsigned count)
{
    unsigned long long everyone = count == 64 ? ~0ull : (1ull << count) - 1;
    for (unsigned lane = 0; lane < count; lane++) {
        struct thread *thread = &lanes[lane];
        unsigned width = thread->width, source = lane ^ thread->lane_mask;
        if (width == 0 || width > current_launch->wave || width & (width - 1) ||
            everyone & ~thread->members)
            return gpusim_violation(GPUSIM_LAUNCH_FAILURE,
                                    "illegal shuffle in %s: width %d, mask %#llx, in a wave of %u",
                                    current_entry->name, thread->width, thread->members,
                                    current_launch->wave);
        /* Both vendors let a lane read from an earlier group of `width`, but not a later one. */
        if (source > (lane | (width - 1)))
            source = lane;
        thread->received =
            source < count ? lanes[source].value : (int)(GPUSIM_POISON * 0x01010101u);
    }
    return GPUSIM_OK;
}

/* Runs a wave until it exits or reaches a barrier. */
static gpusim_status run_wave(struct thread *lanes, unsigned count)
{
    unsigned order[MAX_WAVE];
    random_order(order, count);
    struct thread *first = &scheduler;
    for (unsigned i = 0; i < count; i++) {
        lanes[order[i]].next = first;
        first = &lanes[order[i]];
    }

    gpusim_status status = GPUSIM_OK;
    while (!status) {
        switch_to(first);
        if (bad_access.what)
            return gpusim_violation(GPUSIM_ILLEGAL_ADDRESS,
                                    "%s access of %u bytes at %#llx by thread %u of block %u of %s",
                                    bad_access.what, bad_access.size, bad_access.address,
                                    bad_access.thread, runtime.block_index.x, current_entry->name);
        if (access_count > MAX_ACCESSES)
            gpusim_die("too many accesses to count between two stops");
        gpusim_traffic_count(accesses, access_count);
        access_count = 0;
        for (unsigned lane = 1; lane < count && !status; lane++)
            status = check_same_stop(lanes, &lanes[lane]);
        if (status || lanes->stop != AT_SHUFFLE)
            break;
        status = exchange(lanes, count);
    }
    return status;
}

/* Runs every wave until it exits or reaches the next barrier. */
static gpusim_status run_waves(unsigned block, unsigned wave)
{
    unsigned order[GPUSIM_MAX_BLOCK / MIN_WAVE], waves = (block + wave - 1) / wave;
    random_order(order, waves);
    gpusim_status status = GPUSIM_OK;
    for (unsigned i = 0; i < waves && !status; i++) {
        unsigned first = order[i] * wave, left = block - first;
        status = run_wave(&threads[first], left < wave ? left : wave)
                     ?: check_same_stop(&threads[order[0] * wave], &threads[first]);
    }
    return status;
}

gpusim_status gpusim_block_run(const struct gpusim_entry *entry, const struct gpusim_launch *launch,
                               unsigned index)
{
    current_entry = entry;
    current_launch = launch;
    last_store = NULL;
    counts_traffic = gpusim_settings()->counts_traffic;
    runtime = (struct gpusim_runtime){
        .block_index = {index, 0, 0},
        .block_size = {launch->block, 1, 1},
        .grid_size = {launch->grid, 1, 1},
        .access = thread_access,
        .fault = thread_fault,
        .barrier = thread_barrier,
        .shuffle_xor = thread_shuffle_xor,
    };
    memset(entry->shared_begin, GPUSIM_POISON, entry->shared_end - entry->shared_begin);
    for (unsigned i = 0; i < launch->block; i++) {
        threads[i].index = i;
        gpusim_fibre_start(&threads[i].fibre, thread_body);
    }

    gpusim_status status;
    do
        status = run_waves(launch->block, launch->wave);
    while (!status && threads[0].stop == AT_BARRIER);
    if (launch->corrupts && last_store)
        *last_store ^= 1;
    return status;
}
