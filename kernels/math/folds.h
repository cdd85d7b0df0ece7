/* Every fold that exists at this word width. state.h says what a fold is. */
#ifndef GRED_MATH_FOLDS_H
#define GRED_MATH_FOLDS_H

#include "kernels/math/answers.h"
#include "kernels/math/extrema.h"
#include "kernels/math/sums.h"

#if WORD_BITS == 64
#include "kernels/math/integers.h"
#include "kernels/math/moments.h"
#include "kernels/math/norms.h"
#include "kernels/math/products.h"
#endif

#endif
