/* The command line. Options may stand anywhere, and each is valid for some of the commands. */
#ifndef CLI_ARGUMENTS_H
#define CLI_ARGUMENTS_H

#include <gpureduce.h>
#include <stdbool.h>

#include "client/cli/formats/tensor_file.h"

#define MAX_FLAGS 144
#define MAX_TEXTS 32

enum command_bit {
    FOR_OPERATORS = 1 << 0,
    FOR_EXPLAIN = 1 << 1,
    FOR_REPLAY = 1 << 2,
    FOR_BENCH = 1 << 3,
    FOR_TENSORS = 1 << 4,
    FOR_STATUS = 1 << 5,
    FOR_TOP = 1 << 6,
    FOR_WATCH = 1 << 7,
    FOR_METRICS = 1 << 8,
    FOR_CACHE = 1 << 9,
    FOR_DOCTOR = 1 << 10,
    FOR_STATS = 1 << 11,
    FOR_DIFF = 1 << 12,
};

/* The values of a flag that may be repeated. None is empty. */
struct texts {
    const char *list[MAX_TEXTS];
    int count;
};

/* What was not given is 0, or in `job` the library's default. */
struct arguments {
    char **words; /* all that is not an option, beginning with the command */
    int word_count;
    bool given[MAX_FLAGS];

    gred_job job;             /* its axes and options */
    struct file_options file; /* explain, replay and cache have their own use for shape and type */
    bool help, version, json, keepdims, indices, everyone, replace, check, trouble, histogram, all;
    const char *socket, *output, *indices_output, *old_output, *format, *match;
    const char *layout, *out_layout, *root, *by, *range, *edges_output, *sort;
    const char *operands[GRED_MAX_ROLES]; /* by role; see operand_flags.h */
    struct texts prefixes;
    gred_dtype out_dtype, index_dtype;
    int64_t repeat, count, bytes, as_version;
    uint64_t interval_us;
};

/* Gathers the words at the front of `argv`. */
int arguments_parse(struct arguments *arguments, int argc, char **argv);

bool arguments_have(const struct arguments *arguments, const char *option);

/* Whether a flag names a mask, groups or any other operand. */
bool arguments_have_operands(const struct arguments *arguments);

/* Fails if an option was given that the command would ignore. */
int arguments_check(const struct arguments *arguments, enum command_bit command);

/* The second word as an index of `verbs`, which ends with NULL; 0 if there is none. */
int arguments_verb(const struct arguments *arguments, const char *const *verbs, int *index);

/* Fails if there are more than `most` words. The first is the command; a second, its verb. */
int arguments_end(const struct arguments *arguments, int most);

#endif
