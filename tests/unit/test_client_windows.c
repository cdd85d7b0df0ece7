/* Jobs in windows: the bits of one piece, little shared memory, and a clean end on failure. */
#include <math.h>
#include <stdio.h>

#include "session.h"

#define MOST_BYTES (8 * MIB)
#define LONGEST 20000

static int64_t element_count(const gred_tensor *tensor)
{
    int64_t count = 1;

    for (int axis = 0; axis < tensor->rank; axis++)
        count *= tensor->shape[axis];
    return count;
}

/* Axes in any order and direction, now and then with gaps. `memory` has MOST_BYTES. */
static void scatter(gred_tensor *tensor, char *memory, bool may_broadcast)
{
    int order[GRED_MAX_RANK];
    int64_t stride = 1, first = 0;
    bool shuffles = random_in(0, 1);

    for (int i = 0; i < tensor->rank; i++) {
        int other = shuffles ? (int)random_in(0, i) : i;

        order[i] = other == i ? 0 : order[other];
        order[other] = tensor->rank - 1 - i;
    }
    for (int i = 0; i < tensor->rank; i++) {
        int axis = order[i], kind = (int)random_in(0, 11);

        tensor->strides[axis] = kind == 0 ? -stride : kind == 1 && may_broadcast ? 0 : stride;
        if (kind == 0)
            first += stride * (tensor->shape[axis] - 1);
        if (tensor->strides[axis])
            stride *= tensor->shape[axis] + (kind == 2);
    }
    assert_true(stride * (int64_t)gred_dtype_size(tensor->dtype) <= MOST_BYTES);
    tensor->data = memory + first * (int64_t)gred_dtype_size(tensor->dtype);
}

struct trial {
    gred_job job;
    gred_tensor x, second, where, list, temperatures, levels, out, indices;
    int64_t work;
};

static _Alignas(8) char inputs[2][MOST_BYTES], outputs[2][MOST_BYTES], expected[2][MOST_BYTES];
static int64_t targets[MOST_BYTES / sizeof(int64_t)];
static float positives[MOST_BYTES / sizeof(float)], spotted[MOST_BYTES / sizeof(float)];
static char coins[MOST_BYTES];
static int32_t list[2 * LONGEST];

/* Values of many sizes, so that the order of additions shows, and few, so that extremes tie. */
static void fill_inputs(void)
{
    float choices[50], *values = (float *)(void *)inputs;

    for (size_t i = 0; i < COUNT(choices); i++)
        choices[i] = ldexpf((float)random_in(-9999999, 9999999), (int)random_in(-34, -20));
    for (size_t i = 0; i < sizeof inputs / sizeof *values; i++)
        values[i] = choices[random_in(0, COUNT(choices) - 1)];
    for (size_t i = 0; i < COUNT(targets); i++)
        targets[i] = random_in(0, 1);
    for (size_t i = 0; i < COUNT(positives); i++)
        positives[i] = i % 11 ? fabsf(choices[random_in(0, COUNT(choices) - 1)]) : 0;
    for (size_t i = 0; i < COUNT(spotted); i++)
        spotted[i] = i % 13 == 5 ? NAN : i % 7 == 3 ? (i % 2 ? 0.0F : -0.0F) : values[i];

    /* Whole windows are left out too. */
    for (size_t i = 0; i < COUNT(coins); i++)
        coins[i] = (char)(i / 3000 % 3 != 1 && i % 1009 * i % 1013 % 4);
}

static void choose_input(struct trial *trial, gred_op op)
{
    static const gred_dtype types[] = {GRED_F32, GRED_F32, GRED_F32, GRED_BF16, GRED_I16};
    int rank = (int)random_in(1, 4);
    int64_t shape[GRED_MAX_RANK], most = (int64_t[]){LONGEST, 150, 24, 10}[rank - 1];

    for (int axis = 0; axis < rank; axis++)
        shape[axis] = random_in(0, 7) ? random_in(most / 3, most) : 1;
    trial->x = gred_dense(types[random_in(0, COUNT(types) - 1)], rank, shape, NULL);
    scatter(&trial->x, inputs[0], true);
    trial->job = gred_job_of(op, &trial->x, NULL);
    trial->job.axis_count = 0;
    for (int axis = 0; axis < rank; axis++)
        if (random_in(0, 2))
            trial->job.axes[trial->job.axis_count++] = axis;
}

