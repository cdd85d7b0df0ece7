#include "reading.h"

#include "client/cli/util/failure.h"
#include "client/cli/util/parse.h"

static void check_refusal(int code)
{
    INVARIANT(code == EX_DATAERR || code == EX_USAGE || code == EX_NOINPUT);
    INVARIANT(*failure_message());
}

static void check_tensor(const struct tensor_file *file, const struct stored_tensor *tensor)
{
    struct elements elements;

    INVARIANT(tensor->name || (file->count == 1 && !tensor->refusal));
    if (tensor->refusal)
        return;
    INVARIANT(gred_tensor_bytes(&tensor->view) == (int64_t)tensor->bytes);
    INVARIANT(!tensor->region ||
              (tensor->offset <= tensor->region->size &&
               stored_tensor_file_bytes(tensor) <= tensor->region->size - tensor->offset));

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

/* Each group has a member and a name of its own, and each label has a group or is -1. */
static void check_groups(const struct tensor_file *file, const struct stored_tensor *labels)
{
    const struct names *groups = &file->groups;
    bool *has_member = calloc((size_t)groups->count + 1, sizeof *has_member);

    INVARIANT(has_member && labels->view.dtype == GRED_I32 && labels->view.shape[COLUMNS] == 1);
    for (int64_t row = 0; row < labels->view.shape[ROWS]; row++) {
        int32_t label = ((const int32_t *)labels->region->data)[row];

        INVARIANT(label >= -1 && label < groups->count);
        has_member[label + 1] = true;
    }
    for (int64_t group = 0; group < groups->count; group++) {
        const char *name = names_at(groups, group), *before = names_at(groups, group - 1);

        INVARIANT(has_member[group + 1] && *name && strcmp(before, name) != 0);
        INVARIANT(!group || (groups->are_numbers ? strtod(before, NULL) <= strtod(name, NULL)
                                                 : strcmp(before, name) < 0));

        /* Numbers are written to CSV without a guard against formulas. */
        INVARIANT(!groups->are_numbers || is_real(name));
    }
    free(has_member);
}

static void check_sides(const struct tensor_file *file)
{
    const struct stored_tensor *labels = file->tensors;

    for (size_t i = 0; i < file->options.side_count; i++) {
        const struct stored_tensor *side = &file->sides[i].tensor;

        INVARIANT(side->view.shape[ROWS] == file->tensors->view.shape[ROWS]);
        check_tensor(file, side);
        labels = file->options.sides[i].grouping == NOT_GROUPS ? labels : side;
    }
    if (file->names_groups)
        check_groups(file, labels);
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
        check_sides(&file);
    }
    tensor_file_close(&file);
}
