#include "coverage.h"

#include <math.h>
#include <stdarg.h>

#include "grouping.h"

static bool has(const struct coverage *coverage, const char *feature)
{
    for (int i = 0; i < coverage->count; i++)
        if (strcmp(coverage->features[i], feature) == 0)
            return true;
    return false;
}

void cover(struct coverage *coverage, const char *format, ...)
{
    char *feature = coverage->features[coverage->count];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(feature, sizeof coverage->features[0], format, arguments);
    va_end(arguments);
    if (!has(coverage, feature) && coverage->count + 1 < COUNT(coverage->features))
        coverage->count++;
}

static void cover_option(void *coverage, const char *name, double value)
{
    cover(coverage, "%s", name);
    if (strcmp(name, "p") == 0)
        cover(coverage, "p %s", value == 1 ? "1" : isinf(value) ? "inf" : "other");
}

static void cover_strides(struct coverage *coverage, const char *side, const struct tensor *tensor)
{
    int64_t outer = INT64_MAX;

    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        int64_t stride = tensor->strides[axis];

        if (tensor->shape.extents[axis] < 2)
            continue;
        if (stride <= 0)
            cover(coverage, "%s %s", side, stride ? "negative" : "broadcast");
        if (stride && llabs(stride) > outer)
            cover(coverage, "%s permuted", side);
        outer = stride ? llabs(stride) : outer;
    }
}

static void cover_blocks(struct coverage *coverage, const char *side, const struct tensor *tensor)
{
    unsigned blocked = 0;

    for (int b = 0; b < tensor->block_count; b++) {
        const struct block *block = &tensor->blocks[b];

        if (blocked >> block->axis & 1)
            cover(coverage, "%s nested-blocks", side);
        if (block->size & (block->size - 1))
            cover(coverage, "%s odd-block", side);
        blocked |= 1u << block->axis;
    }
    cover(coverage, "%s %s", side, blocked & (blocked - 1) ? "two-blocks" : "one-block");
    if (strpbrk(tensor->layout, "nNoO"))
        cover(coverage, "%s old-name", side);
}

static void cover_tensor(struct coverage *coverage, const char *side, const struct tensor *tensor)
{
    int64_t count = shape_count(&tensor->shape, ALL_AXES);

    if (!count) {
        cover(coverage, "%s empty", side);
        return;
    }
    cover(coverage, "%s %s", side, types[tensor->dtype].name);
    if (tensor->skew)
        cover(coverage, "%s misaligned", side);
    if (tensor_span(tensor) > count)
        cover(coverage, "%s %s", side, tensor->block_count ? "padding" : "gaps");
    (tensor->block_count ? cover_blocks : cover_strides)(coverage, side, tensor);
}

static void cover_axes(struct coverage *coverage, const struct trial *trial)
{
    static const char *const named[] = {
        [0] = "none",
        [-GRED_AXES_DEFAULT] = "default",
        [-GRED_AXES_ALL] = "all",
        [-GRED_AXES_INFER] = "inferred",
    };
    const gred_job *job = &trial->job;
    int rank = trial->tensors[X].shape.rank;

    cover(coverage, "rank %d", rank);
    if (job->axis_count <= 0)
        cover(coverage, "axes %s", named[-job->axis_count]);
    else
        cover(coverage, "axes %s", job->axis_count == 1 ? "one" : "several");
    if (job->axis_count > 0 && job->axes[0] < 0)
        cover(coverage, "axes negative");
    if (trial->reduced && !has_trait(job->op, NORMALIZES))
        cover(coverage, "axes %s", trial_output(trial)->shape.rank == rank ? "kept" : "dropped");
}

static void cover_groups(struct coverage *coverage, const struct trial *trial)
{
    struct grouping grouping = grouping_of(trial);
    int64_t length = shape_count(&trial->tensors[X].shape, trial->reduced), least = length,
            most = 0;
    const char *side = role_names[trial_has(trial, LABELS) ? LABELS : OFFSETS];

    for (int64_t group = 0; group < grouping.groups; group++) {
        least = smaller(least, group_size(&grouping, group));
        most = larger(most, group_size(&grouping, group));
    }
    if (!grouping.groups || !least)
        cover(coverage, "%s %s", side, grouping.groups ? "empty-group" : "no-groups");
    if (most > 4096)
        cover(coverage, "%s %s", side, least < 4 ? "uneven" : "long-groups");
    if (grouping.starts[grouping.groups] - grouping.starts[0] < length)
        cover(coverage, "%s outcasts", side);
    grouping_free(&grouping);
}

