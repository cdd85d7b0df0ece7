/* A checkpoint in several .safetensors or PyTorch files, by the JSON index that maps tensors to
 * them. */
#ifndef CLI_SHARDS_H
#define CLI_SHARDS_H

#include <dirent.h>

#include "client/cli/formats/tensor_file.h"

#define SHARD_ENDING ".safetensors"
#define INDEX_ENDING ".safetensors.index.json"
#define PYTORCH_SHARD_ENDING ".bin"
#define PYTORCH_INDEX_ENDING ".bin.index.json"

/* Whether it begins like a JSON object. */
bool shards_recognise(const struct region *contents);

/* Whether a file's name is that of an index: of any format, and of PyTorch's. */
bool shards_is_index(const char *name);
bool shards_is_pytorch_index(const char *name);

/* Whether it is the name that Hugging Face's libraries give to weights that PyTorch saved. */
bool shards_are_pytorch_weights(const char *name);

/* Fails if names such as model-00001-of-00003 and that ending tell that a shard is missing. */
int shards_find_gap(struct dirent *const *entries, int count, const char *ending);

format_reader shards_read_index;

/*
 * By the one index in the folder at `path`, or else all its .safetensors files. If it has neither,
 * the same for PyTorch's weights, and failing those its .pt, .pth and .ckpt files.
 */
format_reader shards_read_folder;

#endif
