#include "trial.h"

const struct operator_info operators[LAST_OPERATOR + 1] = {
    [GRED_SUM] = {"sum", ACCUMULATES},
    [GRED_MEAN] = {"mean", ACCUMULATES},
    [GRED_LOG_SUM] = {"log-sum", ACCUMULATES},
    [GRED_PROD] = {"prod", MULTIPLIES},
    [GRED_PROD_NONZERO] = {"prod-nonzero", MULTIPLIES},
    [GRED_MIN] = {"min", SELECTS},
    [GRED_MAX] = {"max", SELECTS},
    [GRED_ABSMAX] = {"absmax", SELECTS},
    [GRED_ARGMIN] = {"argmin", SELECTS | GIVES_INDEX},
    [GRED_ARGMAX] = {"argmax", SELECTS | GIVES_INDEX},
    [GRED_ANY] = {"any", COUNTS},
    [GRED_ALL] = {"all", COUNTS},
    [GRED_COUNT_NONZERO] = {"count-nonzero", COUNTS},
    [GRED_NORM] = {"norm", 0},
    [GRED_VAR] = {"var", CORRECTED},
    [GRED_STD] = {"std", CORRECTED},
    [GRED_LOGSUMEXP] = {"logsumexp", ACCUMULATES},
    [GRED_SOFTMAX] = {"softmax", ACCUMULATES | NORMALIZES | TEMPERED},
    [GRED_LOG_SOFTMAX] = {"log-softmax", ACCUMULATES | NORMALIZES | TEMPERED},
    [GRED_SOFTMAX_BACKWARD] = {"softmax-backward", ACCUMULATES | NORMALIZES | BACKWARD},
    [GRED_LOG_SOFTMAX_BACKWARD] = {"log-softmax-backward", ACCUMULATES | NORMALIZES | BACKWARD},
    [GRED_STATS] = {"stats", SUMMARIZES | CORRECTED},
    [GRED_TOPK] = {"topk", RANKS},
    [GRED_LOGPROB] = {"logprob", ACCUMULATES | TEMPERED | TARGETED},
    [GRED_ENTROPY] = {"entropy", ACCUMULATES | TEMPERED},
    [GRED_QUANTILE] = {"quantile", ORDERS},
    [GRED_MEDIAN] = {"median", ORDERS},
    [GRED_HISTOGRAM] = {"histogram", TALLIES},
    [GRED_VECDOT] = {"vecdot", PAIRS},
    [GRED_SQUARED_DISTANCE] = {"squared-distance", PAIRS},
    [GRED_COSINE] = {"cosine", PAIRS},
    [GRED_SEARCH] = {"search", QUERIED},
    [GRED_KL] = {"kl", PAIRS | CONTRASTS | TEMPERED},
    [GRED_COMPARE] = {"compare", PAIRS | CONTRASTS | SUMMARIZES},
};

const char *const role_names[ROLES] = {"x",       "dy",      "out",    "indices",      "where",
                                       "weights", "offsets", "labels", "temperatures", "levels",
                                       "y"};

struct trial trial_of(gred_op op, struct tensor x, unsigned reduced)
{
    struct trial trial = {.job = gred_job_of(op, NULL, NULL),
                          .reduced = reduced & ((1u << x.shape.rank) - 1),
                          .tensors[X] = x,
                          .written = OUT};

    trial.job.axis_count = 0;
    for (int axis = 0; axis < x.shape.rank; axis++)
        if (reduced >> axis & 1)
            trial.job.axes[trial.job.axis_count++] = axis;
    return trial;
}

int64_t trial_groups(const struct trial *trial)
{
    if (trial_has(trial, OFFSETS))
        return trial->tensors[OFFSETS].shape.extents[0] - 1;
    return trial_has(trial, LABELS) ? trial->job.groups : 1;
}

/* With `last` not negative, that takes the place of the last reduced axis. */
static struct shape reduced_shape(const struct trial *trial, bool keepdims, int64_t last)
{
    const struct shape *input = &trial->tensors[X].shape;
    struct shape result = {0};

    for (int axis = 0; axis < input->rank; axis++) {
        if (!(trial->reduced >> axis & 1))
            result.extents[result.rank++] = input->extents[axis];
        else if (last >= 0 && trial->reduced >> axis == 1)
            result.extents[result.rank++] = last;
        else if (keepdims)
            result.extents[result.rank++] = 1;
    }
    return result;
}

