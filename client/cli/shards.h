/* A checkpoint in several .safetensors files, by the JSON index that maps tensors to them. */
#ifndef CLI_SHARDS_H
#define CLI_SHARDS_H

#include "tensor_file.h"

/* Whether it begins like a JSON object. */
bool shards_recognise(const struct region *contents);

format_reader shards_read_index;

/* By the one index in the folder at `path`, or else all its .safetensors files. */
format_reader shards_read_folder;

#endif
