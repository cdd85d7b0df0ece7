/*
 * Searches that share their reads. The test is the queue's only worker, so every run is the same,
 * and service is counted in what the slices cost rather than in time.
 */
#include "kernels/cpu/cpu.h"
#include "server/schedule/queue.h"
#include "unit.h"

#define ROWS 2048
#define DEPTH 32
#define CHUNKS 16
#define MOST_QUERIES 4
#define MOST_K 100

#define USERS 6
#define CONNECTIONS 24 /* of each user */
#define SEATS 64

/* For jobs that are only scheduled. Its chunks cost what those of a real table do. */
#define WIDE 512
#define WIDE_CHUNK 2048

struct job {
    struct task task;
    bool has_ended;
    uint8_t *visits; /* of each slice of its first pass */
    struct answer {
        double scores[MOST_QUERIES * MOST_K];
        int64_t indices[MOST_QUERIES * MOST_K];
    } answer;
};

struct worker {
    struct batch batch;
    struct claim claims[SEATS];
    int64_t rows;
};

static uv_loop_t loop;
static uv_async_t wake;
static struct queue queue;
static struct client_queue users[USERS], connections[USERS][CONNECTIONS];
static struct worker workers[2];

static bool computes;
static int refusal_odds; /* a rider finds no room once in so many times; or 0 */
static uint64_t spent;   /* what all slices have cost */
static int64_t reads, rides;

static float table[ROWS][DEPTH], other_table[ROWS][DEPTH];
static _Alignas(64) char scratch[CPU_SCRATCH_BYTES];

static const struct gred_error cancelled = {GRED_ERR_CANCELLED, "the test cancelled it"};

/* ---- The worker ---- */

static const struct gred_pass *pass_of(const struct claim *claim)
{
    return &claim->task->plan.passes[claim->stage];
}

static struct gred_slice slice_of(const struct claim *claim)
{
    return gred_pass_slice(pass_of(claim), claim->slice);
}

static bool never(__attribute__((unused)) struct batch *batch,
                  __attribute__((unused)) const struct claim *claim)
{
    return false;
}

static bool always(__attribute__((unused)) struct batch *batch,
                   __attribute__((unused)) const struct claim *claim)
{
    return true;
}

static bool can_share(struct batch *batch, const struct claim *claim)
{
    struct worker *worker = GRED_OWNER(batch, struct worker, batch);
    int64_t rows = (batch->count ? worker->rows : 0) + slice_of(claim).rows;

    if (!cpu_can_share(pass_of(claim), rows) || (refusal_odds && !random_in(0, refusal_odds - 1)))
        return false;
    worker->rows = rows;
    return true;
}

static bool has_work(void)
{
    return !gred_list_empty(&queue.users.members);
}

static struct batch *claim_for(int worker)
{
    struct batch *batch = &workers[worker].batch;

    assert_true(has_work());
    assert_true(queue_claim(&queue, batch));
    for (int i = 0; i < batch->count; i++) {
        const struct claim *claim = &batch->claims[i];

        if (claim->stage == 0)
            GRED_OWNER(claim->task, struct job, task)->visits[claim->slice]++;
        if (i >= batch->sharers)
            continue;
        assert_int_equal(slice_of(claim).first_chunk, slice_of(batch->claims).first_chunk);
        assert_int_equal(claim->task->memory[GRED_X].address,
                         batch->claims->task->memory[GRED_X].address);
    }
    reads++;
    rides += batch->sharers ? batch->sharers - 1 : 0;
    spent += batch->charged_cost;
    return batch;
}

static void compute(const struct batch *batch)
{
    struct cpu_share shares[SEATS];
    char *memory[SEATS][GRED_MEMORIES];

    for (int i = 0; i < batch->count; i++) {
        for (int slot = 0; slot < GRED_MEMORIES; slot++)
            memory[i][slot] = region_pointer(batch->claims[i].task->memory[slot]);
        shares[i] =
            (struct cpu_share){pass_of(&batch->claims[i]), slice_of(&batch->claims[i]), memory[i]};
    }
    cpu_run_shared(cpu_variant_at(0), shares, batch->count, scratch, NULL);
}