struct shape trial_row_shape(const struct trial *trial, bool keepdims)
{
    return reduced_shape(trial, keepdims, -1);
}

static struct shape shape_by_query(const struct trial *trial, int64_t length)
{
    struct shape shape = trial->tensors[Y].shape;

    shape.extents[shape.rank - 1] = length;
    return shape;
}

struct shape trial_element_shape(const struct trial *trial)
{
    const struct shape *x = &trial->tensors[X].shape;

    return has_trait(trial->job.op, QUERIED) ? shape_by_query(trial, x->extents[0]) : *x;
}

struct shape trial_result_shape(const struct trial *trial, bool keepdims)
{
    const struct shape *levels = &trial->tensors[LEVELS].shape;
    int64_t last = trial->job.k ? trial->job.k : trial_is_grouped(trial) ? trial_groups(trial) : -1;
    struct shape result = reduced_shape(trial, keepdims, last);

    if (has_trait(trial->job.op, NORMALIZES))
        return trial->tensors[X].shape;
    if (has_trait(trial->job.op, QUERIED))
        return shape_by_query(trial, trial->job.k);
    if (has_trait(trial->job.op, TALLIES))
        result.extents[result.rank++] = levels->extents[0] - 1 + (trial->job.outliers ? 3 : 0);
    else if (levels->rank)
        result.extents[result.rank++] = levels->extents[0];
    return result;
}

unsigned trial_podium(const struct trial *trial, const struct tensor *output)
{
    int added = trial->tensors[LEVELS].shape.rank, axes_after = added;

    if (!output->dtype)
        return 0;
    if (has_trait(trial->job.op, NORMALIZES))
        return trial->reduced;

    unsigned podium = added ? 1u << (output->shape.rank - 1) : 0;

    if (!trial->reduced || !(trial->job.k || trial_is_grouped(trial)))
        return podium;
    for (int axis = trial->tensors[X].shape.rank - 1; !(trial->reduced >> axis & 1); axis--)
        axes_after++;
    return podium | 1u << (output->shape.rank - 1 - axes_after);
}

struct tensor trial_broadcast(const struct trial *trial, enum role role)
{
    const struct tensor *own = &trial->tensors[role];
    struct tensor view = *own;

    if (!own->dtype)
        return view;
    view.shape = trial_element_shape(trial);
    for (int axis = 0; axis < view.shape.rank; axis++) {
        int its = axis - (view.shape.rank - own->shape.rank);

        view.strides[axis] = its < 0 || own->shape.extents[its] == 1 ? 0 : own->strides[its];
    }
    return view;
}

gred_metric trial_metric(const struct trial *trial)
{
    gred_op op = trial->job.op;

    return op == GRED_COSINE             ? GRED_METRIC_COSINE
           : op == GRED_SQUARED_DISTANCE ? GRED_METRIC_L2
                                         : trial->job.metric;
}

/* The arithmetic of a pair if the job asks for none. */
static gred_dtype usual_arithmetic(const struct trial *trial)
{
    int bytes = 0;

    for (enum role role = X; role <= Y; role += Y - X) {
        gred_dtype dtype = trial->tensors[role].dtype;

        if (dtype == GRED_F64 || (is_integer(dtype) && types[dtype].bytes > 1))
            return GRED_F64;
        bytes += is_integer(dtype);
    }
    return bytes == 2 ? GRED_I64 : GRED_F32;
}

gred_dtype trial_arithmetic(const struct trial *trial)
{
    gred_dtype usual = usual_arithmetic(trial);

    return usual == GRED_I64 || !trial->job.accumulate ? usual : trial->job.accumulate;
}

gred_dtype trial_pair_output(const struct trial *trial)
{
    gred_dtype usual = usual_arithmetic(trial);

    if (trial->job.op == GRED_COMPARE)
        return GRED_COMPARISON;
    return usual == GRED_I64 &&
                   (trial->job.op == GRED_KL || trial_metric(trial) == GRED_METRIC_COSINE)
               ? GRED_F64
               : usual;
}

void trial_set_output(struct trial *trial, enum role role, struct tensor tensor)
{
    tensor_allocate(&tensor, is_integer(tensor.dtype) ? 0xa5 : 0xff);
    trial->tensors[role] = tensor;
}

