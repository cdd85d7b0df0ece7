/* The parts of the soak. */
#ifndef LOAD_SOAK_H
#define LOAD_SOAK_H

#include <stdatomic.h>

#include "support.h"
#include "tests/conformance/generate.h"

#define PATIENCE_MS 300000

/* ---- soak_catalogue.c ---- */

/* A job, and in its tensors' `after` the bits that it gave when it had the daemon to itself. */
struct entry {
    struct trial trial;
    int64_t places[ROLES]; /* of its tensors in the catalogue's `tensors` */
    bool large;
};

enum shelf { PLAIN_JOBS, RANDOM_JOBS, LONGER_JOBS, LARGE_JOBS, SHELVES };

struct catalogue {
    struct {
        struct entry *entries;
        int count;
    } shelves[SHELVES];
    struct region tensors; /* all of them, as jobs find them; also published by user 0 */
};

#define CATALOGUE_NAME "soak"

/* `random_jobs` come from the conformance suite. The rest need only a few GPU kernels. */
void catalogue_make(struct catalogue *catalogue, uint64_t seed, int random_jobs,
                    int64_t large_elements);

/* Runs each job alone, on the CPU, and publishes the tensors. */
void catalogue_learn(struct catalogue *catalogue, gred_client *client);

const struct entry *catalogue_pick(const struct catalogue *catalogue, struct random *random);
void catalogue_free(struct catalogue *catalogue);

static inline bool entry_writes(const struct entry *entry, enum role role)
{
    return role == entry->trial.written || role == INDICES;
}

/* ---- soak_search.c ---- */

#define TABLE_NAME "soak-table"

/* Publishes a table, and answers some questions about it, each alone on the CPU. */
void searches_learn(gred_client *client, struct random *random);

struct tallies;

/* Asks some of those questions at once. Returns only if every answer was right. */
void searches_run(gred_client *client, struct random *random, struct tallies *tallies);

/* ---- soak_client.c ---- */

/* clang-format off */
#define TALLIES(T)                                                                                 \
    T(compared) T(large) T(sliced) T(on_gpu) T(cancelled) T(past_deadline)                         \
    T(run) T(submitted) T(enqueued)                                                                \
    T(plain) T(shared) T(registered) T(resident) T(published) T(freed_in_use)                      \
    T(searched) T(connections) T(killed)
/* clang-format on */

#define TALLY_MEMBER(name) _Atomic int64_t name;

/* In memory that all the processes write. */
struct tallies {
    TALLIES(TALLY_MEMBER)
};

struct errand {
    const char *socket;
    const struct catalogue *catalogue;
    struct tallies *tallies;
    uint64_t seed;
    int64_t jobs; /* to compare */
    int user;
    bool searches;
};

/* Returns only if every answer was right. */
void run_client(const struct errand *errand);

#endif
