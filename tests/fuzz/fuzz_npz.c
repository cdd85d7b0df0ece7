/* Any bytes as a .npz file. */
#include "client/cli/formats/archive.h"
#include "reading.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_reader(archive_read, "x.npz", &(struct file_options){0}, data, size);
    return 0;
}
