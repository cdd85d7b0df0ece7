/* gpureduce cache: the GPU kernels of the running daemon. */
#include "client/cli/commands/commands.h"
#include "client/cli/logs/problem_log.h"
#include "client/cli/util/clock.h"
#include "client/cli/util/failure.h"
#include "client/cli/util/table.h"

/* ---- list and clear ---- */

static int list_as_json(const gred_kernel_info *const *kernels, size_t count)
{
    json_t *list = json_array();

    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_pack("{s:o, s:b, s:I}", "description",
                                              plain_json(kernels[i]->description), "loaded",
                                              kernels[i]->loaded, "disk_bytes",
                                              (json_int_t)kernels[i]->disk_bytes));
    return print_json(json_pack("{s:o}", "kernels", list));
}

static int list_as_text(const gred_kernel_info *const *kernels, size_t count)
{
    static const struct column columns[] = {
        {.heading = "LOADED"}, {"ON DISK", .alignment = RIGHT}, {.heading = "KERNEL"}};
    struct table table = table_of(columns, COUNT(columns));

    for (size_t i = 0; i < count; i++) {
        const gred_kernel_info *kernel = kernels[i];

        table_add(&table, "%s", kernel->loaded ? "yes" : "no");
        table_add(&table, "%s", kernel->disk_bytes ? bytes_phrase(kernel->disk_bytes).text : "-");
        table_add(&table, "%s",
                  *kernel->description ? kernel->description
                                       : "(damaged, or for another release, compiler or GPU)");
    }
    return table_finish(&table, stdout, TABLE_ANY_WIDTH);
}

static int list(const struct arguments *arguments, struct session *session)
{
    const gred_kernel_info *const *kernels;
    size_t count;

    TRY(arguments_end(arguments, 2));
    TRY(session_join(session, arguments));
    TRY(check(session->client, gred_cache_list(session->client, &kernels, &count)));
    return (arguments->json ? list_as_json : list_as_text)(kernels, count);
}

static int clear(const struct arguments *arguments, struct session *session)
{
    TRY(arguments_end(arguments, 2));
    TRY(session_join(session, arguments));
    return check(session->client, gred_cache_clear(session->client));
}

/* ---- warm ---- */

/* A kernel serves a class of shapes, so one job stands for each class that models use most. */
static const struct {
    int64_t shape[2];
    gred_op op;
    int axis;
} common_jobs[] = {
    {{1, 1024}, GRED_SUM, 1},     /* small jobs, which share a launch */
    {{1, 1024}, GRED_SOFTMAX, 1}, /* the same */
    {{8192, 4096}, GRED_SUM, GRED_AXES_ALL},
    {{8192, 4096}, GRED_SUM, 0}, /* a bias's gradient */
    {{8192, 4096}, GRED_SUM, 1}, /* hidden states, as are the next four */
    {{8192, 4096}, GRED_MEAN, 1},
    {{8192, 4096}, GRED_MAX, 1},
    {{8192, 4096}, GRED_NORM, 1},
    {{8192, 4096}, GRED_VAR, 1},
    {{32768, 2048}, GRED_SOFTMAX, 1}, /* attention scores */
    {{256, 128256}, GRED_ARGMAX, 1},  /* logits, as are the rest */
    {{256, 128256}, GRED_LOGSUMEXP, 1},
    {{256, 128256}, GRED_SOFTMAX, 1},
    {{256, 128256}, GRED_LOG_SOFTMAX, 1},
};

struct warming {
    gred_client *client;
    json_t *problems;        /* NULL to print text */
    const long *line_number; /* NULL without a log */
};

static int warm_problem(void *context, struct problem *problem)
{
    const struct warming *warming = context;
    gred_explanation explanation;
    uint64_t start = clock_now_ns();

    /* A job that ran on the CPU when it was logged may not do so next time. */
    problem->job.device = GRED_DEVICE_AUTO;
    TRY(problem_explain(problem, warming->client, &explanation));

    gred_job job = problem_job(problem);

    TRY(check(warming->client, gred_cache_warm(warming->client, &job)));

    uint64_t took = clock_now_ns() - start;

    if (!warming->problems) {
        printf("%8s  %s\n", duration_phrase((double)took).text, problem_phrase(problem).text);
        return flush_output();
    }
    json_array_append_new(
        warming->problems,
        json_pack("{s:o*, s:s, s:I}", "line",
                  warming->line_number ? json_integer(*warming->line_number) : NULL, "problem",
                  problem_phrase(problem).text, "duration_ns", (json_int_t)took));
    return 0;
}

static int warm_type(struct warming *warming, gred_dtype dtype)
{
    for (size_t i = 0; i < COUNT(common_jobs); i++) {
        struct problem problem =
            problem_on_matrix(common_jobs[i].op, dtype, common_jobs[i].shape, common_jobs[i].axis);
        int code = warm_problem(warming, &problem);

        if (code)
            return fail(code, "%s: %s", problem_phrase(&problem).text, failure_message());
    }
    return 0;
}

static int warm_common_jobs(const struct arguments *arguments, gred_client *client)
{
    static const gred_dtype usual[] = {GRED_F32, GRED_F16, GRED_BF16};
    struct warming warming = {.client = client, .problems = arguments->json ? json_array() : NULL};
    int code = 0;

    for (size_t i = 0; i < (arguments->file.dtype ? 1 : COUNT(usual)) && !code; i++)
        code = warm_type(&warming, arguments->file.dtype ? arguments->file.dtype : usual[i]);
    if (!code && arguments->json)
        code = print_json(json_pack("{s:O, s:[]}", "problems", warming.problems, "errors"));
    json_decref(warming.problems);
    return code;
}

static int warm_log(const struct arguments *arguments, gred_client *client)
{
    struct problem_log log;

    TRY(problem_log_open(&log, arguments->words[2], arguments));

    struct warming warming = {client, arguments->json ? log.problems : NULL, &log.line_number};
    int code = problem_log_read(&log, warm_problem, &warming);

    problem_log_close(&log);
    return code;
}

/* A private daemon is of use here: it leaves the kernels in the user's cache on disk. */
static int warm(const struct arguments *arguments, struct session *session)
{
    gred_daemon_info info;

    TRY(arguments_end(arguments, 3));
    TRY(session_open(session, arguments));
    TRY(session_describe(session, &info));
    if (!*info.gpu_name)
        return fail(EX_UNAVAILABLE, "there is no GPU to compile kernels for: %s",
                    info.no_gpu_reason);
    return (arguments->word_count == 3 ? warm_log : warm_common_jobs)(arguments, session->client);
}

int cache_command(const struct arguments *arguments, struct session *session)
{
    enum { LIST, WARM, CLEAR };
    static const char *const verbs[] = {"list", "warm", "clear", NULL};
    static command *const actions[] = {[LIST] = list, [WARM] = warm, [CLEAR] = clear};
    int verb;

    TRY(arguments_verb(arguments, verbs, &verb));
    if (arguments->file.dtype && (verb != WARM || arguments->word_count > 2))
        return fail(EX_USAGE, "--dtype goes with 'cache warm' without a file");
    if (arguments->file.shape && (verb != WARM || arguments->word_count < 3))
        return fail(EX_USAGE, "--shape goes with 'cache warm FILE'");
    return actions[verb](arguments, session);
}
