/* The files of tensors below a folder. */
#ifndef CLI_FOLDER_H
#define CLI_FOLDER_H

#include <jansson.h>
#include <stdbool.h>

struct folder {
    json_t *paths;    /* in each directory its indices, then its other files, then those below */
    json_t *faults;   /* a message for each directory that cannot be read, or that lacks a shard */
    json_t *visited;  /* the directories so far, by device and inode */
    json_t *notices;  /* about files that are not read */
    bool only_shards; /* every path is of a model's weights or their index, at the top */
    bool has_pytorch, reads_pytorch;
};

/*
 * Follows links, and gives a notice for each file of another format. PyTorch's files are listed
 * only if there are no others, beside which they are copies or a trainer's state. Close the folder
 * even if this fails.
 */
int folder_list(struct folder *folder, const char *path);

void folder_close(struct folder *folder);

#endif
