/* Random masks, weights and temperatures. */
#include <math.h>

#include "generate.h"
#include "grouping.h"

unsigned possible_extras(const gred_job *job)
{
    gred_op op = job->op;
    bool weighs = op == GRED_SUM || op == GRED_MEAN || op == GRED_VAR || op == GRED_STD;
    bool groups = !has_trait(op, RANKS | TALLIES | TARGETED | PAIRS) && op != GRED_ENTROPY;

    if (has_trait(op, BACKWARD))
        return 0;
    return WITH_MASK | (weighs ? WITH_WEIGHTS : 0) | (groups ? IN_GROUPS : 0) |
           (has_trait(op, TEMPERED) || job->scores ? WITH_TEMPERATURES : 0);
}

unsigned random_extras(struct random *random, unsigned extras, int odds)
{
    unsigned chosen = 0;

    for (unsigned extra = 1; extra <= extras; extra *= 2)
        chosen |= one_in(random, odds) ? extra & extras : 0;
    if ((chosen & IN_GROUPS) == IN_GROUPS)
        chosen ^= one_in(random, 2) ? WITH_OFFSETS : WITH_LABELS;
    return chosen;
}

static gred_dtype random_float_type(struct random *random)
{
    static const gred_dtype floats[] = {GRED_F32, GRED_F32,  GRED_F32,    GRED_F64,   GRED_F64,
                                        GRED_F16, GRED_BF16, GRED_F8E4M3, GRED_F8E5M2};

    return PICK(random, floats);
}

static struct tensor random_operand(struct random *random, gred_dtype dtype, struct shape shape,
                                    bool tidy)
{
    struct tensor tensor =
        tidy ? tensor_dense(dtype, shape) : random_layout(random, dtype, shape, 0, true);

    /* A mask's surroundings must show whether they are read as true or as false. */
    tensor_allocate(&tensor, one_in(random, 2) ? 0xff : 0);
    return tensor;
}

/* A shape that broadcasts to x: its own, that of a row, one for each row, or any other. */
static struct shape random_broadcast(struct random *random, const struct trial *trial)
{
    const struct shape *x = &trial->tensors[X].shape;
    unsigned any = (unsigned)random_below(random, 256);
    const unsigned kinds[] = {ALL_AXES,
                              ALL_AXES,
                              ALL_AXES,
                              trial->reduced,
                              trial->reduced,
                              any | trial->reduced,
                              any | trial->reduced,
                              any,
                              ~trial->reduced};
    unsigned varies = PICK(random, kinds);
    bool drops = one_in(random, 2);
    struct shape shape = {0};

    for (int axis = 0; axis < x->rank; axis++)
        if (varies >> axis & 1 || shape.rank || !drops)
            shape.extents[shape.rank++] = varies >> axis & 1 ? x->extents[axis] : 1;
    return shape;
}

/* The reduced axes, as an operand that broadcasts numbers them. */
static unsigned reduced_in(const struct trial *trial, const struct tensor *operand)
{
    return trial->reduced >> (trial->tensors[X].shape.rank - operand->shape.rank);
}

/* ---- Masks ---- */

enum pattern { HALF, FEW, MOST, PREFIX, SUFFIX, RUNS, ONLY_ONE, NONE, ALL, PATTERNS };

static void fill_mask_row(struct random *random, enum pattern pattern, unsigned char *row,
                          const int64_t *offsets, int64_t length)
{
    int64_t cut = random_between(random, 0, length), run = random_extent(random, length);
    bool any_byte = one_in(random, 2), in_run = false;

    for (int64_t i = 0; i < length; i++) {
        uint64_t bits = random_bits(random);

        in_run = i % run ? in_run : bits & 1;

        const bool chosen[PATTERNS] = {[HALF] = bits & 1,       [FEW] = bits % 32 == 0,
                                       [MOST] = bits % 32 != 0, [PREFIX] = i < cut,
                                       [SUFFIX] = i >= cut,     [RUNS] = in_run,
                                       [ONLY_ONE] = i == cut,   [ALL] = true};

        row[offsets[i]] = !chosen[pattern] ? 0
                          : any_byte       ? (unsigned char)(1 + (bits >> 32) % 255)
                                           : 1;
    }
}

void add_mask(struct random *random, struct trial *trial, bool tidy)
{
    struct tensor mask = random_operand(random, GRED_BOOL, random_broadcast(random, trial), tidy);
    unsigned reduced = reduced_in(trial, &mask);
    int64_t length = shape_count(&mask.shape, reduced), *offsets = tensor_offsets(&mask, reduced);
    int64_t rows = length ? shape_count(&mask.shape, ~reduced) : 0;
    enum pattern usual = random_below(random, one_in(random, 4) ? PATTERNS : ONLY_ONE);
    bool mixed = one_in(random, 2);

    for (int64_t row = 0; row < rows; row++)
        fill_mask_row(random, mixed && row ? random_below(random, PATTERNS) : usual,
                      mask.before + mask.origin + tensor_offset(&mask, ~reduced, row), offsets,
                      length);
    free(offsets);
    trial->tensors[WHERE] = mask;
}

/* ---- Weights ---- */

enum heft { UNIFORM, WHOLE_NUMBERS, MOSTLY_ZERO, ANY_MAGNITUDE, SIGNED, HEFTS };

