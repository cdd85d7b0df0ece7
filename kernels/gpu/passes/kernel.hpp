/*
 * The GPU kernel, in HIP that is also CUDA. The build puts this file and all that it includes into
 * the daemon as one text. That is compiled at run time, with these defines from launch.c:
 *
 *   PASS_FOLD, PASS_MERGE, ...   one of these, for the kind of the pass
 *   PHASE                        which step it is, of a kind in own_passes.h; or a metric
 *   FOLD, FOLD_TRAITS            the fold, from its row in lib/work.h
 *   ROW, ROW_TRAITS, TERM_FOLD   likewise the row operator, if there is one
 *   WORD_BITS, and the type and size of each operand
 *   SCALED, TEMPERED, REPLACES_NAN, SMALLEST   whether these options are in use
 *   ADDRESSING, KEPT, ACCESS     what is known of the strides; see launch.h
 *   ALONE                        the kernel never shares a launch
 *   the geometry of tile.hpp, and what sides.hpp knows of a mask and weights
 *
 * The compiler's child adds TABLE_ONLY where a kernel cannot point into its own argument.
 *
 * The text has each file only at its first #include, so no #include may stand under an #if.
 */
#include "kernels/gpu/kernel/lanes.hpp"

/* Each of these says which kernels it is for, and defines run() or search() for them. */
#include "kernels/gpu/passes/pass_apply.hpp"
#include "kernels/gpu/passes/pass_cells.hpp"
#include "kernels/gpu/passes/pass_check.hpp"
#include "kernels/gpu/passes/pass_contrast.hpp"
#include "kernels/gpu/passes/pass_copy.hpp"
#include "kernels/gpu/passes/pass_fold.hpp"
#include "kernels/gpu/passes/pass_fold_terms.hpp"
#include "kernels/gpu/passes/pass_groups.hpp"
#include "kernels/gpu/passes/pass_merge.hpp"
#include "kernels/gpu/passes/pass_normalize.hpp"
#include "kernels/gpu/passes/pass_order_radix.hpp"
#include "kernels/gpu/passes/pass_order_sort.hpp"
#include "kernels/gpu/passes/pass_pairs.hpp"
#include "kernels/gpu/passes/pass_search.hpp"
#include "kernels/gpu/passes/pass_select.hpp"
#include "kernels/gpu/passes/pass_sort.hpp"
#include "kernels/gpu/passes/pass_summary.hpp"
#include "kernels/gpu/passes/pass_tally.hpp"
#include "kernels/gpu/passes/pass_zero.hpp"

/*
 * Left alone, NVRTC takes so many registers for a large softmax that too few loads are in flight.
 * For other kernels it may spill to fit one more block, which a small pass has no use for.
 */
#if !defined(__CUDA_ARCH__)
#define BOUNDS BLOCK
#elif defined(PASS_SEARCH) && BLOCK / THREADS_PER_ROW == GPU_FEW_QUERIES
#define BOUNDS BLOCK, 2
#elif !ALONE
#define BOUNDS BLOCK, 1
#elif defined(ROW) && WORD_BITS == 32 && BLOCK <= 256 && TILES == 1 && \
    STEPS * RUN * WIDTH * ROUNDS <= 32 && ADDRESSING == GPU_FLAT
#define BOUNDS BLOCK, 768 / BLOCK
#else
#define BOUNDS BLOCK
#endif

extern "C" __global__ void __launch_bounds__(BOUNDS) gred_kernel(const IN_PLACE gpu_launch launch)
{
#ifdef PASS_SEARCH
    search(ADDRESS_OF_ARGUMENT(gpu_launch, launch));
#else
    thread_context self = find_context(ADDRESS_OF_ARGUMENT(gpu_launch, launch));
    gred_params p = self.work->params;

    /* Known at compile time, this spares every exponent a division. */
    if (!TEMPERED)
        p.temperature = 1;
    p.smallest = SMALLEST;
    p = params_of_row(&p, self);
#if TILES > 1 && !defined(PASS_NORMALIZE)
    /* A row of a few tiles is folded here, which spares the job a pass that merges a few states. */
    for (int tile = 0; tile < self.tiles(); tile++) {
        run(&p, self.in_tile(tile));
        __syncthreads();
    }
#else
    run(&p, self);
#endif
#endif
}
