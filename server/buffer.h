/* Shared and resident buffers. A handle means something only to its connection. Loop thread only.
 */
#ifndef GRED_BUFFER_H
#define GRED_BUFFER_H

#include <uthash.h>

#include "server/account.h"

struct connection;

struct buffer {
    uint64_t handle;
    UT_hash_handle hh;
    struct account *account;
    int references; /* the handle, and each task that uses it */
    int64_t bytes;
    struct region memory;
    struct device *home; /* of a resident buffer; NULL for a shared one */

    /* Equal for buffers that are the same memory, as two mappings of one memfd are. */
    uint64_t space;
};

/* Maps a sealed memfd. The descriptor stays the caller's. */
gred_status buffer_share(struct connection *connection, int fd, uint64_t *handle,
                         struct gred_error *error);

/* Takes over `memory` and its charge of resident bytes, unless this fails. */
gred_status buffer_adopt(struct connection *connection, struct device *home, struct region memory,
                         int64_t bytes, uint64_t *handle, struct gred_error *error);

/* Adds no reference. */
gred_status buffer_find(struct connection *connection, uint64_t handle, struct buffer **buffer,
                        struct gred_error *error);

/* Ends the handle; the memory stays for as long as tasks use it. */
void buffer_release(struct connection *connection, struct buffer *buffer);
void buffer_unreference(struct buffer *buffer);

#endif
