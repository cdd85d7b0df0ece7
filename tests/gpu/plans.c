/*
 * The GPU's plans for the rows of the benchmark and of side_rows.c, on resident data.
 *
 *   gpu_plans BYTES            a line for each pass; 0 keeps the shapes as listed
 *   gpu_plans --sample BYTES   also runs each pass's first blocks on the simulator
 *
 * $GPU_TUNING is read like the setting gpu-tuning.
 */
#include <err.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sysexits.h>

#include "lib/util.h"
#include "sample.h"
#include "side_rows.h"

/* The daemon's default. */
#define SLICE_ELEMENTS (1 << 28)

static gred_status plan_row(const struct side_row *given, struct gred_plan *plan,
                            struct gpu_partitioner *partitioner, struct gred_error *error)
{
    const struct bench_row *row = &given->row;
    gred_tensor x = bench_input(row), side, out;
    gred_job job = gred_job_of(row->op, &x, NULL);
    struct gred_problem problem;

    for (job.axis_count = 0; row->axes[job.axis_count]; job.axis_count++)
        job.axes[job.axis_count] = row->axes[job.axis_count] - '0';
    if (gred_row_operators[gred_operator(job.op)->row].inputs == 2)
        gred_job_set_tensor(&job, GRED_Y, &x);
    side_row_attach(given, &side, &job);
    GRED_TRY(gred_default_output(&job, GRED_DTYPE_DEFAULT, true, &out, error));
    job.out = &out;
    GRED_TRY(gred_problem_make(&problem, &job, error));
    *partitioner = gpu_partitioner(&problem, SLICE_ELEMENTS, 0);
    return gred_plan_make(plan, &problem, &partitioner->base, error);
}

static void print_row(const struct side_row *given, bool samples)
{
    const struct bench_row *row = &given->row;
    struct gred_plan plan;
    struct gpu_partitioner partitioner;
    struct gred_error error;

    if (plan_row(given, &plan, &partitioner, &error))
        errx(EX_SOFTWARE, "%s: %s", row->name, error.message);
    for (const struct gred_pass *pass = plan.passes; pass < plan.passes + plan.count; pass++) {
        const struct gred_work *work = &pass->work;
        struct gpu_spec spec = gpu_spec_of(pass);
        struct gpu_entry entry;
        uint32_t blocks = gpu_entry_make(&entry, pass, &spec, gred_pass_slice(pass, 0));
        bool merges = pass->kind == GRED_PASS_MERGE;
        int64_t length = merges ? work->positions : bench_row_length(row);

        printf("%s\t%s\t%" PRId64 "\t%" PRId64 "\t%" PRId64 "\t%d\t%" PRIu32 "\t%" PRId64 "\t%s\n",
               row->name, partitioner.base.strategy_name(pass), work->rows, length,
               gred_pass_chunks(pass), work->size[GRED_X], blocks,
               samples && !merges ? sample_run(pass) : 0, gpu_defines_of(&spec).text);
    }
    gred_plan_free(&plan);
}

int main(int argc, char **argv)
{
    bool samples = argc > 1 && strcmp(argv[1], "--sample") == 0;
    const char *tuning = getenv("GPU_TUNING");
    struct gred_error error;

    if (argc < 2 + samples)
        errx(EX_USAGE, "usage: [GPU_TUNING=NAME=VALUE,...] gpu_plans [--sample] BYTES");
    if (tuning && gpu_tuning_parse(&gpu_tuning, tuning, &error))
        errx(EX_USAGE, "%s", error.message);

    int64_t bytes = strtoll(argv[1 + samples], NULL, 10);

    puts("row\tstrategy\trows\tlength\tchunks\tsize\tblocks\tsampled\tdefines");
    for (int i = 0; i < bench_row_count + side_row_count; i++) {
        struct side_row row = i < bench_row_count ? (struct side_row){.row = bench_rows[i]}
                                                  : side_rows[i - bench_row_count];

        if (bytes)
            bench_row_resize(&row.row, bytes);
        print_row(&row, samples);
    }
    return EX_OK;
}
