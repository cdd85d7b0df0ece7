/*
 * The arithmetic of vecdot, squared-distance, cosine and search. Each device has its own loops for
 * the sums, which must keep to this order:
 *
 *   1. A row is cut into blocks of GRED_PAIR_BLOCK pairs.
 *   2. In a block, chain j of GRED_CHAINS starts at +0, and takes the pairs j, j + 16, ...
 *      A step is fma(x, y, chain), or for a distance fma(x - y, x - y, chain). A cosine has
 *      three sets of chains, for x y, x x and y y.
 *   3. Neighbouring chains are added, then neighbouring sums, and so on. Then +0 is added.
 *   4. The sums of the blocks are states of the operator's fold, and merge in the usual order.
 *
 * A step on two zeros can only turn a chain of -0 into +0, which step 3 hides. So a kernel may read
 * a pair that is left out, or lies past the end of the row, as two zeros.
 *
 * Pairs of 8-bit integers are summed exactly, in any order.
 */
#ifndef GRED_MATH_PAIRS_H
#define GRED_MATH_PAIRS_H

/* The fields of a cosine's state. The other metrics have only the first. */
enum { PAIR_XY, PAIR_XX, PAIR_YY, PAIR_FIELDS };

/* A power of two whose square brings a sum of squares to where a product of two cannot overflow. */
GRED_INLINE double tempering(double squares)
{
    return squares > 0x1p400 ? 0x1p-300 : squares < 0x1p-400 ? 0x1p300 : 1;
}

GRED_INLINE double cosine_of(double xy, double xx, double yy)
{
    double a = tempering(xx), b = tempering(yy);
    double ratio = xy * (a * b) / sqrt(xx * (a * a) * (yy * (b * b)));

    if (xx == 0 || yy == 0)
        return xy != xy ? xy : 0;
    return ratio > 1 ? 1 : ratio < -1 ? -1 : ratio;
}

#endif
