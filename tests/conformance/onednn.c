/*
 * Gives the same memory to oneDNN and to a daemon, and compares what they leave, padding included.
 * oneDNN's own reorder lays the data out, so this also tests our reading of its tags.
 */
#include <math.h>
#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_debug.h>

#include "basics.h"
#include "gpureduce.h"

struct layout {
    dnnl_format_tag_t theirs;
    const char *ours;
};

#define TAG(name)          \
    {                      \
        dnnl_##name, #name \
    }

/* clang-format off */
static const struct reduction_problem {
    int64_t rank;
    dnnl_dims_t from, to;
    struct layout input, output;
    bool bytes; /* the input is u8 */
} reduction_problems[] = {
    {2, {37, 300},        {37, 1},        TAG(ab),      .output = TAG(ab)},
    {2, {300, 37},        {1, 37},        TAG(ab),      .output = TAG(ab)},
    {3, {5, 6, 7},        {1, 1, 1},      TAG(abc),     .output = TAG(abc)},
    {4, {3, 19, 5, 7},    {1, 19, 1, 7},  TAG(nhwc),    .output = TAG(nchw)},
    {4, {3, 19, 5, 7},    {3, 19, 1, 1},  TAG(nChw16c), .output = TAG(nChw16c)},
    {4, {3, 19, 5, 7},    {3, 1, 5, 7},   TAG(nChw16c), .output = TAG(nchw)},
    {4, {3, 19, 5, 7},    {1, 19, 5, 1},  TAG(nchw),    .output = TAG(nChw8c)},
    {4, {3, 19, 5, 7},    {3, 19, 1, 7},  TAG(nChw8c),  .output = TAG(nChw16c)},
    {4, {21, 19, 3, 3},   {21, 1, 1, 1},  TAG(OIhw16i16o),  .output = TAG(OIhw16i16o)},
    {4, {21, 19, 3, 3},   {1, 19, 3, 3},  TAG(OIhw4i16o4i), .output = TAG(OIhw4i16o4i)},
    {5, {2, 21, 19, 3, 3}, {2, 21, 1, 3, 1}, TAG(gOIhw8i8o), .output = TAG(goihw)},
    /* From oneDNN's own lists. */
    {4, {1, 12, 368, 480},  {1, 1, 368, 480}, {dnnl_aBcd16b, "aBx16b"},  .output = {dnnl_aBcd16b, "aBx16b"}},
    {5, {1, 72, 4, 28, 28}, {1, 72, 4, 1, 1}, {dnnl_aBcde16b, "aBx16b"}, .output = {dnnl_aBcde16b, "aBx16b"}},
    {4, {32, 1001, 13, 13}, {32, 1001, 1, 1}, {dnnl_ABcd32a16b, "ABx32a16b"}, .output = {dnnl_ABcd32a16b, "ABx32a16b"}},
    {4, {64, 2048, 7, 7},   {64, 2048, 1, 1}, {dnnl_ABcd32a32b, "ABx32a32b"}, {dnnl_ABcd32a32b, "ABx32a32b"}, true},
};

static const struct reduction {
    dnnl_alg_kind_t theirs;
    gred_op ours;
    gred_eps_mode eps_mode;
    bool no_root;
} reductions[] = {
    {dnnl_reduction_max,  .ours = GRED_MAX},
    {dnnl_reduction_min,  .ours = GRED_MIN},
    {dnnl_reduction_sum,  .ours = GRED_SUM},
    {dnnl_reduction_mean, .ours = GRED_MEAN},
    {dnnl_reduction_mul,  .ours = GRED_PROD},
    {dnnl_reduction_norm_lp_max,         GRED_NORM, GRED_EPS_MAX, false},
    {dnnl_reduction_norm_lp_sum,         GRED_NORM, GRED_EPS_ADD, false},
    {dnnl_reduction_norm_lp_power_p_max, GRED_NORM, GRED_EPS_MAX, true},
    {dnnl_reduction_norm_lp_power_p_sum, GRED_NORM, GRED_EPS_ADD, true},
};

