/* Scores one chunk of a table against the queries of one or more jobs. */
#include "kernels/cpu/pairs/search.h"

/* A tile stays in the cache for all the queries. Many need a larger one to repay reading them. */
#define TILE_BYTES (16 * GRED_KIB)
#define TILE_BYTES_FOR_MANY (192 * GRED_KIB)
#define MANY_QUERIES 24

/* Up to this many queries take one sweep over a tile, which is best prefetched just ahead. */
#define FEW_QUERIES 2
#define NEAR_BYTES 1536

/* The queries whose sums are held at one time. */
#define BUNDLE 48

/* For more queries than this, narrow elements are widened once rather than in each sweep. */
#define WIDENS_FROM 12

/* f32, f64, and four lengths of exact blocks; each with products or with differences. */
#define MOST_TEAMS 12

/* The queries that need the same kernels. Those of a cosine and of a dot product go together. */
struct team {
    struct cpu_arithmetic arithmetic;
    bool subtracts, has_cosines;
    int count;
    struct cpu_seeker *seekers;
    char *words;
    int64_t pitch;
};

struct search {
    struct cpu_run *run;
    struct cpu_strided table; /* from the chunk's first row on */
    int64_t first_row, rows, depth;
    int queries, team_count;
    struct team teams[MOST_TEAMS];
};

/* A tile for one team. */
struct tile {
    struct cpu_quads quads;
    int64_t lanes;
    char *copy;        /* room for a block as words; or NULL, if the table is read in place */
    int64_t copied_at; /* the block that it holds, or -1 */
    struct cpu_lines lines;
    struct cpu_ahead ahead;
};

/* ---- Teams ---- */

static struct team *team_for(struct search *search, const struct gred_pass *pass)
{
    struct cpu_arithmetic own = cpu_arithmetic_of(search->run->variant, pass);
    bool subtracts = pass->work.params.metric == GRED_METRIC_L2;
    struct team *team = search->teams;

    for (; team < search->teams + search->team_count; team++)
        if (team->subtracts == subtracts && team->arithmetic.word == own.word &&
            team->arithmetic.is_exact == own.is_exact && team->arithmetic.block == own.block)
            return team;
    search->team_count++;
    *team = (struct team){.arithmetic = own,
                          .subtracts = subtracts,
                          .pitch = cpu_query_words(&pass->work) * own.word};
    return team;
}

static double sum_of_squares(const struct search *search, const struct team *team,
                             const char *words)
{
    const struct cpu_arithmetic *arithmetic = &team->arithmetic;
    char *mark = search->run->scratch;
    struct cpu_totals totals = cpu_begin_totals(search->run, arithmetic, CPU_LINES_AT_ONCE,
                                                gred_ceil_div(search->depth, arithmetic->block));

    for (int64_t at = 0; at < search->depth; at += arithmetic->block) {
        struct cpu_block block = {{words + at * arithmetic->word, .dtype = arithmetic->number},
                                  1,
                                  gred_min(arithmetic->block, search->depth - at),
                                  GRED_METRIC_DOT};

        arithmetic->kernels->side_by_side(&block, &block.x, (struct cpu_panel){totals.next, 0});
        cpu_add_block(&totals);
    }

    const void *total = cpu_end_totals(&totals);

    search->run->scratch = mark;
    return arithmetic->word == 4 && !arithmetic->is_exact ? *(const float *)total
                                                          : *(const double *)total;
}

static void enlist(struct search *search, struct team *team, const struct cpu_share *share,
                   int64_t row)
{
    const struct gred_work *work = &share->pass->work;
    struct cpu_seeker *seeker = &team->seekers[team->count];
    char *words = team->words + team->count++ * team->pitch;
    int64_t bytes = search->depth * team->arithmetic.word;

    if (bytes)
        search->run->io->load(team->arithmetic.number, words, work->dtype[GRED_Y],
                              cpu_share_operand(share, GRED_Y, row),
                              work->dims[GRED_DEPTH_DIM].stride[GRED_Y], search->depth);
    memset(words + bytes, 0, (size_t)(team->pitch - bytes));
    *seeker = (struct cpu_seeker){
        .share = share,
        .row = row,
        .finds = cpu_take_bytes(search->run, CPU_HELD_FINDS * sizeof(candidate))};
    if (work->params.metric == GRED_METRIC_COSINE) {
        team->has_cosines = true;
        seeker->squares = sum_of_squares(search, team, words);
    }
    cpu_seeker_begin(seeker);
}

