/*
 * hipRTC and NVRTC. They run only in a child process, since they may abort, hang or leak:
 *
 *     gpureduced --compile-kernel hip|cuda LIBRARY TARGET DEFINES
 *
 * writes the code to descriptor 3 and any diagnostics to standard error.
 */
#ifndef GRED_GPU_COMPILER_H
#define GRED_GPU_COMPILER_H

#include <stdbool.h>

#define COMPILER_FLAG "--compile-kernel"
#define COMPILER_OUTPUT_FD 3

/* The child's main function; `argv` begins after the flag. */
int compiler_main(int argc, char **argv);

/*
 * Whether NVRTC lets a kernel read its argument through a pointer. That takes version 11.7 and a
 * Volta card; before those, each thread would copy it. `target` is such as sm_90 or compute_90.
 */
bool nvrtc_addresses_arguments(int major, int minor, const char *target);

#endif