static const struct softmax_problem {
    int64_t rank;
    dnnl_dims_t shape;
    int axis;
    struct layout layout;
} softmax_problems[] = {
    {2, {37, 1001},     1, TAG(nc)},
    {2, {1001, 37},     0, TAG(nc)},
    {2, {2, 9000},      1, TAG(ab)},
    {4, {3, 19, 5, 7},  1, TAG(nchw)},
    {4, {3, 19, 5, 7},  1, TAG(nhwc)},
    {4, {3, 19, 5, 7},  1, TAG(nChw16c)},
    {4, {3, 19, 5, 7},  1, TAG(nChw8c)},
    {4, {3, 19, 5, 7},  3, TAG(nChw16c)},
    {4, {35, 19, 2, 3}, 0, TAG(NChw32n16c)},
    {5, {2, 72, 3, 4, 5}, 1, TAG(nCdhw16c)},
};
/* clang-format on */

struct session {
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    gred_client *client;
    struct random random;
    int passed, failed;
};

static void demand(dnnl_status_t status, const char *call)
{
    if (status != dnnl_success) {
        fprintf(stderr, "%s: %s\n", call, dnnl_status2str(status));
        exit(EX_SOFTWARE);
    }
}

#define DNNL(call) demand(dnnl_##call, #call)

/* ---- Tensors that both libraries can read ---- */

struct twin {
    dnnl_memory_desc_t description;
    dnnl_memory_t memory;
    gred_tensor tensor; /* the same data, but with NaN in the padding */
    void *theirs;
    unsigned char *is_data; /* for each element in memory */
    int64_t span;
};

static void execute(struct session *session, dnnl_primitive_desc_t description, int count,
                    const dnnl_exec_arg_t *arguments)
{
    dnnl_primitive_t primitive;

    DNNL(primitive_create(&primitive, description));
    DNNL(primitive_execute(primitive, session->stream, count, arguments));
    DNNL(stream_wait(session->stream));
    DNNL(primitive_destroy(primitive));
    DNNL(primitive_desc_destroy(description));
}

/* Has oneDNN put row-major floats into `memory`, with zeros in the padding. */
static void lay_out(struct session *session, float *values, const dnnl_memory_desc_t *description,
                    void *memory)
{
    dnnl_exec_arg_t arguments[] = {{.arg = DNNL_ARG_FROM}, {.arg = DNNL_ARG_TO}};
    dnnl_primitive_desc_t reorder;
    dnnl_memory_desc_t plain;

    DNNL(
        memory_desc_init_by_strides(&plain, description->ndims, description->dims, dnnl_f32, NULL));
    DNNL(memory_create(&arguments[0].memory, &plain, session->engine, values));
    DNNL(memory_create(&arguments[1].memory, description, session->engine, memory));
    DNNL(reorder_primitive_desc_create(&reorder, &plain, session->engine, description,
                                       session->engine, NULL));
    execute(session, reorder, COUNT(arguments), arguments);
    DNNL(memory_destroy(arguments[0].memory));
    DNNL(memory_destroy(arguments[1].memory));
}

static void copy_to_ours(struct twin *twin)
{
    size_t item = gred_dtype_size(twin->tensor.dtype);

    memcpy(twin->tensor.data, twin->theirs, twin->span * item);
    for (int64_t i = 0; i < twin->span; i++)
        if (!twin->is_data[i])
            memset((char *)twin->tensor.data + i * item, 0xff, item);
}

/* Without `draw` it is an output, which holds NaN throughout. */
static struct twin twin_make(struct session *session, int rank, const dnnl_dims_t shape,
                             struct layout layout, bool bytes, float (*draw)(struct random *))
{
    struct twin twin = {.tensor = gred_dense(bytes ? GRED_U8 : GRED_F32, rank, shape, NULL)};
    int64_t count = twin.tensor.strides[0] * shape[0];
    float *values = allocate(count * (int64_t)sizeof *values);
    dnnl_memory_desc_t mask;

    DNNL(memory_desc_init_by_tag(&mask, rank, shape, dnnl_u8, layout.theirs));
    DNNL(memory_desc_init_by_tag(&twin.description, rank, shape, bytes ? dnnl_u8 : dnnl_f32,
                                 layout.theirs));

    int64_t size = (int64_t)dnnl_memory_desc_get_size(&twin.description);

    twin.span = (int64_t)dnnl_memory_desc_get_size(&mask);
    twin.is_data = allocate(twin.span);
    twin.theirs = memset(allocate(size), 0xff, size);
    twin.tensor.data = memset(allocate(size), 0xff, size);
    twin.tensor.layout = layout.ours;
    if (gred_tensor_bytes(&twin.tensor) != size) {
        fprintf(stderr, "the libraries disagree on the size of a tensor in %s\n", layout.ours);
        exit(EXIT_FAILURE);
    }
    DNNL(memory_create(&twin.memory, &twin.description, session->engine, twin.theirs));