static bool takes(gred_op op, gred_role role)
{
    for (int i = 0; gred_op_operand(op, i); i++)
        if (gred_op_operand(op, i)->role == role)
            return true;
    return false;
}

static const gred_tensor *choose_broadcast(gred_tensor *tensor, const gred_tensor *x,
                                           gred_dtype dtype, void *memory)
{
    int lacking = random_in(0, 2) ? 0 : (int)random_in(0, x->rank);

    *tensor = gred_dense(dtype, x->rank - lacking, x->shape + lacking, NULL);
    for (int axis = 0; axis < tensor->rank; axis++)
        tensor->shape[axis] = random_in(0, 2) ? tensor->shape[axis] : 1;
    scatter(tensor, memory, true);
    return tensor;
}

/* Offsets have runs of empty groups, now and then a long one, and may miss both ends. */
static void choose_groups(struct trial *trial)
{
    gred_job *job = &trial->job;
    int64_t axis = random_in(0, trial->x.rank - 1), length = trial->x.shape[axis], count = 0;

    job->axis_count = 1;
    job->axes[0] = (int32_t)axis;
    if (random_in(0, 2) == 0) {
        job->labels = &trial->list;
        job->groups = random_in(1, 9);
        while (count < length)
            list[count++] = (int32_t)random_in(-1, job->groups - 1);
    } else {
        int64_t end = length - random_in(0, 1) * random_in(0, length / 2);

        job->offsets = &trial->list;
        list[count++] = (int32_t)(random_in(0, 1) * random_in(0, end / 2));
        for (int64_t empty = 0, at = list[0]; (at < end || empty) && count <= length;) {
            at += empty ? 0 : random_in(1, random_in(0, 30) ? length / 100 + 2 : length);
            list[count++] = (int32_t)(at < end ? at : end);
            empty = empty ? empty - 1 : random_in(0, 9) ? 0 : random_in(1, 200);
        }
        job->groups = random_in(0, 1) * (count - 1);
    }
    trial->list = vector(GRED_I32, count, list);
}

/* The operands that choose elements, and the lists. */
static void choose_extras(struct trial *trial, gred_op op)
{
    static const double q[] = {0.5, 0, 0.9}, edges[] = {-4, -0.01, 0, 0.001, 2};
    gred_job *job = &trial->job;

    if (takes(op, GRED_ROLE_WHERE) && random_in(0, 1))
        job->where = choose_broadcast(&trial->where, &trial->x, GRED_BOOL, coins);
    if (takes(op, GRED_ROLE_WEIGHTS) && random_in(0, 1))
        job->weights = choose_broadcast(&trial->second, &trial->x,
                                        random_in(0, 3) ? GRED_F32 : GRED_F64, positives);
    if (takes(op, GRED_ROLE_LABELS) && random_in(0, 2) == 0)
        choose_groups(trial);
    if (op == GRED_QUANTILE) {
        trial->levels = random_in(0, 2) ? vector(GRED_F64, COUNT(q), q) : scalar(GRED_F64, q);
        job->q = &trial->levels;
    }
    if (op == GRED_HISTOGRAM) {
        trial->levels = vector(GRED_F64, COUNT(edges), edges);
        job->edges = &trial->levels;
        job->outliers = (int32_t)random_in(0, 1);
    }
    if (op == GRED_TOPK) {
        job->smallest = (int32_t)random_in(0, 1);
        job->scores = (gred_scores)random_in(0, 1);
    }
    if (takes(op, GRED_ROLE_TEMPERATURES) && (op != GRED_TOPK || job->scores) && random_in(0, 1)) {
        uint32_t reduced = gred_job_reduced_axes(job);
        gred_tensor *rows = &trial->temperatures;
        bool keeps = random_in(0, 1);

        *rows = scalar(GRED_F32, NULL);
        for (int axis = 0; axis < trial->x.rank; axis++)
            if (keeps || !(reduced >> axis & 1))
                rows->shape[rows->rank++] = reduced >> axis & 1 ? 1 : trial->x.shape[axis];
        scatter(rows, (char *)positives, true);
        job->temperatures = rows;
    }
}

