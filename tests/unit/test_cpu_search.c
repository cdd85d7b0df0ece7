/* Searches on the CPU: several jobs in one read of a table, and the memory that they need. */
#include "fenced.h"
#include "lib/dtype.h"
#include "lib/util.h"
#include "unit.h"

#define MOST_JOBS 64

struct question {
    gred_dtype dtype, accumulate;
    gred_metric metric;
    int64_t queries;
    int32_t k;
    bool masked;
};

struct search {
    gred_tensor tensors[GRED_SLOTS];
    struct gred_plan plan;
    char *memory[GRED_MEMORIES];
};

static gred_tensor matrix(gred_dtype dtype, int64_t rows, int64_t length)
{
    return gred_dense(dtype, 2, (int64_t[]){rows, length}, NULL);
}

/* Floats get any sign and a magnitude near 1. */
static char *random_elements(const gred_tensor *tensor)
{
    int64_t bytes = gred_tensor_bytes(tensor), size = (int64_t)gred_dtype_size(tensor->dtype);
    unsigned char *data = malloc((size_t)bytes + 1);
    uint64_t bits = (uint64_t)lrand48();

    for (int64_t i = 0; i < bytes; i++) {
        bits = bits * 6364136223846793005u + 1442695040888963407u;
        data[i] = (unsigned char)(bits >> (tensor->dtype == GRED_BOOL ? 63 : 56));
    }
    for (int64_t last = size - 1; last < bytes && gred_is_float(tensor->dtype); last += size) {
        data[last] = (data[last] & 0x80) | 0x3f;
        data[last - 1] |= size == 8 ? 0xe0 : 0;
    }
    return (char *)data;
}

static void plan(struct search *search, gred_tensor table, struct question question,
                 int64_t slice_elements)
{
    struct cpu_partitioner partitioner = cpu_partitioner(2, slice_elements);
    gred_tensor *tensors = search->tensors;
    gred_job job = gred_job_of(GRED_SEARCH, &tensors[GRED_X], &tensors[GRED_OUT]);
    struct gred_problem problem;
    struct gred_error error;

    *search = (struct search){
        .tensors = {[GRED_X] = table,
                    [GRED_Y] = matrix(question.dtype, question.queries, table.shape[1]),
                    [GRED_INDICES] = matrix(GRED_I64, question.queries, question.k)}};
    if (question.masked)
        tensors[GRED_WHERE] = matrix(GRED_BOOL, question.queries, table.shape[0]);
    job.queries = &tensors[GRED_Y];
    job.where = question.masked ? &tensors[GRED_WHERE] : NULL;
    job.indices = &tensors[GRED_INDICES];
    job.k = question.k;
    job.metric = question.metric;
    job.accumulate = question.accumulate;
    if (gred_default_output(&job, GRED_DTYPE_DEFAULT, false, &tensors[GRED_OUT], &error) ||
        gred_problem_make(&problem, &job, &error) ||
        gred_plan_make(&search->plan, &problem, &partitioner.base, &error))
        fail_msg("%s", error.message);
}

static void give_memory(struct search *search, char *table)
{
    search->memory[GRED_X] = table;
    for (int slot = GRED_X + 1; slot < GRED_SLOTS; slot++)
        if (search->tensors[slot].dtype)
            search->memory[slot] = random_elements(&search->tensors[slot]);
    search->memory[GRED_WORKSPACE] = calloc((size_t)search->plan.workspace_bytes, 1);
}

static void free_search(struct search *search)
{
    for (int memory = GRED_X + 1; memory < GRED_MEMORIES; memory++)
        free(search->memory[memory]);
    gred_plan_free(&search->plan);
}

/* ---- Sharing ---- */

static void run_alone(const struct cpu_variant *variant, const struct search *search)
{
    const struct gred_pass *pass = search->plan.passes;

    for (int64_t i = 0; i < gred_pass_slices(pass); i++)
        cpu_run_slice(variant, pass, gred_pass_slice(pass, i), search->memory, fenced_scratch(),
                      NULL);
}

