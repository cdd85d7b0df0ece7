/* What --help prints. */
#ifndef CLI_HELP_H
#define CLI_HELP_H

/* For the operators, from the library's tables. */
void print_general_help(void);

extern const char stats_help[], diff_help[], explain_help[], replay_help[], bench_help[],
    tensors_help[];
extern const char status_help[], top_help[], watch_help[], metrics_help[], cache_help[],
    doctor_help[];

#endif
