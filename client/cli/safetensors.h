/* .safetensors: a 64-bit length, a JSON object of that length with the tensors, and their bytes. */
#ifndef CLI_SAFETENSORS_H
#define CLI_SAFETENSORS_H

#include "tensor_file.h"

int safetensors_read(struct tensor_file *file);

#endif