/* The jobs join a scan that goes round the table, each at a chunk of its own. */
static void run_together(const struct cpu_variant *variant, const struct search *searches,
                         int count)
{
    int64_t chunks = gred_pass_chunks(searches->plan.passes), joins[MOST_JOBS];

    for (int i = 0; i < count; i++)
        joins[i] = random_in(0, chunks - 1);
    for (int64_t step = 0; step < 2 * chunks - 1; step++) {
        struct cpu_share shares[MOST_JOBS];
        int sharers = 0;

        for (int i = 0; i < count; i++) {
            const struct gred_pass *pass = searches[i].plan.passes;

            if (step >= joins[i] && step < joins[i] + chunks)
                shares[sharers++] = (struct cpu_share){pass, gred_pass_slice(pass, step % chunks),
                                                       searches[i].memory};
        }
        if (sharers)
            cpu_run_shared(variant, shares, sharers, fenced_scratch(), NULL);
    }
}

/* Returns a copy of the scores and the indices, and overwrites them and the workspace. */
static char *take_answers(const struct search *search, size_t *bytes)
{
    size_t scores = (size_t)gred_tensor_bytes(&search->tensors[GRED_OUT]);
    size_t indices = (size_t)gred_tensor_bytes(&search->tensors[GRED_INDICES]);
    char *copy = malloc(*bytes = scores + indices);

    memcpy(mempcpy(copy, search->memory[GRED_OUT], scores), search->memory[GRED_INDICES], indices);
    memset(search->memory[GRED_OUT], 0xa5, scores);
    memset(search->memory[GRED_INDICES], 0xa5, indices);
    memset(search->memory[GRED_WORKSPACE], 0, (size_t)search->plan.workspace_bytes);
    return copy;
}

/* Takes questions until one more would not fit a shared read. Returns how many that was. */
static int share_a_table(const struct cpu_variant *variant, gred_tensor table,
                         int64_t slice_elements, struct question (*ask)(void))
{
    static struct search searches[MOST_JOBS];
    char *data = random_elements(&table), *alone[MOST_JOBS];
    int64_t queries = 0;
    size_t bytes;
    int count = 0;

    for (; count < MOST_JOBS; count++) {
        struct search *search = &searches[count];
        struct question question = ask();

        plan(search, table, question, slice_elements);
        if (count && !cpu_can_share(search->plan.passes, queries + question.queries)) {
            free_search(search);
            break;
        }
        assert_true(gred_passes_read_alike(searches->plan.passes, search->plan.passes));
        assert_int_equal(search->plan.count, 1);
        assert_int_equal(search->plan.passes->slice_rows, question.queries);
        queries += question.queries;
        give_memory(search, data);
        run_alone(variant, search);
        alone[count] = take_answers(search, &bytes);
    }
    run_together(variant, searches, count);
    for (int i = 0; i < count; i++) {
        char *together = take_answers(&searches[i], &bytes);

        assert_memory_equal(together, alone[i], bytes);
        free(together);
        free(alone[i]);
        free_search(&searches[i]);
    }
    free(data);
    return count;
}

static struct question any_question(void)
{
    static const gred_dtype types[] = {GRED_F32, GRED_F32, GRED_F16,  GRED_F64,
                                       GRED_I8,  GRED_U8,  GRED_BOOL, GRED_I32};
    struct question question = {.dtype = types[random_in(0, COUNT(types) - 1)]};

    question.accumulate = random_in(0, 3) ? 0 : (gred_dtype)random_in(GRED_F32, GRED_F64);
    question.metric = (gred_metric)random_in(GRED_METRIC_DOT, GRED_METRIC_L2);
    question.queries = random_in(0, 3) ? 1 : random_in(2, 9);
    question.k = (int32_t)random_in(1, random_in(0, 3) ? 10 : 200);
    question.masked = !random_in(0, 2);
    return question;
}

