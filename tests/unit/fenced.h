/*
 * Runs a job on the CPU kernels with each of its tensors, and its workspace, against forbidden
 * pages. An access beyond one of them crashes. There is memory for one job at a time.
 */
#ifndef GRED_UNIT_FENCED_H
#define GRED_UNIT_FENCED_H

#include "kernels/cpu/cpu.h"

/* The most that one tensor may take. */
#define FENCED_BYTES (4 << 20)

/* The axes of x along which a mask, weights or y vary. They are broadcast along the other. */
enum spread { ABSENT, ALONG_BOTH, ALONG_ROW, ACROSS_ROWS, SPREADS };

/* A job on a row-major matrix. Its lists are valid to begin with. */
struct fenced_wish {
    gred_op op;
    gred_dtype dtype;
    int64_t lines, length;
    int axis;
    enum spread where, weights;
    gred_dtype offsets, labels; /* the type of the list, or 0 */
    int64_t groups;
    int64_t levels; /* how many q, or bins */
    bool tempered;
    int threads;
    int64_t slice_elements;

    /* The y of pairs, which is like x unless these are set; or the queries of a search. */
    gred_dtype y_dtype;
    enum spread y;

    /* A search's table has its rows along `axis`, and its mask spreads over the scores. */
    int64_t queries;
    int32_t k;
    gred_metric metric;
};

struct fenced_job {
    struct fenced_wish wish;
    gred_tensor tensors[GRED_SLOTS]; /* an absent one has the type 0 */
    struct gred_plan plan;
    char *memory[GRED_MEMORIES];
    char *scratch;

    /* If set, it is called before each slice, at each pause, and after each read of a list. */
    void (*meddle)(struct fenced_job *job, const struct gred_pass *pass);
};

/* Drops the operands that the operator does not take. Free the plan afterwards. */
void fenced_plan(struct fenced_job *job, struct fenced_wish wish);

/*
 * Puts the tensors at the start or at the end of their mappings, and writes the mask and the lists.
 * Until a caller changes them, the other inputs hold an ordinary number in every element.
 */
void fenced_place(struct fenced_job *job, bool at_end);

gred_status fenced_run(struct fenced_job *job, const struct cpu_variant *variant,
                       struct gred_error *error);

/* The scratch memory of every job here, which lies between forbidden pages too. */
char *fenced_scratch(void);

/* The length of the reduced axis, and the elements and bytes of a tensor. */
int64_t fenced_length(const struct fenced_job *job);
int64_t fenced_count(const struct fenced_job *job, int slot);
int64_t fenced_bytes(const struct fenced_job *job, int slot);

/* Sets an entry of the mask, the offsets or the labels to the low bits of `value`. */
void fenced_set(struct fenced_job *job, int slot, int64_t number, int64_t value);

#endif
