/* libgpureduce: the caller's own memory, shared buffers and resident buffers. */
#include "session.h"

#define POOL (1 << 19)

static float own_input[POOL], own_output[POOL];

static float *shared_floats(int64_t count)
{
    gred_buffer *buffer;

    assert_ok(gred_shared_alloc(session.client, count * sizeof(float), &buffer));
    return gred_buffer_data(buffer);
}

/* Axes in any order and direction, with or without gaps; an input's may repeat or interleave.
 * Returns where element 0 lies if the lowest element is the pool's first. */
static int64_t scatter(gred_tensor *tensor, bool input)
{
    int64_t step = random_in(1, 2), origin = 0, first = random_in(0, 2), turn = random_in(1, 2);

    for (int i = 0; i < 3; i++) {
        int64_t axis = (first + i * turn) % 3, extent = tensor->shape[axis];
        int64_t stride = input && !random_in(0, 7) ? random_in(0, 3) : step;
        bool backwards = !random_in(0, 3);

        tensor->strides[axis] = backwards ? -stride : stride;
        origin += backwards ? stride * (extent - 1) : 0;
        step = step * extent + (random_in(0, 2) ? 0 : random_in(1, 3));
    }
    return origin;
}

/* The library repacks the caller's memory; the daemon sees shared memory as it is. */
TEST(own_memory_gives_the_bits_of_shared_memory_and_keeps_its_gaps)
{
    float *shared_input = shared_floats(POOL), *shared_output = shared_floats(POOL);

    for (int i = 0; i < POOL; i++)
        own_input[i] = shared_input[i] = (float)random_in(-99999, 99999) / 9973;
    for (int round = 0; round < 1500; round++) {
        int64_t most = round % 10 ? 6 : 45;
        int64_t shape[] = {random_in(1, most), random_in(1, most), random_in(1, most)};
        gred_tensor x = gred_dense(GRED_F32, 3, shape, NULL), out = x;
        gred_job job = gred_job_of(random_in(0, 2) ? GRED_SUM : GRED_SOFTMAX, &x, &out);

        job.beta = (double)random_in(0, 1);
        job.axis_count = 0;
        for (int axis = 0; axis < 3; axis++) {
            if (random_in(0, 2)) {
                job.axes[job.axis_count++] = axis;
                out.shape[axis] = job.op == GRED_SUM ? 1 : shape[axis];
            }
        }

        int64_t x_origin = scatter(&x, true), out_origin = scatter(&out, false);
        size_t compared = (size_t)gred_tensor_bytes(&out) + 64;

        memcpy(own_output, own_input, compared);
        x.data = own_input + x_origin;
        out.data = own_output + out_origin;
        assert_ok(gred_run(session.client, &job, NULL));
        memcpy(shared_output, own_input, compared);
        x.data = shared_input + x_origin;
        out.data = shared_output + out_origin;
        assert_ok(gred_run(session.client, &job, NULL));
        assert_memory_equal(own_output, shared_output, compared);
    }
}

TEST(an_input_is_copied_at_submit_and_an_output_at_wait)
{
    for (int64_t count = 4; count <= POOL; count *= 256) {
        gred_tensor x = vector(GRED_F32, count, own_input);
        gred_job in_place = gred_job_of(GRED_SOFTMAX, &x, &x);
        gred_ticket ticket;

        memset(own_input, 0, sizeof own_input);
        assert_ok(gred_submit(session.client, &in_place, &ticket));
        own_input[0] = 1000;
        assert_client_works(session.client);
        assert_true(own_input[count - 1] == 0);
        assert_ok(gred_wait(session.client, ticket, -1, NULL));
        assert_true(own_input[0] == 1.0f / count && own_input[count - 1] == 1.0f / count);
    }
}

TEST(jobs_chain_through_a_resident_buffer_that_is_freed_early)
{
    float total = 0;
    gred_buffer *buffer;
    gred_tensor ones = gred_dense(GRED_F32, 2, (int64_t[]){3, MIB}, &(float){1});
    gred_tensor rows = vector(GRED_F32, 3, NULL), out = scalar(GRED_F32, &total);
    gred_job first = gred_job_along(GRED_SUM, &ones, 1, &rows);
    gred_job second = gred_job_of(GRED_SUM, &rows, &out);
    gred_ticket tickets[2];

    assert_ok(gred_resident_alloc(session.client, 64, &buffer));
    assert_null(gred_buffer_data(buffer));
    ones.strides[0] = ones.strides[1] = 0;
    rows.buffer = buffer;
    rows.offset = 52;
    assert_ok(gred_submit(session.client, &first, &tickets[0]));
    assert_ok(gred_submit(session.client, &second, &tickets[1]));
    gred_buffer_free(buffer);
    assert_ok(gred_wait(session.client, tickets[1], -1, NULL));
    assert_true(total == 3 * MIB);
    assert_int_equal(session_counter("your_buffers"), 0);
}

