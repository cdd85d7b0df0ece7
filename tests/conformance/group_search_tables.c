/*
 * Tables that are hard on a search. A device may pass over a row whose sum seems too low to win,
 * so most of these have many scores that are equal, or differ in their last bits.
 */
#include <math.h>

#include "generate.h"

/* The first of each three is tried with dot at the size SMALL, then come cosine and l2. */
enum table {
    NEARLY_EQUAL, /* one row, with noise in the last bits of f32 */
    PARALLEL,     /* multiples of the query, with cosines round 1 */
    DESCENDING,
    ASCENDING,
    OPPOSITE,
    ALL_EQUAL,
    VANISHING, /* scores round the tiniest f32, of both signs */
    ANY_NORM,  /* including those whose squares vanish or overflow */
    OVERFLOWING,
    MOSTLY_NAN, /* of which fewer than k are not, near the end */
    ORTHOGONAL, /* but for noise, and some rows are zero */
    FEW_VALUES,
    TABLES
};

#define MOST_DEPTH 20

struct maker {
    struct random *random;
    enum table table;
    int64_t rows, depth;
    bool wide;
    double query[MOST_DEPTH], other[MOST_DEPTH];
};

static double scale_of(enum table table)
{
    return table == VANISHING ? 0x1p-75 : table == OVERFLOWING ? 0x1p63 : 1;
}

/* `draw` is the same for a whole row, and lies in [0, 1). */
static double element(const struct maker *maker, int64_t row, int64_t at, double draw)
{
    double bell = random_bell(maker->random), noise = 1 + bell * 0x1p-23;
    double progress = (double)row / (double)maker->rows, reach = maker->wide ? 560 : 80;
    double query = maker->query[at], other = maker->other[at];

    switch (maker->table) {
    case NEARLY_EQUAL:
        return other * noise;
    case PARALLEL:
    case OPPOSITE:
        return query * (maker->table == PARALLEL ? 1 : -1) * (0.1 + 9 * draw) *
               (1 + bell * 0x1p-12);
    case ASCENDING:
        return query * progress + other * (1 - progress);
    case DESCENDING:
        return other * progress + query * (1 - progress);
    case ALL_EQUAL:
        return other;
    case ANY_NORM:
        return ldexp(other * noise, (int)((2 * draw - 1) * reach));
    case MOSTLY_NAN:
        return at == 0 && (progress < 0.8 || draw < 0.97) ? NAN : bell;
    case ORTHOGONAL:
        return draw < 0.1 || at > 1 ? 0 : (at ? -maker->query[0] : maker->query[1]) * draw * noise;
    case FEW_VALUES:
        return at < 2 ? rint(bell) : 0;
    default:
        return bell * scale_of(maker->table);
    }
}

/* The queries are the maker's, its opposite, and one that is zero or unrelated. */
static void fill_inputs_by(struct maker *maker, struct trial *trial)
{
    bool has_zero = one_in(maker->random, 3);

    tensor_allocate(&trial->tensors[X], 0xff);
    tensor_allocate(&trial->tensors[Y], 0xff);
    for (int64_t at = 0; at < maker->depth; at++) {
        double query = maker->query[at] = random_bell(maker->random) * scale_of(maker->table);
        double unrelated = random_bell(maker->random);

        maker->other[at] = random_bell(maker->random);
        tensor_set(&trial->tensors[Y], at, query);
        tensor_set(&trial->tensors[Y], maker->depth + at, -query);
        tensor_set(&trial->tensors[Y], 2 * maker->depth + at, has_zero ? 0 : unrelated);
    }
    for (int64_t row = 0; row < maker->rows; row++) {
        double draw = random_uniform(maker->random);

        for (int64_t at = 0; at < maker->depth; at++)
            tensor_set(&trial->tensors[X], row * maker->depth + at, element(maker, row, at, draw));
    }
}

/* Each table meets each metric in f32, in f64 with scores in f32, and in f64. */
static void run(struct suite *suite, int number)
{
    static const int64_t most_rows[SIZES] = {700, 1500, 20000};
    struct random *random = &suite->random;
    int turn = number / TABLES;
    struct maker maker = {random, number % TABLES, .wide = turn % 3 > 0};

    maker.rows = random_between(random, 500, most_rows[suite->size]);
    maker.depth = random_between(random, 2, MOST_DEPTH);

    gred_dtype dtype = maker.wide ? GRED_F64 : GRED_F32;
    struct trial trial =
        search_trial((number + turn / 3) % 3, tensor_dense(dtype, SHAPE(maker.rows, maker.depth)),
                     tensor_dense(dtype, SHAPE(3, maker.depth)), (int)random_extent(random, 100));

    fill_inputs_by(&maker, &trial);
    add_pair_outputs(&trial, turn % 3 == 2 ? GRED_F64 : GRED_F32);
    suite_finish(suite, &trial);
}

const struct group search_tables_group = {
    "search-tables", {2 * TABLES, 9 * TABLES, 27 * TABLES}, .endless = true, .run = run};
