/* The tensors on one side of a diff: those of a file or a folder, or one that is published. */
#ifndef CLI_CATALOGUE_H
#define CLI_CATALOGUE_H

#include "client/cli/jobs/inputs.h"
#include "client/cli/jobs/survey.h"

/* Its strings last as long as the catalogue. */
struct item {
    const char *path;     /* of the file or shard that holds it */
    const char *own_name; /* in that file; NULL if it has none */
    const char *name;     /* that, or else the file's name without its extension */
    const char *within;   /* its file's path below the folder, or that file's name */
    gred_tensor view;     /* without memory, unless it is published */
    bool is_published, is_table;
    bool is_refused; /* its file is sound, but it cannot be loaded and its view means nothing */

    struct tensor_file *file;           /* NULL if it has been closed for now */
    const struct stored_tensor *stored; /* likewise */
};

/* All zeros when closed. It must not move while it is open. */
struct catalogue {
    struct item *items;
    size_t count, capacity;

    struct survey *survey;
    json_t *strings;
    struct tensor_file **files; /* that stay open */
    size_t file_count, file_capacity;
    struct tensor_file reopened;
};

/* What cannot be read is among the survey's errors, and is no failure here. */
int catalogue_open(struct catalogue *catalogue, struct survey *survey, const char *word);

/* The same for an input that is open, and stays so. */
int catalogue_take_published(struct catalogue *catalogue, const struct input *input);

/* Makes an input of an item, with its elements. Close `input->elements.copy` even if this fails. */
int catalogue_load(struct catalogue *catalogue, const struct item *item, struct input *input);

void catalogue_close(struct catalogue *catalogue);

#endif
