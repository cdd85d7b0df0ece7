/* Arrays on the heap that grow. */
#ifndef CLI_ARRAY_H
#define CLI_ARRAY_H

#include <stddef.h>

/* Makes the array that a pointer names hold `needed` items or more. Those that it gains are zeros.
 */
int array_grow(void *pointer, size_t *capacity, size_t needed, size_t item);

#endif
