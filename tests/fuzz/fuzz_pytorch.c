/* Any bytes as the pickle of a PyTorch file with three storages, or as the file if it is a zip. */
#include "client/cli/formats/archive.h"
#include "client/cli/util/failure.h"
#include "reading.h"

struct member {
    const char *name;
    const void *data;
    uint32_t size, offset;
};

static void put(FILE *stream, uint64_t number, size_t bytes)
{
    fwrite(&number, bytes, 1, stream);
}

/* What a member's own header and its entry in the directory share. No checksum is read. */
static void put_description(FILE *stream, const struct member *member)
{
    put(stream, 20, 6); /* the version, no flags and no compression */
    put(stream, 0, 8);  /* the time and the checksum */
    put(stream, member->size, 4);
    put(stream, member->size, 4);
    put(stream, strlen(member->name), 4);
}

static void put_archive(FILE *stream, struct member *members, size_t count)
{
    for (struct member *member = members; member < members + count; member++) {
        member->offset = (uint32_t)ftell(stream);
        fputs(ZIP_MAGIC, stream);
        put_description(stream, member);
        fputs(member->name, stream);
        fwrite(member->data, 1, member->size, stream);
    }

    long start = ftell(stream);

    for (const struct member *member = members; member < members + count; member++) {
        fputs("PK\1\2\24\3", stream);
        put_description(stream, member);
        put(stream, 0, 2); /* no comment */
        put(stream, 0, 8); /* the disk and the attributes */
        put(stream, member->offset, 4);
        fputs(member->name, stream);
    }

    long end = ftell(stream);

    fputs(EMPTY_ZIP_MAGIC, stream);
    put(stream, 0, 4); /* the disks */
    put(stream, count, 2);
    put(stream, count, 2);
    put(stream, (uint64_t)(end - start), 4);
    put(stream, (uint64_t)start, 6); /* and no comment */
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char storage[24];
    const char *order = size % 2 ? "big" : "little";
    struct member members[] = {
        {"m/data.pkl", data, (uint32_t)size, 0},
        {"m/byteorder", order, (uint32_t)strlen(order), 0},
        {"m/data/0", storage, sizeof storage, 0},
        {"m/data/1", storage, 1, 0},
        {"m/data/2", storage, 0, 0},
    };
    char *file;
    size_t file_size;
    FILE *stream = open_memstream(&file, &file_size);

    INVARIANT(stream);
    if (size > 2 && memcmp(data, ZIP_MAGIC, 2) == 0)
        fwrite(data, 1, size, stream);
    else
        put_archive(stream, members, COUNT(members));
    INVARIANT(fclose(stream) == 0);
    check_reader(archive_read, "x.pt", &(struct file_options){0}, (uint8_t *)file, file_size);
    free(file);
    return 0;
}