/* Inline, through one staging buffer, and through it in two pieces. */
TEST(buffers_are_written_and_read_at_any_size)
{
    static const uint64_t sizes[] = {0, 1, 65536, 65537, 32 * MIB + 5};
    const uint64_t most = sizes[COUNT(sizes) - 1];
    uint8_t *written = malloc(most), *read = malloc(most + 2);

    for (uint64_t i = 0; i < most; i++)
        written[i] = (uint8_t)(1 + i % 251);
    for (size_t i = 0; i < 2 * COUNT(sizes); i++) {
        uint64_t size = sizes[i / 2];
        gred_buffer *buffer;

        assert_ok(
            (i % 2 ? gred_shared_alloc : gred_resident_alloc)(session.client, size + 2, &buffer));
        assert_ok(gred_buffer_write(buffer, 1, written, size));
        assert_ok(gred_buffer_read(buffer, 0, read, size + 2));
        assert_true(read[0] == 0 && read[size + 1] == 0 && memcmp(read + 1, written, size) == 0);
        assert_fails(gred_buffer_read(buffer, 3, read, size), GRED_ERR_INVALID, "past the end");
        assert_fails(gred_buffer_write(buffer, UINT64_MAX, read, 2), GRED_ERR_INVALID, "past");
        gred_buffer_free(buffer);
    }
    free(written);
    free(read);
}

/* As in a mapped .safetensors file whose header has an odd length. */
TEST(own_memory_may_lie_at_any_address)
{
    _Alignas(4) char bytes[1 + 4 * sizeof(float)];
    float sum;
    gred_tensor x = vector(GRED_F32, 3, memcpy(bytes + 1, (float[]){1, 2, 3}, 3 * sizeof sum));
    gred_tensor out = scalar(GRED_F32, bytes + 1 + 3 * sizeof sum);
    gred_job job = gred_job_of(GRED_SUM, &x, &out);

    assert_ok(gred_run(session.client, &job, NULL));
    memcpy(&sum, out.data, sizeof sum);
    assert_true(sum == 6);
    out.data = (char *)out.data - 1;
    assert_fails(gred_run(session.client, &job, NULL), GRED_ERR_INVALID, "overlaps");
}

TEST(memory_that_a_job_cannot_use_is_refused)
{
    float sum;
    gred_tensor x = vector(GRED_F32, 8, NULL), out = scalar(GRED_F32, &sum);
    gred_job job = gred_job_of(GRED_SUM, &x, &out);
    gred_client *other;

    assert_fails(gred_run(session.client, &job, NULL), GRED_ERR_INVALID, "input has no memory");
    x.data = (char *)shared_floats(9) + 2;
    assert_fails(gred_run(session.client, &job, NULL), GRED_ERR_INVALID, "not aligned");
    x.data = shared_floats(7);
    assert_fails(gred_run(session.client, &job, NULL), GRED_ERR_INVALID, "4 bytes past the end");
    x.data = own_input;
    out.data = own_input + 7;
    assert_fails(gred_run(session.client, &job, NULL), GRED_ERR_INVALID, "overlaps the input");

    assert_ok(gred_connect(session.socket, &other));
    assert_ok(gred_resident_alloc(other, 32, &x.buffer));
    assert_fails(gred_run(session.client, &job, NULL), GRED_ERR_INVALID, "of another client");
    gred_disconnect(other);
}

static gred_status sum_own_bytes(int64_t count)
{
    static uint8_t zeros[24 * MIB];
    int64_t sum;
    gred_tensor x = vector(GRED_U8, count, zeros), out = scalar(GRED_I64, &sum);
    gred_job job = gred_job_of(GRED_SUM, &x, &out);

    return gred_run(session.client, &job, NULL);
}

TEST(staging_is_reused_and_bounded)
{
    for (int i = 0; i < 5; i++)
        assert_ok(sum_own_bytes(MIB - i));
    assert_int_equal(session_counter("your_buffers"), 1);
    for (int i = 2; i <= 24; i++)
        assert_ok(sum_own_bytes(i * MIB));
    assert_in_range(session_counter("your_buffers"), 1, 16);
    assert_in_range(session_counter("your_shared_bytes"), 24 * MIB, 256 * MIB);
}

TEST(spare_staging_gives_way_to_the_quota)
{
    gred_buffer *buffer;

    assert_ok(sum_own_bytes(2 * MIB));
    assert_ok(sum_own_bytes(3 * MIB));
    assert_fails(sum_own_bytes(5 * MIB), GRED_ERR_LIMIT, "shared-bytes-per-user");
    assert_fails(gred_shared_alloc(session.client, UINT64_MAX, &buffer), GRED_ERR_NO_MEMORY,
                 "bytes of shared memory");
    assert_null(buffer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SESSION_TEST(own_memory_gives_the_bits_of_shared_memory_and_keeps_its_gaps),
        SESSION_TEST(an_input_is_copied_at_submit_and_an_output_at_wait),
        SESSION_TEST(jobs_chain_through_a_resident_buffer_that_is_freed_early),
        SESSION_TEST(buffers_are_written_and_read_at_any_size),
        SESSION_TEST(own_memory_may_lie_at_any_address),
        SESSION_TEST(memory_that_a_job_cannot_use_is_refused),
        SESSION_TEST(staging_is_reused_and_bounded),
        SESSION_TEST_WITH(spare_staging_gives_way_to_the_quota, "shared-bytes-per-user=4M"),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
