#include "client/cli/output/destination.h"

#include <stdlib.h>

#include "client/cli/formats/npy.h"
#include "client/cli/formats/safetensors.h"
#include "client/cli/output/print.h"
#include "client/cli/util/failure.h"

#define MEMBERS 3

struct member {
    const char *name;
    const gred_tensor *tensor;
    void **data; /* of a tensor that the job writes; NULL if it is known already */
    uint64_t offset;
};

static struct member written(const char *name, gred_tensor *tensor)
{
    return (struct member){name, tensor, .data = tensor ? &tensor->data : NULL};
}

/* The wider type goes first, so that all are aligned without a gap. Returns their bytes. */
static uint64_t arrange(const struct result *result, struct member members[MEMBERS])
{
    bool indices_first =
        result->values && result->indices &&
        gred_dtype_size(result->indices->dtype) > gred_dtype_size(result->values->dtype);
    uint64_t bytes = 0;

    members[0] = (struct member){"edges", .tensor = result->edges};
    members[1 + indices_first] = written("values", result->values);
    members[1 + !indices_first] = written("indices", result->indices);
    for (int i = 0; i < MEMBERS; i++) {
        members[i].offset = bytes;
        bytes += members[i].tensor ? (uint64_t)gred_tensor_bytes(members[i].tensor) : 0;
    }
    return bytes;
}

/* Metadata holds only strings, so a list is JSON inside one. */
static json_t *names_as_string(const struct names *names)
{
    json_t *list = names ? json_array() : NULL;

    for (int64_t i = 0; list && i < names->count; i++)
        json_array_append_new(list, name_json(names_at(names, i)));

    char *text = list ? json_dumps(list, JSON_COMPACT | JSON_ENSURE_ASCII) : NULL;
    json_t *string = json_string(text);

    free(text);
    json_decref(list);
    return string;
}

static int write_safetensors_header(const struct result *result, const struct member *members,
                                    FILE *stream)
{
    json_t *header = json_pack(
        "{s:{s:s, s:o*, s:o*, s:o*, s:o*, s:o*}}", "__metadata__", "op",
        gred_op_name(result->problem->job.op), "tensor", name_json(result->name), "rows",
        names_as_string(result_names(result, ROWS)), "columns",
        names_as_string(result_names(result, COLUMNS)), "groups",
        names_as_string(result->group_names), "queries", names_as_string(result->query_names));
    int code = 0;

    for (int i = 0; i < MEMBERS; i++)
        if (members[i].tensor &&
            json_object_set_new(header, members[i].name,
                                safetensors_entry(members[i].tensor, members[i].offset)))
            code = fail_no_memory();
    if (!code)
        code = safetensors_write_header(stream, header);
    json_decref(header);
    return code;
}

/* The caller frees `*header`, even if this fails. */
static int make_header(const struct destination *destination, const struct member *members,
                       char **header, size_t *bytes)
{
    FILE *stream = open_memstream(header, bytes);
    int code = 0;

    if (!stream)
        return fail_no_memory();
    for (int i = 0; i < MEMBERS; i++)
        if (destination->format == FORMAT_NPY && members[i].tensor)
            npy_write_header(stream, members[i].tensor);
    if (destination->format == FORMAT_SAFETENSORS)
        code = write_safetensors_header(&destination->result, members, stream);
    return fclose(stream) != 0 ? fail_no_memory() : code;
}

static int make_image(struct destination *destination, uint64_t bytes)
{
    struct output_file *file = &destination->file;

    if (destination->path)
        TRY(output_file_open(file, destination->path));
    destination->in_place = format_is_binary(destination->format) && *file->temporary;
    if (!destination->in_place)
        return region_allocate(&destination->image, bytes);
    TRY(output_file_reserve(file, bytes));
    return region_map(&destination->image, fileno(file->stream), bytes, true, destination->path);
}

int destination_open(struct destination *destination)
{
    struct member members[MEMBERS];
    uint64_t bytes = arrange(&destination->result, members);
    char *header = NULL;
    size_t start = 0;
    int code = make_header(destination, members, &header, &start);

    if (!code)
        code = make_image(destination, start + bytes);
    if (!code)
        memcpy(destination->image.data, header, start);
    free(header);
    TRY(code);
    for (const struct member *member = members; member < members + MEMBERS; member++) {
        char *place = destination->image.data + start + member->offset;

        if (member->data)
            *member->data = place;
        else if (member->tensor)
            memcpy(place, member->tensor->data, (size_t)gred_tensor_bytes(member->tensor));
    }
    destination->result.region = &destination->image;
    return 0;
}

static void copy_image(const struct region *image, FILE *stream)
{
    for (uint64_t done = 0; done < image->size && !ferror(stream); done += REGION_STEP_BYTES) {
        uint64_t left = image->size - done;

        fwrite(image->data + done, 1, left < REGION_STEP_BYTES ? left : REGION_STEP_BYTES, stream);
        region_release(image);
    }
}

int destination_write(struct destination *destination)
{
    FILE *stream = destination->path ? destination->file.stream : stdout;

    if (!format_is_binary(destination->format))
        TRY(print_result(&destination->result, destination->format, stream));
    else if (!destination->in_place)
        copy_image(&destination->image, stream);
    return destination->path ? output_file_sync(&destination->file) : 0;
}

void destination_close(struct destination *destination)
{
    region_close(&destination->image);
    output_file_close(&destination->file);
}