/* Floats meet floats of another type, and 8-bit integers mostly meet their like. */
static void choose_types(gred_dtype *x, gred_dtype *y)
{
    static const gred_dtype types[][2] = {
        {GRED_F32, GRED_F32}, {GRED_F32, GRED_F32}, {GRED_F32, GRED_F64}, {GRED_I16, GRED_F32},
        {GRED_I8, GRED_U8},   {GRED_I8, GRED_F32},  {GRED_BF16, GRED_F32}};
    const gred_dtype *chosen = types[random_in(0, COUNT(types) - 1)];

    *x = chosen[0];
    *y = chosen[1];
}

/* Either input may be broadcast, and the axis mostly has several blocks. Returns the pairs. */
static int64_t choose_pair(struct trial *trial, gred_op op)
{
    int rank = (int)random_in(1, 3), axis = (int)random_in(0, rank - 1);
    int64_t shape[GRED_MAX_RANK], length = random_in(0, 3) ? random_in(1000, 9000) : 70;
    bool takes_all_axes = op == GRED_COMPARE && random_in(0, 2);
    gred_dtype x, y;

    length = takes_all_axes && rank > 1 ? random_in(70, 1500) : length;
    for (int other = 0; other < rank; other++)
        shape[other] = other == axis
                           ? length
                           : random_in(1, length > 1500 || (length > 300 && rank > 2) ? 4 : 20);

    gred_tensor both = gred_dense(GRED_BOOL, rank, shape, NULL);

    choose_types(&x, &y);
    trial->job = gred_job_of(op, choose_broadcast(&trial->x, &both, x, inputs[0]), NULL);
    trial->job.y = choose_broadcast(&trial->second, &both, y, inputs[1]);

    /* An axis that both lack, or both have as 1, is not in the job. */
    const gred_tensor *longer = trial->x.rank > trial->second.rank ? &trial->x : &trial->second;

    both = *longer;
    for (int back = 1; back <= trial->x.rank && back <= trial->second.rank; back++)
        both.shape[both.rank - back] = trial->x.shape[trial->x.rank - back] > 1
                                           ? trial->x.shape[trial->x.rank - back]
                                           : trial->second.shape[trial->second.rank - back];
    if (both.rank < rank - axis)
        return choose_pair(trial, op);
    trial->job.axis_count = takes_all_axes ? GRED_AXES_ALL : 1;
    trial->job.axes[0] = takes_all_axes ? 0 : axis - rank;
    trial->job.nan = op == GRED_COMPARE ? GRED_NAN_PROPAGATE : (gred_nan)random_in(0, 2);
    trial->job.accumulate = random_in(0, 4) ? GRED_DTYPE_DEFAULT : GRED_F64;
    if (random_in(0, 1))
        trial->job.where = choose_broadcast(&trial->where, &both, GRED_BOOL, coins);
    return element_count(&both);
}

/* Short rows of few values give ties, and a few rows of floats score NaN. Returns the scores. */
static int64_t choose_search(struct trial *trial)
{
    int64_t rows = random_in(1, random_in(0, 2) ? 1500 : 30), queries = random_in(1, 12);
    int64_t depth = random_in(1, random_in(0, 1) ? 2 : 20), single = random_in(0, 3) == 0;
    gred_tensor scores =
        gred_dense(GRED_BOOL, 2 - (int)single, (int64_t[]){queries, rows} + single, NULL);
    gred_job *job = &trial->job;

    trial->x = gred_dense(GRED_F32, 2, (int64_t[]){rows, depth}, NULL);
    trial->second = gred_dense(GRED_F32, scores.rank, (int64_t[]){queries, depth} + single, NULL);
    choose_types(&trial->x.dtype, &trial->second.dtype);
    scatter(&trial->x, (char *)spotted, true);
    scatter(&trial->second, inputs[1], true);
    *job = gred_job_of(GRED_SEARCH, &trial->x, NULL);
    job->queries = &trial->second;
    job->metric = (gred_metric)random_in(0, 2);
    job->index_offset = random_in(0, 1) * 1000;
    job->k = (int32_t)random_in(1, random_in(0, 2) ? 10 : 60);
    if (random_in(0, 1))
        job->where = choose_broadcast(&trial->where, &scores, GRED_BOOL, coins + 2000);
    return element_count(&scores);
}

