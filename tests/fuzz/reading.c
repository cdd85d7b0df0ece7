#include "reading.h"

#include "client/cli/util/failure.h"

static void check_refusal(int code)
{
    INVARIANT(code == EX_DATAERR || code == EX_USAGE || code == EX_NOINPUT);
    INVARIANT(*failure_message());
}

static void check_tensor(const struct tensor_file *file, const struct stored_tensor *tensor)
{
    struct elements elements;

    INVARIANT(tensor->name || file->count == 1);
    if (tensor->refusal)
        return;
    INVARIANT(gred_tensor_bytes(&tensor->view) == (int64_t)tensor->bytes);

    int code = tensor_file_load(file, tensor, &elements);

    if (code) {
        INVARIANT(file->archive); /* which alone can be found damaged this late */
        check_refusal(code);
    } else if (tensor->bytes) {
        uint64_t offset = (uintptr_t)elements.data - (uintptr_t)elements.region->data;

        INVARIANT(offset <= elements.region->size &&
                  tensor->bytes <= elements.region->size - offset);
    }
    region_close(&elements.copy);
}

static void check_names(const struct tensor_file *file)
{
    for (int axis = 0; axis < TABLE_RANK; axis++) {
        const struct names *names = &file->names[axis];
        uint64_t bytes = 0;

        INVARIANT(!names->count || names->count == file->tensors->view.shape[axis]);
        for (int64_t i = 0; i < names->count; i++)
            bytes += strlen(names_at(names, i)) + 1;
        INVARIANT(bytes == names->text.size);
    }
}

void check_reader(format_reader *read, const char *path, const struct file_options *options,
                  const uint8_t *data, size_t size)
{
    struct tensor_file file = {
        .path = strdup(path),
        .options = *options,
        .contents = {.data = (char *)exact_copy(data, size), .size = size},
    };

    failure_set("%s", "");

    int code = read(&file);

    if (code) {
        check_refusal(code);
    } else {
        for (size_t i = 0; i < file.count; i++)
            check_tensor(&file, &file.tensors[i]);
        check_names(&file);
    }
    tensor_file_close(&file);
}
