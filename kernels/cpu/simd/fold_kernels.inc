/* The kernels of the fold named by FOLD. simd_words.c includes this once for each fold. */
#define OWN(member) MEMBER(FOLD, member)

#ifndef SOURCES
#define SOURCES 0
#endif

#ifndef IDEMPOTENT
#define IDEMPOTENT 0
#endif

#ifndef MERGES_ONLY

/* Only folds that can keep up with memory are worth more code. */
enum { OWN(is_memory_bound) = OWN(fields) == 1 || SOURCES != 0 };

#include "kernels/cpu/simd/fold_tree.inc"

#include "kernels/cpu/simd/fold_inner.inc"
#include "kernels/cpu/simd/fold_outer.inc"

/* The copies tell the compiler that stores cannot change the options or the tile. */
GRED_INLINE void OWN(fold_tile)(params options, enum cpu_source source,
                                const struct cpu_tile *given, struct cpu_panel out, char *scratch,
                                sweep_kernel *sweep_lines)
{
    if (!given->is_inner) {
#ifdef TILE_SHORTCUT
        if (TILE_SHORTCUT(options, source, given, out))
            return;
#endif
        OWN(fold_outer)(options, source, *given, out, scratch, sweep_lines);
        return;
    }

    const struct gred_params p = *options;
    struct cpu_tile tile = *given;

    if (tile.lanes == 1 && !(OWN(traits) & GRED_ANY_ORDER))
        OWN(fold_single_row)(&p, source, &tile, out);
    else
        OWN(fold_inner)(&p, source, &tile, out);
}

/* Inlined, the loop of a sweep would have to keep its pointers on the stack. */
#define FOLD_KERNEL(name, source)                                                                \
    static __attribute__((noinline)) void OWN(name##_sweep)(params p, struct cpu_tile * tile,    \
                                                            const struct sweep *sweep)           \
    {                                                                                            \
        if (sweep->count == 8)                                                                   \
            OWN(sweep_lines)(p, source, tile, sweep, true);                                      \
        else                                                                                     \
            OWN(sweep_lines)(p, source, tile, sweep, false);                                     \
    }                                                                                            \
    static void OWN(name##_parts)(params p, const struct cpu_tile *tile, const int64_t *offsets, \
                                  struct cpu_panel out, void *scratch)                           \
    {                                                                                            \
        OWN(fold_parts)(p, source, tile, offsets, out, scratch);                                 \
    }                                                                                            \
    static void OWN(name)(params p, const struct cpu_tile *tile, struct cpu_panel out,           \
                          char *scratch)                                                         \
    {                                                                                            \
        OWN(fold_tile)(p, source, tile, out, scratch, OWN(name##_sweep));                        \
    }
FOLD_KERNEL(fold_words, CPU_WORDS)
FOLD_KERNEL(fold_f16, CPU_F16)
FOLD_KERNEL(fold_bf16, CPU_BF16)
FOLD_KERNEL(fold_f32, CPU_F32)
#undef FOLD_KERNEL

#endif /* MERGES_ONLY */

/* ---- States ---- */

static void OWN(clear_kernel)(struct cpu_panel states, int64_t lanes)
{
    for (int64_t lane = 0; lane < lanes; lane += LANES)
        put_state(states, lane, OWN(identity)(), OWN(fields));
}

static void OWN(merge_kernel)(params p, struct cpu_panel into, struct cpu_panel later,
                              int64_t lanes)
{
    for (int64_t lane = 0; lane < lanes; lane += LANES) {
        state s =
            OWN(merge)(p, get_state(into, lane, OWN(fields)), get_state(later, lane, OWN(fields)));

        put_state(into, lane, s, OWN(fields));
    }
}

static void OWN(canonicalize_nans_kernel)(struct cpu_panel states, int64_t lanes)
{
    for (int f = 0; f < OWN(reals); f++)
        replace_nan(states.data + f * states.pitch, lanes, NAN);
}

static void OWN(finish_kernel)(params options, struct cpu_panel states, struct cpu_panel out,
                               int64_t lanes)
{
    const struct gred_params p = *options;

    for (int64_t lane = 0; lane < lanes; lane += LANES) {
        result r = OWN(finish)(&p, get_state(states, lane, OWN(fields)));

        put_state(out, lane, state_of_2(r.value, real_of(r.index)), 2);
    }
}

#define IF_READ(source, kernel) (SOURCES & 1 << CPU_##source ? OWN(kernel) : NULL)
#define IF_ONE_FIELD(kernel) (OWN(fields) == 1 ? (kernel) : NULL)

static const struct cpu_fold_kernels OWN(kernels) = {
#ifndef MERGES_ONLY
    .fold = {[CPU_WORDS] = OWN(fold_words),
             [CPU_F16] = IF_READ(F16, fold_f16),
             [CPU_BF16] = IF_READ(BF16, fold_bf16),
             [CPU_F32] = IF_READ(F32, fold_f32)},
    .fold_parts = {[CPU_WORDS] = IF_ONE_FIELD(OWN(fold_words_parts)),
                   [CPU_F16] = IF_ONE_FIELD(IF_READ(F16, fold_f16_parts)),
                   [CPU_BF16] = IF_ONE_FIELD(IF_READ(BF16, fold_bf16_parts)),
                   [CPU_F32] = IF_ONE_FIELD(IF_READ(F32, fold_f32_parts))},
#endif
    .clear = OWN(clear_kernel),
    .merge = OWN(merge_kernel),
    .canonicalize_nans = OWN(canonicalize_nans_kernel),
    .finish = OWN(finish_kernel),
};

#undef IF_READ
#undef IF_ONE_FIELD
#undef OWN
#undef FOLD
#undef SOURCES
#undef IDEMPOTENT
#undef SHORTCUT
#undef SEARCH
#undef TILE_SHORTCUT
#undef RUN_SHORTCUT
#undef ROWS_SHORTCUT
#undef BLOCK_SHORTCUT
#undef MERGES_ONLY
