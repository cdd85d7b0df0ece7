/* Published tensors that are replaced while a client uses them. */
#include "session.h"

#define COLUMNS 4

/* Replaces "t" by `rows` rows that all hold `value`, and returns the version. */
static uint64_t replace(gred_client *client, int64_t rows, float value)
{
    gred_tensor table = gred_dense(GRED_F32, 2, (int64_t[]){rows, COLUMNS}, NULL);
    gred_tensor values = gred_dense(GRED_F32, 2, table.shape, &value);
    gred_job fill = gred_job_of(GRED_MAX, &values, &table);
    gred_publishing options = {.size = sizeof options, .replace = 1};
    uint64_t version = 0;

    values.strides[0] = values.strides[1] = fill.axis_count = 0;
    assert_ok(gred_resident_alloc(client, (uint64_t)gred_tensor_bytes(&table), &table.buffer));
    assert_ok(gred_run(client, &fill, NULL));
    assert_ok(gred_publish_with(client, "t", &table, &options, &version));
    gred_buffer_free(table.buffer);
    return version;
}

static gred_tensor open_table(void)
{
    gred_tensor table = {.size = sizeof table};

    assert_ok(gred_published_open(session.client, "t", &table));
    return table;
}

/* On shared memory, all but the first of these jobs are repeats. */
TEST(a_repeated_search_follows_the_name)
{
    gred_buffer *shared;

    assert_int_equal(replace(session.client, 0, 1), 1);
    assert_ok(gred_shared_alloc(session.client, 64, &shared));

    float *memory = gred_buffer_data(shared);
    int64_t *found = (int64_t *)(memory + 8);
    gred_tensor table = open_table(), query = vector(GRED_F32, COLUMNS, memory);
    gred_tensor scores = vector(GRED_F32, 4, memory + 4), indices = vector(GRED_I64, 4, found);
    gred_job job = gred_job_of(GRED_SEARCH, &table, &scores);
    gred_report report = {.size = sizeof report};

    memory[0] = 1;
    job.queries = &query;
    job.indices = &indices;
    job.k = 4;
    for (int version = 2; version < 10; version++) {
        int rows = version % 3 + 1;

        assert_int_equal(replace(session.client, rows, (float)version), version);
        assert_ok(gred_run(session.client, &job, &report));
        assert_int_equal(report.version, version);
        assert_int_equal(report.series, gred_published_of(table.buffer)->series);
        assert_true(memory[4] == (float)version && found[rows - 1] == rows - 1 &&
                    found[rows] == -1);
        assert_int_equal(session_counter("your_resident_bytes"), rows * COLUMNS * 4);
        if (version == 4) /* an empty tensor is never repeated */
            table = open_table();
    }
}

TEST(a_part_or_a_misfit_is_lost_until_it_is_refreshed)
{
    float sums[3] = {0};

    replace(session.client, 2, 1);

    gred_tensor table = open_table(), part = table, out = vector(GRED_F32, 2, sums);
    gred_tensor total = scalar(GRED_F32, sums);
    gred_job by_row = gred_job_along(GRED_SUM, &table, 1, &out);
    gred_job of_part = gred_job_of(GRED_SUM, &part, &total);
    gred_buffer *old = table.buffer;

    part.shape[0] = 1;
    assert_ok(gred_run(session.client, &of_part, NULL));
    replace(session.client, 3, 2);
    assert_fails(gred_run(session.client, &of_part, NULL), GRED_ERR_LOST, "replaced");
    assert_fails(gred_buffer_read(old, 0, sums, 4), GRED_ERR_LOST, "replaced");
    assert_fails(gred_run(session.client, &by_row, NULL), GRED_ERR_LOST, "refresh");

    assert_ok(gred_published_refresh(old, &table));
    assert_true(gred_published_of(old)->version == 1 && table.shape[0] == 3);
    assert_int_equal(gred_published_of(table.buffer)->version, 2);
    out.shape[0] = 3;
    assert_ok(gred_run(session.client, &by_row, NULL));
    assert_true(sums[2] == 8);
    assert_fails(gred_run(session.client, &of_part, NULL), GRED_ERR_LOST, "replaced");
}

struct meddler {
    gred_client *client;
    int64_t rows;
    int replacements;
};

static int meddle(void *context, uint64_t done, uint64_t total)
{
    struct meddler *meddler = context;

    (void)done, (void)total;
    replace(meddler->client, meddler->rows, 100);
    meddler->replacements++;
    return 0;
}

