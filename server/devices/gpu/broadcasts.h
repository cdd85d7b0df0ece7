/*
 * A broadcast operand in host memory, or any input of a search, on its way to the GPU. What is
 * packed is the smallest box of the operand's own elements that holds all that a slice reads.
 */
#ifndef GRED_GPU_BROADCASTS_H
#define GRED_GPU_BROADCASTS_H

#include "kernels/gpu/strategy.h"

struct distinct {
    int rank; /* the box's dimensions, of which the first is packed densely */
    struct distinct_dim {
        int64_t first, count, stride, pitch; /* the stride is the host's, and the pitch the GPU's */
    } dims[GRED_MAX_DIMS];
    int64_t pitches[GRED_MAX_DIMS]; /* for each of the work's dimensions */
    int64_t bytes;
};

/* Whether the operand is a side of x, or one of a pair, that repeats along some dimension. */
bool is_broadcast(const struct gred_pass *pass, int slot);

/* For `rows` rows and `positions` positions from the first of each, which must not be none. */
void distinct_find(struct distinct *box, const struct gred_pass *pass, int slot, int64_t first_row,
                   int64_t rows, int64_t first_position, int64_t positions);

/* `origin` is row 0, position 0 of the operand. */
void distinct_pack(const struct distinct *box, const char *origin, char *packed, int64_t item);

/* Points an entry's operand at the packed box, which is at `address` on the device. */
void distinct_redirect(const struct distinct *box, struct gpu_entry *entry, int slot,
                       uint64_t address);

#endif
