/*
 * Files that hold tensors. Opening one reads its header and checks every size that it declares
 * against the file, which is not trusted. The format is told by the contents, not the name.
 */
#ifndef CLI_TENSOR_FILE_H
#define CLI_TENSOR_FILE_H

#include <gpureduce.h>

#include "client/cli/formats/names.h"

#define MAX_HEADER_BYTES 100000000 /* as in the safetensors library */

#define MAX_TABLE_SIDES GRED_MAX_ROLES

enum grouping {
    NOT_GROUPS,
    GROUPS_BY_LABEL, /* numbers are labels already, and only text names groups */
    GROUPS_BY_NAME
};

/* How to read a table, or some of its columns. */
struct table_request {
    const char *flag;    /* that asks for them; NULL for an input by position */
    const char *columns; /* of a side, as for --columns */
    gred_dtype dtype;    /* f64, i64 or bool; 0 for f64 */
    enum grouping grouping;
};

/* What the command line says about files that do not describe themselves. NULL or 0 if nothing. */
struct file_options {
    const char *shape; /* of raw bytes */
    const char *separator, *decimal, *header, *skip, *columns, *missing;
    gred_dtype dtype;  /* of raw bytes, or of a table's numbers */
    bool whole_folder; /* a shard that the index omits is a failure, not a notice */
    bool is_paired;    /* the shape and type may be meant for another file */
    bool has_any_rows; /* of raw bytes, whose length then gives the first extent */

    struct table_request table;
    int64_t matrix_rows, list_rows; /* that the job expects of an operand's table, or 0 */

    /* Columns of a table that go with its data, such as weights. At most one is for groups. */
    const struct table_request *sides;
    size_t side_count;
};

struct stored_tensor {
    char *name;       /* NULL in a format without names */
    char *refusal;    /* why this one cannot be computed on, though the file is sound; or NULL */
    gred_tensor view; /* without memory */
    const struct region *region; /* NULL in a .npz archive */
    uint64_t member;             /* of the archive */
    uint64_t offset;             /* in the one or the other */
    uint64_t bytes;              /* that the view spans once it is loaded */
    const char *shard;           /* the path of the one that holds it, or NULL */
    bool big_endian;
    bool is_foreign;    /* it is refused for being no array of real numbers, as strings are */
    bool holds_numbers; /* yet it does, as complex arrays and records do, and a check needs them */
};

enum { ROWS, COLUMNS, TABLE_RANK };

struct table_side {
    struct stored_tensor tensor;
    struct region numbers;
};

/* All zeros when closed. Owns its strings, and must not move while it is open. */
struct tensor_file {
    char *path;
    const char *wanted; /* what follows the path and a colon in its specification, or NULL */
    struct file_options options;
    struct region contents;
    struct stored_tensor *tensors;
    size_t count;

    struct zip *archive;            /* .npz */
    struct zip_source *source;      /* the archive's */
    struct tensor_file *shards;     /* an index or a folder; their tensors have moved here */
    size_t shard_count;             /* that have been opened */
    struct region numbers;          /* a table's */
    struct names names[TABLE_RANK]; /* a table's, where it has them */
    struct table_side *sides;       /* a table's, as the options list them */
    struct names groups;            /* by label, if a table's column names them */
    bool is_table, is_raw, names_groups;
};

/* Both parts may contain colons, so the path is the longest beginning that exists. Free it. */
char *tensor_file_path(const char *specification);

/* Opens the file of a FILE[:TENSOR], which must outlive it. Close the file even if this fails. */
int tensor_file_open(struct tensor_file *file, const char *specification,
                     const struct file_options *options);

/* Finds a tensor by name, or the only one if that is NULL. */
int tensor_file_choose(const struct tensor_file *file, const char *name,
                       const struct stored_tensor **chosen);

/* Fails with a message that lists some tensors, and suggests one. */
int tensor_file_lacks(const struct tensor_file *file, const char *name);

void tensor_file_close(struct tensor_file *file);

/* A tensor's elements, in this machine's byte order and with a byte for each f4. All zeros when
 * closed. */
struct elements {
    void *data;
    const struct region *region; /* that holds them: the file's, or `copy` */
    struct region copy;
};

/* Close `elements->copy` even if this fails. */
int tensor_file_load(const struct tensor_file *file, const struct stored_tensor *tensor,
                     struct elements *elements);

/* Call once the elements have been used: they were wrong if this fails. */
int tensor_file_confirm(const struct tensor_file *file, const struct elements *elements);

/* ---- For the readers of formats. Their failures need not name the file. ---- */

typedef int format_reader(struct tensor_file *file);

/* Tells the format of `contents`, and reads it. */
format_reader tensor_file_read;

/* The same for .npy, .npz, .safetensors and PyTorch's files alone. */
format_reader tensor_file_read_binary;

/* Opens a path, which `file` takes over, with a given reader. Its failures name the file. */
int tensor_file_open_as(struct tensor_file *file, char *path, format_reader *read);

/* Fails if `contents` is known to be something else than a file of tensors. */
int tensor_file_refuse_others(const struct tensor_file *file);

/* Makes room for so many tensors, all zeros. */
int tensor_file_reserve(struct tensor_file *file, size_t count);

/* These fail unless a file of `size` bytes has a header of `bytes` at `offset`, or reaches `end`.
 */
int require_header(uint64_t size, uint64_t offset, uint64_t bytes);
int require_data(uint64_t size, uint64_t end);

/* Sets `view`, row-major, and `bytes`. `shape` is not read if the rank is past the limit. */
int stored_tensor_shape(struct stored_tensor *tensor, gred_dtype dtype, size_t rank,
                        const int64_t *shape);

/* What it spans in its file, where f4 is packed two to a byte. */
uint64_t stored_tensor_file_bytes(const struct stored_tensor *tensor);

/* Keeps the latest failure as the tensor's refusal: one is no reason to refuse the others. */
int stored_tensor_refuse(struct stored_tensor *tensor);

#endif
