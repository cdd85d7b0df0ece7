/* What a kernel is told: defines when it is compiled, and an entry when it is launched. */
#include "kernels/gpu/strategy.h"
#include "lib/util.h"

_Static_assert(sizeof(struct gpu_launch) <= 4096, "a kernel's arguments may take only 4 KiB");

uint32_t gpu_entry_make(struct gpu_entry *entry, const struct gred_pass *pass,
                        const struct gpu_spec *spec, struct gred_slice slice)
{
    entry->row_blocks = (uint32_t)gred_ceil_div(slice.rows, gpu_block_rows(spec));
    entry->chunks = (uint32_t)slice.chunks;
    entry->chunks_vary_fastest = !pass->is_outer;
    entry->first_row = slice.first_row;
    entry->end_row = slice.first_row + slice.rows;
    entry->first_chunk = slice.first_chunk;
    entry->work = pass->work;
    return entry->row_blocks * entry->chunks;
}

/* The size of the pieces that an operand is moved in; any valid one if the operand is absent. */
static int access_size(int dtype)
{
    return (int)gred_clamp((int64_t)gred_dtype_size((gred_dtype)dtype), 1, 8);
}

struct gpu_defines gpu_defines_of(const struct gpu_spec *spec)
{
    static const char *const kinds[] = {
        [GRED_PASS_FOLD] = "FOLD",           [GRED_PASS_MERGE] = "MERGE",
        [GRED_PASS_NORMALIZE] = "NORMALIZE", [GRED_PASS_APPLY] = "APPLY",
        [GRED_PASS_SELECT] = "SELECT",       [GRED_PASS_ZERO] = "ZERO",
        [GRED_PASS_CHECK] = "CHECK",         [GRED_PASS_COPY] = "COPY",
        [GRED_PASS_SORT] = "SORT",           [GRED_PASS_GROUPS] = "GROUPS",
        [GRED_PASS_ORDER] = "ORDER",         [GRED_PASS_TALLY] = "TALLY",
        [GRED_PASS_PAIRS] = "PAIRS",         [GRED_PASS_SEARCH] = "SEARCH",
    };
    static const char *const operands[GRED_SLOTS] = {
        [GRED_X] = "X",
        [GRED_Y] = "Y",
        [GRED_WHERE] = "WHERE",
        [GRED_PER_ROW] = "PER_ROW",
        [GRED_TEMPERATURES] = "TEMPERATURES",
        [GRED_OFFSETS] = "OFFSETS",
        [GRED_LABELS] = "LABELS",
        [GRED_OUT] = "OUT",
    };
    const struct gred_row_info *row = &gred_row_operators[spec->row];
    const int32_t *dtype = spec->dtype;
    const struct gred_fold_info *fold = &gred_folds[spec->fold];
    struct gpu_defines defines;
    int length =
        snprintf(defines.text, sizeof defines.text,
                 "-DPASS_%s=1 -DPHASE=%d -DFOLD=%s -DFOLD_TRAITS=%u -DWORD_BITS=%d "
                 "-DINDEX_SIZE=%d -DSCALED=%d -DTEMPERED=%d -DREPLACES_NAN=%d "
                 "-DADDRESSING=%d -DBLOCK=%d -DCOLUMNS=%d -DWIDTH=%d -DTHREADS_PER_ROW=%d -DRUN=%d "
                 "-DSTEPS=%d -DPACKET=%d -DROUNDS=%d -DTILES=%d -DKEPT=%d -DACCESS=%d -DALONE=%d",
                 kinds[spec->kind], spec->phase, fold->name, fold->traits, spec->word * 8,
                 dtype[GRED_INDICES] ? access_size(dtype[GRED_INDICES]) : 0, spec->scaled,
                 spec->tempered, spec->replaces_nan, spec->addressing, spec->block, spec->columns,
                 spec->width, spec->threads_per_row, spec->run, spec->steps, spec->packet,
                 spec->rounds, spec->tiles, spec->kept, spec->access, spec->alone);

    length += snprintf(
        defines.text + length, sizeof defines.text - (size_t)length,
        " -DSMALLEST=%d -DSIDE_ADDRESSING=%d -DSIDE_SPAN=%d -DWHERE_REPEATS=%d -DY_REPEATS=%d",
        spec->smallest, spec->side_addressing, (int)gred_max(spec->side_span, 1),
        spec->where_repeats, spec->weights_repeat);
    for (int slot = 0; slot < GRED_SLOTS; slot++)
        if (operands[slot])
            length += snprintf(defines.text + length, sizeof defines.text - (size_t)length,
                               " -D%s_TYPE=%d -D%s_SIZE=%d", operands[slot], dtype[slot],
                               operands[slot], access_size(dtype[slot]));
    if (spec->row)
        snprintf(defines.text + length, sizeof defines.text - (size_t)length,
                 " -DROW=%s -DROW_TRAITS=%u -DTERM_FOLD=%s", row->name, row->traits,
                 gred_folds[row->term_fold].name);
    return defines;
}
