/*
 * After any prefix:  ./bin/MIOpenDriver reducefp16 -D 64,256,56,56 -R 2,3 -O 5
 *
 * These are typed by people, or logged by MIOpen under MIOPEN_ENABLE_LOGGING_CMD=1. The flags,
 * their long names and their defaults are those of the drivers in MIOpen's source.
 */
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/logs/log_line.h"
#include "client/cli/util/failure.h"
#include "client/cli/util/parse.h"

/* A command's flags, by letter. */
struct command {
    const char *values[128]; /* the last that was given, or the default */
    const char *first[128];  /* the first that was given, or NULL */
    gred_dtype dtype;
    const char *shape; /* from our own command line */
    bool logged;
};

struct flag {
    char letter;
    const char *name, *usual;
};

struct driver {
    const char *name;
    int (*translate)(const struct command *command, struct log_line *line);
    struct flag flags[11]; /* ends with zeros */
};

/* ---- From flags to problems ---- */

struct flag_name {
    char text[3];
};

static struct flag_name name_of(char letter)
{
    return (struct flag_name){{'-', letter}};
}

static int number(const struct command *command, char letter, int64_t least, int64_t most,
                  int64_t *value)
{
    return parse_integer(name_of(letter).text, command->values[(int)letter], least, most, value);
}

static struct problem *add_problem(struct log_line *line, gred_op op, gred_tensor x)
{
    struct problem *problem = &line->problems[line->problem_count++];

    *problem = (struct problem){.job = gred_job_of(op, NULL, NULL), .tensors[GRED_ROLE_X] = x};
    problem->out_dtype = x.dtype == GRED_F8E4M3 || x.dtype == GRED_F8E5M2 ? GRED_F32 : x.dtype;
    return problem;
}

static int take_scales(const struct command *command, gred_job *job)
{
    TRY(parse_real("-A", command->values['A'], &job->alpha));
    return parse_real("-B", command->values['B'], &job->beta);
}

/* MIOpen logs half the bits of a double as a float, so that 1 becomes 0, and 0.1 noise. */
static int take_double_scales(const struct command *command, struct log_line *line)
{
    gred_job *job = &line->problems->job;

    if (!command->logged && strtod(command->values['A'], NULL) != 0)
        return take_scales(command, job);
    job->beta = strtod(command->values['B'], NULL) != 0;
    line->guess = "MIOpen does not log the true -A and -B of reducefp64; 1 stands for -A, and for "
                  "any -B but 0";
    return 0;
}

/* As in 4x5,1x4 or 2x3x4x5,NHWC. The drivers take strides or a layout, and then do not use them. */
static int take_extents(const struct command *command, const char *text, gred_tensor *x)
{
    const char *rest = strchr(text, ',');
    int64_t strides[GRED_MAX_RANK];
    int count;

    TRY(parse_shape("the shape", phrase_of("%.*s", (int)strcspn(text, ","), text).text, "x",
                    command->dtype, x));
    if (!rest || isalpha((unsigned char)rest[1]))
        return 0;
    TRY(parse_list("the list of strides", rest + 1, "x", strides, &count));
    return count == x->rank
               ? 0
               : fail(EX_DATAERR, "'%s' has %d axes, but %d strides", text, x->rank, count);
}

/* All drivers but reduce and softmax run forward, along one axis. */
static int add_along_axis(const struct command *command, struct log_line *line, gred_op op,
                          const char *shape)
{
    gred_tensor x;
    int64_t axis, direction;

    TRY(take_extents(command, shape, &x));
    TRY(number(command, 'R', 0, GRED_MAX_RANK - 1, &axis));
    TRY(number(command, 'F', 0, 1, &direction));
    add_problem(line, op, x)->job = gred_job_along(op, NULL, (int)axis, NULL);
    return 0;
}

