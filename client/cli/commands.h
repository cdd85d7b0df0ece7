/* Each command has a file of its name. It opens `session` when it needs it; main() closes it. */
#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

#include "arguments.h"
#include "session.h"

int compute_command(const struct arguments *arguments, struct session *session);
int explain_command(const struct arguments *arguments, struct session *session);
int replay_command(const struct arguments *arguments, struct session *session);
int status_command(const struct arguments *arguments, struct session *session);

#endif