static void collect(void)
{
    for (struct task *task; (task = queue_collect(&queue));)
        GRED_OWNER(task, struct job, task)->has_ended = true;
}

static void complete(struct batch *batch)
{
    if (computes)
        compute(batch);
    queue_complete(&queue, batch, NULL);
    batch->count = 0;
    collect();
}

static void run_slices(int count)
{
    while (count--)
        complete(claim_for(0));
}

static void run_all(void)
{
    while (has_work())
        run_slices(1);
}

/* The two workers end their slices alternately. */
static void step_one_of_two(int64_t step)
{
    struct batch *batch = &workers[step % 2].batch;

    if (batch->count)
        complete(batch);
    if (has_work())
        claim_for((int)(step % 2));
}

static void drain_both(void)
{
    for (int64_t step = 0; has_work() || workers[0].batch.count || workers[1].batch.count; step++)
        step_one_of_two(step);
}

/* ---- Jobs ---- */

static void plan(struct job *job, const gred_job *wish, int64_t slice_elements)
{
    struct cpu_partitioner partitioner = cpu_partitioner(1, slice_elements);
    struct task *task = &job->task;
    struct gred_problem problem;

    task->kind = TASK_JOB;
    assert_int_equal(gred_problem_make(&problem, wish, &task->error), GRED_OK);
    assert_int_equal(gred_plan_make(&task->plan, &problem, &partitioner.base, &task->error),
                     GRED_OK);
    for (int slot = 0; slot < GRED_SLOTS; slot++)
        if (gred_job_tensor(wish, slot))
            task->memory[slot].address = (uintptr_t)gred_job_tensor(wish, slot)->data;
    if (computes)
        task->memory[GRED_WORKSPACE].address =
            (uintptr_t)calloc(1, (size_t)task->plan.workspace_bytes);
}

static void push(struct job *job, int user, int connection)
{
    job->visits = calloc(1, (size_t)gred_max(task_slices(&job->task, 0), 1));
    job->task.client_queue = &connections[user][connection];
    queue_push(&queue, &job->task);
}

/* A job that ended well has had each of its slices once. */
static void forget(struct job *job)
{
    if (!job->has_ended) {
        queue_cancel(&queue, &job->task, &cancelled);
        collect();
    }
    assert_true(job->has_ended);
    for (int64_t slice = 0; slice < task_slices(&job->task, 0); slice++)
        assert_in_range(job->visits[slice], !job->task.error.status, 1);
    free(job->visits);
    free(region_pointer(job->task.memory[GRED_WORKSPACE]));
    gred_plan_free(&job->task.plan);
    job->task = (struct task){0};
    job->visits = NULL;
    job->has_ended = false;
}

static void forget_all(struct job *jobs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (jobs[i].visits)
            forget(&jobs[i]);
}

/* Question number n has its own queries, k, metric, mask and type. */
static void plan_question(struct job *job, gred_tensor x, int number)
{
    static const gred_dtype types[] = {GRED_F32, GRED_F64, GRED_F32, GRED_U8};
    static const int ks[] = {10, 1, MOST_K, 3, 33};
    static double doubles[16 + MOST_QUERIES][DEPTH];
    static uint8_t mask[ROWS + 16];
    gred_dtype type = types[number % 4];
    int64_t count = 1 + number / 3 % MOST_QUERIES, shape[] = {count, ks[number % 5]};

    for (int i = 0; i < (int)COUNT(doubles) * DEPTH; i++)
        doubles[i / DEPTH][i % DEPTH] = table[i % ROWS][1];
    for (int i = 0; i < (int)COUNT(mask); i++)
        mask[i] = table[i % ROWS][0] > 0;

    gred_tensor queries = gred_dense(type, 2, (int64_t[]){count, DEPTH},
                                     type == GRED_F64 ? (void *)doubles[number] : table[number]);
    gred_tensor where = gred_dense(GRED_BOOL, 1, x.shape, mask + number);
    gred_tensor scores =
        gred_dense(type == GRED_F64 ? type : GRED_F32, 2, shape, job->answer.scores);
    gred_tensor indices = gred_dense(GRED_I64, 2, shape, job->answer.indices);
    gred_job wish = gred_job_along(GRED_SEARCH, &x, 1, &scores);

    wish.queries = &queries;
    wish.where = number % 2 ? &where : NULL;
    wish.indices = &indices;
    wish.k = (int32_t)shape[1];
    wish.metric = (gred_metric)(number % 3);
    memset(&job->answer, 0, sizeof job->answer);
    plan(job, &wish, ROWS * DEPTH / CHUNKS);
}

