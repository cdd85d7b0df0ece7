/*
 * Files that hold tensors. Opening one reads its header and checks every size that it declares
 * against the file, which is not trusted. The format is told by the contents, not the name.
 */
#ifndef CLI_TENSOR_FILE_H
#define CLI_TENSOR_FILE_H

#include <gpureduce.h>
#include <stdbool.h>

struct stored_tensor {
    char *name;       /* NULL in a format without names */
    char *refusal;    /* why this one cannot be computed on, though the file is sound; or NULL */
    gred_tensor view; /* without memory */
    uint64_t offset, bytes;
    bool big_endian;
};

/* All zeros when closed. Owns its strings. */
struct tensor_file {
    char *path;
    int fd;
    uint64_t size;
    struct stored_tensor *tensors;
    size_t count;
};

/* Close the file even if this fails. */
int tensor_file_open(struct tensor_file *file, const char *path);

/* Opens the file of a FILE[:TENSOR] and finds the tensor. Close the file even if this fails. */
int tensor_file_choose(struct tensor_file *file, const char *specification,
                       const struct stored_tensor **chosen);

/* Reads whole elements, from `start` bytes into the tensor, in this machine's byte order. */
int tensor_file_load(const struct tensor_file *file, const struct stored_tensor *tensor,
                     uint64_t start, void *memory, uint64_t bytes);

void tensor_file_close(struct tensor_file *file);

/* ---- For the readers of formats. Their failures need not name the file. ---- */

int tensor_file_read(const struct tensor_file *file, uint64_t offset, void *to, uint64_t bytes);

/* Reads a header of a declared length, as a string that the caller frees. */
int tensor_file_read_header(const struct tensor_file *file, uint64_t offset, uint64_t bytes,
                            char **header);

/* Fails unless the file's data can reach up to `end`. */
int tensor_file_require(const struct tensor_file *file, uint64_t end);

/* Sets `view`, row-major, and `bytes`. `shape` is not read if the rank is past the limit. */
int stored_tensor_shape(struct stored_tensor *tensor, gred_dtype dtype, size_t rank,
                        const int64_t *shape);

#endif
