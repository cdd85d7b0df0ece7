#include "lib/copy.h"

#include <string.h>

static inline __attribute__((always_inline)) void copy_each(char *to, int64_t to_stride,
                                                            const char *from, int64_t from_stride,
                                                            int64_t count, int64_t item)
{
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_stride, from + i * from_stride, (size_t)item);
}

static inline __attribute__((always_inline)) void repeat(char *to, const char *from, int64_t count,
                                                         int64_t item)
{
    char element[8];

    memcpy(element, from, (size_t)item);
    copy_each(to, item, element, 0, count, item);
}

void gred_copy_run(void *to, int64_t to_stride, const void *from, int64_t from_stride,
                   int64_t count, int64_t item)
{
    if (to_stride == item && from_stride == item) {
        memcpy(to, from, (size_t)(count * item));
        return;
    }

    if (to_stride == item && !from_stride && count && (item == 1 || item == 4 || item == 8)) {
        if (item == 1)
            repeat(to, from, count, 1);
        else if (item == 4)
            repeat(to, from, count, 4);
        else
            repeat(to, from, count, 8);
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
