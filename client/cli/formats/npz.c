#include "client/cli/formats/npz.h"

#include <inttypes.h>
#include <stdlib.h>
#include <zip.h>

#include "client/cli/formats/archive.h"
#include "client/cli/formats/npy.h"
#include "client/cli/util/failure.h"
#include "client/cli/util/text.h"

#define EXTENSION ".npy"
#define MOST_INFLATION 1032 /* deflate's best: 258 bytes from 2 bits */

int npz_take(struct zip_file *member, void *to, uint64_t bytes)
{
    zip_int64_t got = zip_fread(member, to, bytes);

    if (got == (zip_int64_t)bytes)
        return 0;
    return archive_damaged(zip_error_code_zip(zip_file_get_error(member))
                               ? zip_file_strerror(member)
                               : "an array ends early");
}

static int open_member(const struct tensor_file *file, uint64_t number, struct zip_file **member)
{
    *member = zip_fopen_index(file->archive, number, 0);
    return *member ? 0 : archive_damaged(zip_strerror(file->archive));
}

int npz_begin(const struct tensor_file *file, const struct stored_tensor *tensor,
              struct zip_file **member)
{
    char header[256];

    TRY(open_member(file, tensor->member, member));
    for (uint64_t left = tensor->offset, bytes; left; left -= bytes) {
        bytes = left < sizeof header ? left : sizeof header;
        TRY(npz_take(*member, header, bytes));
    }
    return 0;
}

int npz_end(struct zip_file *member, int code)
{
    char beyond;

    if (!member)
        return code;

    /* libzip compares the checksum when a read finds the end. */
    zip_int64_t got = code ? 0 : zip_fread(member, &beyond, 1);

    if (got)
        code = archive_damaged(got < 0 ? zip_file_strerror(member)
                                       : "an array is longer than it declares");
    zip_fclose(member);
    return code;
}

static int describe(struct stored_tensor *tensor, struct zip_file *member, uint64_t size)
{
    char preamble[NPY_PREAMBLE_BYTES] = {0};
    uint64_t end;

    TRY(npz_take(member, preamble, size < sizeof preamble ? size : sizeof preamble));
    if (!starts_with(preamble, NPY_MAGIC))
        return fail(EX_DATAERR, "it is not a .npy array");
    TRY(npy_header_end(preamble, size, &end));

    char *header = malloc(end);

    if (!header)
        return fail_no_memory();
    memcpy(header, preamble, sizeof preamble);

    int code = npz_take(member, header + sizeof preamble, end - sizeof preamble);

    if (!code)
        code = npy_describe(tensor, header, size);
    free(header);
    if (!code && tensor->offset + tensor->bytes < size)
        return fail(EX_DATAERR, "it has %" PRIu64 " bytes after its array",
                    size - tensor->offset - tensor->bytes);
    return code;
}

static int read_member(const struct tensor_file *file, struct stored_tensor *tensor,
                       const zip_stat_t *about)
{
    bool deflated = about->comp_method == ZIP_CM_DEFLATE;
    struct zip_file *member;

    if (about->encryption_method != ZIP_EM_NONE ||
        !(deflated || about->comp_method == ZIP_CM_STORE))
        return fail(EX_DATAERR, "it is encrypted, or compressed by another method than deflate");
    if (about->comp_size > file->contents.size ||
        about->size > about->comp_size * (deflated ? MOST_INFLATION : 1))
        return fail(EX_DATAERR, "it declares %" PRIu64 " bytes, more than the archive can hold",
                    about->size);
    TRY(open_member(file, tensor->member, &member));

    int code = describe(tensor, member, about->size);

    zip_fclose(member);
    return code;
}

static int take_member(struct tensor_file *file, uint64_t number)
{
    zip_stat_t about;

    if (zip_stat_index(file->archive, number, 0, &about) != 0)
        return archive_damaged(zip_strerror(file->archive));
    if (ends_with(about.name, "/"))
        return 0;

    struct stored_tensor *tensor = &file->tensors[file->count++];
    size_t length = strlen(about.name) - (ends_with(about.name, EXTENSION) ? strlen(EXTENSION) : 0);

    tensor->member = number;
    if (!(tensor->name = strndup(about.name, length)))
        return fail_no_memory();

    int code = read_member(file, tensor, &about);

    region_release(&file->contents);
    return code == EX_DATAERR ? stored_tensor_refuse(tensor) : code;
}

int npz_read(struct tensor_file *file)
{
    uint64_t count = (uint64_t)zip_get_num_entries(file->archive, 0);

    TRY(tensor_file_reserve(file, count));
    for (uint64_t number = 0; number < count; number++)
        TRY(take_member(file, number));
    return 0;
}
