/* The host's C++ compiler, behind the cache in $GPUSIM_OBJECT_CACHE, and the translator that feeds
 * it PTX. Any thread may call these. */
#ifndef GPUSIM_HOST_COMPILER_H
#define GPUSIM_HOST_COMPILER_H

#include <stddef.h>

struct gpusim_bytes {
    char *data;
    size_t size;
};

/* Returns a shared object, with no data if `unit` does not compile. The caller frees the data and
 * the compiler's messages in `log`. */
struct gpusim_bytes gpusim_host_compile(const char *unit, char **log);

/* The same for a module of PTX. */
struct gpusim_bytes gpusim_host_compile_ptx(const char *ptx, char **log);

#endif
