/* What the kernels for pairs and for a search share; see kernels/math/pairs.h for the order. */
#include "kernels/gpu/kernel/load_store.hpp"
#include "kernels/math/pairs.h"

#if defined(PASS_PAIRS) || defined(PASS_SEARCH)

GRED_INLINE constexpr bool is_small_integer(int type)
{
    return type == GRED_I8 || type == GRED_U8 || type == GRED_BOOL;
}

enum { EXACT = is_small_integer(X_TYPE) && is_small_integer(Y_TYPE) };

/*
 * What a chain is summed in, and then the chains of a block. For 8-bit integers a chain stays below
 * 64 * 383^2, which is exact in f32, and a block fits an int.
 */
template <bool INTEGERS> struct pair_types {
    typedef real term, subtotal;
};
template <> struct pair_types<true> {
    typedef float term;
    typedef int subtotal;
};
typedef pair_types<EXACT>::term term;
typedef pair_types<EXACT>::subtotal subtotal;

GRED_INLINE term decode_term(int type, uint64_t bits)
{
    if constexpr (EXACT)
        return (term)(int)decode_i64(type, bits);
    else
        return (term)OF_WIDTH(decode_)(type, bits);
}

GRED_INLINE term add_product(term chain, term a, term b)
{
    if constexpr (sizeof(term) == 4)
        return fmaf((float)a, (float)b, (float)chain);
    else
        return (term)fma((double)a, (double)b, (double)chain);
}

/* The tree over COUNT neighbouring chains. */
template <int COUNT> GRED_INLINE subtotal sum_of_chains(const term *chains)
{
    if constexpr (COUNT == 1)
        return (subtotal)chains[0];
    else
        return sum_of_chains<COUNT / 2>(chains) + sum_of_chains<COUNT / 2>(chains + COUNT / 2);
}

/* A packet whose elements lie `apart` bytes from each other. All but the first `count` are zeros.
 */
template <int SIZE, int LENGTH>
GRED_INLINE packet<SIZE, LENGTH> gather(uint64_t address, int64_t apart, int count)
{
    typedef typename packet<SIZE, LENGTH>::element element;
    packet<SIZE, LENGTH> gathered = {};
    element loose[LENGTH];

    UNROLL
    for (int i = 0; i < LENGTH; i++, address += apart)
        loose[i] = i < count ? *GRED_GLOBAL(const element, address) : (element)0;
    UNROLL
    for (int i = 0; i < LENGTH; i++)
        gathered.put(i, loose[i]);
    return gathered;
}

#endif
