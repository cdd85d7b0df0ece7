/* Any bytes as the index of a checkpoint, in a folder with the shards a and b. */
#include <unistd.h>

#include "client/cli/formats/shards.h"
#include "client/cli/util/text.h"
#include "reading.h"

#define SHARDS "ab"

static char folder[] = P_tmpdir "/fuzz-index-XXXXXX";

static struct phrase path_of(char shard)
{
    return phrase_of("%s/%c.safetensors", folder, shard);
}

static void remove_shards(void)
{
    for (const char *shard = SHARDS; *shard; shard++)
        unlink(path_of(*shard).text);
    rmdir(folder);
}

/* Each holds one byte under its own name. */
static void make_shards(void)
{
    INVARIANT(mkdtemp(folder));
    atexit(remove_shards);
    for (const char *shard = SHARDS; *shard; shard++) {
        struct phrase header =
            phrase_of("{\"%c\":{\"dtype\":\"U8\",\"shape\":[],\"data_offsets\":[0,1]}}", *shard);
        FILE *file = fopen(path_of(*shard).text, "w");

        INVARIANT(file);
        fwrite(&(uint64_t){strlen(header.text)}, sizeof(uint64_t), 1, file);
        fprintf(file, "%s%c", header.text, *shard);
        INVARIANT(fclose(file) == 0);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static bool made;

    if (!made)
        make_shards();
    made = true;
    check_reader(shards_read_index, phrase_of("%s/index.json", folder).text,
                 &(struct file_options){0}, data, size);
    return 0;
}
