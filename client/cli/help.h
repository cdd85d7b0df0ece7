/* What --help prints. */
#ifndef CLI_HELP_H
#define CLI_HELP_H

extern const char general_help[], explain_help[], replay_help[], status_help[];

#endif
