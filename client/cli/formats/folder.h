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
    bool reads_all;

    /* Whether the directory in hand has .safetensors, and whether it or one above it does. */
    bool beside_shards, under_shards;
};

/*
 * Follows links, and gives a notice for each file of another format. PyTorch's files beside or
 * below .safetensors are copies or a trainer's state, and get a notice too. With `reads_all`, only
 * those that are named like copies do. Close the folder even if this fails.
 */
int folder_list(struct folder *folder, const char *path, bool reads_all);

void folder_close(struct folder *folder);

#endif