static gred_tensor first_rows(void *data, int64_t rows)
{
    return gred_dense(GRED_F32, 2, (int64_t[]){rows, DEPTH}, data);
}

static void ask(struct job *job, int number, int user, int connection)
{
    computes = true;
    plan_question(job, first_rows(table, ROWS), number);
    push(job, user, connection);
}

/* For when nothing else is queued. */
static void assert_answered_as_alone(struct job *job, int number)
{
    static struct job alone;

    ask(&alone, number, 0, 0);
    run_all();
    assert_true(job->has_ended && !job->task.error.status);
    assert_int_equal(alone.task.progress.sharers, 0);
    assert_int_equal(alone.task.progress.slices_run, job->task.progress.slices_run);
    assert_true(alone.answer.indices[0] || alone.answer.scores[0] != 0);
    assert_memory_equal(&job->answer, &alone.answer, sizeof alone.answer);
    forget(&alone);
}

/* The rest are never computed. */
static void plan_search(struct job *job, int64_t chunks, int64_t count)
{
    gred_tensor x = gred_dense(GRED_F32, 2, (int64_t[]){chunks * WIDE_CHUNK, WIDE}, table);
    gred_tensor queries = gred_dense(GRED_F32, 2, (int64_t[]){count, WIDE}, table);
    gred_tensor scores = gred_dense(GRED_F32, 2, (int64_t[]){count, 10}, other_table);
    gred_job wish = gred_job_along(GRED_SEARCH, &x, 1, &scores);

    wish.queries = &queries;
    wish.k = 10;
    plan(job, &wish, (int64_t)WIDE_CHUNK * WIDE);
}

static void search(struct job *job, int64_t chunks, int64_t count, int user, int connection)
{
    plan_search(job, chunks, count);
    push(job, user, connection);
}

/* Like a client that sends the next search as soon as it has an answer. */
static void keep_searching(struct job *job, int64_t chunks, int64_t count, int user, int connection)
{
    if (job->has_ended)
        forget(job);
    if (!job->visits)
        search(job, chunks, count, user, connection);
}

static void sum(struct job *job, int64_t elements, int user, int connection)
{
    gred_tensor x = gred_dense(GRED_F32, 1, &elements, other_table);
    gred_tensor out = gred_dense(GRED_F32, 0, NULL, table);
    gred_job wish = gred_job_of(GRED_SUM, &x, &out);

    plan(job, &wish, (int64_t)WIDE_CHUNK * WIDE);
    push(job, user, connection);
}

/* What the slices that a job has had would have cost alone, in hundredths of all that was spent. */
static uint64_t percent_served(struct job *job)
{
    return 100 * claim_cost(&(struct claim){.task = &job->task}) * job->task.progress.slices_run /
           spent;
}

static int start(__attribute__((unused)) void **state)
{
    assert_int_equal(uv_loop_init(&loop), 0);
    assert_int_equal(uv_async_init(&loop, &wake, NULL), 0);
    queue_init(&queue, &wake);
    for (int user = 0; user < USERS; user++) {
        client_queue_init(&users[user], NULL);
        for (int i = 0; i < CONNECTIONS; i++)
            client_queue_init(&connections[user][i], &users[user]);
    }
    for (size_t i = 0; i < COUNT(workers); i++)
        workers[i].batch = (struct batch){
            .claims = workers[i].claims, .most = SEATS, .fits = never, .can_share = can_share};
    srand48(1);
    for (int row = 0; row < ROWS; row++)
        for (int i = 0; i < DEPTH; i++)
            table[row][i] = other_table[row][i] = (float)(drand48() - 0.5);
    computes = false;
    refusal_odds = 0;
    spent = 0;
    reads = rides = 0;
    return 0;
}

