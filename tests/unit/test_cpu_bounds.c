/*
 * The CPU kernels load whole vectors, and a client's tensor may end where its mapping does. Here
 * each job runs against a forbidden page after its tensors, and then against one before them.
 */
#include <sys/mman.h>

#include "kernels/cpu/cpu.h"
#include "lib/util.h"
#include "unit.h"

#define ROOM (2 << 20)
#define FENCE (64 << 10)

static char *inputs, *outputs[2], *scratch;

static char *map_fenced(size_t bytes)
{
    char *all = mmap(NULL, bytes + 2 * FENCE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    assert_true(all != MAP_FAILED);
    assert_int_equal(mprotect(all + FENCE, bytes, PROT_READ | PROT_WRITE), 0);
    return all + FENCE;
}

static void run_plan(const struct cpu_variant *variant, const struct gred_plan *plan, char *x,
                     char *out)
{
    static char workspace[ROOM];
    char *memory[GRED_MEMORIES] = {
        [GRED_X] = x, [GRED_Y] = x, [GRED_OUT] = out, [GRED_WORKSPACE] = workspace};

    assert_in_range(plan->workspace_bytes, 0, sizeof workspace);
    for (const struct gred_pass *pass = plan->passes; pass < plan->passes + plan->count; pass++)
        for (int64_t slice = 0; slice < gred_pass_slices(pass); slice++)
            cpu_run_slice(variant, pass, gred_pass_slice(pass, slice), memory, scratch, NULL);
}

static void run_at_both_ends(gred_op op, gred_dtype dtype, int64_t lines, int64_t length, int axis)
{
    gred_tensor x = gred_dense(dtype, 2, (int64_t[]){lines, length}, NULL), out;
    gred_job job = gred_job_of(op, &x, &out);
    struct cpu_partitioner partitioner = cpu_partitioner(1, 1 << 20);
    struct gred_problem problem;
    struct gred_error error;
    struct gred_plan plan;

    job.axes[0] = axis;
    job.axis_count = 1;
    job.dy = op == GRED_SOFTMAX_BACKWARD ? &x : NULL;
    assert_int_equal(gred_default_output(&job, GRED_DTYPE_DEFAULT, true, &out, &error), GRED_OK);
    assert_int_equal(gred_problem_make(&problem, &job, &error), GRED_OK);
    assert_int_equal(gred_plan_make(&plan, &problem, &partitioner.base, &error), GRED_OK);

    int64_t out_bytes = gred_tensor_bytes(&out);
    char *last_x = inputs + ROOM - gred_tensor_bytes(&x), *last_out = outputs[1] + ROOM - out_bytes;

    for (int number = 0; cpu_variant_at(number); number++) {
        run_plan(cpu_variant_at(number), &plan, inputs, outputs[0]);
        run_plan(cpu_variant_at(number), &plan, last_x, last_out);
        assert_memory_equal(outputs[0], last_out, (size_t)out_bytes);
    }
    gred_plan_free(&plan);
}

static void nothing_outside_a_tensor_is_touched(__attribute__((unused)) void **state)
{
    static const gred_op ops[] = {GRED_SUM,     GRED_ARGMAX,      GRED_VAR,
                                  GRED_SOFTMAX, GRED_LOG_SOFTMAX, GRED_SOFTMAX_BACKWARD};
    static const int64_t line_counts[] = {1, 3, 8, 33, 64};
    static const int64_t large[][2] = {{32768, 2}, {22016, 3}, {14336, 5}, {4096, 19},
                                       {520, 131}, {33, 2077}, {17, 4111}};

    inputs = map_fenced(ROOM);
    outputs[0] = map_fenced(ROOM);
    outputs[1] = map_fenced(ROOM);
    scratch = map_fenced(CPU_SCRATCH_BYTES);
    memset(inputs, 0x3c, ROOM); /* an ordinary number in each type, wherever a tensor begins */
    for (size_t op = 0; op < GRED_COUNT(ops); op++) {
        for (gred_dtype dtype = GRED_F16; dtype <= GRED_F64; dtype++) {
            for (int axis = 0; axis < 2; axis++) {
                for (size_t i = 0; i < GRED_COUNT(line_counts); i++)
                    for (int64_t length = 1; length <= 35; length++)
                        run_at_both_ends(ops[op], dtype, line_counts[i], length, axis);
                for (size_t i = 0; i < GRED_COUNT(large); i++)
                    run_at_both_ends(ops[op], dtype, large[i][0], large[i][1], axis);
            }
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(nothing_outside_a_tensor_is_touched)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
