/* Every GPU geometry that any shape selects must be one that the kernel and the hardware accept. */
#include "kernels/gpu/order.h"
#include "kernels/gpu/search.h"
#include "kernels/gpu/strategy.h"
#include "lib/util.h"
#include "unit.h"

/* What CUDA allows without opting in; AMD allows 64 KiB. The simulator does not check it. */
#define SHARED_BYTES (48 * 1024)

static bool is_power_of_two(int n)
{
    return n > 0 && (n & (n - 1)) == 0;
}

/* As fold_warps() and merge_earlier_tiles() in tree.hpp declare it, for each of their calls. */
static int shared_bytes(const struct gpu_spec *spec)
{
    const struct gred_row_info *row = &gred_row_operators[spec->row];
    int fields =
        spec->row ? !!(row->traits & GRED_EXP_TERMS) + gred_folds[row->term_fold].fields : 0;

    if (gred_folds[spec->fold].traits & GRED_SUMS_SECOND_TERM && spec->row)
        fields++; /* the gaps */
    if (!spec->row || spec->threads_per_row * spec->steps * spec->run > GRED_ROW_CHUNK)
        fields += gred_folds[spec->fold].fields;

    int posted =
        spec->threads_per_row * spec->columns > 32 ? fields * spec->block / 32 * spec->columns : 0;
    int waiting = spec->tiles > 1 && spec->kind != GRED_PASS_NORMALIZE
                      ? 3 * gred_folds[spec->fold].fields * spec->block / spec->threads_per_row
                      : 0;

    return spec->width * (posted + waiting) * spec->word;
}

/* A list must hold k, and each pass must leave fewer candidates than it found. */
static void check_shortlists(const struct gred_pass *pass, const struct gpu_spec *spec)
{
    int per_list = GPU_LIST_PER_THREAD * (int)(sizeof(struct gred_candidate) + sizeof(int32_t));

    assert_in_range(pass->work.k, 1, GPU_LIST_PER_THREAD * spec->threads_per_row);
    assert_in_range(pass->work.chunk, 4 * pass->work.k, INT32_MAX);
    assert_in_range(spec->block * (per_list + (int)sizeof(struct gred_candidate)), 0, SHARED_BYTES);
}

static void check_tile(const struct gred_pass *pass, const struct gpu_spec *spec)
{
    assert_in_range(spec->steps * spec->run * spec->width, spec->packet, 64);
    assert_in_range(shared_bytes(spec), 0, SHARED_BYTES);
    /* Eight are left only where two inputs of eight tiles would not fit the least piece.
     * The kernels for pairs never take several tiles. */
    if (pass->kind == GRED_PASS_MERGE && !pass->pairs)
        assert_in_range(pass->work.positions, 8, INT64_MAX);
    if (pass->row && gred_pass_chunks(pass) > 1)
        assert_int_equal(pass->work.chunk, GRED_ROW_CHUNK);
}

/* Each rank needs a thread, and all counts must fit the block's counters. */
static void check_order(const struct gred_pass *pass, const struct gpu_spec *spec)
{
    const int64_t *own = pass->work.own;

    if (pass->kind == GRED_PASS_TALLY) {
        assert_in_range(own[GPU_TALLY_COPIES], pass->work.phase == GPU_TALLY_STORE, 32);
        if (pass->work.phase != GPU_TALLY_CLEAR)
            assert_in_range(own[GPU_TALLY_COPIES] * pass->work.k * gpu_block_rows(spec), 0,
                            GPU_COUNTERS);
    } else if (pass->work.phase == GPU_ORDER_SORT) {
        assert_in_range(own[GPU_MOST_SORTED], pass->work.positions,
                        spec->threads_per_row * spec->steps);
        assert_in_range(spec->block * (spec->steps * spec->word + 4), 0, SHARED_BYTES);
    } else {
        assert_int_equal(spec->block, spec->columns * spec->threads_per_row);
        assert_in_range(own[GPU_TARGETS], 2, spec->threads_per_row);
        assert_in_range(spec->columns * own[GPU_TARGETS] << own[GPU_RADIX_BITS], 0, GPU_COUNTERS);
    }
}

