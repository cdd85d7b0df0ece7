/*
 * hipRTC and NVRTC. They run only in a child process, since they may abort, hang or leak:
 *
 *     gpureduced --compile-kernel hip|cuda LIBRARY TARGET DEFINES
 *
 * writes the code to descriptor 3 and any diagnostics to standard error.
 */
#ifndef GRED_GPU_COMPILER_H
#define GRED_GPU_COMPILER_H

#define COMPILER_FLAG "--compile-kernel"
#define COMPILER_OUTPUT_FD 3

/* The child's main function; `argv` begins after the flag. */
int compiler_main(int argc, char **argv);

#endif
