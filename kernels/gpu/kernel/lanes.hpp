/*
 * Lanes for kernels/math on a GPU, where a lane is one thread's number; and all that differs
 * between HIP and CUDA. The run-time compilers come with no standard headers, and disagree on
 * which types they define, so this source includes nothing and names its own.
 */
#define int16_t short
#define int32_t int
#define int64_t long long
#define uint8_t unsigned char
#define uint16_t unsigned short
#define uint32_t unsigned
#define uint64_t unsigned long long

#define GRED_INLINE static __device__ __forceinline__
#define METHOD __device__ __forceinline__
#define INLINED \
    __attribute__((always_inline)) /* for lambdas, which capture through memory if not */
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")

/* Every access to device memory goes through this, so that the simulator can check it. */
#if defined(GRED_GLOBAL)
#elif defined(__AMDGCN__)
#define GRED_GLOBAL(type, address) ((type *)(__attribute__((address_space(1))) type *)(address))
#else
/* Not __cvta_global_to_generic(): with it, NVRTC 13.0 never finishes some of these kernels. */
#define GRED_GLOBAL(type, address) ((type *)(address))
#endif

/*
 * The kernel's argument, where it lies. Taking its address plainly would make each thread copy it.
 */
#if defined(__AMDGCN__)
#define IN_PLACE
#define ADDRESS_OF_ARGUMENT(type, argument) ((const type *)__builtin_amdgcn_kernarg_segment_ptr())
#elif defined(__CUDA_ARCH__) && !defined(TABLE_ONLY)
#define IN_PLACE __grid_constant__
#define ADDRESS_OF_ARGUMENT(type, argument) (&(argument))
#else
#define IN_PLACE
#define ADDRESS_OF_ARGUMENT(type, argument) (&(argument))
#endif

/*
 * One 16-byte access. Left to themselves, both compilers split a struct into its members and merge
 * them with the element-wise path beside it, which ends in 4-byte or 12-byte accesses.
 */
#ifdef __CUDA_ARCH__
struct alignas(16) quad {
    uint32_t a, b, c, d;
};
#define COPY_BYTES memcpy
#else
#define COPY_BYTES __builtin_memcpy
typedef uint32_t quad __attribute__((vector_size(16), aligned(16)));
#endif

GRED_INLINE void load_16_bytes(void *to, uint64_t address)
{
    quad q;

#ifdef __CUDA_ARCH__
    asm volatile("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(q.a), "=r"(q.b), "=r"(q.c), "=r"(q.d)
                 : "l"(address));
#else
    q = *GRED_GLOBAL(const quad, address);
#endif
    COPY_BYTES(to, &q, 16);
}

GRED_INLINE void store_16_bytes(uint64_t address, const void *from)
{
    quad q;

    COPY_BYTES(&q, from, 16);
#ifdef __CUDA_ARCH__
    asm volatile("st.global.v4.u32 [%4], {%0, %1, %2, %3};"
                 :
                 : "r"(q.a), "r"(q.b), "r"(q.c), "r"(q.d), "l"(address)
                 : "memory");
#else
    *GRED_GLOBAL(quad, address) = q;
#endif
}

GRED_INLINE uint32_t bits_of_f32(float x)
{
    return (uint32_t)__float_as_int(x);
}

GRED_INLINE float f32_of_bits(uint32_t bits)
{
    return __int_as_float((int)bits);
}

GRED_INLINE uint64_t bits_of_f64(double x)
{
    return (uint64_t)__double_as_longlong(x);
}

GRED_INLINE double f64_of_bits(uint64_t bits)
{
    return __longlong_as_double((int64_t)bits);
}

#if defined(__CUDA_ARCH__) || defined(__AMDGCN__)
#define HAS_F16

GRED_INLINE float f32_of_f16(uint32_t half)
{
#ifdef __CUDA_ARCH__
    float value;

    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((uint16_t)half));
    return value;
#else
    return (float)__builtin_bit_cast(_Float16, (uint16_t)half);
#endif
}

GRED_INLINE uint32_t f16_of_f32(float value)
{
#ifdef __CUDA_ARCH__
    uint16_t half;

    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
    return half;
#else
    /* Without the barrier, the compiler may fold this into the product that made the value, and
     * round once where the CPU rounds twice. */
    asm("" : "+v"(value));
    return __builtin_bit_cast(uint16_t, (_Float16)value);
#endif
}
#endif

/*
 * Returns its argument, but hides that from hipRTC, which would otherwise keep every comparison
 * with it for later and run out of mask registers.
 */
GRED_INLINE int opaque_int(int number)
{
#ifdef __AMDGCN__
    asm volatile("" : "+v"(number));
#endif
    return number;
}

/*
 * Likewise for both compilers, which would keep all that follows from it and run out of registers.
 */
GRED_INLINE int64_t opaque(int64_t number)
{
#if defined(__AMDGCN__)
    asm volatile("" : "+v"(number));
#elif defined(__CUDA_ARCH__)
    asm volatile("" : "+l"(number));
#endif
    return number;
}

/* Shuffles stay within 32 lanes, which makes one source right for waves of 32 and of 64. */
GRED_INLINE int shuffle_xor(int value, int distance)
{
#ifdef FOR_CUDA
    return __shfl_xor_sync(0xffffffffu, value, distance);
#else
    return __shfl_xor(value, distance, 32);
#endif
}

#if WORD_BITS == 32
typedef float scalar;
typedef int32_t integer;
typedef uint32_t uword;
#define OF_WIDTH(name) name##f32
#define LIBM(name) name##f
#define real_of(bits) f32_of_bits((uword)(bits))
#else
typedef double scalar;
typedef int64_t integer;
typedef uint64_t uword;
#define OF_WIDTH(name) name##f64
#define LIBM(name) name
#define real_of(bits) f64_of_bits((uword)(bits))
#endif

typedef scalar real;
typedef integer word;
typedef bool mask;

/* Macros, since an unoptimised build for the simulator would pay for a call to each. */
#define splat(x) ((real)(x))
#define splat_word(x) ((word)(x))
#define to_real(x) ((real)(x))
#define bits_of(x) ((word)OF_WIDTH(bits_of_)(x))
#define fused(a, b, c) LIBM(fma)(a, b, c)
#define root(x) LIBM(sqrt)(x)
#define FOR_EACH_LANE(lane)
#define LANE_OF(x, lane) (x)

GRED_INLINE real pick(mask which, real a, real b)
{
    return which ? a : b;
}

GRED_INLINE word pick_word(mask which, word a, word b)
{
    return which ? a : b;
}

GRED_INLINE real larger(real a, real b)
{
    return a > b ? a : b;
}

/* The larger of `best`, which is not NaN, and x, which is ignored if it is NaN. */
GRED_INLINE real max_ignoring_nan(real best, real x)
{
#ifdef __CUDA_ARCH__
    return LIBM(fmax)(best, x);
#else
    return larger(x, best);
#endif
}

/* The value of the lane whose number differs from this one's in the bit `distance`. */
GRED_INLINE real from_neighbour(real x, int distance)
{
    uword bits = (uword)bits_of(x);
    uword other = (uint32_t)shuffle_xor((int)bits, distance);

#if WORD_BITS == 64
    other |= (uword)(uint32_t)shuffle_xor((int)(bits >> 32), distance) << 32;
#endif
    return real_of(other);
}
