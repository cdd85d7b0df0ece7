/* The device language, for the host's C++ compiler. compile.c puts abi.h and this before a kernel's
 * source and one GPUSIM_ENTRY after it. */

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
/* Empty, so that it is also valid inside __attribute__(()). Nothing is inlined at -O0. */
#define __noinline__

/* One block runs at a time, so shared memory is the object's .bss, which is poisoned for each
 * block. The simulator's own variable must therefore live elsewhere. */
#define __shared__ static
extern "C" __attribute__((visibility("hidden"))) char __bss_start[], _end[];
static const gpusim_runtime *gpusim __attribute__((section(".data")));

#define threadIdx (gpusim->thread_index)
#define blockIdx (gpusim->block_index)
#define blockDim (gpusim->block_size)
#define gridDim (gpusim->grid_size)

/* An access through a type that is not const is a store. */
template <class T> constexpr int gpusim_stores = 1;
template <class T> constexpr int gpusim_stores<const T> = 0;
#define GRED_GLOBAL(type, address) \
    ((type *)gpusim->access(address, sizeof(type), alignof(type), gpusim_stores<type>))

#define __syncthreads() gpusim->barrier()
#ifdef __HIPCC_RTC__
#define __shfl_xor(value, lane_mask, width) gpusim->shuffle_xor(~0ull, value, lane_mask, width)
#else
#define __shfl_xor_sync(mask, value, lane_mask) gpusim->shuffle_xor(mask, value, lane_mask, 32)
#endif

typedef __SIZE_TYPE__ size_t;

#define GPUSIM_VECTOR(name, ...) \
    struct alignas(16) name {    \
        __VA_ARGS__;             \
    }
GPUSIM_VECTOR(int4, int x, y, z, w);
GPUSIM_VECTOR(uint4, unsigned x, y, z, w);
GPUSIM_VECTOR(float4, float x, y, z, w);
GPUSIM_VECTOR(double2, double x, y);

/* Only functions whose result IEEE 754 fixes: the host's exp or log would say nothing of a GPU's.
 * Both vendors overload the double names for float. */
#define GPUSIM_EXACT(name)           \
    extern "C" double name(double);  \
    extern "C" float name##f(float); \
    inline float name(float x)       \
    {                                \
        return name##f(x);           \
    }
GPUSIM_EXACT(sqrt)
GPUSIM_EXACT(rint)
GPUSIM_EXACT(trunc)
GPUSIM_EXACT(fabs)

extern "C" double fma(double, double, double);
extern "C" float fmaf(float, float, float);
inline float fma(float a, float b, float c)
{
    return fmaf(a, b, c);
}

#define __float_as_int(x) __builtin_bit_cast(int, (float)(x))
#define __int_as_float(x) __builtin_bit_cast(float, (int)(x))
#define __double_as_longlong(x) __builtin_bit_cast(long long, (double)(x))
#define __longlong_as_double(x) __builtin_bit_cast(double, (long long)(x))
#define __clzll(x) __builtin_clzll(x)
#define __ffsll(x) __builtin_ffsll(x)

/* The builtin would need a library. */
inline unsigned __popc(unsigned bits)
{
    unsigned count = 0;

    for (; bits; bits &= bits - 1)
        count++;
    return count;
}

/* Threads take turns only at barriers and shuffles, so any update is atomic. None is for floats. */
#define GPUSIM_ATOMICS(type)                         \
    inline type atomicAdd(type *counter, type value) \
    {                                                \
        return (*counter += value) - value;          \
    }                                                \
    inline type atomicMax(type *counter, type value) \
    {                                                \
        type old = *counter;                         \
        *counter = old > value ? old : value;        \
        return old;                                  \
    }
GPUSIM_ATOMICS(unsigned)
GPUSIM_ATOMICS(unsigned long long)

template <class Argument> Argument gpusim_argument_of(void (*)(Argument));

#define GPUSIM_FIRST(first, ...) first
#define GPUSIM_ENTRY(kernel, ...)                                                                \
    typedef decltype(gpusim_argument_of(kernel)) gpusim_argument;                                \
    static void gpusim_run(const gpusim_runtime *runtime, const void *argument)                  \
    {                                                                                            \
        gpusim = runtime;                                                                        \
        kernel(*(const gpusim_argument *)argument);                                              \
    }                                                                                            \
    extern "C" __attribute__((visibility("default"))) const gpusim_entry gpusim_kernel = {       \
        #kernel, GPUSIM_FIRST(__VA_ARGS__, 0), sizeof(gpusim_argument), gpusim_run, __bss_start, \
        _end};