static void form_teams(struct search *search, const struct cpu_share *shares, int count)
{
    for (int i = 0; i < count; i++) {
        team_for(search, shares[i].pass)->count += (int)shares[i].slice.rows;
        search->queries += (int)shares[i].slice.rows;
    }
    for (struct team *team = search->teams; team < search->teams + search->team_count; team++) {
        team->seekers = cpu_take_bytes(search->run, team->count * (int64_t)sizeof *team->seekers);
        team->words = cpu_take_bytes(search->run, team->count * team->pitch);
        team->count = 0;
        for (const struct cpu_share *share = shares; share < shares + count; share++)
            if (team_for(search, share->pass) == team)
                for (int64_t row = 0; row < share->slice.rows; row++)
                    enlist(search, team, share, share->slice.first_row + row);
    }
}

/* ---- Tiles ---- */

static struct cpu_lines read_block(const struct search *search, const struct team *team,
                                   struct tile *tile, int64_t at, int64_t length)
{
    if (!tile->copy)
        return cpu_lines_at(&search->table, tile->quads, at);
    if (tile->copied_at != at)
        tile->lines = cpu_copy_lines(search->run, team->arithmetic.number, tile->copy,
                                     &search->table, tile->quads, at, length);
    tile->copied_at = at;
    return tile->lines;
}

/* Returns a field for each query. With the metric cosine, the rows' sums of squares follow. */
static char *sum_bundle(const struct search *search, const struct team *team, struct tile *tile,
                        struct cpu_queries queries, int metric)
{
    const struct cpu_arithmetic *arithmetic = &team->arithmetic;
    int64_t fields = queries.count + (metric == GRED_METRIC_COSINE);
    int64_t blocks = gred_ceil_div(search->depth, arithmetic->block);
    struct cpu_totals totals =
        cpu_begin_totals(search->run, arithmetic, fields * tile->lanes, blocks);
    int64_t bytes = tile->ahead.bytes;

    for (int64_t at = 0; at < search->depth; at += arithmetic->block) {
        int64_t length = gred_min(arithmetic->block, search->depth - at);
        struct cpu_block block = {read_block(search, team, tile, at, length), tile->quads.count,
                                  length, metric};

        tile->ahead.bytes = blocks == 1 ? bytes : bytes * length / search->depth;
        arithmetic->kernels->crosswise(
            &block, &queries, tile->ahead,
            (struct cpu_panel){totals.next, tile->lanes * arithmetic->word});
        cpu_add_block(&totals);
        tile->ahead.first += (uintptr_t)tile->ahead.bytes;
        queries.data += length * arithmetic->word;
    }
    tile->ahead.bytes = 0;
    return cpu_end_totals(&totals);
}

static bool is_wanted(const struct cpu_seeker *seekers, int count, struct cpu_quads quads)
{
    for (int i = 0; i < count; i++)
        if (cpu_seeker_wants(&seekers[i], quads))
            return true;
    return false;
}

static void score_tile(const struct search *search, const struct team *team, struct tile *tile)
{
    struct cpu_run *run = search->run;
    int word = team->seekers->share->pass->word;
    const struct cpu_pair_kernels *kernels =
        (word == 4 ? run->variant->narrow : run->variant->wide)->pairs;
    int64_t pitch = tile->lanes * word;
    char *squares = cpu_take_bytes(run, pitch), *inverse_norms = cpu_take_bytes(run, pitch);
    struct cpu_scores scores = {tile->quads, .squares = squares, .inverse_norms = inverse_norms};
    bool lacks_squares = team->has_cosines;
    char *mark = run->scratch;

    scores.quads.first += search->first_row;
    for (int first = 0; first < team->count && !run->is_abandoned;
         first += BUNDLE, run->scratch = mark) {
        struct cpu_queries queries = {team->words + first * team->pitch, team->pitch,
                                      (int)gred_min(BUNDLE, team->count - first)};

        if (!is_wanted(team->seekers + first, queries.count, scores.quads))
            continue;
        scores.sums = sum_bundle(search, team, tile, queries,
                                 team->subtracts ? GRED_METRIC_L2
                                 : lacks_squares ? GRED_METRIC_COSINE
                                                 : GRED_METRIC_DOT);
        if (lacks_squares) {
            memcpy(squares, scores.sums + queries.count * pitch, (size_t)pitch);
            kernels->inverse_roots(inverse_norms, squares, tile->lanes);
            lacks_squares = false;
        }
        for (int i = 0; i < queries.count; i++, scores.sums += pitch)
            cpu_seeker_look(&team->seekers[first + i], kernels, &scores);
        cpu_offer_pause(run, queries.count * tile->lanes);
    }
}

