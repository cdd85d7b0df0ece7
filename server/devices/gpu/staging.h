/*
 * Operands in host memory, on their way to and from the GPU.
 *
 * What a slice needs of such an operand is packed into a dense rectangle, and the slice's strides
 * are rewritten to match, so the kernel cannot tell. Only elements that the slice writes are
 * unpacked: neither the gaps in an output nor stale bytes of the staging area ever move.
 */
#ifndef GRED_GPU_STAGING_H
#define GRED_GPU_STAGING_H

#include "kernels/gpu/strategy.h"

struct piece {
    const struct gred_pass *pass;
    int slot;
    enum gred_reach reach; /* what its columns are */
    int64_t first_row, rows, first_column, columns;
    int64_t row_pitch, column_pitch; /* in bytes */
    int64_t bytes;                   /* a multiple of GPU_PIECE_ALIGNMENT */
    bool is_distinct; /* it is packed as broadcasts.h says, and the pitches mean nothing */
};

struct piece piece_of(const struct gred_pass *pass, struct gred_slice slice, int slot);

static inline bool piece_is_output(const struct piece *piece)
{
    return gred_slot_is_output(piece->slot);
}

/* `origin` is row 0, position 0 of the operand. */
void piece_pack(const struct piece *piece, char *origin, char *packed);
void piece_unpack(const struct piece *piece, char *origin, char *packed);

/* Where a piece lies in host memory: `count` runs of `bytes`, each `pitch` after the one before. */
struct runs {
    char *first;
    int64_t count, bytes, pitch;
};

/*
 * Whether a piece is so few runs that it needs no packing. If so, it is given the pitches of those
 * runs laid end to end, which take no more room.
 */
bool piece_lies_in_runs(struct piece *piece, char *origin, struct runs *runs);

/* Points an entry's operand at the packed piece, which is at `address` on the device. */
void piece_redirect(const struct piece *piece, struct gpu_entry *entry, uint64_t address);

#endif
