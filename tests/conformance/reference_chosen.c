/*
 * The reference for groups, masks and a row's own temperature. Each is defined by the plain
 * operator on a copy of the elements that it chooses.
 */
#include <float.h>
#include <math.h>

#include "reference.h"

static long double *gathered(const long double *values, const int64_t *places, int64_t count)
{
    long double *copy = values ? allocate(count * (int64_t)sizeof *copy) : NULL;

    for (int64_t i = 0; values && i < count; i++)
        copy[i] = values[places[i]];
    return copy;
}

static struct row part_of(const struct row *row, const int64_t *places, int64_t count)
{
    struct row part = *row;

    part.count = count;
    part.grouping = NULL;
    part.x = gathered(row->x, places, count);
    part.where = gathered(row->where, places, count);
    part.weights = gathered(row->weights, places, count);
    part.numbers = allocate(count * (int64_t)sizeof *part.numbers);
    for (int64_t i = 0; i < count; i++)
        part.numbers[i] = row->numbers ? row->numbers[places[i]] : places[i];
    return part;
}

struct row row_of_group(const struct row *row, int64_t group)
{
    return part_of(row, group_members(row->grouping, group), group_size(row->grouping, group));
}

void row_free(struct row *row)
{
    free(row->x);
    free(row->where);
    free(row->weights);
    free(row->numbers);
}

/* What the softmax family gives for an element that is not data. */
static struct expected left_out(const struct row *row)
{
    return (struct expected){.value = row->job->op == GRED_SOFTMAX ? 0 : -INFINITY,
                             .signed_zero = true};
}

/* ---- Masks ---- */

static void of_chosen(const struct row *row, struct expected *results)
{
    if (!row->where) {
        plain_reference(row, results);
        return;
    }

    int64_t *places = allocate(row->count * (int64_t)sizeof *places), count = 0, target = -1;

    for (int64_t i = 0; i < row->count; i++) {
        if (row->where[i] != 0) {
            target = i == row->target ? count : target;
            places[count++] = i;
        }
    }

    struct row part = part_of(row, places, count);
    struct expected unchosen = left_out(row);

    if (!count && row->job->masked == GRED_MASKED_NAN)
        unchosen.value = NAN;
    part.target = target;
    plain_reference(&part, results);
    if (has_trait(row->job->op, TARGETED) && target < 0 && row->target >= 0 &&
        row->target < row->count)
        results[0] = unchosen;
    for (int64_t i = row->count - 1; i >= 0 && has_trait(row->job->op, NORMALIZES); i--)
        results[i] = row->where[i] != 0 ? results[--count] : unchosen;
    row_free(&part);
    free(places);
}

/* ---- Groups ---- */

static void normalize_groups(const struct row *row, struct expected *results)
{
    struct expected *own = allocate(row->count * (int64_t)sizeof *own);

    for (int64_t i = 0; i < row->count; i++)
        results[i] = left_out(row);
    for (int64_t group = 0; group < row->grouping->groups; group++) {
        struct row part = row_of_group(row, group);

        of_chosen(&part, own);
        for (int64_t i = 0; i < part.count; i++)
            results[part.numbers[i]] = own[i];
        row_free(&part);
    }
    free(own);
}

static void reduce_groups(const struct row *row, struct expected *results)
{
    int64_t each = has_trait(row->job->op, SUMMARIZES) ? SUMMARY_MEMBERS
                   : row->levels                       ? row->level_count
                                                       : 1;

    for (int64_t group = 0; group < row->grouping->groups; group++) {
        struct row part = row_of_group(row, group);

        of_chosen(&part, results + group * each);
        row_free(&part);
    }
}

static void of_groups(const struct row *row, struct expected *results)
{
    if (!row->grouping)
        of_chosen(row, results);
    else
        (has_trait(row->job->op, NORMALIZES) ? normalize_groups : reduce_groups)(row, results);
}

/* ---- Temperatures ---- */

void reference(const struct row *row, struct expected *results)
{
    if (!row->temperature) {
        of_groups(row, results);
        return;
    }

    gred_job job = *row->job;
    struct row tempered = *row;
    double given = (double)*row->temperature;
    bool is_valid = given > 0 && isfinite(given);
    int64_t count = has_trait(job.op, NORMALIZES) ? row->count : larger(job.k, 1);

    /* A row's own temperature never widens the arithmetic, so it must become a normal f32. */
    if (is_valid)
        job.temperature = row->wide ? given : fmin(fmax(given, FLT_MIN), FLT_MAX);
    tempered.job = &job;
    of_groups(&tempered, results);
    for (int64_t i = 0; i < count && !is_valid; i++)
        results[i] = (struct expected){.value = NAN, .index = results[i].index};
}
