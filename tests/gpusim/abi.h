/* What the simulator and a compiled kernel know of each other. This text also opens every kernel's
 * source, so it is both C and C++ and includes nothing. */
#ifndef GPUSIM_ABI_H
#define GPUSIM_ABI_H

struct gpusim_index {
    unsigned x, y, z;
};

/* The running GPU thread's view of the simulator. A call that breaks a rule does not return. */
struct gpusim_runtime {
    struct gpusim_index thread_index, block_index, block_size, grid_size;
    void *(*access)(unsigned long long address, unsigned size, unsigned alignment, int stores);
    void (*fault)(const char *kind_of_access, unsigned long long address, unsigned size);
    void (*barrier)(void);
    int (*shuffle_xor)(unsigned long long members, int value, int lane_mask, int width);
};

/* Exported by each compiled kernel under the name "gpusim_kernel". */
struct gpusim_entry {
    const char *name;
    unsigned launch_bound;
    unsigned argument_size;
    void (*run)(const struct gpusim_runtime *runtime, const void *argument);
    char *shared_begin, *shared_end;
};

#endif
