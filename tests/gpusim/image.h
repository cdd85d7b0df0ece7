/* The "code" that the compiler hands out and the device loads: this header, the -D options (each
 * after a space, with a final NUL), and a shared object for the host. It may lie unaligned. */
#ifndef GPUSIM_IMAGE_H
#define GPUSIM_IMAGE_H

#include <stdint.h>

/* Images outlive a build in the daemon's cache: change this when abi.h changes. */
#define GPUSIM_IMAGE_MAGIC "gpusim2"

struct gpusim_image_header {
    char magic[sizeof GPUSIM_IMAGE_MAGIC];
    uint64_t defines_size, object_size;
    char architecture[32];
};

#endif
