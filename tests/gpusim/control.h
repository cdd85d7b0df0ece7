/* How a test steers and watches the simulator: settings, the event log and injected faults, all
 * from the environment, which is read once. Any thread may call these. */
#ifndef GPUSIM_CONTROL_H
#define GPUSIM_CONTROL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { GPUSIM_MAX_DEVICES = 16 };

struct gpusim_settings {
    uint64_t wave, seed, memory, devices, corrupt_from, counts_traffic, most_blocks, any_user,
        cuda_driver;
    const char *cuda_architecture, *hip_architectures, *integrated;
};

const struct gpusim_settings *gpusim_settings(void);

void gpusim_log(const char *format, ...) __attribute__((format(printf, 1, 2)));

enum gpusim_fault {
    GPUSIM_NO_FAULT,
    GPUSIM_FAIL,
    GPUSIM_REFUSE,
    GPUSIM_OVERLOAD,
    GPUSIM_HANG,
    GPUSIM_CRASH,
    GPUSIM_FAULTS
};

/* Opens every exported function. Logs the call, hangs or crashes if told to, and returns how the
 * call must fail, if it must. */
enum gpusim_fault gpusim_call_fails(const char *function);

/* Counts a launch, and returns whether it must give wrong bits. */
bool gpusim_launch_corrupts(void);

/* Trouble of the simulator's own aborts, so that no test takes it for the device's answer. */
_Noreturn void gpusim_die(const char *format, ...) __attribute__((format(printf, 1, 2)));
void *gpusim_need(void *allocated) __attribute__((returns_nonnull));
char *gpusim_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Writes a new file in `directory` (NULL: the temporary one). The caller frees the path. */
char *gpusim_write_new_file(const char *directory, const void *bytes, size_t size);

#endif
