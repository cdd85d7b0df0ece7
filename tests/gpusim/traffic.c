/* A request is one instruction of 32 neighbouring threads. It costs a transaction for each 32-byte
 * sector that any of them touches. */
#include "traffic.h"

#include <inttypes.h>
#include <stdlib.h>

#include "control.h"
#include "device.h"

enum { WARP = 32, SECTOR = 32, MOST_TALLIES = 1024 };

static struct tally {
    gpusim_handle allocation;
    bool stores;
    uint64_t bytes, wide_bytes, requests, sectors;
} tallies[MOST_TALLIES];
static size_t tally_count;

static struct tally *tally_of(const struct gpusim_access *access)
{
    gpusim_handle allocation = (access->address - GPUSIM_ADDRESS_ORIGIN) >> GPUSIM_OFFSET_BITS;
    for (struct tally *tally = tallies; tally < tallies + tally_count; tally++)
        if (tally->allocation == allocation && tally->stores == access->stores)
            return tally;
    if (tally_count == MOST_TALLIES)
        gpusim_die("a launch uses too many allocations to count");
    tallies[tally_count] = (struct tally){.allocation = allocation, .stores = access->stores};
    return &tallies[tally_count++];
}

static int compare(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int by_request(const struct gpusim_access *a, const struct gpusim_access *b)
{
    return compare(a->thread / WARP, b->thread / WARP)
               ?: compare(a->call_chain, b->call_chain) ?: compare(a->repetition, b->repetition);
}

static int by_request_and_address(const void *one, const void *other)
{
    const struct gpusim_access *a = one, *b = other;
    return by_request(a, b) ?: compare(a->address, b->address);
}

void gpusim_traffic_count(struct gpusim_access *accesses, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        accesses[i].repetition = 0;
        for (size_t before = i; before-- && accesses[before].thread == accesses[i].thread;)
            accesses[i].repetition += accesses[before].call_chain == accesses[i].call_chain;
    }
    qsort(accesses, count, sizeof *accesses, by_request_and_address);

    uint64_t uncounted = 0; /* the first sector that this request has not touched yet */
    for (const struct gpusim_access *access = accesses; access < accesses + count; access++) {
        struct tally *tally = tally_of(access);
        uint64_t first = access->address / SECTOR;
        uint64_t end = (access->address + access->size + SECTOR - 1) / SECTOR;
        if (access == accesses || by_request(access - 1, access))
            tally->requests++;
        else if (first < uncounted)
            first = uncounted;
        tally->sectors += end - first;
        tally->bytes += access->size;
        tally->wide_bytes += access->size == 16 ? 16 : 0;
        uncounted = end;
    }
}

void gpusim_traffic_report(void)
{
    for (const struct tally *tally = tallies; tally < tallies + tally_count; tally++)
        gpusim_log("%s allocation=%zu bytes=%" PRIu64 " wide=%" PRIu64 " requests=%" PRIu64
                   " sectors=%" PRIu64,
                   tally->stores ? "stores" : "loads", tally->allocation, tally->bytes,
                   tally->wide_bytes, tally->requests, tally->sectors);
    tally_count = 0;
}
