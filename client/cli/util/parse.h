/* Values as command lines and logs spell them. `what` names the value in a failure. */
#ifndef CLI_PARSE_H
#define CLI_PARSE_H

#include <gpureduce.h>
#include <stdbool.h>

#define MAX_RANGES 32

struct ranges {
    size_t count;
    struct range {
        int64_t first, last;
    } list[MAX_RANGES + 1]; /* one is left for the caller */
};

/* Whether all of it has the form of a number, in range or not. */
bool is_real(const char *text);

int parse_real(const char *what, const char *text, double *value);
int parse_integer(const char *what, const char *text, int64_t least, int64_t most, int64_t *value);

/* A positive number of seconds, rounded up to microseconds. */
int parse_seconds(const char *what, const char *text, uint64_t *microseconds);

/* One of `words`, which ends with NULL, as its index. */
int parse_word(const char *what, const char *text, const char *const *words, int *index);

/* Up to GRED_MAX_RANK integers, or none, with one of `separators` between them. */
int parse_list(const char *what, const char *text, const char *separators, int64_t *numbers,
               int *count);

/* "1-3,7,10-", of numbers from 1. An open end is INT64_MAX. */
int parse_ranges(const char *what, const char *text, struct ranges *ranges);
bool ranges_hold(const struct ranges *ranges, int64_t number);

/* Makes a row-major tensor without memory. */
int parse_shape(const char *what, const char *text, const char *separators, gred_dtype dtype,
                gred_tensor *tensor);

/* "0,-1", "all", or "none" or nothing. */
int parse_axes(const char *what, const char *text, gred_job *job);

/* Whether only stats, histogram and compare read it. */
bool dtype_is_limited(gred_dtype dtype);

/* Only the second takes the limited types. */
int parse_dtype(const char *what, const char *text, gred_dtype *dtype);
int parse_input_dtype(const char *what, const char *text, gred_dtype *dtype);

/* GRED_OP_NONE if there is no such operator. */
gred_op find_op(const char *name);

/* Lets a suggestion consider each operator. */
struct suggestion;
void suggest_op(struct suggestion *suggestion);

#endif
