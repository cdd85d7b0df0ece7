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

/* A window on a buffer. Its number means something only to its connection. */
struct handle {
    uint64_t number;
    UT_hash_handle hh;
    struct buffer *buffer; /* NULL once the name that it was opened by has been removed */
    int64_t from, bytes;
    bool opened;
    struct gred_list link; /* of one that was opened, among its publication's */
};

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

/* A handle on part of a published buffer, which is added to `readers`. */
gred_status handle_open(struct handles *handles, struct buffer *buffer, int64_t from, int64_t bytes,
                        struct gred_list *readers, uint64_t *number, struct gred_error *error);

/* Leaves an opened handle without its buffer. */
void handle_revoke(struct handle *handle);

/* Finds a handle that has a buffer. */
gred_status handle_find(struct handles *handles, uint64_t number, struct handle **handle,
                        struct gred_error *error);

/* The memory stays for as long as tasks use it. */
gred_status handle_release(struct handles *handles, uint64_t number, struct gred_error *error);
void handles_release(struct handles *handles);

#endif
