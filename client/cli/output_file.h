/*
 * A file that appears whole or not at all. It is written under a temporary name beside its own,
 * which is removed after a failure or on a signal that ends the process. What is not a regular
 * file, such as a pipe, is written in place, and so is "-", the standard output.
 */
#ifndef CLI_OUTPUT_FILE_H
#define CLI_OUTPUT_FILE_H

#include <limits.h>
#include <stddef.h>

/* All zeros when closed. It must not move while it is open. */
struct output_file {
    const char *path;
    int fd;
    char target[PATH_MAX];    /* `path` with its links followed */
    char temporary[PATH_MAX]; /* empty if there is none */
    struct output_file *next; /* among those that a signal must remove */
};

/* Close the file even if this fails. */
int output_file_open(struct output_file *file, const char *path);

int output_file_write(struct output_file *file, const void *data, size_t bytes);

/* Waits until the disk has taken all that was written: the last step that a full one can fail. */
int output_file_sync(struct output_file *file);

/* Gives the file its name. */
int output_file_commit(struct output_file *file);

/* Removes the file unless it was committed. */
void output_file_close(struct output_file *file);

#endif
