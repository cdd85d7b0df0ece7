#include <locale.h>
#include <stdio.h>

#include "client/cli/commands/commands.h"
#include "client/cli/help.h"
#include "client/cli/util/failure.h"
#include "client/cli/util/parse.h"
#include "client/cli/util/progress.h"
#include "client/cli/util/suggest.h"

static const struct entry {
    const char *name; /* NULL for any operator's */
    enum command_bit bit;
    command *run;
    const char *help;
} commands[] = {
    {"stats", FOR_STATS, stats_command, stats_help},
    {"diff", FOR_DIFF, diff_command, diff_help},
    {"explain", FOR_EXPLAIN, explain_command, explain_help},
    {"replay", FOR_REPLAY, replay_command, replay_help},
    {"bench", FOR_BENCH, bench_command, bench_help},
    {"tensors", FOR_TENSORS, tensors_command, tensors_help},
    {"status", FOR_STATUS, status_command, status_help},
    {"top", FOR_TOP, top_command, top_help},
    {"watch", FOR_WATCH, watch_command, watch_help},
    {"metrics", FOR_METRICS, metrics_command, metrics_help},
    {"cache", FOR_CACHE, cache_command, cache_help},
    {"doctor", FOR_DOCTOR, doctor_command, doctor_help},
    {NULL, FOR_OPERATORS, compute_command, NULL},
};

static const struct entry *find_command(const char *name)
{
    for (const struct entry *each = commands; each < commands + COUNT(commands); each++)
        if (each->name ? strcmp(each->name, name) == 0 : find_op(name) != GRED_OP_NONE)
            return each;
    return NULL;
}

static int refuse_command(const char *name)
{
    struct suggestion suggestion = {.typed = name};

    suggest_op(&suggestion);
    for (const struct entry *each = commands; each->name; each++)
        suggestion_consider(&suggestion, each->name);
    return fail(EX_USAGE, "'%s' is neither an operator nor a command%s", name,
                suggestion_phrase(&suggestion, "", "; --help lists them").text);
}

static int run(int argc, char **argv, struct session *session)
{
    struct arguments arguments;

    TRY(arguments_parse(&arguments, argc, argv));

    const struct entry *entry = arguments.word_count ? find_command(arguments.words[0]) : NULL;

    if (arguments.help) {
        if (entry && entry->help)
            fputs(entry->help, stdout);
        else
            print_general_help();
        return 0;
    }
    if (arguments.version) {
        printf("gpureduce %s\n", gred_version());
        return 0;
    }
    if (!arguments.word_count)
        return fail(EX_USAGE, "name an operator and a file, as in 'gpureduce sum x.npy'; "
                              "--help tells more");
    if (!entry)
        return refuse_command(arguments.words[0]);
    TRY(arguments_check(&arguments, entry->bit));
    return entry->run(&arguments, session);
}

int main(int argc, char **argv)
{
    struct session session = {0};

    /* Names in files are UTF-8, and numbers have a decimal point, wherever the user lives. */
    setlocale(LC_CTYPE, "C.UTF-8");
    setvbuf(stderr, NULL, _IOLBF, 0);

    int code = run(argc, argv, &session);

    progress_hide();
    if (code)
        fflush(stdout);
    else
        code = flush_output();
    if (code)
        notify("%s", failure_message());
    session_close(&session);
    return code;
}
