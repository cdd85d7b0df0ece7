#include "verify.h"

#include <inttypes.h>
#include <math.h>

#include "order.h"
#include "reference_pairs.h"

/* ---- One result ---- */

/* The last steps of a job. Each is monotonic, so they carry the ends of an interval with them. */
static long double deliver(const gred_job *job, gred_dtype dtype, long double result, bool integer,
                           uint64_t old)
{
    double value = (double)result;

    if (job->beta != 0)
        value = fma(job->alpha, value, job->beta * (double)decode(dtype, old));
    else if (job->alpha != 1)
        value *= job->alpha;
    else if (integer && result < 0x1p63L)
        return decode(dtype, encode_integer(dtype, (int64_t)result));
    return decode(dtype, encode_real(dtype, value, job->round));
}

static bool conforms(const gred_job *job, gred_dtype dtype, const struct expected *expected,
                     uint64_t old, uint64_t bits)
{
    long double got = decode(dtype, bits);
    bool scaled = job->alpha != 1 || job->beta != 0;

    if (isnan(got) ? bits != encode_real(dtype, NAN, job->round) : dtype == GRED_BOOL && bits > 1)
        return false;
    if (isinf(expected->bound))
        return true;
    /* Most results are right as they stand, and the rest of this function is slow. */
    if (!scaled && !expected->signed_zero && fabsl(got - expected->value) <= expected->bound)
        return true;

    long double least = expected->may_vanish ? 0 : expected->value - expected->bound;
    long double most = expected->bound > 0 ? expected->value + expected->bound : expected->value;
    long double low = deliver(job, dtype, least, expected->integer, old);
    long double high = deliver(job, dtype, most, expected->integer, old);

    if (isnan(low) || isnan(high))
        return isnan(got) || !isnan(low) || !isnan(high);
    if (dtype == GRED_BOOL && got == 0 && least < most) {
        /* "Not zero" is the one step that is not monotonic: zero may lie between the ends. */
        uint64_t wide_old = encode_real(GRED_F64, (double)decode(dtype, old), job->round);

        low = deliver(job, GRED_F64, least, false, wide_old);
        high = deliver(job, GRED_F64, most, false, wide_old);
    }
    if (expected->signed_zero && got == 0 && !signbit(got) != !signbit(high))
        return false;
    return fminl(low, high) <= got && got <= fmaxl(low, high);
}

/* ---- One trial ---- */

struct inspection {
    const struct trial *trial;
    struct verdict verdict;
    int64_t row, position; /* of the result in hand */
};

static void judge(struct inspection *inspection, const struct tensor *tensor, int64_t offset,
                  const gred_job *job, const struct expected *expected, const char *authority)
{
    uint64_t old = load_bits(tensor->dtype, tensor->before + offset);
    uint64_t bits = load_bits(tensor->dtype, tensor->after + offset);
    struct verdict *verdict = &inspection->verdict;

    if (verdict->fault[0] || conforms(job, tensor->dtype, expected, old, bits))
        return;
    snprintf(verdict->fault, sizeof verdict->fault,
             "row %" PRId64 ", place %" PRId64 " is %.19Lg (bits %" PRIx64
             "), but %s gives %.19Lg within %.3Lg",
             inspection->row, inspection->position, decode(tensor->dtype, bits), bits, authority,
             expected->value, expected->bound);
}

static void judge_index(struct inspection *inspection, const struct tensor *tensor, int64_t index)
{
    gred_job unscaled = gred_job_of(GRED_ARGMAX, NULL, NULL);
    unsigned podium = trial_podium(inspection->trial, tensor);
    int64_t offset = tensor_offset(tensor, ~podium, inspection->row) +
                     tensor_offset(tensor, podium, inspection->position);

    judge(inspection, tensor, tensor->origin + offset, &unscaled,
          &(struct expected){.value = index, .integer = true}, "the reference's index");
}

static void judge_result(struct inspection *inspection, const struct tensor *out, int64_t offset,
                         const struct expected *expected)
{
    const struct trial *trial = inspection->trial;
    struct verdict *verdict = &inspection->verdict;

    verdict->results++;
    verdict->unpromised += isinf(expected->bound) != 0;
    if (has_trait(trial->job.op, GIVES_INDEX))
        judge_index(inspection, out, expected->index);
    else
        judge(inspection, out, offset, &trial->job, expected, "the reference");
    if (trial->tensors[INDICES].dtype)
        judge_index(inspection, &trial->tensors[INDICES], expected->index);

    if (out->dtype == GRED_F64 && expected->bound > 0 && !expected->may_vanish) {
        long double error =
            decode(GRED_F64, load_bits(GRED_F64, out->after + offset)) - expected->value;

        verdict->worst_share = fmax(verdict->worst_share, (double)(fabsl(error) / expected->bound));
    }
}

