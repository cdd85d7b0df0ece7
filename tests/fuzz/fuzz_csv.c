/* Any text as a table. A first byte of 0x80 or more chooses options, a bit for each. */
#include "client/cli/formats/csv.h"
#include "reading.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    unsigned bits = size && *data & 0x80 ? *data : 0;
    struct file_options options = {
        .separator = bits & 1 ? ";" : NULL,
        .decimal = bits & 2 ? "comma" : NULL,
        .header = (const char *[]){NULL, "none", "1", "3"}[bits >> 2 & 3],
        .skip = bits & 16 ? "2,5-6" : NULL,
        .columns = bits & 32 ? "a,3-" : NULL,
        .dtype = bits & 64 ? GRED_I64 : GRED_DTYPE_DEFAULT,
    };

    check_reader(csv_read, "x.csv", &options, data + !!bits, size - !!bits);
    return 0;
}
