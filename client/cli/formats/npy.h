/* NumPy's .npy: a magic string, a version, a Python dictionary as text, and the elements. */
#ifndef CLI_NPY_H
#define CLI_NPY_H

#include <stdio.h>

#include "client/cli/formats/tensor_file.h"

#define NPY_MAGIC "\x93NUMPY"
#define NPY_PREAMBLE_BYTES 12

format_reader npy_read;

/* Where the header ends in an array of `size` bytes, from its preamble or as much as it has. */
int npy_header_end(const char *start, uint64_t size, uint64_t *end);

/* Reads a whole header, and checks it against `size`. Sets all but where the tensor lies. */
int npy_describe(struct stored_tensor *tensor, const char *start, uint64_t size);

/* All that comes before the elements of a row-major tensor. */
void npy_write_header(FILE *stream, const gred_tensor *tensor);

#endif
