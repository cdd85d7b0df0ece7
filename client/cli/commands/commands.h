/* Each command has a file of its name. It opens `session` when it needs it; main() closes it. */
#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

#include "client/cli/arguments/arguments.h"
#include "client/cli/session/session.h"

typedef int command(const struct arguments *arguments, struct session *session);

command compute_command, stats_command, diff_command, explain_command, replay_command,
    bench_command, tensors_command;
command status_command, top_command, watch_command, metrics_command, cache_command, doctor_command;

#endif
