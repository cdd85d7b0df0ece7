/* One process of the soak: bursts of jobs, sent and placed in every way, each checked by its bits.
 */
#include <err.h>
#include <inttypes.h>
#include <unistd.h>

#include "soak.h"

#define MAX_BURST 32
#define ARENA_BYTES (256 * GRED_KIB)
#define BURSTS_PER_CONNECTION 40 /* on average */
#define BURSTS_PER_SEARCH 3

/* Where an operand lies. The last two are read-only. */
enum home { PLAIN, SHARED, RESIDENT, REGISTERED, PUBLISHED, HOMES };

static const char *const home_names[HOMES] = {"plain", "shared", "resident", "registered",
                                              "published"};

struct client {
    const struct errand *errand;
    struct random random;
    gred_client *connection;

    /* Each burst fills the shared and the resident one anew, so a late write would show. */
    gred_buffer *buffers[HOMES];
    int64_t used[HOMES];
};

struct operand {
    enum home home;
    bool own_buffer;
    gred_buffer *buffer;
    int64_t place;
    unsigned char *memory; /* a plain operand, or room to read another back into */
};

struct flight {
    const struct entry *entry;
    struct operand operands[ROLES];
    gred_ticket ticket;
    gred_report report;
    gred_status status;
    bool landed, cancelled, has_deadline;
};

static void connect_anew(struct client *client)
{
    const struct region *tensors = &client->errand->catalogue->tensors;
    gred_tensor published = {.size = sizeof published};
    char name[32];

    gred_disconnect(client->connection);

    gred_client *connection = connect_as(client->errand->socket, client->errand->user);
    gred_buffer **buffers = client->buffers;

    client->connection = connection;
    client->errand->tallies->connections++;
    snprintf(name, sizeof name, "%u/" CATALOGUE_NAME, (unsigned)user_id(0));
    check(connection, gred_shared_alloc(connection, ARENA_BYTES, &buffers[SHARED]));
    check(connection, gred_resident_alloc(connection, ARENA_BYTES, &buffers[RESIDENT]));
    check(connection,
          gred_shared_register(connection, tensors->fd, tensors->data, &buffers[REGISTERED]));
    check(connection, gred_published_open(connection, name, &published));
    buffers[PUBLISHED] = published.buffer;
}

static void place(struct client *client, const struct entry *entry, enum role role,
                  struct operand *operand)
{
    static const enum home inputs[] = {PLAIN,      PLAIN,      SHARED,   RESIDENT,
                                       REGISTERED, REGISTERED, PUBLISHED};
    static const enum home outputs[] = {PLAIN, PLAIN, SHARED, SHARED, SHARED, RESIDENT};
    const struct tensor *tensor = &entry->trial.tensors[role];
    struct tallies *tallies = client->errand->tallies;
    _Atomic int64_t *counts[HOMES] = {&tallies->plain, &tallies->shared, &tallies->resident,
                                      &tallies->registered, &tallies->published};
    gred_client *connection = client->connection;
    bool written = entry_writes(entry, role);
    enum home home = written ? PICK(&client->random, outputs) : PICK(&client->random, inputs);

    ++*counts[home];
    *operand = (struct operand){.home = home, .buffer = client->buffers[home]};
    if (written)
        operand->memory = memcpy(allocate(tensor->bytes), tensor->before, tensor->bytes);
    if (home == REGISTERED || home == PUBLISHED)
        operand->place = entry->places[role];
    if (home != SHARED && home != RESIDENT)
        return;

    operand->own_buffer =
        client->used[home] + tensor->bytes > ARENA_BYTES || one_in(&client->random, 16);
    if (operand->own_buffer) {
        check(connection, (home == SHARED ? gred_shared_alloc : gred_resident_alloc)(
                              connection, tensor->bytes, &operand->buffer));
    } else {
        operand->place = client->used[home];
        client->used[home] += gred_round_up(tensor->bytes, 64);
    }
    if (home == SHARED)
        memcpy((char *)gred_buffer_data(operand->buffer) + operand->place, tensor->before,
               tensor->bytes);
    else
        check(connection,
              gred_buffer_write(operand->buffer, operand->place, tensor->before, tensor->bytes));
}

/* The job, with its operands in place. It points into `views`. */
static gred_job prepare(struct client *client, struct flight *flight, gred_tensor views[ROLES])
{
    const struct trial *trial = &flight->entry->trial;
    unsigned char *memory[ROLES] = {0};
    bool on_host = true;

    for (enum role role = 0; role < ROLES; role++) {
        if (trial->tensors[role].dtype) {
            place(client, flight->entry, role, &flight->operands[role]);
            memory[role] = flight->operands[role].memory ?: trial->tensors[role].before;
        }
    }

    gred_job job = trial_job(trial, memory, views);

    for (enum role role = 0; role < ROLES; role++) {
        const struct operand *operand = &flight->operands[role];

        on_host &= operand->home != RESIDENT && operand->home != PUBLISHED;
        if (operand->buffer) {
            views[role].data = NULL;
            views[role].buffer = operand->buffer;
            views[role].offset = (uint64_t)(operand->place + trial->tensors[role].origin);
        }
    }
    if (on_host && one_in(&client->random, 2))
        job.device = GRED_DEVICE_CPU;
    return job;
}

static void free_inputs(struct client *client, struct flight *flight)
{
    for (enum role role = 0; role < ROLES; role++) {
        struct operand *operand = &flight->operands[role];

        if (operand->own_buffer && !entry_writes(flight->entry, role)) {
            gred_buffer_free(operand->buffer);
            operand->own_buffer = false;
            client->errand->tallies->freed_in_use += !flight->landed;
        }
    }
}

