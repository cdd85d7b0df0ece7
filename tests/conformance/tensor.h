/* A tensor with its own memory, guard bytes on both sides, and its own reading of layout tags. */
#ifndef CONFORMANCE_TENSOR_H
#define CONFORMANCE_TENSOR_H

#include "types.h"

#define MAX_BLOCKS 4
#define ALL_AXES 0xffu

struct shape {
    int rank;
    int64_t extents[GRED_MAX_RANK];
};

#define SHAPE(...) ((struct shape){COUNT(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})

#define STRIDES(...) ((const int64_t[]){__VA_ARGS__})

struct tensor {
    gred_dtype dtype; /* 0 for a tensor that is absent */
    struct shape shape;
    int64_t strides[GRED_MAX_RANK]; /* in elements; on a blocked axis, between whole blocks */
    char layout[32];
    int block_count;
    struct block {
        int axis;
        int64_t size, stride;
    } blocks[MAX_BLOCKS]; /* innermost first */
    int skew;             /* elements by which it misses a cache line */
    unsigned repeats;     /* axes with the stride 0, on which the job is given the extent 1 */
    int dropped;          /* leading axes that the job is not given at all */

    int64_t bytes, origin;         /* of the memory, and of element 0 within it */
    unsigned char *before, *after; /* the memory as the job finds it, and as it leaves it */
};

/* These describe a tensor, which has no memory until tensor_allocate(). */
struct tensor tensor_dense(gred_dtype dtype, struct shape shape);
struct tensor tensor_strided(gred_dtype dtype, struct shape shape, const int64_t *strides);
struct tensor tensor_tagged(gred_dtype dtype, struct shape shape, const char *tag);

/* A tensor broadcast to a shape of its own rank. The job is left to do the same. */
struct tensor tensor_repeated(struct tensor tensor, struct shape shape);

/* Every byte, in guards, gaps and padding too, starts as `filler`. */
void tensor_allocate(struct tensor *tensor, int filler);
void tensor_free(struct tensor *tensor);

/* The elements from the lowest to the highest, with gaps and padding. */
int64_t tensor_span(const struct tensor *tensor);

/* The product of the extents of a set of axes, which has a bit for each. */
int64_t shape_count(const struct shape *shape, unsigned axes);

/* The bytes from element 0 to the element that is `number`, counting row-major over `axes`. */
int64_t tensor_offset(const struct tensor *tensor, unsigned axes, int64_t number);

/* The same for every number. The caller frees it. */
int64_t *tensor_offsets(const struct tensor *tensor, unsigned axes);

/* Sets the element that is `number`, counting row-major. */
void tensor_set(struct tensor *tensor, int64_t number, double value);

/* Its value as the job finds it. */
long double tensor_get(const struct tensor *tensor, int64_t number);

/* Its bits as the job leaves them. */
uint64_t tensor_result_bits(const struct tensor *tensor, int64_t number);

/* Gives every element one value. */
void tensor_set_all(struct tensor *tensor, double value);

/* Copies the first elements of `from`, row-major, until `to` is full; they repeat if need be. */
void tensor_copy(struct tensor *to, const struct tensor *from);

/* Whether output `a` holds the bits of `b`, repeated if need be, whatever their layouts. */
bool tensors_agree(const struct tensor *a, const struct tensor *b);

/* The tensor as the library takes it, in a copy of its memory. */
gred_tensor tensor_view(const struct tensor *tensor, unsigned char *memory);

void tensor_print(const struct tensor *tensor, FILE *stream);

#endif
