/* How long a small job takes while another user runs the slowest job of each operator. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sysexits.h>

#include "latency.h"

#define SMALL_ELEMENTS 40000
#define MOST_ELEMENTS (1 << 22)
#define GROUPS 1000
#define QUERIES 8

static const gred_dtype types[] = {GRED_F32, GRED_F64, GRED_I32};

/* A matrix with rows of `length`, or with a single row for 0. */
static const struct form {
    const char *name;
    int64_t length;
    int axis;
    bool has_labels;
} forms[] = {
    {"one row", 0, 1, false},   {"long rows", 32768, 1, false}, {"short rows", 2, 1, false},
    {"2 columns", 2, 0, false}, {"64 columns", 64, 0, false},   {"short columns", 32768, 0, false},
    {"labels", 0, 1, true},
};

struct neighbour {
    gred_client *client;
    int64_t elements;
    gred_buffer *inputs[GRED_COUNT(types)], *targets, *output;
    gred_buffer *levels, *labels;

    char name[64]; /* of the job */
    gred_job job;
    gred_tensor x, second, target, out, level_list, label_list;

    pthread_t thread;
    atomic_bool stopping;
};

static gred_buffer *buffer_of(struct neighbour *neighbour, size_t item)
{
    gred_buffer *buffer;

    check(neighbour->client,
          gred_shared_alloc(neighbour->client, (uint64_t)neighbour->elements * item, &buffer));
    return buffer;
}

/* The inputs ascend, so that every element displaces one of the winners of topk or search. */
static void neighbour_open(struct neighbour *neighbour, const struct daemon *daemon)
{
    *neighbour = (struct neighbour){
        .client = connect_as(daemon->socket, 1),
        .elements = gred_min(options.large_bytes / (int64_t)sizeof(double), MOST_ELEMENTS)};
    for (size_t i = 0; i < GRED_COUNT(types); i++)
        neighbour->inputs[i] = buffer_of(neighbour, gred_dtype_size(types[i]));
    neighbour->targets = buffer_of(neighbour, sizeof(int32_t));
    neighbour->output = buffer_of(neighbour, sizeof(gred_summary) / 2);
    neighbour->levels = buffer_of(neighbour, sizeof(double));
    neighbour->labels = buffer_of(neighbour, sizeof(int32_t));
    for (int32_t i = 0; i < neighbour->elements; i++) {
        ((double *)gred_buffer_data(neighbour->levels))[i] = i / (GRED_MAX_QUANTILES - 1.0);
        ((int32_t *)gred_buffer_data(neighbour->labels))[i] = i % GROUPS;
        ((float *)gred_buffer_data(neighbour->inputs[0]))[i] = (float)(i + 1) / MOST_ELEMENTS;
        ((double *)gred_buffer_data(neighbour->inputs[1]))[i] = (double)(i + 1) / MOST_ELEMENTS;
        ((int32_t *)gred_buffer_data(neighbour->inputs[2]))[i] = i + 1;
    }
}

static gred_tensor matrix(gred_dtype dtype, const int64_t shape[2], gred_buffer *buffer)
{
    gred_tensor tensor = gred_dense(dtype, 2, shape, NULL);

    tensor.buffer = buffer;
    return tensor;
}

static const gred_tensor *list(gred_tensor *tensor, gred_dtype dtype, int64_t length,
                               gred_buffer *buffer)
{
    *tensor = gred_dense(dtype, 1, &length, NULL);
    tensor->buffer = buffer;
    return tensor;
}

static bool takes(gred_op op, gred_role wanted)
{
    const gred_role_info *role;

    for (int i = 0; (role = gred_op_operand(op, i)); i++)
        if (role == gred_role_describe(wanted))
            return true;
    return false;
}

/* Gives the job as many quantiles or bins as fit the output, on a last axis of its own. */
static void add_levels(struct neighbour *neighbour, int64_t length)
{
    gred_tensor *out = &neighbour->out, *levels = &neighbour->level_list;
    int64_t count = gred_min(length, GRED_MAX_QUANTILES);

    *out = gred_dense(out->dtype, 3, (int64_t[]){out->shape[0], out->shape[1], count}, NULL);
    out->buffer = neighbour->output;
    if (neighbour->job.op == GRED_QUANTILE)
        neighbour->job.q = list(levels, GRED_F64, count, neighbour->levels);
    else
        neighbour->job.edges = list(levels, GRED_F64, count + 1, neighbour->levels);
}

static int64_t depth_of(const struct neighbour *neighbour, const struct form *form)
{
    int64_t length = form->length ? form->length : neighbour->elements;

    return form->axis ? length : neighbour->elements / length;
}

/* Turns x into a table, whose first rows are also the queries. */
static void make_search(struct neighbour *neighbour, int axis)
{
    gred_tensor was = neighbour->x, *table = &neighbour->x, *queries = &neighbour->second;
    gred_job *job = &neighbour->job;

    table->shape[0] = was.shape[!axis];
    table->shape[1] = was.shape[axis];
    table->strides[0] = was.strides[!axis];
    table->strides[1] = was.strides[axis];
    *queries = *table;
    queries->shape[0] = gred_min(table->shape[0], QUERIES);
    neighbour->out =
        matrix(GRED_F64, (int64_t[]){queries->shape[0], GRED_MAX_K}, neighbour->output);
    *job = gred_job_of(GRED_SEARCH, table, &neighbour->out);
    job->queries = queries;
    job->k = GRED_MAX_K;
}

