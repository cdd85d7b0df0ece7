/* The steps of the softmax family, for kernel.hpp, which defines Fold and x_input. */
#include "kernels/gpu/edges.hpp"
#include "kernels/gpu/tree.hpp"
#include "kernels/math/row_operators.h"

DEFINE_FOLD(Peak, peak);
DEFINE_FOLD(Terms, TERM_FOLD);

#define OWN(member) MEMBER(ROW, member)

enum {
    CHUNK_WARPS = LESSER(WARPS, GRED_ROW_CHUNK / WARP_POSITIONS),
    HAS_DY = OWN(inputs) == 2,
    TERMS_READ_X = MEMBER(GRED_ROW, ROW) != GRED_ROW_log_softmax_backward
};

/* A thread's part of one chunk of each of its rows. */
struct chunk {
    x_input x;
    input<GRED_Y, Y_TYPE, Y_SIZE, false, UNFILLED> dy;
    real peaks[WIDTH], terms[ELEMENTS];

    METHOD bool has(int e) const
    {
        return HAS_DY ? dy.has(e) : x.has(e);
    }

    /* Filler of -infinity neither raises a peak nor adds a term, and so may count. */
    METHOD bool counts(int e) const
    {
        return x_input::FILLED || has(e);
    }

    METHOD real gradient(params p, int e) const
    {
        return HAS_DY ? dy.get(p, e) : 0;
    }

    static METHOD void fetch(const share &mine)
    {
        x_input::fetch(mine);
        if constexpr (HAS_DY)
            decltype(dy)::fetch(mine);
    }

    METHOD void load_for_terms(const share &mine)
    {
        if (TERMS_READ_X)
            x.load(mine);
        if (HAS_DY)
            dy.load(mine);
    }

    METHOD void load_the_rest(const share &mine)
    {
        if (!TERMS_READ_X)
            x.load(mine);
    }

    METHOD void load(const share &mine)
    {
        load_for_terms(mine);
        load_the_rest(mine);
    }

    METHOD void find_peaks(params p, const share &mine)
    {
        state highest[WIDTH];

        UNROLL
        for (int w = 0; w < WIDTH; w++)
            highest[w] = Peak::identity();
        UNROLL
        for (int e = 0; e < ELEMENTS; e++)
            if (counts(e))
                highest[e % WIDTH] = state_of(raised(highest[e % WIDTH].field[0], x.get(p, e)));
        fold_threads<Peak, CHUNK_WARPS>(p, mine, highest);
        UNROLL
        for (int w = 0; w < WIDTH; w++)
            peaks[w] = Peak::finish(p, highest[w]).value;
    }

    METHOD real term(params p, int e) const
    {
        return OWN(term)(p, x.get(p, e), gradient(p, e), peaks[e % WIDTH]);
    }

    /* Where the output needs them. Otherwise each is added as it is made, and takes no register. */
    METHOD void take_terms(params p, const share &mine)
    {
        if (OWN(has_peak))
            find_peaks(p, mine);
        if (!OWN(output_from_terms))
            return;
        UNROLL
        for (int first = 0; first < ELEMENTS; first += GROUP) {
            if (is_filler(x.at, first)) {
                UNROLL
                for (int e = first; e < first + GROUP; e++)
                    terms[e] = 0;
                continue;
            }
            UNROLL
            for (int e = first; e < first + GROUP; e++)
                terms[e] = term(p, e);
        }
    }

    /* Against a peak of -infinity, that same number has the term 1, which filler must not. */
    METHOD void clear_filler()
    {
        x.at.forget();
        UNROLL
        for (int w = 0; w < WIDTH; w++) {
            if (peaks[w] > -infinity())
                continue;
            UNROLL
            for (int e = w; e < ELEMENTS; e += WIDTH)
                terms[e] = has(e) ? terms[e] : -0.0f;
        }
    }

    /* The state of all the chunks in the tile. */
    METHOD void fold(params p, const share &mine, state (&rows)[WIDTH])
    {
        HAS_DY ? dy.at.forget() : x.at.forget();
        take_terms(p, mine);
        if (x_input::FILLED && OWN(output_from_terms))
            clear_filler();
        fold_rows<Terms, CHUNK_WARPS>(
            p, mine, [&](int e) INLINED { return OWN(output_from_terms) ? counts(e) : has(e); },
            [&](int e) INLINED {
                return Terms::enter(p, OWN(output_from_terms) ? terms[e] : term(p, e), 0);
            },
            rows);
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
        store_elements(p, mine, [&](int e) INLINED {
            return OWN(output)(p, x.get(p, e), gradient(p, e), terms[e], by_row[e % WIDTH]);
        });
    }
};
