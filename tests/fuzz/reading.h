/* What the targets of the command line's file readers share. */
#ifndef FUZZ_READING_H
#define FUZZ_READING_H

#include "client/cli/formats/tensor_file.h"
#include "fuzz.h"

/* Gives `data` to a reader as the contents of `path`, and checks all that it makes of them. */
void check_reader(format_reader *read, const char *path, const struct file_options *options,
                  const uint8_t *data, size_t size);

#endif