/* Sets up the job, with the options that make its operator slowest. */
static void choose_job(struct neighbour *neighbour, gred_op op, size_t type,
                       const struct form *form)
{
    int64_t length = form->length ? form->length : neighbour->elements;
    int64_t shape[2] = {neighbour->elements / length, length}, out_shape[2] = {shape[0], shape[1]};
    bool is_backward = op == GRED_SOFTMAX_BACKWARD || op == GRED_LOG_SOFTMAX_BACKWARD;
    gred_dtype out_type = op == GRED_STATS     ? GRED_SUMMARY
                          : op == GRED_COMPARE ? GRED_COMPARISON
                          : op == GRED_ARGMIN || op == GRED_ARGMAX || op == GRED_HISTOGRAM
                              ? GRED_I64
                              : GRED_F64;
    gred_job *job = &neighbour->job;

    neighbour->x = neighbour->second = matrix(types[type], shape, neighbour->inputs[type]);
    *job = gred_job_along(op, &neighbour->x, form->axis, &neighbour->out);
    if (!is_backward && op != GRED_STATS && op != GRED_HISTOGRAM && op != GRED_COMPARE)
        job->nan = GRED_NAN_OMIT;
    if (op == GRED_NORM)
        job->p = 2.5;
    if (op == GRED_TOPK) {
        job->k = (int32_t)gred_min(shape[form->axis], GRED_MAX_K);
        job->scores = GRED_PROBABILITIES;
    }
    if (form->has_labels) {
        job->labels = list(&neighbour->label_list, GRED_I32, length, neighbour->labels);
        job->groups = GROUPS;
    }
    if (!is_backward && op != GRED_SOFTMAX && op != GRED_LOG_SOFTMAX)
        out_shape[form->axis] = gred_max(job->k + job->groups, 1);
    neighbour->out = matrix(out_type, out_shape, neighbour->output);
    neighbour->target = matrix(GRED_I32, out_shape, neighbour->targets);
    job->dy = is_backward ? &neighbour->second : NULL;
    job->y = takes(op, GRED_ROLE_Y) ? &neighbour->second : NULL;
    job->targets = op == GRED_LOGPROB ? &neighbour->target : NULL;
    if (op == GRED_QUANTILE || op == GRED_HISTOGRAM)
        add_levels(neighbour, shape[form->axis]);
    if (op == GRED_SEARCH)
        make_search(neighbour, form->axis);
    snprintf(neighbour->name, sizeof neighbour->name, "%s, %s, %s", gred_op_name(op),
             gred_dtype_name(types[type]), form->name);
}

/* Every candidate has the same number of elements. */
static void choose_slowest_job(struct neighbour *neighbour, gred_op op)
{
    const struct form *slowest_form = forms;
    size_t slowest_type = 0;
    uint64_t longest = 0;

    for (size_t type = 0; type < GRED_COUNT(types); type++) {
        for (const struct form *form = forms; form < forms + GRED_COUNT(forms); form++) {
            gred_report report = {.size = sizeof report};

            if (form->has_labels && !takes(op, GRED_ROLE_LABELS))
                continue;
            if (op == GRED_SEARCH && depth_of(neighbour, form) > GRED_MAX_DEPTH)
                continue;
            choose_job(neighbour, op, type, form);
            check(neighbour->client, gred_run(neighbour->client, &neighbour->job, &report));
            if (report.run_ns > longest) {
                longest = report.run_ns;
                slowest_type = type;
                slowest_form = form;
            }
        }
    }
    choose_job(neighbour, op, slowest_type, slowest_form);
}

/* With two in flight, the workers never run out of slices. */
static void *keep_two_in_flight(void *argument)
{
    struct neighbour *neighbour = argument;
    gred_client *client = neighbour->client;
    gred_ticket older, newer;

    check(client, gred_submit(client, &neighbour->job, &older));
    for (; !neighbour->stopping; older = newer) {
        check(client, gred_submit(client, &neighbour->job, &newer));
        check(client, gred_wait(client, older, -1, NULL));
    }
    check(client, gred_wait(client, older, -1, NULL));
    return NULL;
}

static double p99_beside(struct neighbour *neighbour, struct stream *small)
{
    struct samples times = {0};

    neighbour->stopping = false;
    if (pthread_create(&neighbour->thread, NULL, keep_two_in_flight, neighbour))
        errx(EX_OSERR, "cannot start a thread");
    for (double end = seconds_now() + options.seconds; !times.count || seconds_now() < end;) {
        sleep_seconds(0.0005);

        double start = seconds_now();

        stream_run(small);
        add_sample(&times, 1e3 * (seconds_now() - start));
    }
    neighbour->stopping = true;
    pthread_join(neighbour->thread, NULL);

    double p99 = quantile(times.values, times.count, 0.99);

    free(times.values);
    return p99;
}

void measure_beside_slowest(void)
{
    struct daemon daemon = daemon_start();
    struct region input = input_make(SMALL_ELEMENTS * sizeof(float));
    struct stream small = stream_open(&daemon, 0, &input, 1);
    struct neighbour neighbour;

    neighbour_open(&neighbour, &daemon);
    for (gred_op op = GRED_SUM; gred_op_name(op); op++) {
        choose_slowest_job(&neighbour, op);
        report_for(neighbour.name, "p99", p99_beside(&neighbour, &small), "ms", AT_MOST, 2);
    }
    gred_disconnect(neighbour.client);
    stream_close(&small);
    region_free(&input);
    daemon_stop(&daemon);
}
