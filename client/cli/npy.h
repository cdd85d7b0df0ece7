/* NumPy's .npy: a magic string, a version, a Python dictionary as text, and the elements. */
#ifndef CLI_NPY_H
#define CLI_NPY_H

#include "output_file.h"
#include "tensor_file.h"

#define NPY_MAGIC "\x93NUMPY"

int npy_read(struct tensor_file *file);

/* `tensor` lies at its `data` without gaps, in row-major or column-major order. */
int npy_write(struct output_file *file, const gred_tensor *tensor);

#endif
