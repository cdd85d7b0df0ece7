/* Mutations of .npy files, by way of the code that tells formats apart. */
#include "reading.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_reader(tensor_file_read, "x.npy", &(struct file_options){0}, data, size);
    return 0;
}