static int translate_calculation(const struct command *command, struct log_line *line)
{
    const char *shape = command->values['X'] ? command->values['X'] : command->shape;
    bool logged_flag = command->values['n'] != NULL;
    int64_t op, nan_is_zero;

    /* The driver's default would be some other problem than the one that was logged. */
    if (!shape && (command->logged || logged_flag))
        return fail(EX_DATAERR, "MIOpen logs reducecalculation without its shape; give it with "
                                "--shape, as in --shape 256x4x8732");
    TRY(number(command, 'O', 1, 2, &op));
    TRY(number(command, logged_flag ? 'n' : 'N', 0, 1, &nan_is_zero));
    TRY(add_along_axis(command, line, op == 1 ? GRED_PROD : GRED_SUM,
                       shape ? shape : "256x4x8732"));
    line->problems->job.nan = nan_is_zero ? GRED_NAN_ZERO : GRED_NAN_PROPAGATE;
    return 0;
}

static int translate_extreme(const struct command *command, struct log_line *line)
{
    static const gred_op ops[] = {[1] = GRED_ARGMIN, GRED_ARGMAX, GRED_MIN, GRED_MAX};
    struct problem *problem = line->problems;
    int64_t op;

    TRY(number(command, 'O', 1, COUNT(ops) - 1, &op));
    TRY(add_along_axis(command, line, ops[op], command->values['X']));
    *(gred_op_describe(ops[op])->yields_indices ? &problem->out_dtype : &problem->index_dtype) =
        GRED_I32;
    return 0;
}

/* sum and argmax have a flag for each extent, 0 if it is absent. Their logs omit the axis. */
static int add_by_extents(const struct command *command, struct log_line *line, gred_op op)
{
    struct command settled = *command;
    struct phrase shape = {""};
    int64_t extent;

    settled.values['n'] = command->first['n'] ? command->first['n'] : command->values['n'];
    for (const char *letter = "ncDHW"; *letter; letter++) {
        TRY(number(&settled, *letter, 0, GRED_MAX_ELEMENTS, &extent));
        if (extent && (command->first[(int)*letter] || !command->logged))
            phrase_append(&shape, "%s%" PRId64, *shape.text ? "x" : "", extent);
    }
    if (command->logged && !command->first['R']) {
        settled.values['R'] = strchr(shape.text, 'x') ? command->values['R'] : "0";
        line->guess = "MIOpen logs sum and argmax without their axis; the driver's default stands "
                      "for it, unless you add -R AXIS to the line";
    }
    return add_along_axis(&settled, line, op, shape.text);
}

/* A logged line has -n twice: for the first extent, and for what the driver calls -N. */
static int translate_sum(const struct command *command, struct log_line *line)
{
    struct command settled = *command;
    bool twice = command->first['n'] && command->first['n'] != command->values['n'];
    int64_t nan_is_zero;

    settled.logged |= twice;
    TRY(number(command, twice ? 'n' : 'N', 0, 1, &nan_is_zero));
    TRY(add_by_extents(&settled, line, GRED_SUM));
    line->problems->job.nan = nan_is_zero ? GRED_NAN_ZERO : GRED_NAN_PROPAGATE;
    return 0;
}

static int translate_argmax(const struct command *command, struct log_line *line)
{
    TRY(add_by_extents(command, line, GRED_ARGMAX));
    line->problems->out_dtype = GRED_I32;
    return 0;
}

static int translate_reduce(const struct command *command, struct log_line *line)
{
    static const struct {
        gred_op op;
        bool extreme; /* only these heed -N and -I */
        double p;
    } ops[] = {
        {GRED_SUM, false, 2},   {GRED_PROD, false, 2}, {GRED_MIN, true, 2},   {GRED_MAX, true, 2},
        {GRED_ABSMAX, true, 2}, {GRED_MEAN, false, 2}, {GRED_NORM, false, 1}, {GRED_NORM, false, 2},
    };
    enum { MIOPEN_DOUBLE = 6, MIOPEN_LAST_TYPE = 9 };
    int64_t op, accumulator, propagates, indices;
    gred_tensor x;

    TRY(parse_shape("-D", command->values['D'], ",", command->dtype, &x));
    TRY(number(command, 'O', 0, COUNT(ops) - 1, &op));
    TRY(number(command, 'C', 0, MIOPEN_LAST_TYPE, &accumulator));
    TRY(number(command, 'N', 0, 1, &propagates));
    TRY(number(command, 'I', 0, 1, &indices));

    struct problem *problem = add_problem(line, ops[op].op, x);

    problem->keepdims = true;
    problem->job.p = ops[op].p;
    /* For any narrower accumulator we use our own, which is at least as wide. */
    if (accumulator == MIOPEN_DOUBLE)
        problem->job.accumulate = GRED_F64;
    if (ops[op].extreme && !propagates)
        problem->job.nan = GRED_NAN_OMIT;
    if (ops[op].extreme && indices)
        problem->index_dtype = GRED_I32;
    TRY(parse_axes("-R", command->values['R'], &problem->job));
    return x.dtype == GRED_F64 ? take_double_scales(command, line)
                               : take_scales(command, &problem->job);
}

