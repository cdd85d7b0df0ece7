/*
 * hipRTC and NVRTC. They run only in a child process, since they may abort, hang or leak:
 *
 *     gpureduced --compile-kernel hip|cuda ARCHITECTURE DEFINES
 *
 * writes the code to descriptor 3 and any diagnostics to standard error.
 */
#ifndef GRED_GPU_COMPILER_H
#define GRED_GPU_COMPILER_H

#include "server/gpu/vendor.h"

#define COMPILER_FLAG "--compile-kernel"
#define COMPILER_OUTPUT_FD 3

/* The child's main function; `argv` begins after the flag. */
int compiler_main(int argc, char **argv);

/* A text that changes whenever the vendor's compiler does. Fails if there is none. */
gred_status compiler_identify(const struct gpu_vendor *vendor, char *identity, size_t size,
                              struct gred_error *error);

#endif
