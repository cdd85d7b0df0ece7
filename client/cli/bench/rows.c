/* The benchmark's shapes, each with where it comes from. */
#include "client/cli/bench/bench.h"

const struct bench_row bench_rows[] = {
    /* whole-array sum */
    {"sum-all", GRED_SUM, GRED_F32, {8192, 8192}, "01"},
    /* row sums */
    {"sum-rows", GRED_SUM, GRED_F32, {8192, 8192}, "1"},
    /* bias gradient */
    {"sum-columns", GRED_SUM, GRED_F32, {8192, 8192}, "0"},
    /* hidden states */
    {"sum-rows-bf16", GRED_SUM, GRED_BF16, {16384, 4096}, "1"},
    /* points, pixels */
    {"sum-short-rows", GRED_SUM, GRED_F32, {8388608, 4}, "1"},
    /* per-channel total, channels last */
    {"sum-narrow-columns", GRED_SUM, GRED_F32, {8388608, 4}, "0"},
    /* MIOpen ReduceCalculation test (t5) */
    {"sum-batch", GRED_SUM, GRED_F16, {48, 8, 512, 512}, "0"},
    /* MIOpen ReduceCalculation test (rnnt), last axis cut from 512 */
    {"sum-middle", GRED_SUM, GRED_F32, {16, 311, 98, 64}, "2"},
    /* MIOpenDriver reduce default */
    {"sum-two-axes", GRED_SUM, GRED_F32, {100, 60, 16, 240}, "02"},
    /* batch-norm statistics */
    {"mean-channels", GRED_MEAN, GRED_F32, {64, 256, 56, 56}, "023"},
    /* ResNet global pooling */
    {"mean-pool", GRED_MEAN, GRED_F16, {256, 2048, 7, 7}, "23"},
    /* odd row length */
    {"max-rows", GRED_MAX, GRED_F32, {16384, 3001}, "1"},
    /* GPT-2 greedy decoding */
    {"argmax-vocab", GRED_ARGMAX, GRED_F32, {512, 50257}, "1"},
    /* MIOpen ReduceExtreme test (deeplabv3), batch cut from 16 */
    {"argmin-classes", GRED_ARGMIN, GRED_F32, {8, 21, 513, 513}, "1"},
    /* RMSNorm, Llama 3 8B width */
    {"norm-rows", GRED_NORM, GRED_BF16, {16384, 4096}, "1"},
    /* LayerNorm, GPT-2 width */
    {"var-rows", GRED_VAR, GRED_F32, {32768, 768}, "1"},
    /* Llama 3 vocabulary */
    {"logsumexp-vocab", GRED_LOGSUMEXP, GRED_F32, {256, 128256}, "1"},
    /* attention scores */
    {"softmax-rows", GRED_SOFTMAX, GRED_F32, {8192, 4096}, "1"},
    /* Llama 3 prefill */
    {"softmax-attention", GRED_SOFTMAX, GRED_BF16, {1, 16, 2048, 2048}, "3"},
    /* oneDNN benchdnn (cross attention), batch 8 */
    {"softmax-short", GRED_SOFTMAX, GRED_F16, {8, 8, 4096, 77}, "3"},
    /* GPT-2 vocabulary, odd length */
    {"softmax-vocab", GRED_SOFTMAX, GRED_F32, {512, 50257}, "1"},
    /* oneDNN benchdnn (segmentation), batch 32 */
    {"softmax-channels", GRED_SOFTMAX, GRED_F32, {32, 19, 128, 256}, "1"},
    /* few very long rows */
    {"softmax-few-long", GRED_SOFTMAX, GRED_F32, {4, 4194304}, "1"},
    /* Llama 3 loss */
    {"log-softmax-vocab", GRED_LOG_SOFTMAX, GRED_BF16, {512, 128256}, "1"},
    /* attention gradient */
    {"softmax-backward", GRED_SOFTMAX_BACKWARD, GRED_F32, {8192, 4096}, "1"},
    /* GPT-2 loss gradient */
    {"log-softmax-backward", GRED_LOG_SOFTMAX_BACKWARD, GRED_F32, {512, 50257}, "1"},
};