static void launch(struct client *client, struct flight *flight, bool enqueues)
{
    struct random *random = &client->random;
    struct tallies *tallies = client->errand->tallies;
    gred_client *connection = client->connection;
    gred_tensor views[ROLES];

    *flight = (struct flight){.entry = catalogue_pick(client->errand->catalogue, random),
                              .report.size = sizeof flight->report};

    gred_job job = prepare(client, flight, views);
    int odds = flight->entry->large ? 5 : 50;

    if ((flight->has_deadline = one_in(random, odds)))
        job.deadline_us = (uint64_t)random_extent(random, 1 << 16);
    if ((flight->landed = one_in(random, 20))) {
        tallies->run++;
        flight->status = gred_run(connection, &job, &flight->report);
        if (flight->status != GRED_ERR_DEADLINE)
            check(connection, flight->status);
    } else {
        ++*(enqueues ? &tallies->enqueued : &tallies->submitted);
        check(connection,
              (enqueues ? gred_enqueue : gred_submit)(connection, &job, &flight->ticket));
        if ((flight->cancelled = one_in(random, odds)))
            check(connection, gred_cancel(connection, flight->ticket));
    }
    free_inputs(client, flight);
}

static void fail(const struct client *client, const struct flight *flight, const char *what)
{
    const struct trial *trial = &flight->entry->trial;

    trial_print(trial, stderr);
    for (enum role role = 0; role < ROLES; role++)
        if (trial->tensors[role].dtype)
            fprintf(stderr, "    operand %d is %s\n", role,
                    home_names[flight->operands[role].home]);
    errx(EX_SOFTWARE, "client with seed %" PRIu64 ": %s (%s, device %d, %u slices)",
         client->errand->seed, what, gred_status_name(flight->status), flight->report.device,
         flight->report.slices);
}

/* Every byte of the outputs' memory counts: guards, gaps and padding too. */
static void compare(const struct client *client, const struct flight *flight)
{
    for (enum role role = 0; role < ROLES; role++) {
        const struct tensor *tensor = &flight->entry->trial.tensors[role];
        const struct operand *operand = &flight->operands[role];
        const unsigned char *got = operand->memory;

        if (!got)
            continue;
        if (operand->home == SHARED)
            got = (unsigned char *)gred_buffer_data(operand->buffer) + operand->place;
        if (operand->home == RESIDENT)
            check(client->connection, gred_buffer_read(operand->buffer, operand->place,
                                                       operand->memory, tensor->bytes));
        if (memcmp(got, tensor->after, tensor->bytes) != 0)
            fail(client, flight, "the bits differ from those that the job gives alone");
    }
}

/* The library gives up on a slow daemon, which may then still write to the shared buffer. */
static void await_end(const struct client *client, const struct flight *flight)
{
    for (enum role role = 0; role < ROLES; role++) {
        const struct operand *operand = &flight->operands[role];

        if (operand->memory && operand->home == SHARED)
            check(client->connection,
                  gred_buffer_read(operand->buffer, operand->place, operand->memory,
                                   flight->entry->trial.tensors[role].bytes));
    }
}

/* Returns whether there was a result to compare. */
static bool land(struct client *client, struct flight *flight)
{
    struct tallies *tallies = client->errand->tallies;

    if (!flight->landed)
        flight->status =
            gred_wait(client->connection, flight->ticket, PATIENCE_MS, &flight->report);
    if (flight->status == GRED_ERR_CANCELLED && flight->cancelled) {
        tallies->cancelled++;
    } else if (flight->status == GRED_ERR_DEADLINE && flight->has_deadline) {
        tallies->past_deadline++;
        await_end(client, flight);
    } else if (flight->status) {
        fail(client, flight, gred_last_error(client->connection));
    } else {
        compare(client, flight);
        tallies->compared++;
        tallies->large += flight->entry->large;
        tallies->sliced += flight->report.slices > 1;
        tallies->on_gpu += flight->report.device == GRED_DEVICE_GPU;
    }
    for (enum role role = 0; role < ROLES; role++) {
        if (flight->operands[role].own_buffer)
            gred_buffer_free(flight->operands[role].buffer);
        free(flight->operands[role].memory);
    }
    return !flight->status;
}

static int64_t run_burst(struct client *client, int count)
{
    struct flight flights[MAX_BURST];
    int order[MAX_BURST] = {0};
    bool enqueues = one_in(&client->random, 2);
    int64_t compared = 0;

    memset(client->used, 0, sizeof client->used);
    for (int i = 0; i < count; i++)
        launch(client, &flights[i], enqueues);
    random_order(&client->random, count, order);
    for (int i = 0; i < count; i++)
        compared += land(client, &flights[order[i]]);
    return compared;
}

void run_client(const struct errand *errand)
{
    struct client client = {.errand = errand, .random = {errand->seed}};

    for (int64_t left = errand->jobs; left > 0;) {
        if (!client.connection || one_in(&client.random, BURSTS_PER_CONNECTION))
            connect_anew(&client);
        if (errand->searches && one_in(&client.random, BURSTS_PER_SEARCH))
            searches_run(client.connection, &client.random, errand->tallies);
        left -=
            run_burst(&client, (int)smaller(left, random_between(&client.random, 1, MAX_BURST)));
    }
    gred_disconnect(client.connection);
}