static int64_t quads_per_tile(const struct search *search)
{
    int64_t row_bytes = gred_max(search->depth, 1) * gred_max(search->table.size, 2);
    int64_t lines = (search->queries < MANY_QUERIES ? TILE_BYTES : TILE_BYTES_FOR_MANY) / row_bytes;

    return gred_clamp(lines & -CPU_LINES_AT_ONCE, CPU_LINES_AT_ONCE, CPU_SEARCH_LINES) / CPU_PARTS;
}

/* Rows that lie close together make each part one stretch of memory, which can be prefetched. */
static struct cpu_ahead what_follows(const struct search *search, struct cpu_quads quads)
{
    const struct cpu_strided *table = &search->table;
    bool is_one_sweep =
        search->queries <= FEW_QUERIES && search->depth <= search->teams->arithmetic.block;
    int64_t bytes = quads.count * table->pitch;

    if (!quads.spacing || table->pitch <= 0 || table->pitch > 2 * search->depth * table->size)
        return (struct cpu_ahead){0};
    return (struct cpu_ahead){(uintptr_t)(table->data + quads.first * table->pitch) +
                                  (uintptr_t)(is_one_sweep ? NEAR_BYTES : bytes),
                              quads.spacing * table->pitch, bytes};
}

static void score_chunk(const struct search *search)
{
    struct cpu_run *run = search->run;
    int64_t most = quads_per_tile(search);
    char *mark = run->scratch;

    for (struct cpu_quads quads = {0};
         cpu_next_quads(&quads, search->rows, most) && !run->is_abandoned;) {
        for (int i = 0; i < search->team_count; i++, run->scratch = mark) {
            const struct team *team = &search->teams[i];
            const struct cpu_arithmetic *arithmetic = &team->arithmetic;
            struct tile tile = {.quads = quads,
                                .lanes = gred_round_up(CPU_PARTS * quads.count, CPU_LINES_AT_ONCE),
                                .copied_at = -1};

            if (i == 0)
                tile.ahead = what_follows(search, quads);
            if (!cpu_lie_ready(arithmetic, &search->table, search->depth) ||
                (search->table.dtype != arithmetic->number && team->count >= WIDENS_FROM))
                tile.copy =
                    cpu_take_bytes(run, tile.lanes * gred_min(search->depth, arithmetic->block) *
                                            arithmetic->word);
            score_tile(search, team, &tile);
        }
    }
}

static void run_shares(struct cpu_run *run, const struct cpu_share *shares, int count)
{
    const struct gred_work *work = &shares->pass->work;
    const char *table = cpu_share_operand(shares, GRED_X, 0);
    int64_t first = shares->slice.first_chunk * work->chunk,
            pitch = work->dims[GRED_TABLE_DIM].stride[GRED_X];
    struct search search = {.run = run,
                            .table = {table ? table + first * pitch : NULL, pitch,
                                      work->dims[GRED_DEPTH_DIM].stride[GRED_X],
                                      work->dtype[GRED_X], work->size[GRED_X]},
                            .first_row = first,
                            .rows = gred_min(work->chunk, work->positions - first),
                            .depth = work->dims[GRED_DEPTH_DIM].extent};

    form_teams(&search, shares, count);
    score_chunk(&search);
    for (const struct team *team = search.teams; team < search.teams + search.team_count; team++)
        for (int i = 0; i < team->count && !run->is_abandoned; i++)
            cpu_seeker_end(&team->seekers[i], run);
}

void cpu_run_search(struct cpu_run *run, struct gred_slice slice)
{
    run_shares(run, &(struct cpu_share){run->pass, slice, run->memory}, 1);
}

void cpu_run_shared(const struct cpu_variant *variant, const struct cpu_share *shares, int count,
                    void *scratch, struct cpu_pause *pause)
{
    struct cpu_run run = {.variant = variant,
                          .pass = shares->pass,
                          .io = variant->io,
                          .pause = pause,
                          .scratch = scratch};

    run_shares(&run, shares, count);
}
