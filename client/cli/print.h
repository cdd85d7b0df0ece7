/* Tensors on stdout, in row-major order whatever their strides. They lie at their `data`. */
#ifndef CLI_PRINT_H
#define CLI_PRINT_H

#include <gpureduce.h>

/*
 * A vector as a column; a matrix as its rows; more axes as matrices with empty lines between.
 * With `beside`, a tensor of the same shape, each line has instead one element of both.
 */
void print_tensor(const gred_tensor *tensor, const gred_tensor *beside);

/* Nested arrays; a bare value for a scalar, and [] for any empty tensor. */
void print_tensor_json(const gred_tensor *tensor);

#endif
