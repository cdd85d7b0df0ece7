/* The steps of the row operator ROW, for the passes that go through all its terms. */
#include "kernels/gpu/kernel/x_input.hpp"

#if defined(ROW) && !defined(PASS_SELECT)

DEFINE_FOLD(RowMax, row_max);
DEFINE_FOLD(Terms, TERM_FOLD);

enum { CHUNK_WARPS = LESSER(WARPS, GRED_ROW_CHUNK / WARP_POSITIONS) };

/* A thread's part of one chunk of each of its rows. */
struct chunk {
    x_input x;
    input<GRED_Y, Y_TYPE, Y_SIZE, false, UNFILLED> y;
    real maxima[WIDTH], terms[ELEMENTS];

    METHOD bool has(int e) const
    {
        return HAS_Y ? y.has(e) : x.has(e);
    }

    /* Filler of -infinity neither raises a maximum nor adds a term, and so may count. */
    METHOD bool counts(int e) const
    {
        return x_input::FILLED || has(e);
    }

    METHOD real second_input(params p, int e) const
    {
        return HAS_Y ? y.get(p, e) : 0;
    }

    static METHOD void fetch(const thread_context &self)
    {
        x_input::fetch(self);
        if constexpr (HAS_Y)
            decltype(y)::fetch(self);
    }

    METHOD void load_for_terms(const thread_context &self)
    {
        if (TERMS_READ_X)
            x.load(self);
        if (HAS_Y)
            y.load(self);
    }

    METHOD void load_the_rest(const thread_context &self)
    {
        if (!TERMS_READ_X)
            x.load(self);
    }

    METHOD void load(const thread_context &self)
    {
        load_for_terms(self);
        load_the_rest(self);
    }

    METHOD void find_maxima(params p, const thread_context &self)
    {
        state highest[WIDTH];

        UNROLL
        for (int w = 0; w < WIDTH; w++)
            highest[w] = RowMax::identity();
        UNROLL
        for (int e = 0; e < ELEMENTS; e++)
            if (counts(e))
                highest[e % WIDTH] =
                    state_of(max_ignoring_nan(highest[e % WIDTH].field[0], x.get(p, e)));
        fold_threads<RowMax, CHUNK_WARPS>(p, self, highest);
        UNROLL
        for (int w = 0; w < WIDTH; w++)
            maxima[w] = RowMax::finish(p, highest[w]).value;
    }

    METHOD real term(params p, int e) const
    {
        return row_term(p, x.get(p, e), second_input(p, e), maxima[e % WIDTH]);
    }

    /* With a mask, what is not data has the term +0, which a chunk with nothing chosen shows. */
    METHOD bool has_term(int e) const
    {
        return MASKED || has(e);
    }

    METHOD real chosen_term(params p, int e) const
    {
        real any = term(p, e);

        return MASKED && !has(e) ? 0 : any;
    }

    /*
     * Finds the maxima, and holds the terms if the output reuses them. Otherwise each term is added
     * as it is made, and takes no register.
     */
    METHOD void take_terms(params p, const thread_context &self)
    {
        if (HAS_EXP_TERMS)
            find_maxima(p, self);
        if (!REUSES_TERMS)
            return;
        UNROLL
        for (int first = 0; first < ELEMENTS; first += GROUP) {
            if (is_filler(x.at, first)) {
                UNROLL
                for (int e = first; e < first + GROUP; e++)
                    terms[e] = 0;
                continue;
            }

            /* If its bounds were not constants, hipRTC might keep this loop, in scratch memory. */
            UNROLL
            for (int i = 0; i < GROUP; i++)
                terms[first + i] = term(p, first + i);
        }
    }

    /* If the maximum is -infinity, filler of -infinity gets the term 1, which must not count. */
    METHOD void clear_filler()
    {
        x.forget();
        UNROLL
        for (int w = 0; w < WIDTH; w++) {
            if (maxima[w] > -infinity())
                continue;
            UNROLL
            for (int e = w; e < ELEMENTS; e += WIDTH)
                terms[e] = has(e) ? terms[e] : MASKED ? 0.0f : -0.0f;
        }
    }

    /* Folds the terms, and merges the states of all the chunks in the tile. */
    METHOD void fold(params p, const thread_context &self, state (&rows)[WIDTH])
    {
        HAS_Y ? y.at.forget() : x.forget();
        take_terms(p, self);
        if (x_input::FILLED && REUSES_TERMS)
            clear_filler();
        fold_rows<Terms, CHUNK_WARPS>(
            p, self, [&](int e) INLINED { return REUSES_TERMS ? counts(e) : has_term(e); },
            [&](int e)
                INLINED { return Terms::enter(p, REUSES_TERMS ? terms[e] : chosen_term(p, e), 0); },
            rows);
        UNROLL
        for (int w = 0; w < WIDTH; w++)
            rows[w] = row_chunk_state(maxima[w], rows[w]);
        fold_warps<Fold, WARPS / CHUNK_WARPS, CHUNK_WARPS>(p, self, rows);
    }

#if ROW_TRAITS & GRED_HAS_OUTPUT
    METHOD void store(params p, const thread_context &self, const state (&rows)[WIDTH])
    {
        factors by_row[WIDTH];
        real left_out[WIDTH];

        UNROLL
        for (int w = 0; w < WIDTH; w++) {
            by_row[w] = row_factors(p, rows[w], maxima[w]);
#if WHERE_TYPE
            left_out[w] = row_left_out(p, rows[w]);
#endif
        }
        if (MASKED)
            x.forget();
        store_elements(p, self, [&](int e) INLINED {
            real output =
                row_output(p, x.bare_x::get(p, e), second_input(p, e), terms[e], by_row[e % WIDTH]);

            return MASKED && !has(e) ? left_out[e % WIDTH] : output;
        });
    }
#endif
};

#endif