    for (int64_t i = 0; i < count; i++)
        values[i] = 1;
    lay_out(session, values, &mask, twin.is_data);
    if (draw) {
        for (int64_t i = 0; i < count; i++)
            values[i] = draw(&session->random);
        lay_out(session, values, &twin.description, twin.theirs);
        copy_to_ours(&twin);
    }
    free(values);
    return twin;
}

static void twin_free(struct twin *twin)
{
    DNNL(memory_destroy(twin->memory));
    free(twin->tensor.data);
    free(twin->theirs);
    free(twin->is_data);
}

/* Runs our job, once oneDNN has run its own. Padding must have the same bits. */
static void compare(struct session *session, const gred_job *job, const struct twin *out,
                    double absolute, const char *name)
{
    const float *ours = out->tensor.data, *theirs = out->theirs;
    char fault[600] = "";

    if (gred_run(session->client, job, NULL))
        snprintf(fault, sizeof fault, "%s", gred_last_error(session->client));
    for (int64_t i = 0; i < out->span && !fault[0]; i++) {
        bool agrees = out->is_data[i]
                          ? fabsf(ours[i] - theirs[i]) <= 1e-5 * fabsf(theirs[i]) + absolute
                          : memcmp(ours + i, theirs + i, sizeof *ours) == 0;

        if (!agrees)
            snprintf(fault, sizeof fault, "%s %lld is %.9g, but oneDNN's is %.9g",
                     out->is_data[i] ? "element" : "padding", (long long)i, ours[i], theirs[i]);
    }
    if (fault[0])
        printf("FAILED %s of %s into %s, first extent %lld: %s\n", name, job->x->layout,
               job->out->layout, (long long)job->x->shape[0], fault);
    session->failed += fault[0] != 0;
    session->passed += fault[0] == 0;
}

/* ---- Reductions ---- */

/* oneDNN adds one value at a time in f32. These keep its sums exact and its products in range. */
static float draw_factor(struct random *random)
{
    static const float factors[] = {1, -1, 2, -2, 0.5f, -0.5f, 1.25f, -0.75f};

    return PICK(random, factors);
}

static float draw_sixteenths(struct random *random)
{
    return rintf((float)random_bell(random) * 16) / 16;
}

static float draw_byte(struct random *random)
{
    return (float)random_below(random, 256);
}

static void try_reduction(struct session *session, const struct reduction_problem *problem,
                          const struct reduction *reduction, const struct twin *x, float p)
{
    struct twin out = twin_make(session, problem->rank, problem->to, problem->output, false, NULL);
    dnnl_exec_arg_t arguments[] = {{DNNL_ARG_SRC, x->memory}, {DNNL_ARG_DST, out.memory}};
    gred_job job = gred_job_of(reduction->ours, &x->tensor, &out.tensor);
    dnnl_reduction_desc_t description;
    dnnl_primitive_desc_t primitive;

    job.axis_count = GRED_AXES_INFER;
    if (job.op == GRED_NORM) {
        /* Near the typical sum, so that either side of the maximum wins at times. */
        job.eps = (float)((double)x->span / (double)out.span);
        job.p = p;
        job.eps_mode = reduction->eps_mode;
        job.no_root = reduction->no_root;
    }
    DNNL(reduction_desc_init(&description, reduction->theirs, &x->description, &out.description, p,
                             (float)job.eps));
    DNNL(primitive_desc_create(&primitive, &description, NULL, session->engine, NULL));
    execute(session, primitive, COUNT(arguments), arguments);
    compare(session, &job, &out, 0, dnnl_alg_kind2str(reduction->theirs));
    twin_free(&out);
}

