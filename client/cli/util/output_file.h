/*
 * A file that appears whole or not at all. It is written under a temporary name beside its own,
 * which is removed after a failure or on a signal that ends the process. What is not a regular
 * file, such as a pipe, is written in place, and so is "-", the standard output.
 */
#ifndef CLI_OUTPUT_FILE_H
#define CLI_OUTPUT_FILE_H

#include <limits.h>
#include <stdint.h>
#include <stdio.h>

/* All zeros when closed. It must not move while it is open. */
struct output_file {
    const char *path;
    FILE *stream;
    char target[PATH_MAX];    /* `path` with its links followed */
    char temporary[PATH_MAX]; /* empty if there is none */
    struct output_file *next; /* among those that a signal must remove */
};

/* Close the file even if this fails. */
int output_file_open(struct output_file *file, const char *path);

/* Has the disk set so many bytes aside for a temporary file, which may then be mapped. */
int output_file_reserve(struct output_file *file, uint64_t bytes);

/* Waits until the disk has taken all that was written, and reports any error of the stream. */
int output_file_sync(struct output_file *file);

/* Gives the file its name. */
int output_file_commit(struct output_file *file);

/* Removes the file unless it was committed. */
void output_file_close(struct output_file *file);

/* For a signal handler that ends the process. */
void output_file_remove_unfinished(void);

#endif