/* A fault names the member by its place, which counts on from group to group. */
static void judge_summary(struct inspection *inspection, int64_t group, int64_t offset,
                          const struct expected *members)
{
    struct tensor out = *trial_output(inspection->trial);

    for (int i = 0; i < SUMMARY_MEMBERS; i++) {
        out.dtype = members[i].integer ? GRED_I64 : GRED_F64;
        inspection->position = group * SUMMARY_MEMBERS + i;
        judge_result(inspection, &out, offset + 8 * i, &members[i]);
    }
}

/* Finds the elements of a tensor, row by row. */
struct walk {
    const struct tensor *tensor;
    unsigned kept;
    int64_t length;
    int64_t *offsets; /* within a row */
};

static struct walk walk_of(const struct tensor *tensor, unsigned reduced)
{
    return (struct walk){tensor, ~reduced, shape_count(&tensor->shape, reduced),
                         tensor_offsets(tensor, reduced)};
}

static struct walk output_walk(const struct trial *trial, const struct tensor *tensor)
{
    return walk_of(tensor, trial_podium(trial, tensor));
}

static int64_t walk_rows(const struct walk *walk)
{
    return walk->length ? shape_count(&walk->tensor->shape, walk->kept) : 0;
}

static int64_t walk_start(const struct walk *walk, int64_t row)
{
    return walk->tensor->origin + tensor_offset(walk->tensor, walk->kept, row);
}

/* An input, and the values that it has for the row in hand. They are NULL if it is absent. */
struct reader {
    struct tensor tensor;
    struct walk walk;
    long double *values;
};

static void open_reader(struct reader *reader, const struct trial *trial, enum role role)
{
    bool by_row = role == TEMPERATURES || (role == DY && has_trait(trial->job.op, TARGETED));

    reader->tensor =
        role == WHERE || role == WEIGHTS ? trial_broadcast(trial, role) : trial->tensors[role];
    reader->walk = walk_of(&reader->tensor, role == LEVELS ? ALL_AXES
                                            : by_row       ? 0
                                                           : trial->reduced);
    reader->values = trial_has(trial, role)
                         ? allocate(reader->walk.length * (int64_t)sizeof *reader->values)
                         : NULL;
}

static void read_row(const struct reader *reader, int64_t row)
{
    const struct walk *walk = &reader->walk;
    gred_dtype dtype = reader->tensor.dtype;
    int64_t start = walk_start(walk, row);

    for (int64_t i = 0; reader->values && i < walk->length; i++)
        reader->values[i] =
            decode(dtype, load_bits(dtype, reader->tensor.before + start + walk->offsets[i]));
}

static void judge_row(struct inspection *inspection, const struct row *row,
                      const struct order *order, const struct walk *out, struct expected *results)
{
    int64_t start = walk_start(out, inspection->row);

    for (int64_t i = 0; order && i < out->length; i++) {
        struct expected sum = ordered_sum(order, row, i);

        inspection->position = i;
        judge(inspection, out->tensor, start + out->offsets[i], row->job, &sum,
              "the order of additions");
    }
    (row->y ? contrast_reference : reference)(row, results);
    for (int64_t i = 0; i < out->length; i++) {
        inspection->position = i;
        if (has_trait(row->job->op, SUMMARIZES))
            judge_summary(inspection, i, start + out->offsets[i], results + i * SUMMARY_MEMBERS);
        else
            judge_result(inspection, out->tensor, start + out->offsets[i], &results[i]);
    }
}

static void compare_with_reference(struct inspection *inspection)
{
    static const enum role inputs[] = {X, DY, WHERE, WEIGHTS, TEMPERATURES, LEVELS, Y};
    const struct trial *trial = inspection->trial, *data = trial->source ? trial->source : trial;
    const struct tensor *x = &data->tensors[X];
    bool targeted = has_trait(trial->job.op, TARGETED);
    bool ordered = trial->job.op == GRED_SUM && !trial->source &&
                   (!is_integer(x->dtype) || trial_has(trial, WEIGHTS));
    struct order order = order_of(x, trial->reduced);
    struct grouping grouping = trial_is_grouped(trial) ? grouping_of(trial) : (struct grouping){0};
    struct walk out = output_walk(trial, trial_output(trial));
    int64_t members = has_trait(trial->job.op, SUMMARIZES) ? SUMMARY_MEMBERS : 1;
    struct expected *results = allocate(out.length * members * (int64_t)sizeof *results);
    struct reader readers[ROLES];

    for (int i = 0; i < COUNT(inputs); i++)
        open_reader(&readers[inputs[i]], data, inputs[i]);

    struct row row = {
        .job = &trial->job,
        .dtype = x->dtype,
        .wide = accumulates_in_f64(trial),
        .count = readers[X].walk.length,
        .x = readers[X].values,
        .dy = targeted ? NULL : readers[DY].values,
        .y = readers[Y].values,
        .y_dtype = data->tensors[Y].dtype,
        .shape = &x->shape,
        .reduced = trial->reduced,
        .where = readers[WHERE].values,
        .weights = readers[WEIGHTS].values,
        .temperature = readers[TEMPERATURES].values,
        .levels = readers[LEVELS].values,
        .level_count = readers[LEVELS].walk.length,
        .grouping = trial_is_grouped(trial) ? &grouping : NULL,
    };

    for (int64_t number = 0, rows = walk_rows(&out); number < rows; number++) {
        for (int i = 0; i < COUNT(inputs); i++)
            read_row(&readers[inputs[i]], number);
        row.target = targeted ? (int64_t)readers[DY].values[0] : 0;
        inspection->row = number;
        judge_row(inspection, &row, ordered ? &order : NULL, &out, results);
    }
    for (int i = 0; i < COUNT(inputs); i++) {
        free(readers[inputs[i]].values);
        free(readers[inputs[i]].walk.offsets);
    }
    free(results);
    free(out.offsets);
    grouping_free(&grouping);
}