static int stop(__attribute__((unused)) void **state)
{
    assert_false(has_work());
    assert_true(gred_list_empty(&queue.scans));
    queue_destroy(&queue);
    uv_close((uv_handle_t *)&wake, NULL);
    uv_run(&loop, UV_RUN_DEFAULT);
    return uv_loop_close(&loop);
}

/* ---- Sharing ---- */

TEST(searches_of_any_users_and_connections_take_one_read)
{
    static struct job jobs[6];

    for (int i = 0; i < 6; i++)
        search(&jobs[i], CHUNKS, 1, i / 3, i % 2);
    run_all();
    assert_int_equal(reads, CHUNKS);
    for (int i = 0; i < 6; i++)
        assert_int_equal(jobs[i].task.progress.sharers, 6);
    forget_all(jobs, 6);
}

TEST(a_late_search_joins_in_the_middle_and_wraps_round)
{
    static struct job jobs[2];

    ask(&jobs[0], 0, 0, 0);
    run_slices(5);
    ask(&jobs[1], 2, 1, 0);
    run_slices(CHUNKS - 5);
    assert_true(jobs[0].has_ended);
    for (int chunk = 0; chunk < CHUNKS; chunk++)
        assert_int_equal(jobs[1].visits[chunk], chunk >= 5);
    run_all();
    assert_int_equal(reads, CHUNKS + 5);
    assert_answered_as_alone(&jobs[0], 0);
    assert_answered_as_alone(&jobs[1], 2);
    forget_all(jobs, 2);
}

TEST(each_kind_of_question_gets_the_bits_that_it_gets_alone)
{
    static struct job jobs[16];

    for (int i = 0; i < 16; i++) {
        ask(&jobs[i], i, i % USERS, i % 2);
        step_one_of_two(i);
    }
    drain_both();
    for (int i = 0; i < 16; i++) {
        assert_true(jobs[i].task.progress.sharers > 1);
        assert_answered_as_alone(&jobs[i], i);
    }
    forget_all(jobs, 16);
}

TEST(different_tables_never_share)
{
    static struct job jobs[6];
    gred_tensor tables[6] = {first_rows(table, ROWS / 2),    first_rows(other_table, ROWS / 2),
                             first_rows(table[1], ROWS / 2), first_rows(table, ROWS / 2 - 1),
                             first_rows(table, ROWS / 2),    first_rows(table, ROWS / 2)};

    tables[4].strides[0] *= 2;
    for (int i = 0; i < 6; i++) {
        plan_question(&jobs[i], tables[i], 0);
        jobs[i].task.memory[GRED_X].on_gpu = i == 5;
        push(&jobs[i], 0, i);
    }
    run_all();
    assert_int_equal(rides, 0);
    forget_all(jobs, 6);
}

TEST(cancelling_a_leader_and_a_rider_leaves_the_others_alone)
{
    static struct job jobs[4];

    for (int i = 0; i < 4; i++)
        ask(&jobs[i], i % 3, i, 0);
    run_slices(3);

    struct batch *batch = claim_for(0);

    assert_int_equal(batch->sharers, 4);
    queue_cancel(&queue, batch->claims[0].task, &cancelled);
    queue_cancel(&queue, batch->claims[2].task, &cancelled);
    assert_false(queue_all_failed(&queue, batch));
    assert_null(queue_collect(&queue));
    complete(batch);
    run_all();
    assert_int_equal(reads, CHUNKS);
    for (int i = 0; i < 4; i++) {
        if (jobs[i].task.error.status)
            assert_int_equal(jobs[i].task.progress.slices_run, 4);
        else
            assert_answered_as_alone(&jobs[i], i % 3);
    }
    forget_all(jobs, 4);
}

TEST(a_shared_slice_is_abandoned_only_with_its_last_job)
{
    static struct job jobs[3];

    for (int i = 0; i < 3; i++)
        search(&jobs[i], CHUNKS, 1, i, 0);

    struct batch *batch = claim_for(0);

    for (int i = 0; i < 3; i++) {
        assert_false(queue_all_failed(&queue, batch));
        queue_cancel(&queue, &jobs[i].task, &cancelled);
    }
    assert_true(queue_all_failed(&queue, batch));
    complete(batch);
    forget_all(jobs, 3);
}