static void try_reductions(struct session *session, const struct reduction_problem *problem)
{
    struct twin x = twin_make(session, problem->rank, problem->from, problem->input, problem->bytes,
                              problem->bytes ? draw_byte : draw_sixteenths);
    struct twin factors =
        twin_make(session, problem->rank, problem->from, problem->input, false, draw_factor);

    for (int i = 0; i < COUNT(reductions); i++) {
        const struct reduction *reduction = &reductions[i];
        bool is_norm = reduction->ours == GRED_NORM, large = x.span > 100000;

        /* oneDNN has no norms of integers, and multiplies them in 32 bits. */
        bool on_factors = reduction->ours == GRED_PROD || (is_norm && problem->bytes);

        for (int p = 1; p <= 3; p++)
            if (p == 2 || (is_norm && !large))
                try_reduction(session, problem, reduction, on_factors ? &factors : &x, (float)p);
    }
    twin_free(&factors);
    twin_free(&x);
}

/* ---- Softmax ---- */

static float draw_logit(struct random *random)
{
    return (float)random_bell(random) * 3;
}

static void try_softmax(struct session *session, const struct softmax_problem *problem, bool log)
{
    enum { X, Y, DY, DX, TENSORS };
    dnnl_alg_kind_t algorithm = log ? dnnl_softmax_log : dnnl_softmax_accurate;
    float (*const draws[TENSORS])(struct random *) = {[X] = draw_logit, [DY] = draw_sixteenths};
    dnnl_primitive_desc_t forward, backward;
    dnnl_softmax_v2_desc_t description;
    struct twin twins[TENSORS];

    for (int i = 0; i < TENSORS; i++)
        twins[i] =
            twin_make(session, problem->rank, problem->shape, problem->layout, false, draws[i]);

    const dnnl_memory_desc_t *memory = &twins[X].description;
    dnnl_exec_arg_t there[] = {{DNNL_ARG_SRC, twins[X].memory}, {DNNL_ARG_DST, twins[Y].memory}};
    dnnl_exec_arg_t back[] = {{DNNL_ARG_DST, twins[Y].memory},
                              {DNNL_ARG_DIFF_DST, twins[DY].memory},
                              {DNNL_ARG_DIFF_SRC, twins[DX].memory}};

    DNNL(softmax_v2_forward_desc_init(&description, dnnl_forward_training, algorithm, memory,
                                      memory, problem->axis));
    DNNL(primitive_desc_create(&forward, &description, NULL, session->engine, NULL));
    DNNL(softmax_v2_backward_desc_init(&description, algorithm, memory, memory, memory,
                                       problem->axis));
    DNNL(primitive_desc_create(&backward, &description, NULL, session->engine, forward));
    execute(session, forward, COUNT(there), there);
    execute(session, backward, COUNT(back), back);

    /* The absolute tolerances are for oneDNN's vector logarithm, and for differences that cancel.
     */
    gred_job job = gred_job_along(log ? GRED_LOG_SOFTMAX : GRED_SOFTMAX, &twins[X].tensor,
                                  problem->axis, &twins[Y].tensor);

    compare(session, &job, &twins[Y], log ? 1e-5 : 0, gred_op_name(job.op));
    copy_to_ours(&twins[Y]);
    job = gred_job_along(log ? GRED_LOG_SOFTMAX_BACKWARD : GRED_SOFTMAX_BACKWARD, &twins[Y].tensor,
                         problem->axis, &twins[DX].tensor);
    job.dy = &twins[DY].tensor;
    compare(session, &job, &twins[DX], 1e-6, gred_op_name(job.op));
    for (int i = 0; i < TENSORS; i++)
        twin_free(&twins[i]);
}

int main(int argc, char **argv)
{
    struct session session = {.random = {1}};

    if (argc != 2) {
        fputs("usage: against-onednn SOCKET\n", stderr);
        return EX_USAGE;
    }
    if (gred_connect(argv[1], &session.client)) {
        fprintf(stderr, "%s\n", gred_last_error(session.client));
        gred_disconnect(session.client);
        return EX_UNAVAILABLE;
    }
    DNNL(engine_create(&session.engine, dnnl_cpu, 0));
    DNNL(stream_create(&session.stream, session.engine, dnnl_stream_default_flags));

    for (int i = 0; i < COUNT(reduction_problems); i++)
        try_reductions(&session, &reduction_problems[i]);
    for (int i = 0; i < 2 * COUNT(softmax_problems); i++)
        try_softmax(&session, &softmax_problems[i / 2], i % 2);

    DNNL(stream_destroy(session.stream));
    DNNL(engine_destroy(session.engine));
    gred_disconnect(session.client);
    printf("%d passed, %d failed, 0 skipped\n", session.passed, session.failed);
    return session.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
