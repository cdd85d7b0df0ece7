/* A checkpoint in several .safetensors files, by the JSON index that maps tensors to them. */
#ifndef CLI_SHARDS_H
#define CLI_SHARDS_H

#include <dirent.h>

#include "client/cli/formats/tensor_file.h"

#define SHARD_ENDING ".safetensors"
#define INDEX_ENDING ".safetensors.index.json"

/* Whether it begins like a JSON object. */
bool shards_recognise(const struct region *contents);

/* Whether a file's name is that of an index. */
bool shards_is_index(const char *name);

/* Fails if names such as model-00001-of-00003.safetensors tell that a shard is missing. */
int shards_find_gap(struct dirent *const *entries, int count);

format_reader shards_read_index;

/* By the one index in the folder at `path`, or else all its .safetensors files. */
format_reader shards_read_folder;

#endif
