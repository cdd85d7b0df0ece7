/* Any bytes as a .safetensors file. */
#include "client/cli/formats/safetensors.h"
#include "reading.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_reader(safetensors_read, "x.safetensors", &(struct file_options){0}, data, size);
    return 0;
}
