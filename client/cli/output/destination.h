/*
 * A place for a result: a file, or the standard output. It also provides the result's memory. For
 * .npy and .safetensors that is the file itself, so a large result is written only once.
 */
#ifndef CLI_DESTINATION_H
#define CLI_DESTINATION_H

#include "client/cli/output/format.h"
#include "client/cli/output/result.h"
#include "client/cli/util/output_file.h"

/* Set the first three members, and the rest to zeros. It must not move while it is open. */
struct destination {
    const char *path; /* NULL to print */
    struct result result;
    enum format format;

    bool in_place;
    struct region image; /* the tensors, after a binary format's header */
    struct output_file file;
};

/* Sets the `data` of the result's tensors. A full disk is found out here, if at all possible. */
int destination_open(struct destination *destination);

/* Writes the finished result. A file is then safe on its disk, but not yet under its name. */
int destination_write(struct destination *destination);

void destination_close(struct destination *destination);

#endif
