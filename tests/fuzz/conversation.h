/* One connection to a real server in this process, whose loop the target turns itself. */
#ifndef FUZZ_CONVERSATION_H
#define FUZZ_CONVERSATION_H

#include "frames.h"
#include "server/transport/connection.h"

struct conversation {
    struct connection *connection; /* the server's end, until it hangs up */
    int fd;
    bool hung_up;
    char *heard;
    size_t heard_size;
    FILE *hearing;
};

/* Both ends have greeted. Buffers will be numbered from 1. */
void conversation_begin(struct conversation *conversation);

/* Sends bytes, with a sealed memfd if asked, and lets the server read them. */
void conversation_say(struct conversation *conversation, const uint8_t *bytes, size_t size,
                      bool with_descriptor);

/*
 * Waits briefly for the replies, which must be well formed and each answer one of `requests`; and
 * all of them, if the server got through them. Then hangs up, and nothing may be left.
 */
void conversation_end(struct conversation *conversation, struct frames requests);

#endif