/* Returns the work that `progress` counts. */
static int64_t choose_inputs(struct trial *trial, gred_op op)
{
    if (op == GRED_SEARCH)
        return choose_search(trial);
    if (takes(op, GRED_ROLE_Y))
        return choose_pair(trial, op);

    gred_job *job = &trial->job;
    int64_t folded = 1;

    choose_input(trial, op);
    choose_extras(trial, op);
    for (int i = 0; i < job->axis_count; i++)
        folded *= trial->x.shape[job->axes[i]];
    job->k = op == GRED_TOPK ? (int32_t)(folded < 3 ? folded : 3) : 0;
    return element_count(&trial->x);
}

static void choose_job(struct trial *trial, gred_op op)
{
    gred_job *job = &trial->job;
    gred_explanation about = {.size = sizeof about};
    bool gives_indices = op == GRED_ARGMIN || op == GRED_ARGMAX;
    bool has_indices = op == GRED_MIN || op == GRED_MAX || op == GRED_ABSMAX || op == GRED_TOPK;
    gred_dtype index_type = random_in(0, 1) ? GRED_I64 : GRED_I32;

    trial->work = choose_inputs(trial, op);
    if (gred_op_operand(op, 1)->role == GRED_ROLE_DY) {
        trial->second = trial->x;
        scatter(&trial->second, inputs[1], true);
        *(const gred_tensor **)((char *)job + gred_op_operand(op, 1)->member) = &trial->second;
    }
    if (gives_indices || has_indices || op == GRED_STATS || op == GRED_COMPARE) {
        job->tie = (gred_pick)random_in(0, 1);
        job->index_offset = random_in(0, 1) * 1000;
    }

    /* The targets of logprob are shaped like a sum. */
    job->op = op == GRED_LOGPROB ? GRED_ENTROPY : op;
    assert_ok(gred_explain(session.client, job, gives_indices ? index_type : GRED_DTYPE_DEFAULT,
                           (int)random_in(0, 1), &about));
    job->op = op;
    trial->out = gred_dense(about.out_dtype, about.out_rank, about.out_shape, NULL);
    scatter(&trial->out, outputs[0], false);
    job->out = &trial->out;
    if (op == GRED_LOGPROB) {
        trial->second = gred_dense(GRED_I64, about.out_rank, about.out_shape, NULL);
        scatter(&trial->second, (char *)targets, true);
        job->targets = &trial->second;
    }
    if (op == GRED_SEARCH ? random_in(0, 5) : has_indices && random_in(0, 1)) {
        trial->indices = gred_dense(index_type, about.out_rank, about.out_shape, NULL);
        scatter(&trial->indices, outputs[1], false);
        job->indices = &trial->indices;
    }
    if (!gives_indices && op != GRED_STATS && op != GRED_HISTOGRAM && op != GRED_SEARCH &&
        op != GRED_COMPARE && random_in(0, 3) == 0) {
        job->alpha = 2;
        job->beta = 0.5;
    }
}

struct watch {
    uint64_t calls, done, total, stop_at;
};

static int watch_progress(void *context, uint64_t done, uint64_t total)
{
    struct watch *watch = context;

    assert_true(done > watch->done && done <= total);
    watch->done = done;
    watch->total = total;
    return ++watch->calls == watch->stop_at;
}

static gred_status run_watched(const gred_job *job, uint64_t bytes, struct watch *watch)
{
    gred_windows windows = {sizeof windows, bytes, watch_progress, watch};

    return gred_run_in_windows(session.client, job, &windows, NULL);
}

