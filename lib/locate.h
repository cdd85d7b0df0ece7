/* From a flat row or position number to memory. Shared by the host and the GPU source. */
#ifndef GRED_LOCATE_H
#define GRED_LOCATE_H

#include "lib/work.h"

#ifndef GRED_INLINE
#define GRED_INLINE static inline __attribute__((always_inline))
#endif

struct gred_place {
    int64_t offset[GRED_SLOTS]; /* in bytes */
    int64_t index;              /* logical */
    int64_t left;               /* data from here to the end of the innermost axis; 0 on filler */
    int64_t run;                /* how much of that lies at the innermost stride */
};

/* Returns *number % radix and leaves the quotient, avoiding 64-bit division, which GPUs lack. */
GRED_INLINE int64_t gred_take_digit(int64_t *number, int64_t radix)
{
    int64_t whole = *number;

    if (whole < radix)
        *number = 0;
    else if (whole >> 32 == 0)
        *number = (uint32_t)whole / (uint32_t)radix;
    else
        *number = whole / radix;
    return whole - *number * radix;
}

GRED_INLINE struct gred_place gred_locate(const struct gred_dim *dims, int rank, int64_t number)
{
    struct gred_place place = {{0}, 0, 0, 0};
    int64_t on_axis = 0;
    int filler = 0;

    for (int d = 0; d < rank; d++) {
        const struct gred_dim *dim = &dims[d];

        if (dim->span) {
            on_axis = gred_take_digit(&number, dim->span);
            filler |= on_axis >= dim->valid;
            place.index += on_axis * dim->weight;
        }
        if (d == 0)
            place.left = dim->valid - on_axis;

        int64_t digit = gred_take_digit(&on_axis, dim->extent);

        if (d == 0)
            place.run = dim->extent - digit < place.left ? dim->extent - digit : place.left;
        for (int slot = 0; slot < GRED_SLOTS; slot++)
            place.offset[slot] += digit * dim->stride[slot];
    }
    if (filler || number)
        place.left = place.run = 0;
    return place;
}

GRED_INLINE struct gred_place gred_locate_row(const struct gred_work *work, int64_t row)
{
    return gred_locate(work->dims, work->kept_rank, row);
}

GRED_INLINE struct gred_place gred_locate_position(const struct gred_work *work, int64_t position)
{
    return gred_locate(work->dims + work->kept_rank, work->reduced_rank, position);
}

/* Where the `number`th of a row's k results goes. */
GRED_INLINE struct gred_place gred_locate_on_k_axis(const struct gred_work *work, int64_t number)
{
    return gred_locate(work->dims + work->kept_rank + work->reduced_rank, work->k_axis_rank,
                       number);
}

/* The position of the element that has a logical index. There must be one. */
GRED_INLINE int64_t gred_position_of(const struct gred_work *work, int64_t index)
{
    const struct gred_dim *dims = work->dims + work->kept_rank;
    int64_t position = 0, unit = 1;

    for (int d = 0; d < work->reduced_rank; d++) {
        int64_t on_axis = index;

        if (!dims[d].span)
            continue;

        /* Each weight is a multiple of every lesser one, so the order of these does not matter. */
        for (int other = 0; other < work->reduced_rank; other++) {
            int64_t whole = on_axis;

            if (dims[other].weight > dims[d].weight)
                on_axis = gred_take_digit(&whole, dims[other].weight);
        }
        if (dims[d].weight > 1)
            gred_take_digit(&on_axis, dims[d].weight);
        position += on_axis * unit;
        unit *= dims[d].span;
    }
    return position;
}

#endif
