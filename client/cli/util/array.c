#include "client/cli/util/array.h"

#include <stdlib.h>

#include "client/cli/util/failure.h"

int array_grow(void *pointer, size_t *capacity, size_t needed, size_t item)
{
    size_t larger = needed + needed / 2;
    char *array;

    if (needed <= *capacity)
        return 0;
    memcpy(&array, pointer, sizeof array);
    if (!(array = reallocarray(array, larger, item)))
        return fail_no_memory();
    memset(array + *capacity * item, 0, (larger - *capacity) * item);
    memcpy(pointer, &array, sizeof array);
    *capacity = larger;
    return 0;
}
