#include "lib/work.h"

#define NARROW_FOLD(name, fields, reals, ...) {#name, fields, __VA_ARGS__, .wide_only = 0},
#define WIDE_FOLD(name, fields, reals, ...) {#name, fields, __VA_ARGS__, .wide_only = 1},
const struct gred_fold_info gred_folds[] = {GRED_NARROW_FOLDS(NARROW_FOLD)
                                                GRED_WIDE_FOLDS(WIDE_FOLD)};

#define ROW_OPERATOR(name, terms, chunks, ...) \
    {#name, GRED_FOLD_##terms, GRED_FOLD_##chunks, __VA_ARGS__},
const struct gred_row_info gred_row_operators[] = {[GRED_ROW_NONE] = {"none", .inputs = 1},
                                                   GRED_ROW_OPERATORS(ROW_OPERATOR)};
