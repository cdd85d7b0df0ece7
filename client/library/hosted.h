/*
 * What the Python package needs beyond gpureduce.h, to share one client between threads. It is
 * linked with the library's objects, so none of this is exported.
 */
#ifndef GRED_HOSTED_H
#define GRED_HOSTED_H

#include <stdbool.h>

#include "gpureduce.h"

/*
 * Takes the place of poll() on gred_fd() in every wait, and may return early. Meanwhile the client
 * may be used for anything but gred_disconnect(). False ends the wait with GRED_ERR_CANCELLED; the
 * call may then sleep again, for as long as it gives the daemon to stop its request.
 */
typedef bool gred_sleeper(void *context, int timeout_ms);

void gred_client_set_sleeper(gred_client *client, gred_sleeper *sleeper, void *context);

/* A number that changes whenever a sleeper may have something new to do. */
uint64_t gred_client_news(const gred_client *client);

/* Whether there are requests that the socket has not taken yet. */
bool gred_client_is_behind(const gred_client *client);

/* The wait of gred_connect(). */
gred_status gred_client_await_greeting(gred_client *client);

/* Ends the connection, and with it every wait. */
void gred_client_close(gred_client *client, gred_status status, const char *why);

/* gred_cancel(), after which the job ends soon even if the daemon stays silent. */
void gred_stop(gred_client *client, gred_ticket ticket);

/* gred_shared_register() without the wait. The daemon gets the memory with its first use. */
gred_status gred_shared_adopt(gred_client *client, int fd, void *data, gred_buffer **buffer);

/*
 * Keeps a view of a published tensor from following the name, even if it covers all of it. A tensor
 * in a buffer has no other use for `data`.
 */
static inline void gred_tensor_mark_as_part(gred_tensor *tensor)
{
    tensor->data = tensor->buffer;
}

/* What the latest call has lent. Once it is taken, it outlasts further calls. */
struct gred_loan {
    void *reply, *memory;
};

struct gred_loan gred_loan_take(gred_client *client);
void gred_loan_free(struct gred_loan loan);

#endif
