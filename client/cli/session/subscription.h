/* The daemon's event stream, followed through restarts. It is only for administrators. */
#ifndef CLI_SUBSCRIPTION_H
#define CLI_SUBSCRIPTION_H

#include <gpureduce.pb-c.h>

#include "client/cli/session/session.h"
#include "client/cli/util/text.h"

#define SUBSCRIPTION_FOR_EVER UINT64_MAX

struct subscription {
    const struct arguments *arguments;
    struct session *session;
    int socket, ready_fd; /* nanomsg's, and a descriptor that is readable when it has a message */
    struct phrase address;
    bool joined, announced;
    uint64_t due_ns;        /* when to call the daemon: to join again, or to learn of a loss */
    uint64_t last_sequence; /* 0 before this daemon's first message */
    Gred__Events *events;
};

struct news {
    enum {
        NEWS_TIME,   /* the deadline has come */
        NEWS_OTHER,  /* one of the caller's descriptors is ready */
        NEWS_JOINED, /* all that a daemon does from now on is published to us; always first */
        NEWS_GONE,   /* its last messages may still follow */
        NEWS_MESSAGE,
    } kind;
    const Gred__Events *events; /* valid until the next call */
    uint64_t lost_messages;     /* just before this one */
};

/* Fails unless a daemon is running and this user may listen to it. Close it even then. */
int subscription_open(struct subscription *subscription, const struct arguments *arguments,
                      struct session *session);

/* Waits until clock_now_ns() reaches `deadline_ns`, and for two descriptors, which may be -1. */
int subscription_wait(struct subscription *subscription, uint64_t deadline_ns, const int others[2],
                      struct news *news);

void subscription_close(struct subscription *subscription);

#endif
