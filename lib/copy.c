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
    /* A constant size turns each memcpy into one move. */
    if (to_stride == item && from_stride == item)
        memcpy(to, from, (size_t)(count * item));
    else if (item == 1)
        copy_each(to, to_stride, from, from_stride, count, 1);
    else if (item == 2)
        copy_each(to, to_stride, from, from_stride, count, 2);
    else if (item == 4)
        copy_each(to, to_stride, from, from_stride, count, 4);
    else if (item == 8)
        copy_each(to, to_stride, from, from_stride, count, 8);
    else
        copy_each(to, to_stride, from, from_stride, count, item);
}