void trial_dense_output(struct trial *trial, gred_dtype dtype)
{
    trial_set_output(trial, OUT, tensor_dense(dtype, trial_result_shape(trial, false)));
}

gred_job trial_job(const struct trial *trial, unsigned char *const memory[ROLES],
                   gred_tensor views[ROLES])
{
    gred_job job = trial->job;
    const gred_tensor **members[ROLES] = {
        [X] = &job.x,
        [DY] = has_trait(job.op, TARGETED) ? &job.targets : &job.dy,
        [OUT] = &job.out,
        [INDICES] = &job.indices,
        [WHERE] = &job.where,
        [WEIGHTS] = &job.weights,
        [OFFSETS] = &job.offsets,
        [LABELS] = &job.labels,
        [TEMPERATURES] = &job.temperatures,
        [LEVELS] = has_trait(job.op, TALLIES) ? &job.edges : &job.q,
        [Y] = has_trait(job.op, QUERIED) ? &job.queries : &job.y,
    };

    for (int role = 0; role < ROLES; role++) {
        if (memory[role])
            views[role] = tensor_view(&trial->tensors[role], memory[role]);
        *members[role] = memory[role] ? &views[role] : NULL;
    }
    job.out = &views[trial->written];
    return job;
}

void trial_options(const struct trial *trial,
                   void (*visit)(void *context, const char *name, double value), void *context)
{
    const gred_job *job = &trial->job;
    const struct {
        const char *name;
        double value, usual;
    } options[] = {
        {"alpha", job->alpha, 1},
        {"beta", job->beta, 0},
        {"p", job->p, 2},
        {"eps", job->eps, 0},
        {"correction", job->correction, 0},
        {"temperature", job->temperature, 1},
        {"index-offset", (double)job->index_offset, 0},
        {"accumulate-f32", job->accumulate == GRED_F32, 0},
        {"accumulate-f64", job->accumulate == GRED_F64, 0},
        {"nan-omit", job->nan == GRED_NAN_OMIT, 0},
        {"nan-zero", job->nan == GRED_NAN_ZERO, 0},
        {"tie-last", job->tie, 0},
        {"nan-index-last", job->nan_index, 0},
        {"eps-mode-max", job->eps_mode, 0},
        {"no-root", job->no_root, 0},
        {"round-trunc", job->round, 0},
        {"masked-zero", job->masked, 0},
        {"k", job->k, 0},
        {"probabilities", job->scores == GRED_PROBABILITIES, 0},
        {"log-probabilities", job->scores == GRED_LOG_PROBABILITIES, 0},
        {"whole-shape", (double)job->whole_shape[0], 0},
        {"groups", (double)job->groups, 0},
        {"smallest", job->smallest, 0},
        {"outliers", job->outliers, 0},
        {"lower", job->method == GRED_LOWER, 0},
        {"higher", job->method == GRED_HIGHER, 0},
        {"nearest", job->method == GRED_NEAREST, 0},
        {"midpoint", job->method == GRED_MIDPOINT, 0},
        {"metric-cosine", job->metric == GRED_METRIC_COSINE, 0},
        {"metric-l2", job->metric == GRED_METRIC_L2, 0},
        {"rtol", job->rtol, 0},
        {"atol", job->atol, 0},
    };

    for (int i = 0; i < COUNT(options); i++)
        if (options[i].value != options[i].usual)
            visit(context, options[i].name, options[i].value);
}

static void print_option(void *stream, const char *name, double value)
{
    fprintf(stream, " %s=%.12g", name, value);
}

void trial_print(const struct trial *trial, FILE *stream)
{
    fprintf(stream, "    %s over {", operators[trial->job.op].name);
    for (int axis = 0; axis < GRED_MAX_RANK; axis++)
        if (trial->reduced >> axis & 1)
            fprintf(stream, trial->reduced >> axis > 1 ? "%d," : "%d", axis);
    fputc('}', stream);
    trial_options(trial, print_option, stream);
    for (enum role role = 0; role < ROLES; role++) {
        if (!trial->tensors[role].dtype)
            continue;
        fprintf(stream, "\n    %s%s: ", role_names[role],
                role == trial->written && role != OUT ? " and out" : "");
        tensor_print(&trial->tensors[role], stream);
    }
    fputc('\n', stream);
}

void trial_free(struct trial *trial)
{
    for (int role = 0; role < ROLES; role++)
        tensor_free(&trial->tensors[role]);
}
