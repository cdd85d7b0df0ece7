/* .safetensors: a 64-bit length, a JSON object of that length with the tensors, and their bytes. */
#ifndef CLI_SAFETENSORS_H
#define CLI_SAFETENSORS_H

#include <jansson.h>

#include "client/cli/formats/tensor_file.h"

bool safetensors_recognise(const struct region *contents);

format_reader safetensors_read;

/* A header's entry for a row-major tensor that begins `offset` bytes after the header. */
json_t *safetensors_entry(const gred_tensor *tensor, uint64_t offset);

int safetensors_write_header(FILE *stream, const json_t *header);

#endif
