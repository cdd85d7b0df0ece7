/* Zip archives, which NumPy and PyTorch both write. */
#ifndef CLI_ARCHIVE_H
#define CLI_ARCHIVE_H

#include "client/cli/formats/tensor_file.h"

#define ZIP_MAGIC "PK\3\4"
#define EMPTY_ZIP_MAGIC "PK\5\6"

/* Opens the archive, and tells by its members' names whose it is. */
format_reader archive_read;

/* Fails with a message that gives the cause. */
int archive_damaged(const char *why);

/* Where a member that is not compressed lies in the file's contents. */
struct extent {
    uint64_t offset, bytes;
};

bool archive_has(const struct tensor_file *file, const char *name);

/* Finds a member without reading it, so its checksum is not verified. */
int archive_locate(const struct tensor_file *file, const char *name, struct extent *extent);

void archive_close(struct tensor_file *file);

#endif
