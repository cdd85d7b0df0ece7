/* Checks a chunk of the entries of a list; see lib/list_rules.h. */
#include "kernels/gpu/kernel/counting.hpp"
#include "kernels/gpu/kernel/lists.hpp"
#include "lib/list_rules.h"

#if defined(PASS_CHECK)

GRED_INLINE bool breaks_rule(const thread_context &self, int64_t position)
{
    int rule = (int)self.work->phase;
    uint64_t address = self.row[GRED_X] + position * self.inner.stride[GRED_X];
    uint64_t entry = load_bits<X_SIZE>(address), previous = entry;

    if (position && rule != GRED_RULE_LABELS)
        previous = load_bits<X_SIZE>(address - self.inner.stride[GRED_X]);
    if (X_TYPE == GRED_F64)
        return gred_real_breaks(rule, f64_of_bits(previous), f64_of_bits(entry));
    return gred_integer_breaks(rule, decode_i64(X_TYPE, previous), decode_i64(X_TYPE, entry),
                               self.work->own[GRED_CHECK_LIMIT]);
}

GRED_INLINE void run(params p, const thread_context &self)
{
    int64_t first = self.chunk * TILE_POSITIONS + threadIdx.x, verdict = 0;

    UNROLL
    for (int step = STEPS - 1; step >= 0; step--) {
        int64_t position = first + step * BLOCK;

        if (position < self.positions && breaks_rule(self, position))
            verdict = gred_verdict_on(position, self.positions);
    }
    if (verdict)
        atomic_raise(GRED_GLOBAL(uint64_t, self.row[GRED_OUT]), verdict);
}

#endif