static int translate_softmax(const struct command *command, struct log_line *line)
{
    enum { BOTH, FORWARD, BACKWARD, LOG_ALGORITHM = 2, CHANNEL_MODE = 1 };
    static const gred_op ops[][2] = {
        [FORWARD] = {GRED_SOFTMAX, GRED_LOG_SOFTMAX},
        [BACKWARD] = {GRED_SOFTMAX_BACKWARD, GRED_LOG_SOFTMAX_BACKWARD},
    };
    static const char *const layouts[] = {"NCHW", "NHWC", NULL};
    int64_t shape[4], algorithm, mode, directions;
    int channels_last;

    for (int axis = 0; axis < 4; axis++)
        TRY(number(command, "ncHW"[axis], 0, GRED_MAX_ELEMENTS, &shape[axis]));
    TRY(number(command, 'a', 0, LOG_ALGORITHM, &algorithm));
    TRY(number(command, 'm', 0, CHANNEL_MODE, &mode));
    TRY(number(command, 'F', BOTH, BACKWARD, &directions));
    TRY(parse_word("-L", command->values['L'], layouts, &channels_last));

    gred_tensor x = gred_dense(command->dtype, 4, shape, NULL);

    x.layout = channels_last ? "nhwc" : NULL;
    for (int direction = FORWARD; direction <= BACKWARD; direction++) {
        if (directions != BOTH && directions != direction)
            continue;

        struct problem *problem = add_problem(line, ops[direction][algorithm == LOG_ALGORITHM], x);

        problem->tensors[GRED_ROLE_OUT] = x;
        problem->tensors[GRED_ROLE_OUT].dtype = problem->out_dtype;
        if (direction == BACKWARD)
            problem->tensors[GRED_ROLE_DY] = x;
        TRY(parse_axes("-m", mode == CHANNEL_MODE ? "1" : "1,2,3", &problem->job));
        TRY(take_scales(command, &problem->job));
    }
    return 0;
}

/* clang-format off */
static const struct driver drivers[] = {
    {"reducecalculation", translate_calculation,
     {{'X', "input", NULL}, {'R', "DimToReduce", "1"}, {'O', "ReduceCalculationOp", "2"},
      {'N', "NanPropagation", "0"}, {'n', "n", NULL}, {'F', "forw", "1"}}},
    {"reduceextreme", translate_extreme,
     {{'X', "input", "21x500x375"}, {'R', "DimToReduce", "0"}, {'O', "ReduceExtremeOp", "1"},
      {'F', "forw", "1"}}},
    {"reduce", translate_reduce,
     {{'D', "DimLengths", "100,60,16,240"}, {'R', "DimsToReduce", "0,2"}, {'O', "ReduceOp", "0"},
      {'C', "CompType", "1"}, {'N', "NanPropagation", "0"}, {'I', "IndicesUsed", "0"},
      {'A', "alpha", "1"}, {'B', "beta", "0"}, {'F', "forw", "1"}}},
    {"sum", translate_sum,
     {{'n', "batchsize", "256"}, {'c', "in_channels", "4"}, {'D', "in_d", "0"}, {'H', "in_h", "0"},
      {'W', "in_w", "8732"}, {'R', "DimToReduce", "1"}, {'N', "NanPropagation", "0"},
      {'F', "forw", "1"}}},
    {"argmax", translate_argmax,
     {{'n', "batchsize", "21"}, {'c', "in_channels", "500"}, {'D', "in_d", "0"}, {'H', "in_h", "0"},
      {'W', "in_w", "375"}, {'R', "DimToReduce", "0"}, {'F', "forw", "1"}}},
    {"softmax", translate_softmax,
     {{'n', "batchsize", "100"}, {'c', "in_channels", "3"}, {'H', "in_h", "32"},
      {'W', "in_w", "32"}, {'a', "algorithm", "1"}, {'m', "mode", "1"}, {'A', "alpha", "1"},
      {'B', "beta", "0"}, {'F', "forw", "0"}, {'L', "layout", "NCHW"}}},
};

