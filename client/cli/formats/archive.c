#include "client/cli/formats/archive.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <zip.h>

#include "client/cli/formats/npz.h"
#include "client/cli/formats/pytorch.h"
#include "client/cli/util/failure.h"
#include "client/cli/util/text.h"

#define RELEASE_INTERVAL 8 /* in members: touching one maps up to 2 MiB around it */

int archive_damaged(const char *why)
{
    return fail(EX_DATAERR, "its zip archive is damaged: %s", why);
}

static int open_archive(struct tensor_file *file)
{
    zip_error_t error;
    int code = 0;

    zip_error_init(&error);
    file->source = zip_source_buffer_create(file->contents.data, file->contents.size, 0, &error);
    if (!file->source ||
        !(file->archive = zip_open_from_source(file->source, ZIP_RDONLY, &error))) {
        zip_source_free(file->source);
        code = zip_error_code_zip(&error) == ZIP_ER_NOZIP
                   ? fail(EX_DATAERR,
                          "its zip archive is cut off: the directory at its end is missing, after "
                          "%" PRIu64 " bytes",
                          file->contents.size)
                   : archive_damaged(zip_error_strerror(&error));
    }
    zip_error_fini(&error);
    return code;
}

static int refuse_others(const char *member)
{
    static const char document[] = "a workbook or another document; save the sheet as CSV";
    static const struct {
        const char *member, *what;
    } others[] = {
        {"\\[Content_Types].xml", document},
        {"mimetype", document},
        {"*/constants.pkl", "a TorchScript archive; load it with torch.jit.load, and save its "
                            "state_dict() with torch.save"},
        {"*/archive_format", "an exported PyTorch program; load it with torch.export.load, and "
                             "save its state_dict with torch.save"},
        {"*/.data/extern_modules", "a torch.package archive; load the model from it, and save its "
                                   "state_dict() with torch.save"},
    };

    for (size_t i = 0; i < COUNT(others); i++)
        if (fnmatch(others[i].member, member, FNM_PATHNAME) == 0)
            return fail(EX_DATAERR, "it is %s", others[i].what);
    return 0;
}

int archive_read(struct tensor_file *file)
{
    const char *pickle = NULL;

    TRY(open_archive(file));
    for (zip_int64_t number = 0; number < zip_get_num_entries(file->archive, 0); number++) {
        const char *name = zip_get_name(file->archive, (zip_uint64_t)number, 0);

        if (!name)
            return archive_damaged(zip_strerror(file->archive));
        TRY(refuse_others(name));
        if (!ends_with(name, "/") && zip_name_locate(file->archive, name, 0) != number)
            return fail(EX_DATAERR, "its zip archive has two members named '%.200s'", name);
        if (strcmp(basename(name), PYTORCH_PICKLE) != 0)
            continue;
        if (pickle)
            return fail(EX_DATAERR, "its zip archive holds several PyTorch checkpoints");
        pickle = name;
    }
    if (!pickle)
        return npz_read(file);

    int code = pytorch_read(file, pickle);

    archive_close(file);
    return code;
}

bool archive_has(const struct tensor_file *file, const char *name)
{
    return zip_name_locate(file->archive, name, 0) >= 0;
}

/*
 * libzip has no call for a member's offset, but reading the first byte leaves its source just past
 * that. The second byte shows that it has not read ahead.
 */
static int find_offset(const struct tensor_file *file, uint64_t number, struct extent *extent)
{
    zip_file_t *member = zip_fopen_index(file->archive, number, ZIP_FL_COMPRESSED);
    char byte;

    if (!member)
        return archive_damaged(zip_strerror(file->archive));

    zip_int64_t past = zip_fread(member, &byte, 1) == 1 ? zip_source_tell(file->source) : 0;
    bool found = past > 0 && (extent->bytes == 1 || (zip_fread(member, &byte, 1) == 1 &&
                                                     zip_source_tell(file->source) == past + 1));

    zip_fclose(member);
    if (number % RELEASE_INTERVAL == 0)
        region_release(&file->contents);
    extent->offset = (uint64_t)past - 1;
    return found && extent->bytes <= file->contents.size - extent->offset
               ? 0
               : archive_damaged("a member reaches past its end");
}

int archive_locate(const struct tensor_file *file, const char *name, struct extent *extent)
{
    zip_stat_t about;

    if (zip_stat(file->archive, name, 0, &about) != 0)
        return fail(EX_DATAERR, "its zip archive lacks the member '%.200s'", name);
    if (about.encryption_method != ZIP_EM_NONE || about.comp_method != ZIP_CM_STORE)
        return fail(EX_DATAERR,
                    "its member '%.200s' is compressed or encrypted; pack the archive again with "
                    "'zip -0'",
                    name);
    if (about.size != about.comp_size)
        return archive_damaged("a member has two different sizes");
    *extent = (struct extent){.bytes = about.size};
    return about.size ? find_offset(file, about.index, extent) : 0;
}

void archive_close(struct tensor_file *file)
{
    if (file->archive)
        zip_discard(file->archive);
    file->archive = NULL;
    file->source = NULL;
}
