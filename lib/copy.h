/* Strided copies on the host. */
#ifndef GRED_COPY_H
#define GRED_COPY_H

#include <stdint.h>

/* Copies `count` elements of `item` bytes. Strides are in bytes. */
void gred_copy_run(void *to, int64_t to_stride, const void *from, int64_t from_stride,
                   int64_t count, int64_t item);

#endif
