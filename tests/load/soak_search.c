/* The soak's searches. They are all of one published table, so that they share their reads. */
#include <err.h>

#include "soak.h"

#define ROWS 3000
#define DEPTH 32
#define QUESTIONS 12
#define MOST_QUERIES 3
#define MOST_K 40
#define MOST_IN_FLIGHT 6

struct answer {
    float scores[MOST_QUERIES * MOST_K];
    int64_t indices[MOST_QUERIES * MOST_K];
};

/* The clients inherit these when they are forked. */
static struct question {
    int64_t count, k;
    gred_metric metric;
    bool is_masked;
    float queries[MOST_QUERIES * DEPTH];
    uint8_t mask[ROWS];
    struct answer answer;
} questions[QUESTIONS];

static gred_ticket ask(gred_client *client, const gred_tensor *table, struct question *question,
                       struct answer *answer, gred_device device)
{
    int64_t shape[] = {question->count, question->k};
    gred_tensor queries =
        gred_dense(GRED_F32, 2, (int64_t[]){question->count, DEPTH}, question->queries);
    gred_tensor mask = gred_dense(GRED_BOOL, 1, &(int64_t){ROWS}, question->mask);
    gred_tensor scores = gred_dense(GRED_F32, 2, shape, answer->scores);
    gred_tensor indices = gred_dense(GRED_I64, 2, shape, answer->indices);
    gred_job job = gred_job_along(GRED_SEARCH, table, 1, &scores);
    gred_ticket ticket;

    memset(answer, 0, sizeof *answer);
    job.queries = &queries;
    job.where = question->is_masked ? &mask : NULL;
    job.indices = &indices;
    job.k = (int32_t)question->k;
    job.metric = question->metric;
    job.device = device;
    check(client, gred_submit(client, &job, &ticket));
    return ticket;
}

static void scatter(float *values, int count, struct random *random)
{
    for (int i = 0; i < count; i++)
        values[i] = (float)(random_uniform(random) - 0.5);
}

void searches_learn(gred_client *client, struct random *random)
{
    static float values[ROWS * DEPTH];
    gred_tensor table = gred_dense(GRED_F32, 2, (int64_t[]){ROWS, DEPTH}, values);

    scatter(values, ROWS * DEPTH, random);
    for (int number = 0; number < QUESTIONS; number++) {
        struct question *question = &questions[number];

        question->count = random_between(random, 1, MOST_QUERIES);
        question->k = random_between(random, 1, MOST_K);
        question->metric = (gred_metric)(number % 3);
        question->is_masked = number % 4 == 0;
        scatter(question->queries, MOST_QUERIES * DEPTH, random);
        for (int row = 0; row < ROWS; row++)
            question->mask[row] = one_in(random, 3);

        gred_ticket ticket = ask(client, &table, question, &question->answer, GRED_DEVICE_CPU);

        check(client, gred_wait(client, ticket, PATIENCE_MS, NULL));
    }
    table.data = NULL;
    check(client, gred_resident_alloc(client, sizeof values, &table.buffer));
    check(client, gred_buffer_write(table.buffer, 0, values, sizeof values));
    check(client, gred_publish(client, TABLE_NAME, &table, GRED_EVERYONE));
}

void searches_run(gred_client *client, struct random *random, struct tallies *tallies)
{
    struct search {
        struct question *question;
        struct answer answer;
        gred_ticket ticket;
        bool is_cancelled;
    } searches[MOST_IN_FLIGHT], *end = searches + random_between(random, 1, MOST_IN_FLIGHT);
    gred_tensor table = {.size = sizeof table};
    char name[32];

    snprintf(name, sizeof name, "%u/" TABLE_NAME, (unsigned)user_id(0));
    check(client, gred_published_open(client, name, &table));
    for (struct search *search = searches; search < end; search++) {
        search->question = &questions[random_below(random, QUESTIONS)];
        search->ticket = ask(client, &table, search->question, &search->answer, GRED_DEVICE_AUTO);
    }
    for (struct search *search = searches; search < end; search++)
        if ((search->is_cancelled = one_in(random, 8)))
            check(client, gred_cancel(client, search->ticket));
    for (struct search *search = searches; search < end; search++) {
        gred_status status = gred_wait(client, search->ticket, PATIENCE_MS, NULL);
        const void *got = &search->answer, *alone = &search->question->answer;

        if (status == GRED_ERR_CANCELLED && search->is_cancelled)
            continue;
        check(client, status);
        if (memcmp(got, alone, sizeof search->answer) != 0)
            errx(EX_SOFTWARE, "the bits differ from those that search %d gives alone",
                 (int)(search->question - questions));
        tallies->searched++;
    }
    gred_buffer_free(table.buffer);
}
