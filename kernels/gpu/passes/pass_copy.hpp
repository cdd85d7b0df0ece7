/* Copies or zeroes a chunk of packed elements, which begins on a whole packet. */
#include "kernels/gpu/kernel/tile.hpp"

#if defined(PASS_COPY)

GRED_INLINE void run(const gred_params *p, const thread_context &self)
{
    int64_t size = self.work->size[GRED_OUT], first = self.chunk * self.work->chunk;
    int64_t left = self.positions - first;
    uint32_t bytes = (uint32_t)((left < self.work->chunk ? left : self.work->chunk) * size);
    uint64_t from = self.row[GRED_X] + first * size, to = self.row[GRED_OUT] + first * size;
    uint32_t whole = bytes / 16 * 16, last = whole + threadIdx.x;

    for (uint32_t at = threadIdx.x * 16; at < whole; at += BLOCK * 16) {
        uint32_t packet[4] = {};

        if (PHASE == GPU_COPY_BYTES)
            load_16_bytes(packet, from + at);
        store_16_bytes(to + at, packet);
    }
    if (last < bytes)
        *GRED_GLOBAL(uint8_t, to + last) =
            PHASE == GPU_COPY_BYTES ? *GRED_GLOBAL(const uint8_t, from + last) : 0;
}

#endif
