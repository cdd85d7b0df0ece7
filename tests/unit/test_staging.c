/* Weights that are staged for a GPU, however they broadcast, and wherever the slices are cut. */
#include "lib/locate.h"
#include "lib/util.h"
#include "server/devices/gpu/staging.h"
#include "unit.h"

#define RANK 4
#define LONGEST 40

static uint32_t weights[LONGEST * LONGEST * LONGEST * LONGEST];

/* Returns the bytes that the slice's weights take. */
static int64_t check_slice(const struct gred_pass *pass, struct gred_slice slice)
{
    struct piece piece = piece_of(pass, slice, GRED_Y);
    struct gpu_entry entry = {.work = pass->work};
    char *origin = (char *)weights + pass->operands[GRED_Y].offset;
    char *packed = calloc((size_t)piece.bytes, 1);

    assert_non_null(packed);
    piece_pack(&piece, origin, packed);
    piece_redirect(&piece, &entry, 0);
    for (int64_t row = piece.first_row; row < piece.first_row + piece.rows; row++) {
        int64_t row_from = gred_locate_row(&pass->work, row).offset[GRED_Y];
        int64_t row_at =
            (int64_t)entry.address[GRED_Y] + gred_locate_row(&entry.work, row).offset[GRED_Y];

        for (int64_t at = piece.first_column; at < piece.first_column + piece.columns; at++) {
            struct gred_place from = gred_locate_position(&pass->work, at);
            int64_t offset = row_at + gred_locate_position(&entry.work, at).offset[GRED_Y];

            if (from.run &&
                (offset < 0 || offset >= piece.bytes ||
                 memcmp(packed + offset, origin + row_from + from.offset[GRED_Y], 4) != 0))
                fail_msg("row %d, position %d has the wrong weight", (int)row, (int)at);
        }
    }
    free(packed);
    return piece.bytes;
}

static void check_job(const gred_job *job, int64_t slice_elements)
{
    struct gred_problem problem;
    struct gred_error error;
    struct gred_plan plan;

    assert_int_equal(gred_problem_make(&problem, job, &error), GRED_OK);

    struct gpu_partitioner partitioner = gpu_partitioner(&problem, slice_elements, 64 * GRED_MIB);
    bool repeats = gred_tensor_bytes(job->weights) < gred_tensor_bytes(job->x);

    assert_int_equal(gred_plan_make(&plan, &problem, &partitioner.base, &error), GRED_OK);
    for (const struct gred_pass *pass = plan.passes; pass < plan.passes + plan.count; pass++) {
        for (int64_t i = 0; pass->work.dtype[GRED_Y] && i < gred_pass_slices(pass); i++) {
            int64_t bytes = check_slice(pass, gred_pass_slice(pass, i));

            /* Padding can make a line nearly twice as long. */
            if (repeats && gred_pass_slices(pass) == 1 && !job->x->layout)
                assert_in_range(bytes, 1,
                                2 * gred_tensor_bytes(job->weights) + GPU_PIECE_ALIGNMENT);
        }
    }
    gred_plan_free(&plan);
}

TEST(every_element_finds_its_weight_and_none_is_repeated)
{
    for (size_t i = 0; i < COUNT(weights); i++)
        weights[i] = (uint32_t)i + 1;
    for (int trial = 0; trial < 400; trial++) {
        int64_t shape[RANK], own_shape[RANK];

        for (int axis = 0; axis < RANK; axis++) {
            shape[axis] = random_in(1, random_in(0, 1) ? LONGEST / 2 + axis % 2 * LONGEST / 2 : 5);
            own_shape[axis] = random_in(0, 1) ? shape[axis] : 1;
        }

        gred_tensor x = gred_dense(GRED_F32, RANK, shape, NULL), out;
        gred_tensor side = gred_dense(GRED_F32, RANK, own_shape, NULL);
        gred_job job = gred_job_of(GRED_SUM, &x, NULL);
        struct gred_error error;

        x.layout = random_in(0, 4) ? NULL : "aBcd8b";
        job.weights = &side;
        job.axis_count = 0;
        for (int axis = 0; axis < RANK; axis++)
            if (random_in(0, 2))
                job.axes[job.axis_count++] = axis;
        assert_int_equal(gred_default_output(&job, 0, false, &out, &error), GRED_OK);
        job.out = &out;
        check_job(&job, random_in(0, 1) ? random_in(1024, 20000) : GPU_MOST_SLICE_ELEMENTS);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_element_finds_its_weight_and_none_is_repeated)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
