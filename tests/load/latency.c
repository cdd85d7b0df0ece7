/* Measures what sharing a daemon costs, on daemons of its own, and prints it beside the targets. */
#include "latency.h"

#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sysexits.h>
#include <unistd.h>

struct options options = {.seconds = 1, .large_bytes = GRED_GIB, .daemon = DAEMON_PATH};

static const char usage[] =
    "Usage: latency [OPTION]... [round-trip|pipelined|neighbour|slowest|shares|idle]...\n"
    "  --seconds S       for each measurement (1)\n"
    "  --large-mib N     the size of the neighbour's jobs (1024)\n"
    "  --daemon PATH     another gpureduced than this build's\n"
    "  --set NAME=VALUE  a setting for the daemon\n";

static const struct row {
    const char *name;
    void (*measure)(void);
    bool has_two_users;
} rows[] = {
    {"round-trip", measure_round_trip, false}, {"pipelined", measure_pipelined, false},
    {"neighbour", measure_neighbour, true},    {"slowest", measure_beside_slowest, true},
    {"shares", measure_shares, true},          {"idle", measure_idle, false},
};

void report(const char *what, double value, const char *unit, enum bound bound, double target)
{
    bool met = bound == AT_MOST ? value <= target : value >= target;

    printf("  %-52s %9.2f ", what, value);
    if (bound == NO_TARGET)
        printf("%s\n", unit);
    else
        printf("%-5s %s %-5g %s\n", unit, bound == AT_MOST ? "<=" : ">=", target,
               met ? "met" : "MISSED");
}

void report_for(const char *group, const char *what, double value, const char *unit,
                enum bound bound, double target)
{
    char text[96];

    snprintf(text, sizeof text, "%s: %s", group, what);
    report(text, value, unit, bound, target);
}

static int by_value(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double quantile(double *values, size_t count, double share)
{
    qsort(values, count, sizeof *values, by_value);
    return values[(size_t)(share * (double)count)];
}

void add_sample(struct samples *samples, double value)
{
    if (samples->count == samples->capacity) {
        samples->capacity = 2 * samples->capacity + 1024;
        samples->values = reallocarray(samples->values, samples->capacity, sizeof value);
    }
    if (!samples->values)
        errx(EX_OSERR, "out of memory");
    samples->values[samples->count++] = value;
}

static const struct row *row_named(const char *name)
{
    for (size_t i = 0; i < GRED_COUNT(rows); i++)
        if (strcmp(rows[i].name, name) == 0)
            return &rows[i];
    return NULL;
}

static void measure(const struct row *row)
{
    puts(row->name);
    if (row->has_two_users && geteuid() != 0)
        puts("  not run: only root can be two users");
    else
        row->measure();
}

static bool parse_options(int argc, char **argv)
{
    static const struct option flags[] = {{"seconds", required_argument, NULL, 't'},
                                          {"large-mib", required_argument, NULL, 'l'},
                                          {"daemon", required_argument, NULL, 'd'},
                                          {"set", required_argument, NULL, 's'},
                                          {NULL, 0, NULL, 0}};
    int flag;

    while ((flag = getopt_long(argc, argv, "", flags, NULL)) != -1) {
        if (flag == 't')
            options.seconds = strtod(optarg, NULL);
        else if (flag == 'l')
            options.large_bytes = gred_clamp(strtoll(optarg, NULL, 10), 0, GRED_MIB) * GRED_MIB;
        else if (flag == 'd')
            options.daemon = optarg;
        else if (flag == 's' && options.setting_count < MAX_SETTINGS)
            options.settings[options.setting_count++] = optarg;
        else
            return false;
    }
    for (int i = optind; i < argc; i++)
        if (!row_named(argv[i]))
            return false;
    return options.seconds > 0 && options.seconds <= 3600 && options.large_bytes > 0;
}

int main(int argc, char **argv)
{
    struct rlimit files;

    if (!parse_options(argc, argv)) {
        fputs(usage, stderr);
        return EX_USAGE;
    }
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int i = optind; i < argc; i++)
        measure(row_named(argv[i]));
    for (size_t i = 0; optind == argc && i < GRED_COUNT(rows); i++)
        measure(&rows[i]);
    return EX_OK;
}
