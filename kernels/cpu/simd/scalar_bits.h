/* What kernels/math/convert.h needs of a device. */
#ifndef GRED_CPU_SCALAR_BITS_H
#define GRED_CPU_SCALAR_BITS_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#define REINTERPRET(name, to, from)                              \
    static inline __attribute__((always_inline)) to name(from x) \
    {                                                            \
        to y;                                                    \
        memcpy(&y, &x, sizeof y);                                \
        return y;                                                \
    }
REINTERPRET(bits_of_f32, uint32_t, float)
REINTERPRET(f32_of_bits, float, uint32_t)
REINTERPRET(bits_of_f64, uint64_t, double)
REINTERPRET(f64_of_bits, double, uint64_t)

#endif