/* The threads of a row must follow every chain of its chunk, which must fit the least piece. */
static void check_pairs(const struct gred_pass *pass, const struct gpu_spec *spec)
{
    int64_t positions = gred_min(pass->work.positions, pass->work.chunk);

    assert_int_equal(pass->work.chunk % GRED_PAIR_BLOCK, 0);
    assert_in_range(positions, 0, gpu_tile_positions(spec));
    assert_in_range(shared_bytes(spec), 0, SHARED_BYTES);
    assert_in_range(spec->width * gred_pass_bytes(pass, 1, positions), 1, GRED_MIB - 4 * GRED_KIB);
}

/* A shortlist must have room for the finds of a tile, and a block must be able to sort it. */
static void check_search(const struct gred_pass *pass)
{
    assert_in_range(pass->work.own[GPU_SEARCH_FINDS], GPU_SEARCH_TILE,
                    GPU_SEARCH_SORTED - pass->work.k);
    assert_in_range(pass->work.chunk, 1, INT32_MAX - GPU_SEARCH_TILE);
    assert_in_range(pass->slice_chunks, 1, gred_pass_chunks(pass));
    assert_int_equal(pass->slice_rows, pass->work.rows);
}

static void check_pass(const struct gred_pass *pass)
{
    struct gpu_spec spec = gpu_spec_of(pass);
    int numbers[] = {spec.block, spec.columns, spec.width, spec.threads_per_row,
                     spec.run,   spec.steps,   spec.packet};

    for (size_t i = 0; i < COUNT(numbers); i++)
        assert_true(is_power_of_two(numbers[i]));
    assert_in_range(spec.block, spec.columns * spec.threads_per_row, 1024);
    if (pass->kind == GRED_PASS_ORDER || pass->kind == GRED_PASS_TALLY)
        check_order(pass, &spec);
    else if (pass->kind == GRED_PASS_PAIRS)
        check_pairs(pass, &spec);
    else if (pass->kind == GRED_PASS_SEARCH)
        check_search(pass);
    else
        (pass->kind == GRED_PASS_SELECT ? check_shortlists : check_tile)(pass, &spec);
    assert_true(spec.width > 1 ? spec.packet == spec.width : spec.run % spec.packet == 0);
    assert_int_equal(pass->work.dims[0].extent % spec.width, 0);
    assert_true(pass->is_outer ? pass->slice_rows % spec.width == 0 : spec.width == 1);

    struct gpu_entry entry;
    uint64_t blocks = gpu_entry_make(&entry, pass, &spec, gred_pass_slice(pass, 0));

    assert_in_range(blocks * (uint64_t)spec.block, 1, UINT32_MAX);
}

/* Returns the bytes of the workspace. */
static int64_t check_plan(gred_job job)
{
    gred_tensor out;
    struct gred_problem problem;
    struct gred_plan plan;
    struct gred_error error;

    assert_int_equal(gred_default_output(&job, 0, false, &out, &error), GRED_OK);
    job.out = &out;
    assert_int_equal(gred_problem_make(&problem, &job, &error), GRED_OK);

    /* The largest slices that the settings allow. */
    struct gpu_partitioner partitioner = gpu_partitioner(&problem, GPU_MOST_SLICE_ELEMENTS, 0);

    assert_int_equal(gred_plan_make(&plan, &problem, &partitioner.base, &error), GRED_OK);
    for (int i = 0; i < plan.count; i++)
        check_pass(&plan.passes[i]);

    int64_t bytes = plan.workspace_bytes;

    gred_plan_free(&plan);
    return bytes;
}

