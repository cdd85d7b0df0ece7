/* gpureduce replay: runs the problems of a log as it reads them. A bad line stops only itself. */
#include <errno.h>
#include <stdlib.h>

#include "commands.h"
#include "failure.h"
#include "job_options.h"
#include "log_line.h"
#include "measure.h"
#include "parse.h"
#include "text.h"

#define USUAL_RUNS 5
#define UTF8_MARK "\xef\xbb\xbf"

/* Blanks, and what shells and Markdown put round words. The no-break space comes with pasting. */
#define WORD_SEPARATORS " \t\n\"'`;\xc2\xa0"

struct replay {
    const struct arguments *arguments;
    gred_client *client;
    bool has_gpu;
    const char *name; /* of the log */
    long line_number, ran, failed;
    int first_failure;
    json_t *problems, *errors; /* for --json */
};

/* ---- Reporting ---- */

static struct phrase describe(const struct problem *problem)
{
    const gred_job *job = &problem->job;
    const gred_tensor *x = &problem->tensors[ROLE_X], *out = &problem->tensors[ROLE_OUT];
    struct phrase phrase = {""};

    phrase_append(&phrase, "%s %s %s", gred_op_name(job->op), gred_dtype_name(x->dtype),
                  shape_phrase(x).text);
    if (x->layout)
        phrase_append(&phrase, " %s", x->layout);
    if (job->axis_count == 0 || job->axis_count == GRED_AXES_ALL)
        phrase_append(&phrase, " axis=%s", job->axis_count ? "all" : "none");
    for (int i = 0; i < job->axis_count; i++)
        phrase_append(&phrase, "%s%d", i ? "," : " axis=", job->axes[i]);
    if (out->dtype != x->dtype)
        phrase_append(&phrase, " out=%s", gred_dtype_name(out->dtype));
    if (problem->tensors[ROLE_INDICES].size)
        phrase_append(&phrase, " indices=%s",
                      gred_dtype_name(problem->tensors[ROLE_INDICES].dtype));
    job_options_describe(job, &phrase);
    return phrase;
}

static void report_problem(struct replay *replay, const struct problem *problem,
                           const struct measurement *measured)
{
    const gred_tensor *x = &problem->tensors[ROLE_X];
    double rate = measured->run_ns ? (double)measured->bytes / (double)measured->run_ns : 0;

    if (replay->arguments->json) {
        json_array_append_new(replay->problems,
                              json_pack("{s:I, s:s, s:s, s:s, s:o, s:s, s:I, s:I, s:f}", "line",
                                        (json_int_t)replay->line_number, "problem",
                                        describe(problem).text, "op", gred_op_name(problem->job.op),
                                        "dtype", gred_dtype_name(x->dtype), "shape", shape_json(x),
                                        "device", device_name(measured->device), "run_ns",
                                        (json_int_t)measured->run_ns, "bytes",
                                        (json_int_t)measured->bytes, "gb_per_second", rate));
    } else {
        if (replay->ran == 0)
            printf("%6s  %-6s  %11s  %8s  %s\n", "line", "device", "time (ms)", "GB/s", "problem");
        printf("%6ld  %-6s  %11.4f  %8.2f  %s\n", replay->line_number,
               device_name(measured->device), (double)measured->run_ns / 1e6, rate,
               describe(problem).text);
        fflush(stdout);
    }
    replay->ran++;
}

/* Notes a failure of the current line. Yields it only if no later line could run either. */
static int report_failure(struct replay *replay, int code)
{
    if (code == EX_TEMPFAIL)
        return fail(code, "%s:%ld: %s", replay->name, replay->line_number, failure_message());
    notify("%s:%ld: %s", replay->name, replay->line_number, failure_message());
    if (replay->arguments->json)
        json_array_append_new(replay->errors,
                              json_pack("{s:I, s:o}", "line", (json_int_t)replay->line_number,
                                        "message", plain_json(failure_message())));
    /* What would be a mistake on our command line is bad data in a log. */
    if (replay->failed++ == 0)
        replay->first_failure = code == EX_USAGE ? EX_DATAERR : code;
    return 0;
}

/* ---- Running ---- */

