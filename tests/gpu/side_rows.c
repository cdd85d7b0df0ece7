#include "side_rows.h"

const struct side_row side_rows[] = {
    /* sentence embeddings of a padded batch */
    {{"masked-pool", GRED_MEAN, GRED_F32, {64, 512, 768}, "1"}, GRED_BOOL, "01"},
    /* a mask as large as the input */
    {{"masked-rows", GRED_SUM, GRED_F32, {8192, 8192}, "1"}, GRED_BOOL, "01"},
    /* weights for features, and for samples */
    {{"weighted-rows", GRED_MEAN, GRED_F32, {8192, 8192}, "1"}, GRED_F32, "1"},
    {{"weighted-columns", GRED_MEAN, GRED_F32, {8192, 8192}, "0"}, GRED_F32, "0"},
    /* the global mean of each day, with a weight for each latitude */
    {{"weighted-maps", GRED_MEAN, GRED_F32, {3650, 180, 360}, "12"}, GRED_F32, "1"},
    /* attention, with one mask for all heads */
    {{"softmax-causal", GRED_SOFTMAX, GRED_F32, {64, 1024, 1024}, "2"}, GRED_BOOL, "12"},
};

const int side_row_count = sizeof side_rows / sizeof *side_rows;

void side_row_attach(const struct side_row *row, gred_tensor *tensor, gred_job *job)
{
    gred_tensor x = bench_input(&row->row);

    if (!row->side)
        return;
    for (int axis = 0; axis < x.rank; axis++)
        x.shape[axis] = strchr(row->side_axes, '0' + axis) ? x.shape[axis] : 1;
    *tensor = gred_dense(row->side, x.rank, x.shape, NULL);
    *(row->side == GRED_BOOL ? &job->where : &job->weights) = tensor;
}
