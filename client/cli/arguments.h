/* The command line. Options may stand anywhere, and each is valid for some of the commands. */
#ifndef CLI_ARGUMENTS_H
#define CLI_ARGUMENTS_H

#include <gpureduce.h>
#include <stdbool.h>

enum command_bit { FOR_OPERATORS = 1, FOR_EXPLAIN = 2, FOR_REPLAY = 4, FOR_STATUS = 8 };

/* What was not given is 0, or in `job` the library's default. */
struct arguments {
    char **words; /* all that is not an option, beginning with the command */
    int word_count;
    uint64_t given; /* a bit for each option */

    gred_job job; /* its axes and options */
    bool help, version, json, keepdims, indices;
    const char *socket, *output, *indices_output, *old_output;
    const char *shape, *layout, *out_layout;
    gred_dtype dtype, out_dtype, index_dtype;
    int64_t repeat;
};

/* Gathers the words at the front of `argv`. */
int arguments_parse(struct arguments *arguments, int argc, char **argv);

bool arguments_have(const struct arguments *arguments, const char *option);

/* Fails if an option was given that the command would ignore. */
int arguments_check(const struct arguments *arguments, enum command_bit command);

#endif
