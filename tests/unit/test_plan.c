/*
 * However a device cuts its passes, a plan does everything once. This walks random plans slice by
 * slice, as a kernel would, and counts who touches what instead of computing anything.
 */
#include "lib/locate.h"
#include "lib/plan.h"
#include "lib/util.h"
#include "unit.h"

#define ROUNDS 600

/* For each memory, by offset in bytes. A workspace is reused, so its counts are not checked. */
struct tally {
    int64_t bytes[GRED_MEMORIES];
    uint8_t *touches[GRED_MEMORIES];
};

static void partition_anyhow(__attribute__((unused)) const struct gred_partitioner *partitioner,
                             struct gred_pass *pass)
{
    pass->work.chunk = pass->row ? GRED_ROW_CHUNK << random_in(0, 1) : 1 << random_in(1, 9);
    if (pass->kind == GRED_PASS_PAIRS)
        pass->work.chunk = GRED_PAIR_BLOCK;
    if (pass->work.k)
        pass->work.chunk = gred_pow2_ceil(4 * pass->work.k) << random_in(0, 2);
    pass->slice_rows = random_in(1, 40);
    pass->slice_chunks = random_in(1, 5);
}

static void touch(struct tally *tally, const struct gred_pass *pass, int slot, int64_t offset)
{
    int memory = pass->operands[slot].memory;

    offset += pass->operands[slot].offset;
    assert_in_range(offset, 0, tally->bytes[memory] - pass->work.size[slot]);
    tally->touches[memory][offset]++;
}

static void walk_chunk(struct tally *tally, const struct gred_pass *pass, int64_t row,
                       int64_t chunk)
{
    const struct gred_work *work = &pass->work;
    struct gred_place start = gred_locate_row(work, row);
    int64_t end = gred_min((chunk + 1) * work->chunk, work->positions);
    int result = work->dtype[GRED_OUT] ? GRED_OUT : GRED_INDICES; /* argmax has only indices */
    enum gred_reach reach = gred_pass_reach(pass, GRED_OUT);

    if (reach == GRED_BY_CHUNK)
        touch(tally, pass, result, start.offset[result] + chunk * work->chunk_stride);
    for (int place = 0; reach == GRED_BY_RANK && place < work->k; place++)
        touch(tally, pass, GRED_OUT,
              start.offset[GRED_OUT] + gred_locate_on_k_axis(work, place).offset[GRED_OUT]);
    if (work->k && work->dtype[GRED_X] == GRED_STATE) {
        touch(tally, pass, GRED_X, start.offset[GRED_X] + (end - 1) * work->size[GRED_X]);
        return;
    }
    for (int64_t at = chunk * work->chunk; at < end && pass->kind != GRED_PASS_ZERO; at++) {
        struct gred_place place = gred_locate_position(work, at);

        /* An apply pass reads what a fold has read before. */
        if (place.left && pass->kind != GRED_PASS_APPLY)
            touch(tally, pass, GRED_X, start.offset[GRED_X] + place.offset[GRED_X]);
        if (place.left && gred_pass_maps_elements(pass))
            touch(tally, pass, GRED_OUT, start.offset[GRED_OUT] + place.offset[GRED_OUT]);
    }
}

static void walk_pass(struct tally *tally, const struct gred_pass *pass)
{
    int64_t chunks = gred_pass_chunks(pass), visits = 0;
    uint8_t *seen = calloc((size_t)pass->work.rows, (size_t)chunks);

    for (int64_t number = 0; number < gred_pass_slices(pass); number++) {
        struct gred_slice slice = gred_pass_slice(pass, number);

        assert_in_range(slice.rows, 1, pass->work.rows - slice.first_row);
        assert_in_range(slice.chunks, 1, chunks - slice.first_chunk);
        for (int64_t i = 0; i < slice.rows * slice.chunks; i++, visits++) {
            int64_t row = slice.first_row + i / slice.chunks;
            int64_t chunk = slice.first_chunk + i % slice.chunks;

            assert_int_equal(seen[row * chunks + chunk]++, 0);
            walk_chunk(tally, pass, row, chunk);
        }
    }
    assert_int_equal(visits, pass->work.rows * chunks);
    free(seen);
}

