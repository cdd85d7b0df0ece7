#include "lib/copy.h"

#include <string.h>

static inline __attribute__((always_inline)) void copy_each(char *to, int64_t to_stride,
                                                            const char *from, int64_t from_stride,
                                                            int64_t count, int64_t item)
{
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_stride, from + i * from_stride, (size_t)item);
}

void gred_copy_run(void *to, int64_t to_stride, const void *from, int64_t from_stride,
                   int64_t count, int64_t item)
{
    if (to_stride == item && from_stride == item) {
        memcpy(to, from, (size_t)(count * item));
        return;
    }

    /* A constant size turns each memcpy into a few moves: an element, or a block of a layout. */
#define CONSTANT(size)                                            \
    case size:                                                    \
        copy_each(to, to_stride, from, from_stride, count, size); \
        break;
    switch (item) {
        CONSTANT(1)
        CONSTANT(2)
        CONSTANT(4)
        CONSTANT(8)
        CONSTANT(16)
        CONSTANT(32)
        CONSTANT(64)
    default:
        copy_each(to, to_stride, from, from_stride, count, item);
    }
}