/* Returns whether the job was cut. */
static bool compare_with_one_piece(const struct trial *trial, int number)
{
    size_t used[2] = {(size_t)gred_tensor_bytes(&trial->out),
                      trial->job.indices ? (size_t)gred_tensor_bytes(&trial->indices) : 0};
    struct watch whole = {0}, cut = {0};

    for (int i = 0; i < 2; i++)
        memcpy(outputs[i], inputs[1], used[i]);
    assert_ok(run_watched(&trial->job, UINT64_MAX, &whole));
    assert_int_equal(whole.calls, 0);
    for (int i = 0; i < 2; i++) {
        memcpy(expected[i], outputs[i], used[i]);
        memcpy(outputs[i], inputs[1], used[i]);
    }
    assert_ok(run_watched(&trial->job, (uint64_t)1024 << random_in(0, 4), &cut));
    for (int i = 0; i < 2; i++)
        if (memcmp(outputs[i], expected[i], used[i]) != 0)
            fail_msg("trial %d, of %s, differs in output %d", number, gred_op_name(trial->job.op),
                     i);
    assert_int_equal(cut.done, cut.calls ? trial->work : 0);
    return cut.calls > 1;
}

TEST(windows_give_the_bits_of_one_piece)
{
    enum { TRIALS = 60 };
    struct trial trial;

    fill_inputs();
    for (gred_op op = 1; gred_op_name(op); op++) {
        int cut = 0;

        for (int number = 0; number < TRIALS; number++) {
            choose_job(&trial, op);
            cut += compare_with_one_piece(&trial, number);
        }
        assert_in_range(cut, TRIALS / 5, TRIALS);
    }
}

TEST(shared_memory_stays_within_a_few_windows)
{
    static const int64_t shapes[][2] = {{1024, 1024}, {4, 262144}, {262144, 4}, {64, 16384}};
    enum { WINDOW_BYTES = 256 << 10 };

    for (size_t i = 0; i < COUNT(shapes) * 3; i++) {
        int axis = (int)(i % 3);
        gred_tensor x = gred_dense(GRED_F64, 2, shapes[i / 3], inputs);
        gred_tensor out = gred_dense(GRED_F64, axis < 2, x.shape + (axis == 0), outputs);
        gred_job job =
            axis < 2 ? gred_job_along(GRED_SUM, &x, axis, &out) : gred_job_of(GRED_SUM, &x, &out);
        struct watch watch = {0};

        assert_ok(run_watched(&job, WINDOW_BYTES, &watch));
        assert_in_range(watch.calls, 32, 128);
    }
}

/* Each job runs first on a buffer, where nothing is cut, and then on ordinary memory. */
static void check_within_the_quota(gred_job job, uint64_t least_windows)
{
    enum { WINDOW_BYTES = 256 << 10 };
    size_t bytes = (size_t)gred_tensor_bytes(job.out);
    gred_tensor resident = *job.x;
    gred_job whole = job;
    struct watch watch = {0};

    assert_ok(gred_resident_alloc(session.client, MOST_BYTES, &resident.buffer));
    for (uint64_t at = 0; at < MOST_BYTES; at += MIB)
        assert_ok(gred_buffer_write(resident.buffer, at, inputs[0] + at, MIB));
    whole.x = &resident;
    assert_ok(gred_run(session.client, &whole, NULL));
    gred_buffer_free(resident.buffer);
    memcpy(expected[0], job.out->data, bytes);
    memset(job.out->data, 1, bytes);

    assert_ok(run_watched(&job, WINDOW_BYTES, &watch));
    assert_in_range(watch.calls, least_windows, 4 * least_windows);
    assert_memory_equal(job.out->data, expected[0], bytes);
}

