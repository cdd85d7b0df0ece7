/*
 * Goes through the files that a word names: FILE[:GLOB], or a folder with all that is below it.
 * It goes on after a file that cannot be read, and keeps the message for the end.
 */
#ifndef CLI_SURVEY_H
#define CLI_SURVEY_H

#include <jansson.h>

#include "client/cli/formats/tensor_file.h"

/*
 * Gets an open file, whose tensors are sorted by name. `folder` is NULL unless the file is one of
 * several below it. To keep the file, set `*file` to NULL, and call survey_drop() later.
 */
typedef int survey_visitor(void *context, struct tensor_file **file, const char *folder);

/* Set the first five members, and the rest to zeros. */
struct survey {
    survey_visitor *visit;
    void *context;
    struct file_options options;
    const char *match;      /* a pattern for the names of tensors, or NULL */
    bool needs_all_numbers; /* a folder's numbers must be read, or else be a failure */

    size_t chosen;  /* tensors so far */
    json_t *errors; /* a message for each file or tensor that could not be read; NULL if none */
    json_t *passed_over; /* the same for each that got a notice instead */
    int first_failure;
};

/* Any name matches a pattern that is NULL. */
bool name_matches(const char *pattern, const char *name);

/* The failure for a pattern that chose nothing. */
int survey_refuse_pattern(const char *pattern);

/* The word must outlive the files that are kept. */
int survey_word(struct survey *survey, const char *word);

/* Whether a tensor fits both patterns. A table always does, since its names are of columns. */
bool survey_chooses(const struct survey *survey, const struct tensor_file *file,
                    const struct stored_tensor *tensor);

/* Whether a tensor is no failure but only worth a notice: it is not numeric, and was not named. */
bool is_only_a_notice(const struct tensor_file *file, const struct stored_tensor *tensor);

/* Gives that notice, for a tensor in the file or shard at `path`. */
int survey_pass_over(struct survey *survey, const char *path, const struct stored_tensor *tensor);

/* Returns 0 unless the failure is the daemon's or this process's, and so would come again. */
int survey_go_on_after(struct survey *survey, int code);

/* Returns the first failure's code. It prints all messages but the last, which is for main(). */
int survey_conclude(const struct survey *survey);

/* Closes and frees a file that was kept. NULL is allowed. */
void survey_drop(struct tensor_file *file);

void survey_close(struct survey *survey);

#endif