static double random_weight(struct random *random, enum heft heft, gred_dtype dtype)
{
    double uniform = random_uniform(random);
    int reach = (int)smaller((1 << (types[dtype].exponent_bits - 1)) - 3, 100);

    switch (heft) {
    case WHOLE_NUMBERS:
        return floor(4 * uniform);
    case MOSTLY_ZERO:
        return one_in(random, 8) ? uniform : uniform < 0.5 ? 0.0 : -0.0;
    case ANY_MAGNITUDE:
        return ldexp(1 + uniform, (int)random_between(random, -reach, reach));
    case SIGNED:
        return 4 * uniform - 1;
    default:
        return uniform;
    }
}

static void add_weights(struct suite *suite, struct trial *trial, bool tidy)
{
    struct random *random = &suite->random;
    gred_dtype dtype = tidy ? GRED_F32 : random_float_type(random);
    struct tensor weights = random_operand(random, dtype, random_broadcast(random, trial), tidy);
    bool is_variance = has_trait(trial->job.op, CORRECTED);
    enum heft heft = random_below(random, is_variance && !one_in(random, 3) ? SIGNED : HEFTS);

    for (int64_t i = shape_count(&weights.shape, ALL_AXES) - 1; i >= 0; i--)
        tensor_set(&weights, i, random_weight(random, heft, dtype));
    if (one_in(random, 8))
        sprinkle(suite, &weights, reduced_in(trial, &weights));
    trial->tensors[WEIGHTS] = weights;
}

/* ---- Temperatures ---- */

static void add_temperatures(struct random *random, struct trial *trial, bool tidy)
{
    static const double usual[] = {1, 0.7, 2, 0.05, 30};
    static const double rare[] = {0, -0.0, -1, INFINITY, -INFINITY, NAN, 1e-40, 1e-20, 1e20, 1e39};
    gred_dtype dtype = tidy ? GRED_F32 : random_float_type(random);
    bool keepdims = one_in(random, 2) || trial->job.axis_count == GRED_AXES_INFER;
    struct tensor each = random_operand(random, dtype, trial_row_shape(trial, keepdims), tidy);
    bool has_rare = one_in(random, 2);

    for (int64_t i = shape_count(&each.shape, ALL_AXES) - 1; i >= 0; i--)
        tensor_set(&each, i,
                   has_rare && one_in(random, 4) ? PICK(random, rare)
                   : one_in(random, 2)           ? PICK(random, usual)
                                                 : 0.25 + 2 * random_uniform(random));
    trial->job.temperature = 1;
    trial->tensors[TEMPERATURES] = each;
}

/* ---- All together ---- */

static bool is_zero_at(const struct tensor *operand, int64_t offset)
{
    return decode(operand->dtype,
                  load_bits(operand->dtype, operand->before + operand->origin + offset)) == 0;
}

void spoil_what_is_left_out(struct suite *suite, struct trial *trial)
{
    struct tensor *x = &trial->tensors[X];
    struct tensor mask = trial_broadcast(trial, WHERE), weights = trial_broadcast(trial, WEIGHTS);
    struct grouping grouping = grouping_of(trial);
    unsigned reduced = trial->reduced;
    int64_t length = shape_count(&x->shape, reduced), rows = shape_count(&x->shape, ~reduced);
    int64_t *in_x = tensor_offsets(x, reduced), *in_mask = tensor_offsets(&mask, reduced);
    int64_t *in_weights = tensor_offsets(&weights, reduced);
    bool *is_member = needed(calloc(length + 1, sizeof *is_member));
    uint64_t specials[8];

    for (int i = 0; i < COUNT(specials); i++)
        specials[i] = random_special_bits(&suite->random, x->dtype);
    for (int64_t at = grouping.starts[0]; at < grouping.starts[grouping.groups]; at++)
        is_member[grouping.members[at]] = true;
    for (int64_t row = 0; row < rows && length; row++) {
        unsigned char *start = x->before + x->origin + tensor_offset(x, ~reduced, row);
        int64_t mask_row = tensor_offset(&mask, ~reduced, row);
        int64_t weights_row = tensor_offset(&weights, ~reduced, row);

        for (int64_t i = 0; i < length; i++)
            if (!is_member[i] || (mask.dtype && is_zero_at(&mask, mask_row + in_mask[i])) ||
                (weights.dtype && is_zero_at(&weights, weights_row + in_weights[i])))
                store_bits(x->dtype, start + in_x[i], PICK(&suite->random, specials));
    }
    cover(&suite->coverage, "special left-out");
    free(is_member);
    free(in_weights);
    free(in_mask);
    free(in_x);
    grouping_free(&grouping);
}

bool repeats_elements(const struct tensor *x)
{
    return tensor_span(x) < shape_count(&x->shape, ALL_AXES);
}

void add_extras(struct suite *suite, struct trial *trial, unsigned extras)
{
    struct random *random = &suite->random;
    bool tidy = extras & TIDY;

    extras &= possible_extras(&trial->job);
    if (extras & IN_GROUPS)
        (extras & WITH_OFFSETS ? add_offsets : add_labels)(suite, trial, tidy);
    if (has_trait(trial->job.op, ORDERS | TALLIES) && !trial_has(trial, LEVELS))
        add_levels(suite, trial, tidy);
    if (extras & WITH_MASK)
        add_mask(random, trial, tidy);
    if (extras & WITH_WEIGHTS)
        add_weights(suite, trial, tidy);
    if (extras & WITH_TEMPERATURES)
        add_temperatures(random, trial, tidy);
    if (extras & ~WITH_TEMPERATURES && !repeats_elements(&trial->tensors[X]) && one_in(random, 2))
        spoil_what_is_left_out(suite, trial);
}