TEST(masks_weights_groups_and_bins_stay_within_a_few_windows)
{
    enum { DAYS = 2000, LINES = 30, COLUMNS = 33, LENGTH = DAYS * LINES * COLUMNS };
    gred_tensor x = gred_dense(GRED_F32, 3, (int64_t[]){DAYS, LINES, COLUMNS}, inputs[0]);
    gred_tensor weights = gred_dense(GRED_F32, 2, (int64_t[]){LINES, 1}, positives);
    gred_tensor where = vector(GRED_BOOL, COLUMNS, coins), out = scalar(GRED_F32, outputs[0]);
    gred_job job = gred_job_of(GRED_MEAN, &x, &out);

    /* The three axes fold as one, along which the weights and the mask have no single stride. */
    fill_inputs();
    job.weights = &weights;
    job.where = &where;
    check_within_the_quota(job, 60);

    gred_tensor edges = vector(GRED_F64, 4, (double[]){-1, 0, 0.001, 1});

    out = vector(GRED_I64, 3, outputs[0]);
    job = gred_job_of(GRED_HISTOGRAM, &x, &out);
    job.edges = &edges;
    job.where = &where;
    check_within_the_quota(job, 30);

    gred_tensor groups = vector(GRED_I32, DAYS, list);

    for (int day = 0; day < DAYS; day++)
        list[day] = day % 12;
    out = gred_dense(GRED_F32, 3, (int64_t[]){12, LINES, COLUMNS}, outputs[0]);
    job = gred_job_along(GRED_MEAN, &x, 0, &out);
    job.labels = &groups;
    job.groups = 12;
    check_within_the_quota(job, 30);

    for (int group = 0; group < DAYS; group++)
        list[group] = group * group / 3;
    x = vector(GRED_F32, LENGTH, inputs[0]);
    out = vector(GRED_I64, DAYS - 1, outputs[0]);
    job = gred_job_of(GRED_ARGMAX, &x, &out);
    job.offsets = &groups;
    check_within_the_quota(job, 30);
}

TEST(pairs_stay_within_a_few_windows)
{
    enum { LENGTH = MOST_BYTES / sizeof(float), SIDE = 300, DEPTH = 2000 };
    gred_tensor x = vector(GRED_F32, LENGTH, inputs[0]), y = vector(GRED_I8, LENGTH, inputs[1]);
    gred_tensor out = scalar(GRED_F32, outputs[0]);
    gred_job job = gred_job_of(GRED_COSINE, &x, &out);
    struct watch watch = {0};

    fill_inputs();
    job.y = &y;
    check_within_the_quota(job, 32);

    /* Each row of x meets each of y. Windows of one row against many would be thousands. */
    x = gred_dense(GRED_F32, 3, (int64_t[]){SIDE, 1, DEPTH}, inputs[0]);
    y = gred_dense(GRED_F32, 2, (int64_t[]){SIDE, DEPTH}, inputs[1]);
    out = gred_dense(GRED_F32, 2, (int64_t[]){SIDE, SIDE}, outputs[0]);
    job.op = GRED_SQUARED_DISTANCE;
    assert_ok(run_watched(&job, MIB / 2, &watch));
    assert_in_range(watch.calls, 64, 128);
}

TEST(searches_stay_within_a_few_windows)
{
    enum { ROWS = 60000, DEPTH = 32, QUERIES = 100, K = 20 };
    gred_tensor table = gred_dense(GRED_F32, 2, (int64_t[]){ROWS, DEPTH}, inputs[0]);
    gred_tensor queries = gred_dense(GRED_F32, 2, (int64_t[]){QUERIES, DEPTH}, inputs[1]);
    gred_tensor where = gred_dense(GRED_BOOL, 2, (int64_t[]){QUERIES, ROWS}, coins);
    gred_tensor out = gred_dense(GRED_F32, 2, (int64_t[]){QUERIES, K}, outputs[0]);
    gred_job job = gred_job_of(GRED_SEARCH, &table, &out);
    struct watch masked = {0}, many = {0};

    fill_inputs();
    job.queries = &queries;
    job.k = K;
    check_within_the_quota(job, 32);

    /* The table is in a buffer now. First the mask is too large, and then queries and results. */
    assert_ok(gred_resident_alloc(session.client, MOST_BYTES, &table.buffer));
    job.where = &where;
    assert_ok(run_watched(&job, MIB / 4, &masked));
    assert_in_range(masked.calls, 20, 64);
    job.where = NULL;
    table.shape[0] = 10;
    queries.shape[0] = out.shape[0] = ROWS;
    assert_ok(run_watched(&job, MIB / 4, &many));
    assert_in_range(many.calls, 40, 128);
}

