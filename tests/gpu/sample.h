#ifndef GRED_TESTS_SAMPLE_H
#define GRED_TESTS_SAMPLE_H

#include "kernels/gpu/strategy.h"

/*
 * Launches the first few blocks of a pass of any size on the simulated HIP device, which logs their
 * traffic. Each slot's operand is in an allocation of its own, made in the order of the slots.
 * Returns how many elements of an input those blocks cover.
 */
int64_t sample_run(const struct gred_pass *pass);

#endif
