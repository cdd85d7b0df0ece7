/* Shared and resident buffers, and the handles that name them. Loop thread only. */
#ifndef GRED_BUFFER_H
#define GRED_BUFFER_H

#include <stdatomic.h>
#include <uthash.h>

#include "server/memory/account.h"
#include "server/memory/region.h"

struct buffer {
    struct account *account;
    int references; /* its handles, its publications, and each task that uses it */
    int freezes;    /* by publications; while there is one, nothing may write it */
    int64_t bytes;
    struct region memory;
    bool resident;               /* or else shared */
    struct allocator *allocator; /* NULL for a shared buffer that only has to be unmapped */

    /* Of a shared buffer; see released.h. */
    struct lease *lease;
    bool used;

    /* Equal for buffers that are the same memory, as two mappings of one memfd are. */
    uint64_t space;

    /* Of a shared buffer that the GPU uses; see devices/gpu/pinning.h. */
    int64_t staged_bytes;
    _Atomic int64_t pinned_bytes; /* from its start; only grows, and streams' threads read it */
};

/* One version of a published tensor. */
struct edition {
    struct buffer *buffer;
    int64_t from, bytes; /* the readers' window */
    gred_tensor tensor;  /* its offset counts from there */
    uint64_t version, series;
};

/* A window on a buffer. Its number means something only to its connection. */
struct handle {
    uint64_t number;
    UT_hash_handle hh;
    struct buffer *buffer; /* NULL once the name that it was opened by has been removed */
    int64_t from, bytes;
    bool opened;

    /*
     * The rest is for one that was opened. Unless it is a snapshot, its window moves to each new
     * edition, so that an idle reader keeps no old memory. What its client knows of the window is
     * then outdated, and only a job that follows the name may use it.
     */
    struct gred_list link; /* among its publication's */
    const struct account *reader;
    const struct edition *latest;
    uint64_t version; /* at which it was opened */
    bool is_snapshot;
};

static inline bool handle_is_outdated(const struct handle *handle)
{
    return handle->opened && !handle->is_snapshot && handle->version != handle->latest->version;
}

/* The handles of one connection. Those that it makes are charged to `account`. */
struct handles {
    struct account *account;
    struct handle *table;
    uint64_t last_number;
    int64_t held[RESOURCE_COUNT]; /* bytes of the buffers that it made and has not released */
};

/* Maps a sealed memfd. The descriptor stays the caller's. */
gred_status buffer_share(struct handles *handles, int fd, uint64_t *number,
                         struct gred_error *error);

/* Takes over `memory` and its charge of resident bytes, unless this fails. */
gred_status buffer_adopt(struct handles *handles, struct allocator *allocator, struct region memory,
                         int64_t bytes, uint64_t *number, struct gred_error *error);

void buffer_unreference(struct buffer *buffer);

/* A handle on an edition, which is added to `readers`. */
gred_status handle_open(struct handles *handles, const struct edition *edition, bool is_snapshot,
                        struct gred_list *readers, uint64_t *number, struct gred_error *error);

/* The name of an opened handle has a new edition. */
void handle_move(struct handle *handle, const struct edition *edition);

/* Leaves an opened handle without its buffer. */
void handle_revoke(struct handle *handle);

/* Finds a handle that has a buffer. The second also refuses one that is outdated. */
gred_status handle_find_latest(struct handles *handles, uint64_t number, struct handle **handle,
                               struct gred_error *error);
gred_status handle_find(struct handles *handles, uint64_t number, struct handle **handle,
                        struct gred_error *error);

/* The memory stays for as long as tasks use it. */
gred_status handle_release(struct handles *handles, uint64_t number, struct gred_error *error);
void handles_release(struct handles *handles);

#endif