static void cover_extras(struct coverage *coverage, const struct trial *trial)
{
    for (enum role role = WHERE; role < ROLES; role++) {
        const char *side = role_names[role];
        struct tensor tensor =
            role <= WEIGHTS ? trial_broadcast(trial, role) : trial->tensors[role];

        if (!tensor.dtype)
            continue;
        cover_tensor(coverage, side, &tensor);
        cover(coverage, "%s %s", side, operators[trial->job.op].name);
        for (enum role other = INDICES; other < ROLES; other++)
            if (trial_has(trial, other))
                cover(coverage, "%s %s", side, role_names[other]);
    }
    if (trial_is_grouped(trial))
        cover_groups(coverage, trial);
}

void cover_trial(struct coverage *coverage, const struct trial *trial)
{
    if (trial->refused)
        return;
    cover(coverage, "%s", operators[trial->job.op].name);
    trial_options(trial, cover_option, coverage);
    cover_axes(coverage, trial);
    cover_extras(coverage, trial);
    cover_tensor(coverage, "input", &trial->tensors[X]);
    cover_tensor(coverage, "output", trial_output(trial));
    if (trial->tensors[INDICES].dtype)
        cover(coverage, "indices %s", types[trial->tensors[INDICES].dtype].name);
    if (trial->written != OUT)
        cover(coverage, "in-place %s", trial->written == X ? "x" : "dy");
}

void cover_plan(struct coverage *coverage, const char *plan)
{
    char line[512], verb[16], strategy[24];
    int length;

    for (; sscanf(plan, " %511[^\n]%n", line, &length) == 1; plan += length) {
        const char *mark = strstr(line, "; strategy ");

        if (mark && sscanf(line, "%*[0-9]. %15s", verb) == 1 &&
            sscanf(mark, "; strategy %23[^;]", strategy) == 1) {
            cover(coverage, "pass %s", verb);
            cover(coverage, "strategy %s", strategy);
            cover(coverage, "%s %s", verb, strategy);
        }
    }
}

int count_missing(const struct coverage *coverage, const char *prefix, const char *words)
{
    char word[24], feature[sizeof coverage->features[0]];
    int length, missing = 0;

    for (; sscanf(words, "%23s%n", word, &length) == 1; words += length) {
        snprintf(feature, sizeof feature, "%s%s", prefix, word);
        if (!has(coverage, feature)) {
            printf("FAILED coverage: no case reached '%s'\n", feature);
            missing++;
        }
    }
    return missing;
}

bool meets_demands(const struct coverage *coverage, const struct demand *demands, int count)
{
    int missing = 0;

    for (int i = 0; i < count; i++)
        missing += count_missing(coverage, demands[i].prefix, demands[i].words);
    return missing == 0;
}

bool covers_all_jobs(const struct coverage *coverage, gred_device device)
{
    static const char layouts[] = "empty misaligned gaps negative permuted padding one-block "
                                  "two-blocks nested-blocks odd-block old-name";
    static const struct demand demands[] = {
        {"", "alpha beta eps eps-mode-max no-root correction temperature index-offset round-trunc"},
        {"", "accumulate-f32 accumulate-f64 nan-omit nan-zero tie-last nan-index-last masked-zero"},
        {"p ", "1 inf other"},
        {"rank ", "0 1 2 3 4 5 6 7 8"},
        {"axes ", "none one several all default inferred negative kept dropped"},
        {"input ", layouts},
        {"input ", "broadcast"},
        {"output ", layouts},
        {"indices ", "i32 i64"},
        {"in-place ", "x dy"},
        {"special ", "nan inf -inf 0 -0 greatest least tiniest"},
    };
    int missing = !meets_demands(coverage, demands, COUNT(demands));

    (void)device;
    for (int op = 1; op <= BASIC_OPERATORS; op++)
        missing += count_missing(coverage, "", operators[op].name);
    for (int dtype = 1; dtype <= LAST_INPUT_TYPE; dtype++)
        missing += count_missing(coverage, "input ", types[dtype].name);
    for (int dtype = 1; dtype <= LAST_OUTPUT_TYPE; dtype++)
        missing += count_missing(coverage, "output ", types[dtype].name);
    return missing == 0;
}

bool covers_all_answers(const struct coverage *coverage, gred_device device)
{
    int missing = count_missing(coverage, "", "k probabilities log-probabilities whole-shape");

    (void)device;
    for (int op = BASIC_OPERATORS + 1; op <= LAST_ANSWER; op++)
        missing += count_missing(coverage, "", operators[op].name);
    return missing + count_missing(coverage, "pass ", "fold select") == 0;
}

bool covers_all_strategies(const struct coverage *coverage, gred_device device)
{
    static const char *const strategies[] = {
        [GRED_DEVICE_CPU] = "rows columns",
        [GRED_DEVICE_GPU] =
            "generic thread-rows lane-rows warp-rows block-rows wide-columns narrow-columns",
    };
    int missing = count_missing(coverage, "pass ", "fold merge normalize apply zero");

    missing += count_missing(coverage, "fold ", strategies[device]);
    missing += count_missing(coverage, "normalize ", strategies[device]);
    return missing == 0;
}
