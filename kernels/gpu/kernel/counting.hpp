/*
 * How threads count together. Only integers are changed atomically, by operations whose order does
 * not show in the total. No result may depend on the old value that one of them returns.
 */
#include "kernels/gpu/kernel/lanes.hpp"

/* For a counter in shared memory, or GRED_GLOBAL(uint32_t, address) and its like. */
template <class Counter> GRED_INLINE Counter atomic_add(Counter *counter, uint64_t amount)
{
    return atomicAdd(counter, (Counter)amount);
}

template <class Counter> GRED_INLINE void atomic_raise(Counter *counter, uint64_t to)
{
    atomicMax(counter, (Counter)to);
}

struct prefix {
    uint32_t before, total;
};

/*
 * Sums `count` over the earlier threads of the block, and over all. Every thread must call it. Each
 * USE has its own shared memory; to run one again takes a barrier.
 */
template <int USE = 0> GRED_INLINE prefix block_prefix(uint32_t count)
{
    __shared__ uint32_t of_warp[BLOCK / 32];
    uint32_t thread = (uint32_t)opaque_int(threadIdx.x % BLOCK);
    prefix sums = {0, count};

    UNROLL
    for (int bit = 1; bit < 32; bit *= 2) {
        uint32_t other = (uint32_t)shuffle_xor((int)sums.total, bit);

        sums.before += thread & bit ? other : 0;
        sums.total += other;
    }
    if (thread % 32 == 0)
        of_warp[thread / 32] = sums.total;
    __syncthreads();
    sums.total = 0;
    UNROLL
    for (uint32_t warp = 0; warp < BLOCK / 32; warp++) {
        sums.before += warp < thread / 32 ? of_warp[warp] : 0;
        sums.total += of_warp[warp];
    }
    return sums;
}
