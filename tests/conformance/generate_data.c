#include <math.h>

#include "generate.h"

static double random_value(struct random *random, enum flavour flavour, bool integer)
{
    double bell = random_bell(random), scale = integer ? 30 : 1;

    switch (flavour) {
    case TIES:
        return rint(bell);
    case NEAR_ONE:
        return (one_in(random, 4) ? -1 : 1) * (1 + bell * (integer ? 0.25 : 0.03));
    case SCATTERED:
        return ldexp(bell * scale, (int)random_between(random, -12, 12));
    case OFF_CENTRE:
        return 100 + bell;
    case NEGATIVE:
        return -fabs(bell * scale) - 1;
    case LOGITS:
        return bell * 20;
    default:
        return bell * scale;
    }
}

static uint64_t random_element(struct random *random, gred_dtype dtype, enum flavour flavour)
{
    if (flavour == ANY_BITS && dtype != GRED_BOOL)
        return random_bits(random);

    double value = random_value(random, flavour, is_integer(dtype));

    /* True is any byte but 0. */
    if (dtype == GRED_BOOL)
        return value < 0 ? 0 : (uint64_t)random_between(random, 1, 255);
    if (is_integer(dtype) && types[dtype].lowest == 0)
        value = fabs(value);
    return encode_real(dtype, value, GRED_ROUND_NEAREST);
}

void refill(struct random *random, struct tensor *tensor, enum flavour flavour)
{
    int64_t *offsets = tensor_offsets(tensor, ALL_AXES);
    uint64_t bits = random_element(random, tensor->dtype, flavour);

    for (int64_t i = shape_count(&tensor->shape, ALL_AXES) - 1; i >= 0; i--) {
        store_bits(tensor->dtype, tensor->before + tensor->origin + offsets[i], bits);
        bits = flavour == CONSTANT ? bits : random_element(random, tensor->dtype, flavour);
    }
    free(offsets);
}

void fill(struct random *random, struct tensor *tensor, enum flavour flavour)
{
    /* A job that omits NaN would not show that it had read some. */
    tensor_allocate(tensor, one_in(random, 2) ? 0xff : 0x7b);
    refill(random, tensor, flavour);
}

struct special {
    const char *name;
    uint64_t bits;
};

static struct special random_special(struct random *random, gred_dtype dtype)
{
    uint64_t sign = UINT64_C(1) << (types[dtype].bytes * 8 - 1), greatest = greatest_bits(dtype);
    uint64_t infinity = encode_real(dtype, INFINITY, GRED_ROUND_NEAREST);
    const struct special integers[] = {
        {"0", 0}, {"greatest", greatest}, {"least", (uint64_t)types[dtype].lowest}};
    const struct special floats[] = {
        {"nan", encode_real(dtype, NAN, GRED_ROUND_NEAREST)},
        {"nan", sign | (sign - 1)}, /* negative, with a payload */
        {"nan", infinity + 1},      /* signalling */
        {"inf", infinity},
        {"-inf", sign | infinity},
        {"-inf", sign | infinity},
        {"0", 0},
        {"-0", sign},
        {"greatest", greatest},
        {"least", sign | greatest},
        {"tiniest", 1},
    };

    return is_integer(dtype) ? PICK(random, integers) : PICK(random, floats);
}

uint64_t random_special_bits(struct random *random, gred_dtype dtype)
{
    return random_special(random, dtype).bits;
}

void sprinkle(struct suite *suite, struct tensor *tensor, unsigned reduced)
{
    struct random *random = &suite->random;
    int64_t length = shape_count(&tensor->shape, reduced);
    int64_t rows = length ? shape_count(&tensor->shape, ~reduced) : 0;
    int64_t *offsets = tensor_offsets(tensor, reduced);

    for (int64_t row = 0; row < rows; row++) {
        const int64_t amounts[] = {0, 0, 1, 1, 2, 3, length / 2, length};
        unsigned char *start =
            tensor->before + tensor->origin + tensor_offset(tensor, ~reduced, row);
        struct special special = random_special(random, tensor->dtype);
        int64_t amount = PICK(random, amounts);
        bool mixed = one_in(random, 3);

        if (amount && row < 64)
            cover(&suite->coverage, "special %s", special.name);
        for (int64_t i = 0; i < amount; i++) {
            int64_t place = amount == length ? i : random_below(random, length);

            store_bits(tensor->dtype, start + offsets[place], special.bits);
            special = mixed ? random_special(random, tensor->dtype) : special;
        }
    }
    free(offsets);
}

static enum flavour flavour_for(struct random *random, gred_op op)
{
    if (one_in(random, 4))
        return random_below(random, FLAVOURS);
    if (has_trait(op, MULTIPLIES))
        return NEAR_ONE;
    if (has_trait(op, SELECTS | COUNTS | SUMMARIZES | RANKS) && one_in(random, 2))
        return TIES;
    if (op == GRED_LOG_SOFTMAX_BACKWARD || op == GRED_LOG_SUM)
        return op == GRED_LOG_SUM ? OFF_CENTRE : NEGATIVE;
    return random_below(random, CONSTANT);
}

void fill_targets(struct random *random, struct trial *trial)
{
    struct tensor *targets = &trial->tensors[DY];
    int64_t length = shape_count(&trial->tensors[X].shape, trial->reduced);
    const int64_t rare[] = {0,
                            length - 1,
                            -1,
                            length,
                            types[targets->dtype].lowest,
                            types[targets->dtype].highest,
                            INT64_C(1) << 32};

    tensor_allocate(targets, 0);
    for (int64_t i = shape_count(&targets->shape, ALL_AXES) - 1; i >= 0; i--) {
        int64_t target =
            length && !one_in(random, 4) ? random_below(random, length) : PICK(random, rare);

        store_bits(targets->dtype,
                   targets->before + targets->origin + tensor_offset(targets, ALL_AXES, i),
                   encode_integer(targets->dtype, target));
    }
}

void fill_inputs(struct suite *suite, struct trial *trial)
{
    struct random *random = &suite->random;

    for (enum role role = X; role <= DY && trial->tensors[role].dtype; role++) {
        if (role == DY && has_trait(trial->job.op, TARGETED)) {
            fill_targets(random, trial);
            break;
        }

        enum flavour flavour = flavour_for(random, role == X ? trial->job.op : GRED_SUM);

        fill(random, &trial->tensors[role], flavour);
        if (one_in(random, trial->job.nan || trial->job.masked || trial->job.nan_index ? 1
                           : has_trait(trial->job.op, SUMMARIZES)                      ? 2
                                                                                       : 4))
            sprinkle(suite, &trial->tensors[role], trial->reduced);
    }
}
