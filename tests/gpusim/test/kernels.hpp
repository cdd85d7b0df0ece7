/* Kernels for the simulator's own test, right ones and wrong ones. -DBODY names the one to run. */

struct arguments {
    unsigned long long data;
    int n;
};

#ifdef __HIPCC_RTC__
#define SHUFFLE(value, lane_mask) __shfl_xor(value, lane_mask, WAVE)
#else
#define SHUFFLE(value, lane_mask) __shfl_xor_sync(0xffffffffu, value, lane_mask)
#endif

__device__ __forceinline__ int &word(arguments a, int index)
{
    return *GRED_GLOBAL(int, a.data + 4ll * index);
}

__device__ __noinline__ int wave_sum(int value)
{
#pragma unroll
    for (int lane_mask = 1; lane_mask < WAVE; lane_mask *= 2)
        value += SHUFFLE(value, lane_mask);
    return value;
}

template <class T> __device__ __forceinline__ T *scratch()
{
    static __shared__ T slots[32];
    return slots;
}

/* Replaces each word by its block's sum. n = 1 leaves out the barrier. */
__device__ void block_sum(arguments a)
{
    int &mine = word(a, blockIdx.x * blockDim.x + threadIdx.x);
    scratch<int>()[threadIdx.x / WAVE] = wave_sum(mine);
    if (a.n != 1)
        __syncthreads();
    mine = 0;
    for (unsigned wave = 0; wave < blockDim.x / WAVE; wave++)
        mine += scratch<int>()[wave];
}

__device__ void read_fresh_shared(arguments a)
{
    __shared__ int slot;
    word(a, blockIdx.x) = slot;
    slot = 7;
}

/* Word 0 counts the threads that have run; each thread keeps its place in that order. */
__device__ void take_a_number(arguments a)
{
    word(a, 1 + blockIdx.x * blockDim.x + threadIdx.x) = word(a, 0)++;
}

__device__ void arithmetic(arguments a)
{
    float x = __int_as_float(a.n);
    word(a, 0) = __float_as_int(x * x - 1.0f);
    word(a, 1) = __float_as_int(fmaf(x, x, -1.0f));
    word(a, 2) = sqrtf(9.0f) * sqrt(16.0) + rint(2.5) + trunc(-1.5) + fma(2.0, 3.0, 4.0);
    word(a, 3) = __ffsll(__double_as_longlong(__longlong_as_double(1ll << 40)));
    word(a, 4) = gridDim.x;
}

__device__ void store_at_n(arguments a)
{
    word(a, a.n) = 1;
}

__device__ void load_vector_at_n(arguments a)
{
    word(a, 0) = GRED_GLOBAL(const uint4, a.data + a.n)->x;
}

/* Twice: threads n words apart load a word, and all store the same one. */
__device__ void load_n_apart(arguments a)
{
    for (int again = 0; again < 2; again++)
        word(a, 0) = *GRED_GLOBAL(const int, a.data + 4 * (1 + threadIdx.x * a.n));
}

/* In the rest, threads below n disagree with the others. */

__device__ void exit_before_barrier(arguments a)
{
    if (threadIdx.x >= a.n)
        __syncthreads();
}

__device__ void two_barriers(arguments a)
{
    if (threadIdx.x < a.n)
        __syncthreads();
    else
        __syncthreads();
}

__device__ void two_ways_to_one_shuffle(arguments a)
{
    word(a, 0) = threadIdx.x < a.n ? wave_sum(1) : wave_sum(2);
}

__device__ void shuffle_or_barrier(arguments a)
{
    if (threadIdx.x < a.n)
        SHUFFLE(1, 1);
    __syncthreads();
}

__device__ void illegal_shuffle(arguments a)
{
#ifdef __HIPCC_RTC__
    __shfl_xor(1, 1, 2 * WAVE);
#else
    __shfl_xor_sync(0xffffu, 1, 1);
#endif
}

extern "C" __global__ void __launch_bounds__(BOUND) test_kernel(arguments a)
{
    BODY(a);
}
