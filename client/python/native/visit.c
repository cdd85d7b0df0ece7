/*
 * A gred_client is for one thread at a time, but a connection may be wanted from any thread, and
 * from a signal handler in the middle of a call. These are all the locking rules of the package:
 *
 * 1. A thread holds the GIL or the mutex of one connection, never both.
 * 2. Nobody waits for a reply while holding either, or a lock of the Python code. Every wait of the
 *    library is a nap(), which gives up the mutex and lets signal handlers run.
 * 3. Whoever gives up the mutex wakes the sleepers if the client has news.
 * 4. On a caller's thread, Python code takes a shared lock only by `with`, and only one written in
 *    C. A signal handler's exception can leave any other locked, such as a threading.Condition.
 */
#include "client/python/native/native.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "client/python/native/helpers.h"

/* A signal normally ends poll() at once, but it can come just before, or go to another thread. */
#define NAP_MS 50

static int64_t now_ms(void)
{
    return (int64_t)(now_ns() / 1000000);
}

static void record(struct outcome *outcome, gred_status status, const char *message)
{
    outcome->status = status;
    if (status)
        snprintf(outcome->message, sizeof outcome->message, "%s", message);
}

static void spread_news(struct connection *connection)
{
    uint64_t news = connection->client ? gred_client_news(connection->client) : connection->news;

    if (news == connection->news)
        return;
    connection->news = news;
    if (connection->listening)
        eventfd_write(connection->doorbell, 1);
    pthread_cond_broadcast(&connection->changed);
}

/* With the mutex, which others may have had meanwhile. */
static void resume(struct visit *visit)
{
    if (visit->connection->client)
        gred_client_set_sleeper(visit->connection->client, nap, visit);
}

gred_client *enter(struct visit *visit, struct connection *connection)
{
    visit->connection = connection;
    visit->signals_due_ms = 0;
    visit->interrupted = false;
    visit->thread = PyEval_SaveThread();
    pthread_mutex_lock(&connection->mutex);
    resume(visit);
    gred_set_timeout(connection->client, -1);
    record(&visit->outcome, connection->ending.status, connection->ending.message);
    return connection->ending.status ? NULL : connection->client;
}

bool note(struct visit *visit, gred_status status)
{
    record(&visit->outcome, status, gred_last_error(visit->connection->client));
    return status == GRED_OK;
}

void leave_quietly(struct visit *visit)
{
    spread_news(visit->connection);
    pthread_mutex_unlock(&visit->connection->mutex);
    PyEval_RestoreThread(visit->thread);
}

bool leave(struct visit *visit)
{
    leave_quietly(visit);
    if (visit->outcome.status && !visit->interrupted)
        raise_status(visit->outcome.status, visit->outcome.message);
    return !visit->outcome.status && !visit->interrupted;
}

PyObject *leave_with(struct visit *visit, PyObject *(*convert)(const void *), const void *lent)
{
    struct gred_loan loan =
        visit->outcome.status ? (struct gred_loan){0} : gred_loan_take(visit->connection->client);
    PyObject *result = leave(visit) ? convert(lent) : NULL;

    gred_loan_free(loan);
    return result;
}

/* ---- Sleeping. One sleeper listens on the socket, and the others wait for `changed`. ---- */

static void await(struct connection *connection, pthread_cond_t *condition, int64_t until_ms)
{
    pthread_cond_clockwait(condition, &connection->mutex, CLOCK_MONOTONIC,
                           &(struct timespec){until_ms / 1000, until_ms % 1000 * 1000000});
}

/* Returns false if nothing came. */
static bool listen_for(struct connection *connection, int timeout_ms)
{
    struct pollfd sources[] = {
        {gred_fd(connection->client), (short)gred_poll_events(connection->client, &(int){0}), 0},
        {connection->doorbell, POLLIN, 0}};

    connection->listening = true;
    pthread_mutex_unlock(&connection->mutex);

    int ready = poll(sources, COUNT(sources), timeout_ms);

    pthread_mutex_lock(&connection->mutex);
    connection->listening = false;
    if (sources[1].revents)
        eventfd_read(connection->doorbell, &(eventfd_t){0});

    /* One of the others may have to take over. */
    pthread_cond_broadcast(&connection->changed);
    return ready > 0;
}

static void run_signal_handlers(struct visit *visit)
{
    leave_quietly(visit);
    visit->interrupted = PyErr_CheckSignals() < 0;
    visit->thread = PyEval_SaveThread();
    pthread_mutex_lock(&visit->connection->mutex);
    visit->signals_due_ms = now_ms() + NAP_MS;
}

bool nap(void *context, int timeout_ms)
{
    struct visit *visit = context;
    struct connection *connection = visit->connection;
    bool was_interrupted = visit->interrupted, signals_are_due = false;
    int64_t now = now_ms();

    if (timeout_ms < 0 || timeout_ms > NAP_MS)
        timeout_ms = NAP_MS;
    if (!visit->signals_due_ms)
        visit->signals_due_ms = now + NAP_MS;
    spread_news(connection);
    if (now >= visit->signals_due_ms && !was_interrupted)
        signals_are_due = true;
    else if (timeout_ms && connection->listening)
        await(connection, &connection->changed, now + timeout_ms);
    else if (timeout_ms)
        signals_are_due = !listen_for(connection, timeout_ms);
    if (signals_are_due && !was_interrupted)
        run_signal_handlers(visit);
    resume(visit);
    return visit->interrupted == was_interrupted;
}

void rest(struct visit *visit, int timeout_ms)
{
    struct connection *connection = visit->connection;
    int64_t until_ms = now_ms() + timeout_ms;

    while (TAILQ_EMPTY(&connection->submitted) && now_ms() < until_ms)
        await(connection, &connection->submission, until_ms);
    resume(visit);
}