TEST(all_windows_of_a_job_read_one_version)
{
    enum { ROWS = 4096 };
    static float sums[ROWS];
    struct meddler meddler = {.rows = ROWS};
    gred_windows windows = {sizeof windows, 4096, meddle, &meddler};
    gred_report report = {.size = sizeof report};

    assert_int_equal(gred_connect(session.socket, &meddler.client), GRED_OK);
    replace(session.client, ROWS, 1);

    gred_tensor table = open_table(), part = table, out = vector(GRED_F32, ROWS, sums);
    gred_job job = gred_job_along(GRED_SUM, &table, 1, &out);

    replace(session.client, ROWS, 2);
    assert_ok(gred_run_in_windows(session.client, &job, &windows, &report));
    assert_true(meddler.replacements > 2 && report.version == 2);
    for (int row = 0; row < ROWS; row++)
        assert_true(sums[row] == 2 * COLUMNS);
    gred_disconnect(meddler.client);

    part.shape[1] = 1;
    job.x = &part;
    assert_fails(gred_run_in_windows(session.client, &job, &windows, NULL), GRED_ERR_LOST, "part");
    replace(session.client, 1, 1);
    job.x = &table;
    assert_fails(gred_run_in_windows(session.client, &job, &windows, NULL), GRED_ERR_LOST, "fit");
    assert_int_equal(session_counter("your_resident_bytes"), COLUMNS * 4);
}

TEST(windows_of_queries_search_the_version_that_was_latest_at_the_start)
{
    enum { QUERIES = 2048 };
    static float values[QUERIES][COLUMNS], scores[QUERIES][2];
    struct meddler meddler = {.rows = 1};
    gred_windows windows = {sizeof windows, 8192, meddle, &meddler};
    gred_report report = {.size = sizeof report};

    assert_int_equal(gred_connect(session.socket, &meddler.client), GRED_OK);
    replace(session.client, 1, 1);

    gred_tensor table = open_table();
    gred_tensor queries = gred_dense(GRED_F32, 2, (int64_t[]){QUERIES, COLUMNS}, values);
    gred_tensor out = gred_dense(GRED_F32, 2, (int64_t[]){QUERIES, 2}, scores);
    gred_job job = gred_job_of(GRED_SEARCH, &table, &out);

    job.queries = &queries;
    job.k = 2;
    for (int query = 0; query < QUERIES; query++)
        values[query][0] = (float)query;
    replace(session.client, 9, 2);
    assert_ok(gred_run_in_windows(session.client, &job, &windows, &report));
    assert_true(meddler.replacements > 2 && report.version == 2);
    for (int query = 0; query < QUERIES; query++)
        assert_true(scores[query][1] == 2.0f * (float)query);
    assert_int_equal(session_counter("your_resident_bytes"), COLUMNS * 4);
    gred_disconnect(meddler.client);
}

TEST(a_read_of_several_pieces_takes_its_own_version_or_none)
{
    const int64_t bytes = 32 * MIB + 16;
    float *values = malloc((size_t)bytes);

    replace(session.client, bytes / 16, 3);

    gred_tensor table = open_table(), kept = {.size = sizeof kept};

    assert_ok(gred_buffer_read(table.buffer, 0, values, (uint64_t)bytes));
    assert_true(values[0] == 3 && values[bytes / 4 - 1] == 3);
    assert_ok(gred_published_snapshot(table.buffer, &kept));
    replace(session.client, 1, 5);
    assert_fails(gred_buffer_read(table.buffer, 0, values, (uint64_t)bytes), GRED_ERR_LOST, "part");
    assert_ok(gred_buffer_read(kept.buffer, (uint64_t)bytes - 4, values, 4));
    assert_true(values[0] == 3);
    gred_buffer_free(kept.buffer);
    assert_int_equal(session_counter("your_resident_bytes"), COLUMNS * 4);
    free(values);
}

TEST(a_restart_begins_another_series)
{
    replace(session.client, 1, 1);

    gred_tensor before = open_table(), unused = {.size = sizeof unused};

    session_kill_daemon();
    session_start_daemon();
    assert_int_equal(replace(session.client, 1, 2), 1);
    assert_fails(gred_published_refresh(before.buffer, &unused), GRED_ERR_LOST, "connection");
    assert_int_not_equal(gred_published_of(open_table().buffer)->series,
                         gred_published_of(before.buffer)->series);
    assert_fails(gred_publish_with(session.client, "t", &before, &(gred_publishing){0}, NULL),
                 GRED_ERR_INVALID, "size");

    struct {
        gred_publishing known;
        int64_t unknown;
    } later = {{.size = sizeof later}, 1};

    assert_fails(gred_publish_with(session.client, "t", &before, &later.known, NULL),
                 GRED_ERR_UNSUPPORTED, "does not know");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SESSION_TEST(a_repeated_search_follows_the_name),
        SESSION_TEST(a_part_or_a_misfit_is_lost_until_it_is_refreshed),
        SESSION_TEST(all_windows_of_a_job_read_one_version),
        SESSION_TEST(windows_of_queries_search_the_version_that_was_latest_at_the_start),
        SESSION_TEST(a_read_of_several_pieces_takes_its_own_version_or_none),
        SESSION_TEST(a_restart_begins_another_series),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