static void compare_with_pairs(struct inspection *inspection)
{
    const struct trial *trial = inspection->trial;
    struct pairing pairing = pairing_of(trial->source ? trial->source : trial);
    struct walk out = output_walk(trial, trial_output(trial));
    struct expected *results = allocate(out.length * (int64_t)sizeof *results);

    for (int64_t number = 0, rows = walk_rows(&out); number < rows; number++) {
        int64_t start = walk_start(&out, number);

        inspection->row = number;
        if (has_trait(trial->job.op, QUERIED)) {
            best_rows(&pairing, number, results);
        } else {
            struct expected ordered = ordered_pairs(&pairing, number);

            if (!trial->source)
                judge(inspection, out.tensor, start, &trial->job, &ordered,
                      "the order of additions");
            results[0] = bounded_pairs(&pairing, number);
        }
        for (int64_t i = 0; i < out.length; i++) {
            inspection->position = i;
            judge_result(inspection, out.tensor, start + out.offsets[i], &results[i]);
        }
    }
    free(results);
    free(out.offsets);
    pairing_free(&pairing);
}

static void compare_with_answers(struct inspection *inspection)
{
    const struct trial *trial = inspection->trial;
    struct walk out = output_walk(trial, trial_output(trial));
    int64_t next = 0;

    for (int64_t number = 0, rows = walk_rows(&out); number < rows; number++) {
        int64_t start = walk_start(&out, number);

        inspection->row = number;
        for (int64_t i = 0; i < out.length; i++) {
            double answer = trial->answers[next];
            double bound = isfinite(answer) ? fabs(answer) * trial->answer_tolerance : 0;

            inspection->position = i;
            judge(inspection, out.tensor, start + out.offsets[i], &trial->job,
                  &(struct expected){.value = answer, .bound = bound}, "the known answer");
            next = next + 1 < trial->answer_count ? next + 1 : 0;
        }
    }
    free(out.offsets);
}

/* The memory as it should be if the elements are right: padding is zero, the rest as it was. */
static unsigned char *memory_with_results(const struct trial *trial, const struct tensor *tensor)
{
    unsigned char *memory = memcpy(allocate(tensor->bytes), tensor->before, tensor->bytes);
    struct walk walk = output_walk(trial, tensor);
    int item = types[tensor->dtype].bytes;

    if (tensor->block_count)
        memset(memory + tensor->origin, 0, tensor_span(tensor) * item);
    for (int64_t number = 0, rows = walk_rows(&walk); number < rows; number++) {
        int64_t start = walk_start(&walk, number);

        for (int64_t i = 0; i < walk.length; i++)
            memcpy(memory + start + walk.offsets[i], tensor->after + start + walk.offsets[i], item);
    }
    free(walk.offsets);
    return memory;
}

static void check_surroundings(struct inspection *inspection, enum role role)
{
    const struct trial *trial = inspection->trial;
    const struct tensor *tensor = &trial->tensors[role];
    bool written = !trial->refused && (role == trial->written || role == INDICES);
    unsigned char *owned = written ? memory_with_results(trial, tensor) : NULL;
    const unsigned char *wanted = written ? owned : tensor->before;

    if (memcmp(wanted, tensor->after, tensor->bytes) != 0) {
        int64_t at = 0;

        while (wanted[at] == tensor->after[at])
            at++;
        snprintf(inspection->verdict.fault, sizeof inspection->verdict.fault,
                 "byte %" PRId64 " from element 0 of %s is %#x, not %#x", at - tensor->origin,
                 written ? "an output, in a guard, gap or padding," : "a tensor that is only read",
                 tensor->after[at], wanted[at]);
    }
    free(owned);
}

struct verdict verify(const struct trial *trial)
{
    struct inspection inspection = {.trial = trial};
    bool has_results = !trial->refused && !is_state(trial_output(trial)->dtype);

    for (enum role role = 0; role < ROLES; role++)
        if (trial->tensors[role].dtype)
            check_surroundings(&inspection, role);
    if (has_results && trial->answers)
        compare_with_answers(&inspection);
    if (has_results && !trial->answers_suffice)
        (has_trait(trial->job.op, PAIRS | QUERIED) && !has_trait(trial->job.op, CONTRASTS)
             ? compare_with_pairs
             : compare_with_reference)(&inspection);
    return inspection.verdict;
}