/* These steer the driver, and say nothing about the problem. */
static const struct flag steering_flags[] = {
    {'i', "iter", NULL}, {'V', "verify", NULL}, {'t', "time", NULL}, {'w', "wall", NULL},
    {'o', "dump_output", NULL}, {'d', "in_data", NULL}, {0}};
/* clang-format on */

/* ---- From words to flags ---- */

/* Other drivers' names begin like ours, as softmaxcrossentropywithlogits does. */
static const struct driver *find_driver(const char *word)
{
    for (const struct driver *driver = drivers; driver < drivers + COUNT(drivers); driver++) {
        if (!starts_with(word, driver->name))
            continue;

        const char *suffix = word + strlen(driver->name);

        if (!*suffix || starts_with(suffix, "fp") || starts_with(suffix, "bf") ||
            starts_with(suffix, "int"))
            return driver;
    }
    return NULL;
}

static int take_suffix(struct command *command, const char *suffix)
{
    static const char *const suffixes[] = {"fp",  "fp32", "fp16", "bfp16", "bf16", "fp64",
                                           "int", "int8", "fp8",  "bfp8",  NULL};
    static const gred_dtype dtypes[] = {GRED_F32, GRED_F32, GRED_F16, GRED_BF16,   GRED_BF16,
                                        GRED_F64, GRED_I32, GRED_I8,  GRED_F8E4M3, GRED_F8E5M2};
    int index = 0;

    if (*suffix)
        TRY(parse_word("the type suffix", suffix, suffixes, &index));
    command->dtype = dtypes[index];
    return 0;
}

static bool is_flag(const char *word)
{
    return word && word[0] == '-' && (word[1] == '-' || isalpha((unsigned char)word[1]));
}

/* The end of the line, or where a shell would end the command. */
static bool is_end(const char *word)
{
    return !word || strchr("|>&#", word[0]) || starts_with(word, "2>");
}

/* MIOpen logs one long name, -input, with a single dash. */
static const struct flag *find_flag(const struct flag *flags, const char *word)
{
    const char *name = word + strspn(word, "-");

    for (const struct flag *flag = flags; flag->letter; flag++)
        if (strcmp(name, flag->name) == 0 || (name[0] == flag->letter && !name[1]))
            return flag;
    return NULL;
}

static int take_flags(struct command *command, const struct driver *driver, char *const *words)
{
    for (const struct flag *flag = driver->flags; flag->letter; flag++)
        command->values[(int)flag->letter] = flag->usual;
    while (!is_end(*words)) {
        const char *word = *words++;
        const struct flag *flag = find_flag(driver->flags, word);

        if (!is_flag(word))
            return fail(EX_DATAERR, "expected a flag at '%s'", word);
        if (!flag && !(flag = find_flag(steering_flags, word)))
            return fail(EX_DATAERR, "%s has no flag %s", driver->name, word);

        bool has_value = !is_end(*words) && !is_flag(*words);

        /* Only a list of axes can be empty. */
        if (!has_value && strcmp(flag->name, "DimsToReduce") != 0)
            return fail(EX_DATAERR, "%s has no value", word);
        command->values[(int)flag->letter] = has_value ? *words++ : "";
        if (!command->first[(int)flag->letter])
            command->first[(int)flag->letter] = command->values[(int)flag->letter];
    }
    return 0;
}

int read_miopen_line(struct log_line *line, const char *shape)
{
    struct command command = {.shape = shape};

    for (char **word = line->words; *word; word++) {
        bool in_place = word == line->words ? is_flag(word[1]) : !!strstr(word[-1], "MIOpenDriver");
        const struct driver *driver = in_place ? find_driver(*word) : NULL;

        command.logged |= strcmp(*word, "Command") == 0;
        if (!driver && in_place && word > line->words && is_flag(word[1]))
            line->other_driver = *word;
        if (!driver)
            continue;
        TRY(take_suffix(&command, *word + strlen(driver->name)));
        TRY(take_flags(&command, driver, word + 1));
        return driver->translate(&command, line);
    }
    return 0;
}