static void check_job(gred_job job, gred_dtype dtype, const int64_t shape[3])
{
    gred_tensor x = gred_dense(dtype, 3, shape, NULL);
    gred_tensor targets = gred_dense(GRED_I64, 2, (int64_t[]){shape[0], shape[2]}, NULL);
    gred_tensor temperatures = gred_dense(GRED_F32, 2, targets.shape, NULL);
    gred_tensor mask = gred_dense(GRED_BOOL, 3, shape, NULL);
    gred_tensor weights = gred_dense((gred_dtype)random_in(GRED_F16, GRED_F64), 3, shape, NULL);
    int64_t count = random_in(2, job.op == GRED_QUANTILE ? 64 : 2 << random_in(0, 15));
    gred_tensor levels = gred_dense(GRED_F64, 1, &count, NULL);
    gred_tensor y = gred_dense((gred_dtype)random_in(GRED_F16, GRED_F8E5M2), 3, shape, NULL);

    job.x = &x;
    job.y = gred_operator(job.op)->pairs ? &y : NULL;
    if (gred_row_operators[gred_operator(job.op)->row].inputs == 2)
        gred_job_set_tensor(&job, GRED_Y, &x);
    job.targets = job.op == GRED_LOGPROB ? &targets : NULL;
    job.q = job.op == GRED_QUANTILE ? &levels : NULL;
    job.edges = job.op == GRED_HISTOGRAM ? &levels : NULL;
    if (gred_row_operators[gred_operator(job.op)->row].inputs == 2 ||
        !(gred_operator(job.op)->info.option_groups & GRED_TAKES_NAN))
        job.nan = GRED_NAN_PROPAGATE;
    if (job.op == GRED_TOPK) {
        job.k = (int32_t)gred_min(random_in(1, 1 << random_in(0, 10)), shape[1]);
        job.scores = (gred_scores)random_in(GRED_VALUES, GRED_LOG_PROBABILITIES);
    }
    if (!job.dy && random_in(0, 1))
        job.where = &mask;
    if (gred_operator(job.op)->info.option_groups & GRED_TAKES_WEIGHTS && random_in(0, 1))
        job.weights = &weights;
    if (gred_operator_of(&job)->info.option_groups & GRED_TAKES_TEMPERATURE && random_in(0, 1))
        job.temperatures = &temperatures;
    (void)check_plan(job);
}

TEST(every_geometry_is_possible)
{
    static const int64_t side_by_side[] = {1, 2, 3, 8, 17, 32, 33, 36, 4096};

    for (gred_op op = GRED_SUM; gred_operator(op); op++) {
        for (gred_dtype dtype = GRED_F16; dtype < GRED_STATE && op != GRED_SEARCH; dtype++) {
            for (int shape = 0; shape < 18 * (int)COUNT(side_by_side); shape++) {
                int64_t length = (INT64_C(1) << shape % 18) + random_in(0, 1);
                int64_t inner = side_by_side[shape / 18];
                int64_t outer = random_in(0, 1) ? 17 : GRED_MAX_ELEMENTS / length / inner;
                gred_job job = gred_job_along(op, NULL, 1, NULL);

                /* The output has a limit too. */
                if (op == GRED_QUANTILE || op == GRED_HISTOGRAM)
                    outer = gred_min(outer, GRED_MAX_ELEMENTS / GRED_MAX_BINS / inner);

                job.nan = (gred_nan)random_in(GRED_NAN_PROPAGATE, GRED_NAN_OMIT);
                job.accumulate = random_in(0, 1) ? GRED_F64 : GRED_DTYPE_DEFAULT;
                check_job(job, dtype, (int64_t[]){outer, length, inner});
            }
        }
    }
}

static int64_t check_search_job(int64_t rows, int64_t depth, int64_t count, int32_t k)
{
    gred_tensor table = gred_dense(GRED_F32, 2, (int64_t[]){rows, depth}, NULL);
    gred_tensor queries = gred_dense(GRED_F32, 2, (int64_t[]){count, depth}, NULL);
    gred_job job = gred_job_of(GRED_SEARCH, &table, NULL);

    job.queries = &queries;
    job.k = k;
    return check_plan(job);
}

static int64_t random_size(int most_bits)
{
    return random_in(1, INT64_C(1) << random_in(0, most_bits));
}

TEST(every_search_is_possible)
{
    for (int i = 0; i < 3000; i++)
        (void)check_search_job(random_size(20) - 1, random_size(20), random_size(18),
                               (int32_t)random_size(10));
    (void)check_search_job(GRED_MAX_ELEMENTS, 1, 1, GRED_MAX_K);
}

/* Slices are made equal, which moves their number of chunks by a few. */
TEST(the_workspace_of_a_search_does_not_grow_with_a_large_table)
{
    for (int i = 0; i < 300; i++) {
        int64_t depth = random_size(10), count = random_size(8);
        int32_t k = (int32_t)random_size(10);
        int64_t usual = check_search_job(1 << 22, depth, count, k);

        assert_in_range(check_search_job(1 << 30, depth, count, k), 1, usual * 5 / 4);
        assert_in_range(usual, 1, 300 * GRED_MIB);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_geometry_is_possible), cmocka_unit_test(every_search_is_possible),
        cmocka_unit_test(the_workspace_of_a_search_does_not_grow_with_a_large_table)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