/* As on a GPU, where a pass before the shared one prepares, and one after it merges. */
TEST(chains_stop_before_a_shared_stage_and_go_on_after_it)
{
    static struct job jobs[3];

    workers[0].batch.fits = workers[0].batch.can_follow = always;
    for (int i = 0; i < 3; i++) {
        struct gred_plan *made = &jobs[i].task.plan;

        plan_search(&jobs[i], 1, 1);
        made->passes = reallocarray(made->passes, 3, sizeof *made->passes);
        made->passes[0].slice_chunks = gred_pass_chunks(made->passes);
        made->passes[1] = made->passes[2] = made->passes[0];
        made->passes[0].is_shareable = made->passes[2].is_shareable = false;
        made->count = 3;
        push(&jobs[i], i, 0);
    }

    struct batch *batch = claim_for(0);

    assert_true(batch->count == 3 && batch->sharers == 0);
    complete(batch);
    claim_for(0);
    assert_true(batch->count == 6 && batch->sharers == 3 && batch->claims[5].depth == 1);
    complete(batch);
    forget_all(jobs, 3);
}

/* ---- Staying together ---- */

/* Each client comes back a few slices after its answer. A user sums meanwhile. */
static void assert_16_clients_stay_together(int64_t chunks, int user_count, bool has_heavy)
{
    static struct job jobs[16], heavy, other;
    int64_t light_reads = 0, light_slices = 0;

    sum(&other, (int64_t)1 << 36, USERS - 1, 0);
    for (int64_t step = 0; step < 4 * chunks + 2000; step++) {
        const struct batch *batch = &workers[step % 2].batch;
        int lights = 0;

        for (int i = 0; i < 16; i++)
            if (!random_in(0, 1))
                keep_searching(&jobs[i], chunks, 1, i % user_count, i);
        if (has_heavy)
            keep_searching(&heavy, chunks, 200, 0, 16);
        step_one_of_two(step);
        for (int i = 0; i < batch->count; i++)
            lights += batch->claims[i].task != &heavy.task && batch->claims[i].task != &other.task;
        light_reads += lights > 0;
        light_slices += lights;
    }
    queue_cancel(&queue, &other.task, &cancelled);
    drain_both();
    forget_all(jobs, 16);
    forget_all(&heavy, 1);
    forget(&other);
    assert_in_range(light_slices / light_reads, 13, 16);
}

TEST(clients_with_one_query_each_stay_together)
{
    static const int64_t lengths[] = {CHUNKS, 200, ROUTE_WINDOW * 3 / 2};

    for (size_t i = 0; i < COUNT(lengths); i++)
        for (int variant = 0; variant < 4; variant++)
            assert_16_clients_stay_together(lengths[i], variant % 2 ? 4 : 1, variant / 2);
}

TEST(whatever_happens_each_slice_runs_once)
{
    static const int64_t lengths[] = {1, 9, 70, ROUTE_WINDOW + 100}, counts[] = {1, 1, 5, 30, 600};
    static struct job jobs[40];

    refusal_odds = 8;
    for (int64_t step = 0; step < 40000; step++) {
        struct job *job = &jobs[random_in(0, COUNT(jobs) - 1)];

        if (job->has_ended)
            forget(job);
        if (!job->visits) {
            plan_search(job, lengths[random_in(0, 3)], counts[random_in(0, 4)]);
            job->task.plan.passes->slice_chunks = random_in(0, 3) ? 1 : 4;
            push(job, (int)random_in(0, USERS - 1), (int)random_in(0, 3));
        } else if (!random_in(0, 300)) {
            queue_cancel(&queue, &job->task, &cancelled);
        }
        step_one_of_two(random_in(0, 1));
    }
    drain_both();
    forget_all(jobs, COUNT(jobs));
    assert_true(rides > reads / 10);
}

/* ---- Fair shares ---- */

TEST(a_user_of_another_operator_keeps_an_equal_share)
{
    static struct job jobs[16], other;

    for (int searchers = 1; searchers <= 4; searchers += 3) {
        spent = 0;
        sum(&other, (int64_t)1 << 36, USERS - 1, 0);
        for (int step = 0; step < 3000; step++) {
            for (int i = 0; i < 16; i++)
                keep_searching(&jobs[i], 50, 1, i % searchers, i);
            run_slices(1);
        }
        assert_in_range(percent_served(&other), 100 / (searchers + 1) - 1,
                        100 / (searchers + 1) + 1);
        forget(&other);
        forget_all(jobs, 16);
    }
}