static int run_problem(struct replay *replay, struct problem *problem)
{
    const struct arguments *arguments = replay->arguments;
    struct measurement measured;

    if (arguments_have(arguments, "device"))
        problem->job.device = arguments->job.device;
    TRY(measure(replay->client, problem, replay->has_gpu && problem->job.device != GRED_DEVICE_CPU,
                arguments->repeat ? (int)arguments->repeat : USUAL_RUNS, &measured));
    report_problem(replay, problem, &measured);
    return 0;
}

static int read_problems(struct log_line *line, char *text, const char *shape)
{
    char *rest, *word = strtok_r(text, WORD_SEPARATORS, &rest);

    if (!word || word[0] == '#')
        return 0;
    for (int count = 0; word && count < MAX_LINE_WORDS; count++) {
        line->words[count] = word;
        word = strtok_r(NULL, WORD_SEPARATORS, &rest);
    }

    int code = read_miopen_line(line, shape);

    if (!code && line->problem_count == 0)
        code = read_daemon_line(line);
    if (word && (code || line->problem_count))
        return fail(EX_DATAERR, "the line has more than %d words", MAX_LINE_WORDS);
    return code;
}

static int replay_text(struct replay *replay, char *text)
{
    struct log_line line = {0};
    int code = read_problems(&line, text, replay->arguments->shape);

    if (code)
        return report_failure(replay, code);
    for (int i = 0; i < line.problem_count; i++)
        if ((code = run_problem(replay, &line.problems[i])))
            TRY(report_failure(replay, code));
    return 0;
}

static int replay_line(struct replay *replay, char *text, size_t length)
{
    const char *end = text + length;

    if (++replay->line_number == 1 &&
        (!strncmp(text, "\xff\xfe", 2) || !strncmp(text, "\xfe\xff", 2)))
        return fail(EX_DATAERR, "%s is UTF-16; convert it with 'iconv -f UTF-16 -t UTF-8'",
                    replay->name);
    if (strncmp(text, UTF8_MARK, strlen(UTF8_MARK)) == 0)
        text += strlen(UTF8_MARK);
    /* Progress bars share a line with what is logged meanwhile, parted by carriage returns. */
    for (size_t part; text < end; text += part + 1) {
        text[part = strcspn(text, "\r")] = '\0';
        TRY(replay_text(replay, text));
    }
    return 0;
}

static int replay_log(struct replay *replay, FILE *log, struct session *session)
{
    gred_daemon_info info;
    char *text = NULL;
    size_t capacity = 0;
    ssize_t length;
    int code = 0;

    TRY(session_open(session, replay->arguments));
    TRY(session_describe(session, &info));
    replay->client = session->client;
    replay->has_gpu = *info.gpu_name;

    while (!code && (length = getline(&text, &capacity, log)) >= 0)
        code = replay_line(replay, text, (size_t)length);
    if (!code && !feof(log))
        code = fail(EX_IOERR, "%s: %s", replay->name, strerror(errno));
    free(text);

    if (replay->arguments->json)
        TRY(print_json(
            json_pack("{s:O, s:O}", "problems", replay->problems, "errors", replay->errors)));
    TRY(code);
    if (replay->failed)
        return fail(replay->first_failure, "%ld of %ld problems did not run", replay->failed,
                    replay->failed + replay->ran);
    if (replay->ran == 0)
        return fail(EX_DATAERR,
                    "%s has no reduction or softmax; MIOpen logs them under "
                    "MIOPEN_ENABLE_LOGGING_CMD=1, and gpureduced with --set log-jobs=yes",
                    replay->name);
    return 0;
}

int replay_command(const struct arguments *arguments, struct session *session)
{
    gred_tensor shape;

    if (arguments->word_count != 2)
        return fail(EX_USAGE, "replay takes one log file, or - for standard input");
    if (arguments->shape)
        TRY(parse_shape("shape", arguments->shape, "x", GRED_F32, &shape));

    const char *path = arguments->words[1];
    FILE *log = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");

    if (!log)
        return fail(EX_NOINPUT, "%s: %s", path, strerror(errno));

    struct replay replay = {.arguments = arguments,
                            .name = log == stdin ? "stdin" : path,
                            .problems = json_array(),
                            .errors = json_array()};
    int code = replay_log(&replay, log, session);

    json_decref(replay.problems);
    json_decref(replay.errors);
    fclose(log);
    return code;
}
