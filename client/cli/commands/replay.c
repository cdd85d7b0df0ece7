/* gpureduce replay: runs and times the problems of a log. */
#include "client/cli/commands/commands.h"
#include "client/cli/jobs/measure.h"
#include "client/cli/logs/problem_log.h"
#include "client/cli/util/failure.h"

#define USUAL_RUNS 5

struct replay {
    struct problem_log log;
    gred_client *client;
    bool has_gpu;
};

static void report(struct problem_log *log, const struct problem *problem,
                   const struct measurement *measured)
{
    const gred_tensor *x = &problem->tensors[GRED_ROLE_X];
    double rate = measured->run_ns ? (double)measured->bytes / (double)measured->run_ns : 0;

    if (log->arguments->json) {
        json_array_append_new(
            log->problems,
            json_pack("{s:I, s:s, s:s, s:s, s:o, s:s, s:I, s:I, s:f}", "line",
                      (json_int_t)log->line_number, "problem", problem_phrase(problem).text, "op",
                      gred_op_name(problem->job.op), "dtype", gred_dtype_name(x->dtype), "shape",
                      shape_json(x), "device", device_name(measured->device), "run_ns",
                      (json_int_t)measured->run_ns, "bytes", (json_int_t)measured->bytes,
                      "gb_per_second", rate));
        return;
    }
    if (log->taken == 0)
        printf("%6s  %-6s  %11s  %8s  %s\n", "line", "device", "time (ms)", "GB/s", "problem");
    printf("%6ld  %-6s  %11.4f  %8.2f  %s\n", log->line_number, device_name(measured->device),
           (double)measured->run_ns / 1e6, rate, problem_phrase(problem).text);
    fflush(stdout);
}

static int run_problem(void *context, struct problem *problem)
{
    struct replay *replay = context;
    const struct arguments *arguments = replay->log.arguments;
    struct measurement measured;

    if (arguments_have(arguments, "device"))
        problem->job.device = arguments->job.device;
    TRY(measure(replay->client, problem, replay->has_gpu && problem->job.device != GRED_DEVICE_CPU,
                arguments->repeat ? (int)arguments->repeat : USUAL_RUNS, &measured));
    report(&replay->log, problem, &measured);
    return 0;
}

static int replay_log(struct replay *replay, struct session *session)
{
    gred_daemon_info info;

    TRY(session_open(session, replay->log.arguments));
    TRY(session_describe(session, &info));
    replay->client = session->client;
    replay->has_gpu = *info.gpu_name;
    return problem_log_read(&replay->log, run_problem, replay);
}

int replay_command(const struct arguments *arguments, struct session *session)
{
    struct replay replay;

    if (arguments->word_count != 2)
        return fail(EX_USAGE, "replay takes one log file, or - for standard input");
    TRY(problem_log_open(&replay.log, arguments->words[1], arguments));

    int code = replay_log(&replay, session);

    problem_log_close(&replay.log);
    return code;
}