TEST(merged_results_of_a_search_reach_outputs_in_buffers)
{
    enum { ROWS = 5000, QUERIES = 3, K = 7, INDICES_AT = 256 };
    gred_tensor table = gred_dense(GRED_F32, 2, (int64_t[]){ROWS, 4}, inputs[0]);
    gred_tensor queries = gred_dense(GRED_F32, 2, (int64_t[]){QUERIES, 4}, inputs[1]);
    gred_tensor out = gred_dense(GRED_F32, 2, (int64_t[]){QUERIES, K}, expected[0]);
    gred_tensor indices = gred_dense(GRED_I64, 2, out.shape, expected[0] + INDICES_AT);
    gred_job job = gred_job_of(GRED_SEARCH, &table, &out);
    struct watch stopped = {.stop_at = 2}, skipped = {0}, finished = {0};

    fill_inputs();
    job.queries = &queries;
    job.indices = &indices;
    job.k = K;
    job.index_offset = INT64_C(1) << 60; /* the greatest, so no window can have more */
    memset(expected[0], 0, 1024);
    assert_ok(gred_run(session.client, &job, NULL));

    assert_ok(gred_resident_alloc(session.client, 1024, &out.buffer));
    indices.buffer = out.buffer;
    indices.offset = INDICES_AT;
    assert_fails(run_watched(&job, 4096, &stopped), GRED_ERR_CANCELLED, "cancelled");
    job.follows = 1;
    assert_fails(run_watched(&job, 4096, &skipped), GRED_ERR_SKIPPED, "before");
    job.follows = 0;
    assert_ok(run_watched(&job, 4096, &finished));
    assert_in_range(finished.calls, 16, 64);
    assert_ok(gred_buffer_read(out.buffer, 0, outputs[0], 1024));
    assert_memory_equal(outputs[0], expected[0], 1024);
}

TEST(what_cannot_be_cut_is_refused_by_name)
{
    gred_tensor x = vector(GRED_U8, MOST_BYTES, inputs[0]), out = scalar(GRED_F64, outputs[0]);
    gred_tensor offsets = vector(GRED_I64, 2, (int64_t[]){0, MOST_BYTES});
    gred_tensor labels = vector(GRED_U8, MOST_BYTES, memset(coins, 0, MOST_BYTES));
    gred_job job = gred_job_of(GRED_MEDIAN, &x, &out);
    struct watch watch = {0};

    assert_fails(run_watched(&job, MIB, &watch), GRED_ERR_LIMIT, "cannot cut a row");
    out = vector(GRED_F64, 1, outputs[0]);
    job.op = GRED_MEAN;
    job.offsets = &offsets;
    assert_fails(run_watched(&job, MIB, &watch), GRED_ERR_LIMIT, "cannot cut a group");
    job.offsets = NULL;
    job.labels = &labels;
    job.groups = 1;
    assert_fails(run_watched(&job, MIB, &watch), GRED_ERR_LIMIT, "that the labels divide");

    /* The library would have to read this mask, which an earlier job may still be writing. */
    gred_tensor where = vector(GRED_BOOL, 1000, NULL);

    assert_ok(gred_resident_alloc(session.client, 1000, &where.buffer));
    x = gred_dense(GRED_U8, 2, (int64_t[]){8000, 1000}, inputs[0]);
    out = scalar(GRED_F64, outputs[0]);
    job = gred_job_of(GRED_MEAN, &x, &out);
    job.where = &where;
    assert_fails(run_watched(&job, MIB, &watch), GRED_ERR_LIMIT, "cannot cut a row");
    job.op = GRED_ANY; /* which can be cut anywhere */
    assert_ok(run_watched(&job, MIB / 2, &watch));
    assert_client_works(session.client);
}

static int spoil_offsets(void *offsets, uint64_t done, uint64_t total)
{
    for (int i = 0; i <= 1024; i++)
        ((int64_t *)offsets)[i] = done * 2 < total ? ((int64_t *)offsets)[i] : INT64_MAX - i % 2;
    return 0;
}