/* Each element once. What is left is padding: never read in an input, and written in an output. */
static void assert_covered(struct tally *tally, const struct gred_view *view, int role)
{
    enum { DATA = 255 };
    uint8_t *touches = tally->touches[role];

    for (int64_t element = 0; element < view->count; element++) {
        int64_t offset = 0, rest = element;

        for (int axis = 0; axis < view->rank; rest /= view->shape[axis++])
            offset += gred_view_offset(view, axis, rest % view->shape[axis]);
        assert_int_equal(touches[offset], 1);
        touches[offset] = DATA;
    }
    for (int64_t offset = 0; offset < view->high; offset += view->item)
        if (touches[offset] != DATA)
            assert_int_equal(touches[offset] != 0, role == GRED_OUT);
}

static gred_job random_job(gred_tensor *x, gred_tensor *out)
{
    static const char *const layouts[] = {"abc",   "cba",     "bac",       "aBc4b",
                                          "Cab8c", "ABc2a4b", "aBC2b4c2b", "Acb16a"};
    static const gred_op ops[] = {GRED_SUM,     GRED_ARGMAX, GRED_LOGSUMEXP, GRED_VAR,
                                  GRED_SOFTMAX, GRED_STATS,  GRED_TOPK,      GRED_COSINE};
    int64_t shape[] = {random_in(1, 9), random_in(1, 9), random_in(1, 9)};
    gred_job job = gred_job_of(ops[random_in(0, COUNT(ops) - 1)], x, NULL);
    struct gred_error error;

    shape[random_in(0, 2)] *= random_in(0, 3) ? 1 : random_in(1, 200);
    *x = gred_dense(GRED_F16, 3, shape, NULL);
    x->layout = layouts[random_in(0, COUNT(layouts) - 1)];
    job.axis_count = 0;
    for (int axis = 0; axis < 3; axis++)
        if (random_in(0, 2))
            job.axes[job.axis_count++] = axis;
    if (job.op == GRED_TOPK)
        job.k = job.axis_count ? (int32_t)random_in(1, gred_min(shape[job.axes[0]], 20)) : 1;
    if (job.op == GRED_COSINE) {
        x->layout = layouts[random_in(0, 2)]; /* those without blocks */
        job.y = x;
        job.axis_count = 1;
    }
    assert_int_equal(gred_default_output(&job, GRED_DTYPE_DEFAULT, true, out, &error), GRED_OK);
    out->layout = layouts[random_in(0, COUNT(layouts) - 1)];
    job.out = out;
    return job;
}

TEST(slices_cover_each_row_chunk_and_element_once)
{
    const struct gred_partitioner partitioner = {.partition = partition_anyhow};
    unsigned kinds = 0;

    for (int round = 0; round < ROUNDS; round++) {
        gred_tensor x, out;
        gred_job job = random_job(&x, &out);
        struct gred_problem problem;
        struct gred_plan plan = {0};
        struct gred_error error;
        struct tally tally;

        if (gred_problem_make(&problem, &job, &error) ||
            gred_plan_make(&plan, &problem, &partitioner, &error))
            fail_msg("%s to %s: %s", x.layout, out.layout, error.message);
        for (int m = 0; m < GRED_MEMORIES; m++) {
            tally.bytes[m] = m < GRED_SLOTS        ? problem.views[m].high
                             : m == GRED_WORKSPACE ? plan.workspace_bytes
                                                   : 0;
            tally.touches[m] = calloc(1, (size_t)tally.bytes[m] + 1);
        }
        for (int i = 0; i < plan.count; i++) {
            walk_pass(&tally, &plan.passes[i]);
            kinds |= 1u << plan.passes[i].kind;
        }
        assert_covered(&tally, &problem.views[GRED_X], GRED_X);
        assert_covered(&tally, &problem.views[GRED_OUT], GRED_OUT);
        for (int m = 0; m < GRED_MEMORIES; m++)
            free(tally.touches[m]);
        gred_plan_free(&plan);
    }
    assert_int_equal(kinds, (2u << GRED_PASS_ZERO) - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slices_cover_each_row_chunk_and_element_once),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
