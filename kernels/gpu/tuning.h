/*
 * Every threshold and size of the GPU strategies. None changes the bits of a result. The defaults
 * are reasoned from the hardware's manuals; tests/gpu-check sweeps them on a GPU.
 */
#ifndef GRED_GPU_TUNING_H
#define GRED_GPU_TUNING_H

#include "lib/problem.h"

/* clang-format off */
/*    name                default    least most     a power of two */
#define GPU_TUNING(T)                                                                              \
    T(block,              256,       128,  512,     true)  /* threads, unless a row needs more */  \
    T(row_block,          512,       256,  512,     true)  /* the most, to hold a softmax row */   \
    T(thread_bytes,       128,       64,   256,     true)  /* of data in a thread's registers */   \
    T(thread_elements,    32,        16,   64,      true)                                          \
    T(thread_states,      8,         4,    16,      true)  /* that a thread merges */              \
    T(few_states,         8,         1,    8,       false) /* too few for a pass of their own */   \
    T(few_blocks,         1024,      0,    1 << 20, false) /* too few to fill a device */          \
    T(line_bytes,         128,       64,   512,     true)  /* side by side, in a fold of columns */\
    T(lane_rows_up_to,    128,       32,   128,     true)  /* positions */                         \
    T(wide_columns_from,  32,        8,    32,      false) /* rows side by side */                 \
    T(generic_rows_up_to, 16,        0,    1024,    false)                                         \
    T(bulk_from,          1 << 22,   1,    1 << 30, false) /* elements that earn a special kernel */ \
    T(long_rows_from,     128,       1,    1 << 30, false) /* rows, so that each can have a block */ \
    T(long_row_bytes,     512 << 10, 0,    2 << 20, false) /* of input that the cache may keep */ \
    T(search_blocks,      528,       2,    4096,    false) /* among which a table is divided */
/* clang-format on */

#define GPU_TUNING_MEMBER(name, ...) int name;
struct gpu_tuning {
    GPU_TUNING(GPU_TUNING_MEMBER)
};

/* What the strategies go by. Set it, if at all, before anything is planned. */
extern struct gpu_tuning gpu_tuning;

/*
 * Makes `tuning` the defaults with the overrides in `text`, such as "block=128,thread-bytes=64".
 * On failure it is left alone.
 */
gred_status gpu_tuning_parse(struct gpu_tuning *tuning, const char *text, struct gred_error *error);

#endif