/* The heavy one is one job of many queries, many jobs, or many connections. */
TEST(a_heavy_search_leaves_a_light_one_its_half)
{
    static const struct {
        int queries, jobs, connections;
    } loads[] = {{20, 1, 1}, {63, 1, 1}, {256, 1, 1}, {1, 60, 1}, {2, 24, 24}, {12, 5, 5}};
    static struct job light, heavy[60];

    for (size_t i = 0; i < COUNT(loads); i++) {
        for (int user = 0; user < 2; user++) {
            if (user == 0 && loads[i].connections > 1)
                continue;
            spent = 0;
            search(&light, 4000, 1, 0, CONNECTIONS - 1);
            for (int step = 0; step < 2000; step++) {
                for (int j = 0; j < loads[i].jobs; j++)
                    keep_searching(&heavy[j], 4000, loads[i].queries, user,
                                   j % loads[i].connections);
                run_slices(1);
            }
            assert_in_range(percent_served(&light), 49, 100);
            assert_true((uint64_t)loads[i].jobs * percent_served(heavy) >= 40);
            forget(&light);
            forget_all(heavy, COUNT(heavy));
        }
    }
}

/* Riding alone would use up all that the connection is due. */
TEST(later_searches_do_not_starve_an_earlier_job_of_their_connection)
{
    static struct job leader, earlier, later;

    search(&leader, 4000, 1, 0, 0);
    sum(&earlier, (int64_t)100 * WIDE_CHUNK * WIDE, 1, 0);
    search(&later, 4000, 24, 1, 0);
    run_slices(1000);
    assert_true(earlier.has_ended);
    forget(&leader);
    forget(&earlier);
    forget(&later);
}

TEST(a_user_who_only_rides_gives_a_new_connection_no_credit)
{
    static struct job leader, riders[20], newcomer;

    search(&leader, 4000, 1, 0, 0);
    for (int i = 0; i < 20; i++)
        search(&riders[i], 4000, 1, 1, i);
    run_slices(1000);
    assert_int_equal(leader.task.progress.rides, 0);
    search(&newcomer, 4000, 1, 1, 20);
    assert_true(connections[1][20].served > users[1].served / 20 * 9 / 10);
    forget(&leader);
    forget_all(riders, 20);
    forget(&newcomer);
}

TEST(a_slow_shared_slice_is_paid_for_in_proportion_to_the_queries)
{
    static struct job jobs[2];

    search(&jobs[0], CHUNKS, 1, 0, 0);
    search(&jobs[1], CHUNKS, 9, 1, 0);

    struct batch *batch = claim_for(0);
    uint64_t before[] = {users[0].served, users[1].served};

    assert_int_equal(before[0] + before[1], batch->charged_cost);
    batch->measured_cost = batch->charged_cost + 1000000;
    complete(batch);
    assert_in_range(users[0].served - before[0], 95000, 110000);
    assert_in_range(users[1].served - before[1], 890000, 905000);
    forget_all(jobs, 2);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, start, stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(searches_of_any_users_and_connections_take_one_read),
        CASE(a_late_search_joins_in_the_middle_and_wraps_round),
        CASE(each_kind_of_question_gets_the_bits_that_it_gets_alone),
        CASE(different_tables_never_share),
        CASE(cancelling_a_leader_and_a_rider_leaves_the_others_alone),
        CASE(a_shared_slice_is_abandoned_only_with_its_last_job),
        CASE(chains_stop_before_a_shared_stage_and_go_on_after_it),
        CASE(clients_with_one_query_each_stay_together),
        CASE(whatever_happens_each_slice_runs_once),
        CASE(a_user_of_another_operator_keeps_an_equal_share),
        CASE(a_heavy_search_leaves_a_light_one_its_half),
        CASE(later_searches_do_not_starve_an_earlier_job_of_their_connection),
        CASE(a_user_who_only_rides_gives_a_new_connection_no_credit),
        CASE(a_slow_shared_slice_is_paid_for_in_proportion_to_the_queries),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