TEST(a_job_gets_the_same_answer_beside_any_others)
{
    static const gred_dtype types[] = {GRED_F32, GRED_F16, GRED_BF16, GRED_F64,
                                       GRED_I8,  GRED_U8,  GRED_BOOL};
    static const int64_t shapes[][2] = {{603, 7}, {301, 100}, {37, 1100}};

    for (int number = 0; cpu_variant_at(number); number++) {
        for (size_t type = 0; type < COUNT(types); type++) {
            for (size_t i = 0; i < COUNT(shapes); i++) {
                gred_tensor table = matrix(types[type], shapes[i][0], shapes[i][1]);
                int64_t slice_elements = 1024 << random_in(0, 5);

                assert_true(
                    share_a_table(cpu_variant_at(number), table, slice_elements, any_question) > 6);
            }
        }
    }
}

TEST(different_tables_do_not_read_alike)
{
    const struct question question = {GRED_F32, .queries = 1, .k = 1};
    gred_tensor table = matrix(GRED_F32, 1000, 64), others[] = {table, table, table, table, table};
    struct search first, other;

    others[0].dtype = GRED_I32;
    others[1].shape[0]--;
    others[2].shape[1]--;
    others[3].strides[0]++;
    others[4].strides[1]++;
    plan(&first, table, question, 4096);
    for (size_t i = 0; i < COUNT(others); i++) {
        plan(&other, others[i], question, 4096);
        assert_false(gred_passes_read_alike(first.plan.passes, other.plan.passes));
        free_search(&other);
    }
    free_search(&first);
}

/* ---- Memory ---- */

/* Its arithmetic is f64, and its table must be converted. */
static struct question greediest_question(void)
{
    return (struct question){GRED_I16, .metric = GRED_METRIC_COSINE, 1, GRED_MAX_K};
}

/* The scratch memory ends at a forbidden page. */
TEST(the_longest_rows_fit_the_scratch_memory)
{
    const struct cpu_variant *variant = cpu_variant_at(0);
    gred_tensor longest = matrix(GRED_I8, 5, GRED_MAX_DEPTH);
    gred_tensor shorter = matrix(GRED_I8, 17, GRED_MAX_DEPTH / MOST_JOBS - 32);

    assert_int_equal(share_a_table(variant, longest, 1 << 24, greediest_question), 1);
    assert_true(share_a_table(variant, shorter, 1 << 24, greediest_question) > 1);
}

static int64_t workspace_for(int64_t rows, int64_t queries, int32_t k)
{
    struct search search;

    plan(&search, matrix(GRED_F32, rows, 384),
         (struct question){GRED_F32, .queries = queries, .k = k}, 1 << 20);

    int64_t bytes = search.plan.workspace_bytes;

    free_search(&search);
    return bytes;
}

TEST(the_workspace_does_not_grow_with_the_table)
{
    for (int64_t queries = 1; queries <= 1000; queries *= 10)
        for (int32_t k = 1; k <= GRED_MAX_K; k *= 32)
            for (int64_t rows = 1000; rows <= 1000000000; rows *= 100)
                assert_int_equal(workspace_for(rows, queries, k), workspace_for(1, queries, k));
}

/* Its shortlists serve one group of queries after another. */
TEST(nor_in_step_with_very_many_queries)
{
    assert_true(workspace_for(1000, 20000, GRED_MAX_K) < 2 * workspace_for(1000, 1000, GRED_MAX_K));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_gets_the_same_answer_beside_any_others),
        cmocka_unit_test(different_tables_do_not_read_alike),
        cmocka_unit_test(the_longest_rows_fit_the_scratch_memory),
        cmocka_unit_test(the_workspace_does_not_grow_with_the_table),
        cmocka_unit_test(nor_in_step_with_very_many_queries),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