const int bench_row_count = sizeof bench_rows / sizeof *bench_rows;

const struct bench_extra_row bench_extra_rows[] = {
    /* mean pooling of a padded batch */
    {{"mean-masked", GRED_MEAN, GRED_F32, {64, 512, 768}, "1"}, .where = "01"},
    /* one attention mask for all heads */
    {{"softmax-masked", GRED_SOFTMAX, GRED_F32, {32, 1024, 1024}, "2"}, .where = "12"},
    /* a batch of requests to a language model */
    {{"softmax-temperatures", GRED_SOFTMAX, GRED_F32, {512, 50257}, "1"}, .has_temperatures = true},
    /* weighted samples */
    {{"var-weighted", GRED_VAR, GRED_F32, {32768, 768}, "0"}, .weights = "0"},
    /* ten years of daily maps, in twelve groups */
    {{"mean-labels", GRED_MEAN, GRED_F32, {3650, 90, 180}, "0"}, .groups = 12},
    /* packed sequences */
    {{"sum-segments", GRED_SUM, GRED_F32, {33554432}, "0"}, .segment = 64},
    {{"median-all", GRED_MEDIAN, GRED_F32, {33554432}, "0"}, .levels = 0},
    /* the quartiles at each point of those maps */
    {{"quantile-columns", GRED_QUANTILE, GRED_F32, {3650, 90, 180}, "0"}, .levels = 3},
    {{"histogram-all", GRED_HISTOGRAM, GRED_F32, {33554432}, "0"}, .levels = 256},
    /* pairs of embeddings */
    {{"vecdot-rows", GRED_VECDOT, GRED_F32, {65536, 768}, "1"}, .y = "01"},
    /* embeddings against one of them */
    {{"cosine-rows", GRED_COSINE, GRED_F16, {262144, 384}, "1"}, .y = "1"},
    /* all-MiniLM-L6-v2's embeddings */
    {{"search-one", GRED_SEARCH, GRED_F32, {262144, 384}, "1"}, .queries = 1, .k = 10},
    {{"search-f16", GRED_SEARCH, GRED_F16, {262144, 384}, "1"}, .queries = 1, .k = 10},
    {{"search-few", GRED_SEARCH, GRED_F32, {262144, 384}, "1"}, .queries = 16, .k = 10},
    {{"search-batch", GRED_SEARCH, GRED_F32, {262144, 384}, "1"}, .queries = 64, .k = 10},
};

const int bench_extra_row_count = sizeof bench_extra_rows / sizeof *bench_extra_rows;

gred_tensor bench_input(const struct bench_row *row)
{
    int rank = 0;

    while (rank < GRED_MAX_RANK && row->shape[rank])
        rank++;
    return gred_dense(row->dtype, rank, row->shape, NULL);
}

int64_t bench_input_bytes(const struct bench_row *row)
{
    gred_tensor x = bench_input(row);

    return gred_tensor_bytes(&x);
}

bool bench_reduces(const struct bench_row *row, int axis)
{
    return strchr(row->axes, '0' + axis);
}

int64_t bench_row_length(const struct bench_row *row)
{
    int64_t length = 1;

    for (const char *axis = row->axes; *axis; axis++)
        length *= row->shape[*axis - '0'];
    return length;
}

/* Growing goes by the first axis, which keeps the shape class; shrinking by the longest. */
void bench_row_resize(struct bench_row *row, int64_t bytes)
{
    int64_t size = bench_input_bytes(row);

    if (size < bytes) {
        row->shape[0] *= (bytes - 1) / size + 1;
        return;
    }
    while (bench_input_bytes(row) / 2 > bytes) {
        int longest = 0;

        for (int axis = 1; axis < GRED_MAX_RANK; axis++)
            longest = row->shape[axis] > row->shape[longest] ? axis : longest;
        if (row->shape[longest] == 1)
            return;
        row->shape[longest] = (row->shape[longest] + 1) / 2;
    }
}
