/* What `gpureduce stats` has found: a line for each tensor, or for each part of one. */
#ifndef CLI_SUMMARIES_H
#define CLI_SUMMARIES_H

#include "client/cli/output/format.h"
#include "client/cli/util/text.h"

struct summary_line {
    const char *file;   /* outlives the line */
    char *name, *group; /* the latter is NULL without groups */
    const char *shard;  /* outlives it too; NULL unless the tensor is in one */
    char *first_fault;  /* the coordinates of its first NaN or infinity, or NULL */
    int64_t *histogram; /* SMALL_HISTOGRAM_BINS counts, or NULL */
    gred_summary summary;
    int64_t shape[GRED_MAX_RANK]; /* of what was folded */
    gred_dtype dtype;
    int32_t rank;
    bool group_is_number;
};

/* All zeros when empty. */
struct summaries {
    struct summary_line *lines;
    size_t count, capacity;
    size_t non_finite; /* lines with a NaN or an infinity */
    json_t *paths;
    bool several_files;

    /* What to show, and in which order. */
    bool only_trouble, with_histograms, by_name;
    const struct field *by_field;
};

/* Takes those choices from the command line. */
int summaries_begin(struct summaries *summaries, const struct arguments *arguments);

bool summaries_show(const struct summaries *summaries, const struct summary_line *line);

/* A copy that lasts as long as the summaries; NULL without memory. */
const char *summaries_keep_path(struct summaries *summaries, const char *path);

/* Whether people need the line's file before its name, to tell it from others. */
bool summaries_need_file(const struct summaries *summaries, const struct summary_line *line);

/* Takes over `name`, which is NULL if memory ran out. */
int summaries_add(struct summaries *summaries, const char *file, char *name,
                  const gred_tensor *folded, const gred_summary *summary);

/* Gives the latest line a group. Either all lines have one, or none has. */
int summaries_set_group(struct summaries *summaries, const char *group, bool is_number);

/* In any format that is not binary. `errors` is a list of messages, or NULL. */
int summaries_print(const struct summaries *summaries, json_t *errors, enum format format,
                    FILE *stream);

void summaries_free(struct summaries *summaries);

#endif
