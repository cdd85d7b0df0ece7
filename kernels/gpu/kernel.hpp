/*
 * The GPU kernel, in HIP that is also CUDA. The build puts this file and all that it includes into
 * the daemon as one text, which is compiled at run time with the defines of strategy.c:
 *
 *   PASS_FOLD, PASS_MERGE, PASS_NORMALIZE, PASS_APPLY or PASS_ZERO
 *   FOLD, and for the softmax family ROW and TERM_FOLD
 *   WORD_BITS, the types and sizes of the operands, SCALED, TEMPERED, REPLACES_NAN
 *   the geometry of tile.hpp, and ADDRESSING
 */
#include "kernels/gpu/lanes.hpp"

#include "kernels/gpu/edges.hpp"
#include "kernels/gpu/tree.hpp"
#include "kernels/math/row_operators.h"

DEFINE_FOLD(Fold, FOLD);

typedef input<GRED_X, X_TYPE, X_SIZE, (Fold::traits & GRED_READS_INTEGERS) != 0> x_input;

#if defined(PASS_ZERO)

GRED_INLINE void run(params p, const share &mine)
{
    for (int at = 0; mine.has_rows && at < mine.work->size[GRED_OUT]; at += OUT_SIZE)
        *GRED_GLOBAL(out_packet::element, mine.row[GRED_OUT] + at) = 0;
}

#elif defined(PASS_MERGE)

GRED_INLINE void run(params p, const share &mine)
{
    state states[ELEMENTS], rows[WIDTH];
    whereabouts<GRED_X, sizeof(real), sizeof(real)> at;

    at.find(mine);
    UNROLL
    for (int e = 0; e < ELEMENTS; e++)
        states[e] = at.count(e) > 0 ? load_state<Fold>(at.address(e)) : Fold::identity();
    fold_rows<Fold, WARPS>(
        p, mine, [&](int e) { return states[e]; }, rows);
    store_rows<Fold>(p, mine, rows);
}

#elif !defined(ROW)

GRED_INLINE void run(params p, const share &mine)
{
    x_input x;
    state rows[WIDTH];
    auto element = [&](int e) { return Fold::enter(p, x.has(e), x.get(p, e), x.index(p, e)); };

    x.load(mine);
    fold_rows<Fold, WARPS>(p, mine, element, rows);
    store_rows<Fold>(p, mine, rows);
}

#else

DEFINE_FOLD(Peak, peak);
DEFINE_FOLD(Terms, TERM_FOLD);

#define OWN(member) MEMBER(ROW, member)

enum { CHUNK_WARPS = LESSER(WARPS, GRED_ROW_CHUNK / WARP_POSITIONS) };

/* A thread's part of one chunk of each of its rows. */
struct chunk {
    x_input x;
    input<GRED_DY, DY_TYPE, DY_SIZE, false> dy;
    real peaks[WIDTH], terms[ELEMENTS];

    METHOD real gradient(params p, int e) const
    {
        return OWN(inputs) == 2 ? dy.get(p, e) : 0;
    }

    METHOD void load(const share &mine)
    {
        x.load(mine);
        if (OWN(inputs) == 2)
            dy.load(mine);
    }

    METHOD void take_terms(params p, const share &mine)
    {
        state highest[WIDTH] = {};

        if (OWN(has_peak))
            fold_rows<Peak, CHUNK_WARPS>(
                p, mine, [&](int e) { return Peak::enter(p, x.has(e), x.get(p, e), 0); }, highest);
        UNROLL
        for (int w = 0; w < WIDTH; w++)
            peaks[w] = Peak::finish(p, highest[w]).value;
        UNROLL
        for (int e = 0; e < ELEMENTS; e++)
            terms[e] = OWN(term)(p, x.get(p, e), gradient(p, e), peaks[e % WIDTH]);
    }

    /* The state of all the chunks in the tile. */
    METHOD void fold(params p, const share &mine, state (&rows)[WIDTH]) const
    {
        fold_rows<Terms, CHUNK_WARPS>(
            p, mine, [&](int e) { return Terms::enter(p, x.has(e), terms[e], 0); }, rows);
        UNROLL
        for (int w = 0; w < WIDTH; w++)
            rows[w] = OWN(seal)(peaks[w], rows[w]);
        fold_warps<Fold, WARPS / CHUNK_WARPS, CHUNK_WARPS>(p, mine, rows);
    }

    METHOD void store(params p, const share &mine, const state (&rows)[WIDTH]) const
    {
        factors by_row[WIDTH];

        UNROLL
        for (int w = 0; w < WIDTH; w++)
            by_row[w] = OWN(factors)(p, rows[w], peaks[w]);
        store_elements(p, mine, [&](int e) {
            return OWN(output)(p, x.get(p, e), gradient(p, e), terms[e], by_row[e % WIDTH]);
        });
    }
};

GRED_INLINE void run(params p, const share &mine)
{
    chunk held = {};
    state rows[WIDTH];

    held.load(mine);
#if defined(PASS_APPLY)
    UNROLL
    for (int w = 0; w < WIDTH; w++)
        rows[w] =
            mine.has_rows ? load_state<Fold>(mine.address_of_row(GRED_AUX, w)) : Fold::identity();
    if (OWN(output_from_terms))
        held.take_terms(p, mine);
#else
    held.take_terms(p, mine);
    held.fold(p, mine, rows);
#endif

#if defined(PASS_FOLD)
    store_rows<Fold>(p, mine, rows);
#else
    held.store(p, mine, rows);
#endif
}

#endif

extern "C" __global__ void __launch_bounds__(BLOCK) gred_kernel(struct gpu_launch launch)
{
    share mine = find_share(launch);
    gred_params p = mine.work->params;

    /* Known at compile time, this spares every exponent a division. */
    if (!TEMPERED)
        p.temperature = 1;
    run(&p, mine);
}
