#include "client/cli/session/subscription.h"

#include <errno.h>
#include <nanomsg/nn.h>
#include <nanomsg/pubsub.h>
#include <poll.h>

#include "client/cli/util/clock.h"
#include "client/cli/util/failure.h"

#define RETRY_NS 250000000
#define LATE_NS 100000000 /* twice the longest that the daemon holds an event back */
#define KNOCK_MILLISECONDS 200
#define MAX_KNOCKS 50

static int nanomsg_failure(void)
{
    return fail(EX_OSERR, "cannot subscribe to the daemon's events: %s", nn_strerror(nn_errno()));
}

static void unsubscribe(struct subscription *subscription)
{
    if (subscription->socket >= 0)
        nn_close(subscription->socket);
    subscription->socket = subscription->ready_fd = -1;
}

static int subscribe(struct subscription *subscription)
{
    const int any_size = -1;
    size_t size = sizeof subscription->ready_fd;
    int socket = subscription->socket = nn_socket(AF_SP, NN_SUB);

    if (socket < 0 || nn_setsockopt(socket, NN_SUB, NN_SUB_SUBSCRIBE, "", 0) < 0 ||
        nn_setsockopt(socket, NN_SOL_SOCKET, NN_RCVMAXSIZE, &any_size, sizeof any_size) < 0 ||
        nn_getsockopt(socket, NN_SOL_SOCKET, NN_RCVFD, &subscription->ready_fd, &size) < 0 ||
        nn_connect(socket, subscription->address.text) < 0)
        return nanomsg_failure();
    return 0;
}

/* A new connection is an event, so this has the daemon publish a message. */
static int knock(const struct subscription *subscription)
{
    struct session visit = {0};
    int code = session_join(&visit, subscription->arguments);

    session_close(&visit);
    return code;
}

/* nanomsg connects in the background, and never says whether it could. */
static int knock_until_heard(const struct subscription *subscription)
{
    for (int knocks = 0; knocks < MAX_KNOCKS; knocks++) {
        TRY(knock(subscription));
        if (poll(&(struct pollfd){.fd = subscription->ready_fd, .events = POLLIN}, 1,
                 KNOCK_MILLISECONDS) > 0)
            return 0;
    }
    return fail(EX_UNAVAILABLE, "no events come from %s; is that folder visible from here?",
                subscription->address.text);
}

static int join(struct subscription *subscription)
{
    struct session *session = subscription->session;
    gred_daemon_info info;

    session_close(session);
    TRY(session_join(session, subscription->arguments));
    TRY(session_describe(session, &info));
    if (!info.administrator)
        return fail(EX_NOPERM,
                    "%s shows the jobs of all users, so only the daemon's own user and root may "
                    "run it; 'gpureduce status' shows your clients",
                    subscription->arguments->words[0]);
    if (!*info.events_address)
        return fail(EX_UNAVAILABLE, "the daemon publishes no events; its log says why");
    unsubscribe(subscription);
    subscription->address = phrase_of("%s", info.events_address);
    TRY(subscribe(subscription));
    TRY(knock_until_heard(subscription));
    subscription->joined = true;
    subscription->last_sequence = 0;
    return 0;
}

int subscription_open(struct subscription *subscription, const struct arguments *arguments,
                      struct session *session)
{
    *subscription = (struct subscription){.arguments = arguments,
                                          .session = session,
                                          .socket = -1,
                                          .ready_fd = -1,
                                          .due_ns = SUBSCRIPTION_FOR_EVER};
    return join(subscription);
}

static bool is_late(const Gred__Events *message)
{
    return message->n_events &&
           message->events[message->n_events - 1]->time_ns + LATE_NS < clock_date_ns();
}

/* Leaves the news as it is if there was no message after all. */
static int receive(struct subscription *subscription, struct news *news)
{
    void *message;
    int length = nn_recv(subscription->socket, &message, NN_MSG, NN_DONTWAIT);

    if (length < 0)
        return nn_errno() == EAGAIN ? 0 : nanomsg_failure();
    subscription->events = gred__events__unpack(NULL, (size_t)length, message);
    nn_freemsg(message);
    if (!subscription->events)
        return fail(EX_PROTOCOL, "the daemon published a malformed message");

    uint64_t last = subscription->last_sequence, sequence = subscription->events->sequence;

    /* Whoever lags may have lost what came next, and only a further message shows that. */
    if (subscription->joined)
        subscription->due_ns =
            is_late(subscription->events) ? clock_now_ns() + RETRY_NS : SUBSCRIPTION_FOR_EVER;
    subscription->last_sequence = sequence;
    *news = (struct news){.kind = NEWS_MESSAGE,
                          .events = subscription->events,
                          .lost_messages = last && sequence > last ? sequence - last - 1 : 0};
    return 0;
}

static int call_when_due(struct subscription *subscription)
{
    if (clock_now_ns() < subscription->due_ns)
        return 0;

    int code = subscription->joined ? knock(subscription) : join(subscription);

    subscription->due_ns = subscription->joined ? SUBSCRIPTION_FOR_EVER : clock_now_ns() + RETRY_NS;
    return code == EX_UNAVAILABLE || code == EX_TEMPFAIL ? 0 : code;
}

static int poll_until(struct pollfd *fds, nfds_t count, uint64_t deadline_ns)
{
    uint64_t now = clock_now_ns(), left = deadline_ns > now ? deadline_ns - now : 0;
    struct timespec timeout = {(time_t)(left / 1000000000), (long)(left % 1000000000)};

    if (ppoll(fds, count, &timeout, NULL) < 0 && errno != EINTR)
        return fail(EX_OSERR, "cannot wait for events: %s", strerror(errno));
    return 0;
}

int subscription_wait(struct subscription *subscription, uint64_t deadline_ns, const int others[2],
                      struct news *news)
{
    gred__events__free_unpacked(subscription->events, NULL);
    subscription->events = NULL;
    *news = (struct news){.kind = NEWS_TIME};

    while (news->kind == NEWS_TIME) {
        TRY(call_when_due(subscription));
        if (subscription->joined != subscription->announced) {
            subscription->announced = subscription->joined;
            news->kind = subscription->joined ? NEWS_JOINED : NEWS_GONE;
            break;
        }
        if (clock_now_ns() >= deadline_ns)
            break;

        /* No request is unanswered, so the connection is readable only once it has ended. */
        int connection = subscription->joined ? gred_fd(subscription->session->client) : -1;
        uint64_t wake_ns = subscription->due_ns < deadline_ns ? subscription->due_ns : deadline_ns;
        struct pollfd fds[] = {{.fd = others[0], .events = POLLIN},
                               {.fd = others[1], .events = POLLIN},
                               {.fd = subscription->ready_fd, .events = POLLIN},
                               {.fd = connection, .events = POLLIN}};

        /* The library closes it when one of the caller's own requests finds the end. */
        bool closed = subscription->joined && connection < 0;

        TRY(poll_until(fds, COUNT(fds), closed ? 0 : wake_ns));
        if (fds[0].revents || fds[1].revents) {
            news->kind = NEWS_OTHER;
        } else if (fds[2].revents) {
            TRY(receive(subscription, news));
        } else if (closed || fds[3].revents) {
            subscription->joined = false;
            subscription->due_ns = clock_now_ns() + RETRY_NS;
        }
    }
    return 0;
}

void subscription_close(struct subscription *subscription)
{
    gred__events__free_unpacked(subscription->events, NULL);
    unsubscribe(subscription);
}