TEST(bad_entries_keep_their_positions_in_windows)
{
    gred_tensor x = gred_dense(GRED_F32, 2, (int64_t[]){1024, 256}, inputs[0]);
    gred_tensor out = gred_dense(GRED_F32, 2, x.shape, outputs[0]);
    gred_tensor entries = vector(GRED_I64, 1025, targets);
    gred_job job = gred_job_along(GRED_SUM, &x, 0, &out);
    gred_windows spoiling = {sizeof spoiling, 1 << 16, spoil_offsets, targets};
    struct watch watch = {0};

    for (int i = 0; i <= 1024; i++)
        targets[i] = i;
    job.offsets = &entries;
    assert_fails(gred_run_in_windows(session.client, &job, &spoiling, NULL), GRED_ERR_INVALID,
                 "offsets");
    for (int i = 0; i <= 1024; i++)
        targets[i] = i == 900 ? 2000 : i;
    assert_fails(run_watched(&job, 1 << 16, &watch), GRED_ERR_INVALID, "offsets[900] ");

    job.offsets = NULL;
    job.labels = &entries;
    job.groups = entries.shape[0] = 1024;
    job.follows = 1;
    assert_fails(run_watched(&job, 1 << 16, &watch), GRED_ERR_SKIPPED, "before");
    job.follows = 0;
    assert_fails(run_watched(&job, 1 << 16, &watch), GRED_ERR_INVALID, "labels[900] ");
    assert_int_equal(watch.calls, 0);
}

static gred_job sum_of_eight_mebibytes(gred_tensor *x, gred_tensor *out)
{
    *x = vector(GRED_U8, MOST_BYTES, memset(inputs[0], 1, MOST_BYTES));
    *out = scalar(GRED_I64, memset(outputs[0], 0, sizeof(int64_t)));
    return gred_job_of(GRED_SUM, x, out);
}

TEST(a_job_that_is_stopped_leaves_nothing_in_flight)
{
    gred_tensor x, out;
    gred_job job = sum_of_eight_mebibytes(&x, &out);
    struct watch stopped = {.stop_at = 3}, skipped = {0}, late = {0}, finished = {0};
    gred_ticket ticket;

    assert_fails(run_watched(&job, MIB, &stopped), GRED_ERR_CANCELLED, "cancelled");
    assert_int_equal(stopped.done, 3 * MIB);
    assert_fails(gred_ready(session.client, &ticket), GRED_ERR_AGAIN, "");
    job.follows = 1;
    assert_fails(run_watched(&job, MIB, &skipped), GRED_ERR_SKIPPED, "before");
    job.follows = 0;
    job.deadline_us = 1;
    assert_fails(run_watched(&job, MIB, &late), GRED_ERR_DEADLINE, "deadline");
    assert_int_equal(*(int64_t *)out.data, 0);

    job.deadline_us = 0;
    assert_ok(run_watched(&job, MIB, &finished));
    job.follows = 1;
    assert_ok(gred_run(session.client, &job, NULL));
    assert_int_equal(*(int64_t *)out.data, MOST_BYTES);
}

TEST(softmax_runs_in_place_in_windows)
{
    gred_tensor x = gred_dense(GRED_F32, 2, (int64_t[]){1024, 1024}, memset(inputs[0], 0, 4 * MIB));
    gred_job job = gred_job_of(GRED_SOFTMAX, &x, &x);
    struct watch watch = {0};

    assert_ok(run_watched(&job, MIB, &watch));
    assert_int_equal(watch.calls, 8);
    for (int64_t i = 0; i < MIB; i++)
        assert_true(((float *)x.data)[i] == 0x1p-10F);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SESSION_TEST(windows_give_the_bits_of_one_piece),
        SESSION_TEST_WITH(shared_memory_stays_within_a_few_windows, "shared-bytes-per-user=3M"),
        SESSION_TEST_WITH(masks_weights_groups_and_bins_stay_within_a_few_windows,
                          "shared-bytes-per-user=4M"),
        SESSION_TEST_WITH(pairs_stay_within_a_few_windows, "shared-bytes-per-user=4M"),
        SESSION_TEST_WITH(searches_stay_within_a_few_windows, "shared-bytes-per-user=4M"),
        SESSION_TEST(merged_results_of_a_search_reach_outputs_in_buffers),
        SESSION_TEST_WITH(what_cannot_be_cut_is_refused_by_name, "shared-bytes-per-user=4M"),
        SESSION_TEST(bad_entries_keep_their_positions_in_windows),
        SESSION_TEST(a_job_that_is_stopped_leaves_nothing_in_flight),
        SESSION_TEST(softmax_runs_in_place_in_windows),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
