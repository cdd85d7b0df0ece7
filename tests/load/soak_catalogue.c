/* The jobs that the soak's clients draw from. */
#include "soak.h"

#define PLAIN_JOBS_EACH 16

static void shelve(struct catalogue *catalogue, enum shelf shelf, const struct trial *trial)
{
    int count = ++catalogue->shelves[shelf].count;
    struct entry **entries = &catalogue->shelves[shelf].entries;

    *entries = needed(reallocarray(*entries, (size_t)count, sizeof **entries));
    (*entries)[count - 1] = (struct entry){.trial = *trial, .large = shelf == LARGE_JOBS};
}

struct collector {
    struct suite suite;
    struct catalogue *catalogue;
};

/* This program links the suite's generator without its runner, and so gets each trial here. */
void suite_finish(struct suite *suite, struct trial *trial)
{
    struct collector *collector = GRED_OWNER(suite, struct collector, suite);

    if (trial->refused)
        trial_free(trial);
    else
        shelve(collector->catalogue, suite->size == SMALL ? RANDOM_JOBS : LONGER_JOBS, trial);
}

static void add_plain(struct catalogue *catalogue, enum shelf shelf, struct random *random,
                      gred_op op, struct shape shape, int axis)
{
    struct trial trial = plain_trial(random, op, tensor_dense(GRED_F32, shape), 1u << axis, BELL);

    /* A job that ran twice would then show. */
    if (op == GRED_SUM) {
        trial.job.beta = 1;
        refill(random, &trial.tensors[OUT], BELL);
    }
    shelve(catalogue, shelf, &trial);
}

static struct entry *nth_entry(const struct catalogue *catalogue, int number)
{
    for (int shelf = 0; shelf < SHELVES; number -= catalogue->shelves[shelf++].count)
        if (number < catalogue->shelves[shelf].count)
            return &catalogue->shelves[shelf].entries[number];
    return NULL;
}

static void gather_tensors(struct catalogue *catalogue)
{
    struct entry *entry;
    int64_t bytes = 0;

    for (int number = 0; (entry = nth_entry(catalogue, number)); number++) {
        for (enum role role = 0; role < ROLES; role++) {
            entry->places[role] = bytes;
            bytes += gred_round_up(entry->trial.tensors[role].bytes, 64);
        }
    }
    catalogue->tensors = region_make(bytes);
    for (int number = 0; (entry = nth_entry(catalogue, number)); number++)
        for (enum role role = 0; role < ROLES; role++)
            if (entry->trial.tensors[role].dtype)
                memcpy((char *)catalogue->tensors.data + entry->places[role],
                       entry->trial.tensors[role].before, entry->trial.tensors[role].bytes);
}

void catalogue_make(struct catalogue *catalogue, uint64_t seed, int random_jobs,
                    int64_t large_elements)
{
    static const gred_op ops[] = {GRED_SUM, GRED_SOFTMAX};
    static const struct group *const choosers[] = {
        &masks_group,      &groups_group, &weights_group, &groups_group,   &quantiles_group,
        &histograms_group, &groups_group, &pairs_group,   &searches_group, &searches_group};
    struct collector collector = {.suite.random = {seed}, .catalogue = catalogue};
    struct random *random = &collector.suite.random;

    *catalogue = (struct catalogue){0};
    for (int i = 0; i < PLAIN_JOBS_EACH * COUNT(ops); i++) {
        int64_t rows = random_between(random, 1, 4), length = random_extent(random, 200);

        add_plain(catalogue, PLAIN_JOBS, random, ops[i % COUNT(ops)], SHAPE(rows, length), 1);
    }
    add_plain(catalogue, LARGE_JOBS, random, GRED_SUM, SHAPE(large_elements + 1), 0);
    add_plain(catalogue, LARGE_JOBS, random, GRED_SUM, SHAPE(large_elements / 64, 64), 0);
    add_plain(catalogue, LARGE_JOBS, random, GRED_SOFTMAX, SHAPE(2, large_elements / 2), 1);
    for (int number = 0; number < random_jobs; number++) {
        collector.suite.size = number % 4 ? SMALL : NORMAL;
        random_group.run(&collector.suite, number);
        if (number % 3 == 0)
            choosers[number / 3 % COUNT(choosers)]->run(&collector.suite, number / 3);
    }
    gather_tensors(catalogue);
}

static void run_alone(gred_client *client, struct trial *trial)
{
    unsigned char *memory[ROLES] = {0};
    gred_tensor views[ROLES];

    for (enum role role = 0; role < ROLES; role++) {
        struct tensor *tensor = &trial->tensors[role];

        if (tensor->dtype)
            memory[role] = tensor->after =
                memcpy(allocate(tensor->bytes), tensor->before, tensor->bytes);
    }

    gred_job job = trial_job(trial, memory, views);

    job.device = GRED_DEVICE_CPU;
    check(client, gred_run(client, &job, NULL));
}

void catalogue_learn(struct catalogue *catalogue, gred_client *client)
{
    size_t bytes = catalogue->tensors.bytes;
    gred_tensor all = gred_dense(GRED_U8, 1, &(int64_t){(int64_t)bytes}, NULL);
    struct entry *entry;

    for (int number = 0; (entry = nth_entry(catalogue, number)); number++)
        run_alone(client, &entry->trial);
    check(client, gred_resident_alloc(client, bytes, &all.buffer));
    check(client, gred_buffer_write(all.buffer, 0, catalogue->tensors.data, bytes));
    check(client, gred_publish(client, CATALOGUE_NAME, &all, GRED_EVERYONE));
}

const struct entry *catalogue_pick(const struct catalogue *catalogue, struct random *random)
{
    enum shelf shelf = PLAIN_JOBS;

    if (one_in(random, 200))
        shelf = LARGE_JOBS;
    else if (catalogue->shelves[LONGER_JOBS].count && one_in(random, 16))
        shelf = LONGER_JOBS;
    else if (catalogue->shelves[RANDOM_JOBS].count && !one_in(random, 4))
        shelf = RANDOM_JOBS;

    int64_t number = random_below(random, catalogue->shelves[shelf].count);

    return &catalogue->shelves[shelf].entries[number];
}

void catalogue_free(struct catalogue *catalogue)
{
    struct entry *entry;

    for (int number = 0; (entry = nth_entry(catalogue, number)); number++)
        trial_free(&entry->trial);
    for (int shelf = 0; shelf < SHELVES; shelf++)
        free(catalogue->shelves[shelf].entries);
    region_free(&catalogue->tensors);
}
