/* Finds the tensors among a pickle's values, and names each by the keys that lead to it. */
#include "client/cli/formats/pytorch.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "client/cli/formats/archive.h"
#include "client/cli/formats/pytorch_tensor.h"
#include "client/cli/util/array.h"
#include "client/cli/util/failure.h"

/* A value may be reached in many ways, and a view may repeat its storage, so these limit both. */
#define MOST_DEPTH 64
#define MOST_STEPS 16000000
#define MOST_NAME_BYTES 1024
#define MOST_BYTES_OF_NAMES (32 << 20)
#define MOST_TENSORS 250000
#define FREE_TENSORS 10000 /* and one more for each so many bytes of the pickle: */
#define BYTES_PER_TENSOR 16
#define FREE_ELEMENTS (INT64_C(1) << 30) /* and so many more for each byte of the file: */
#define ELEMENTS_PER_BYTE 64

enum marks {
    IS_OPEN = 1,     /* the walk is inside it */
    IS_WALKED = 2,   /* the first walk has reached it */
    IS_BARREN = 4,   /* and found no tensor in it, so that it need not look again */
    IS_NOTED = 8,    /* the second walk has been through it */
    IS_SEARCHED = 16 /* by hides_tensors() */
};

/* The keys that lead to a value, from the last back. The pickle's root has no path. */
struct path {
    const struct path *outer;
    const struct pickled *key; /* NULL in a list */
    size_t position;
};

struct walk {
    struct tensor_file *file;
    struct storages storages;
    json_t *numbers;          /* of the tensors, by name */
    struct pickled **pending; /* room for all values */
    size_t capacity, names_left, name_bytes, steps;
    int depth;
    int64_t elements_left;
    bool finds_omissions; /* the second walk does, as it knows what the first has reached */
};

/* ---- Names ---- */

struct name {
    char text[MOST_NAME_BYTES + 1];
    size_t length; /* past the limit if it does not fit */
};

/* As in .safetensors, U+2400 stands for a NUL. */
static void put_text(struct name *name, const char *text, size_t length)
{
    for (size_t i = 0; i < length && name->length <= MOST_NAME_BYTES; i++)
        if (text[i])
            name->text[name->length++] = text[i];
        else
            put_text(name, "\u2400", strlen("\u2400"));
}

static bool is_simple(const struct pickled *key)
{
    return key->kind == PICKLE_TEXT || key->kind == PICKLE_INTEGER;
}

static void put_number(struct name *name, const char *prefix, int64_t number)
{
    struct phrase digits = phrase_of("%s%" PRId64, prefix, number);

    put_text(name, digits.text, strlen(digits.text));
}

/* A tuple's items are joined by commas. A key of any other kind is known by its position. */
static void put_key(struct name *name, const struct pickled *key, size_t position)
{
    bool is_tuple = key && key->kind == PICKLE_TUPLE && key->count && key->count <= MOST_DEPTH;

    for (size_t i = 0; is_tuple && i < key->count; i++)
        is_tuple = is_simple(key->items[i]);
    if (is_tuple) {
        for (size_t i = 0; i < key->count; i++) {
            put_text(name, ",", i > 0);
            put_key(name, key->items[i], i);
        }
    } else if (!key || !is_simple(key)) {
        put_number(name, key ? "#" : "", (int64_t)position);
    } else if (key->kind == PICKLE_INTEGER) {
        put_number(name, "", key->integer);
    } else {
        put_text(name, key->text, key->count);
    }
}

static void put_path(struct name *name, const struct path *path)
{
    if (path->outer) {
        put_path(name, path->outer);
        put_text(name, ".", 1);
    }
    put_key(name, path->key, path->position);
}

static struct name name_of(const struct path *path)
{
    struct name name = {"(root)", 0};

    if (path) {
        put_path(&name, path);
        name.text[MIN(name.length, MOST_NAME_BYTES)] = '\0';
    }
    return name;
}

/* ---- Tensors ---- */

/* If the name is taken, its first bearer is refused for that, and there is no new tensor. */
static int add_tensor(struct walk *walk, const struct path *path, struct stored_tensor **added)
{
    struct tensor_file *file = walk->file;
    struct name name = name_of(path);
    const json_t *earlier = json_object_get(walk->numbers, name.text);

    *added = NULL;
    if (name.length > MOST_NAME_BYTES)
        return fail(EX_DATAERR, "the name '%.80s...' is past the limit of %d bytes", name.text,
                    MOST_NAME_BYTES);
    if (!walk->names_left-- || (walk->name_bytes += name.length) > MOST_BYTES_OF_NAMES)
        return fail(EX_DATAERR,
                    "its pickle gives more names to tensors than the limit for its size");
    if (earlier) {
        struct stored_tensor *tensor = &file->tensors[json_integer_value(earlier)];

        free(tensor->refusal);
        tensor->is_foreign = false;
        failure_set("the keys of several values give this name");
        return stored_tensor_refuse(tensor);
    }
    TRY(array_grow(&file->tensors, &walk->capacity, file->count + 1, sizeof *file->tensors));
    if (json_object_set_new_nocheck(walk->numbers, name.text,
                                    json_integer((json_int_t)file->count)))
        return fail_no_memory();
    *added = &file->tensors[file->count++];
    return ((*added)->name = strdup(name.text)) ? 0 : fail_no_memory();
}

/* A view that must be unpacked or swapped is copied with all the gaps between its elements. */
static int count_elements(struct walk *walk, const struct stored_tensor *tensor)
{
    gred_tensor bytes = gred_dense(GRED_U8, tensor->view.rank, tensor->view.shape, NULL);
    bool is_copied = tensor->big_endian || tensor->view.dtype == GRED_F4E2M1;
    int64_t count = MAX(gred_tensor_bytes(&bytes), is_copied ? (int64_t)tensor->bytes : 0);

    if (count > walk->elements_left)
        return fail(EX_DATAERR,
                    "with its %" PRId64 " elements, the file's views would repeat their storages "
                    "more often than the limit allows; save it before it is expanded",
                    count);
    walk->elements_left -= count;
    return 0;
}

static int take_tensor(struct walk *walk, const struct pickled *value, const struct path *path)
{
    struct stored_tensor *tensor;

    TRY(add_tensor(walk, path, &tensor));
    if (!tensor)
        return 0;

    int code = pytorch_describe(tensor, value, &walk->storages);

    if (!code)
        code = count_elements(walk, tensor);
    if (path)
        return code == EX_DATAERR ? stored_tensor_refuse(tensor) : code;

    /* A tensor that is saved alone has no name, as in .npy. */
    free(tensor->name);
    tensor->name = NULL;
    return code;
}

/* ---- What is passed over ---- */

static bool is_numpy_array(const struct pickled *value)
{
    struct phrase callee = pickled_phrase(value);

    return pickled_is_call(value) && starts_with(callee.text, "numpy.") &&
           (ends_with(callee.text, "._reconstruct") || ends_with(callee.text, "._frombuffer"));
}

/* Whether it leads to a storage or an array that has no name. No value is searched twice. */
static bool hides_tensors(struct walk *walk, struct pickled *value)
{
    size_t count = 0;
    bool found = false;

    if (value->marks & IS_SEARCHED)
        return false;
    value->marks |= IS_SEARCHED;
    for (walk->pending[count++] = value; count;) {
        value = walk->pending[--count];
        found |= value->kind == PICKLE_PERSISTENT || is_numpy_array(value);
        for (size_t i = 0; i < value->count; i++) {
            struct pickled *item = value->items[i];

            if (pickled_has_items(item) && !(item->marks & (IS_WALKED | IS_SEARCHED))) {
                item->marks |= IS_SEARCHED;
                walk->pending[count++] = item;
            }
        }
    }
    return found;
}

/* Protocols 0 and 1 make an object by _reconstructor(class, base, contents). */
static bool is_reconstructed(const struct pickled *value)
{
    return ends_with(pickled_phrase(value).text, "reg._reconstructor");
}

/* Numbers that are not read get an entry, so that the user hears of them. */
static int note_omission(struct walk *walk, struct pickled *value, const struct path *path)
{
    bool is_array = is_numpy_array(value);
    struct stored_tensor *tensor;

    if (!is_array && !hides_tensors(walk, value))
        return 0;
    TRY(add_tensor(walk, path, &tensor));
    if (!tensor)
        return 0;

    struct phrase class =
        pickled_phrase(is_reconstructed(value) ? pickled_item(value->items[ARGUMENTS], 0) : value);

    if (is_array)
        failure_set("it is a pickled NumPy array; save it as a tensor");
    else
        failure_set("it is a %s that holds tensors as attributes, keys or in another way that "
                    "gives them no name; save them in a dict",
                    *class.text ? class.text : "container");
    tensor->is_foreign = true;
    return stored_tensor_refuse(tensor);
}

/* The calls that give a tensor attributes take them as their fourth argument. */
static int note_attributes(struct walk *walk, const struct pickled *tensor,
                           const struct path *outer)
{
    static const struct pickled key = {PICKLE_TEXT, .count = sizeof "__dict__" - 1,
                                       .text = "__dict__"};
    struct pickled *attributes =
        pickled_is_call(tensor) ? pickled_item(tensor->items[ARGUMENTS], 3) : NULL;

    if (!attributes || !pickled_has_items(attributes))
        return 0;
    if (outer)
        return note_omission(walk, attributes, &(struct path){outer, &key, 0});
    if (hides_tensors(walk, attributes))
        notify("%s: the tensors among its attributes are not read", walk->file->path);
    return 0;
}

/* ---- Walking ---- */

static int visit(struct walk *walk, struct pickled *value, const struct path *path);

static int take_steps(struct walk *walk, size_t count)
{
    if ((walk->steps += count) <= MOST_STEPS)
        return 0;
    return fail(EX_DATAERR, "its pickle unfolds to more than %d values, which is the limit",
                MOST_STEPS);
}

static int visit_items(struct walk *walk, const struct pickled *value, const struct path *outer)
{
    size_t width = value->kind == PICKLE_DICT ? 2 : 1;

    if (value->kind != PICKLE_DICT && value->kind != PICKLE_LIST && value->kind != PICKLE_TUPLE)
        return 0;
    TRY(take_steps(walk, value->count / width));
    for (size_t i = 0; i < value->count / width; i++) {
        struct path path = {outer, width == 2 ? value->items[2 * i] : NULL, i};

        TRY(visit(walk, value->items[width * i + width - 1], &path));
    }
    return 0;
}

/* The parameters, buffers and submodules of an nn.Module get the names that state_dict() gives. */
static int visit_module(struct walk *walk, const struct pickled *state, const struct path *path)
{
    if (state->kind != PICKLE_DICT)
        return 0;
    TRY(take_steps(walk, state->count / 2));
    for (size_t i = 0; i < state->count; i += 2) {
        const struct pickled *key = state->items[i], *members = state->items[i + 1];

        if (pickled_is_text(key, "_parameters") || pickled_is_text(key, "_buffers") ||
            pickled_is_text(key, "_modules"))
            TRY(visit_items(walk, pickled_is_call(members) ? members->items[ASSIGNED] : members,
                            path));
    }
    return 0;
}

/* An object may be a dict, list or tuple of another class, as an OrderedDict or a named tuple is.
 */
static int visit_object(struct walk *walk, const struct pickled *value, const struct path *path)
{
    struct pickled *const *parts = value->items;

    if (value->kind == PICKLE_OBJECT)
        TRY(visit_items(walk, parts[ARGUMENTS], path));
    else if (starts_with(pickled_phrase(value).text, "torch.return_types."))
        TRY(visit_items(walk, pickled_item(parts[ARGUMENTS], 0), path));
    else if (is_reconstructed(value))
        TRY(visit_items(walk, pickled_item(parts[ARGUMENTS], 2), path));
    TRY(visit_items(walk, parts[APPENDED], path));
    TRY(visit_items(walk, parts[ASSIGNED], path));
    return visit_module(walk, parts[STATE], path);
}

static int visit(struct walk *walk, struct pickled *value, const struct path *path)
{
    size_t before = walk->names_left;

    if (!pickled_has_items(value) || value->marks & (walk->finds_omissions ? IS_NOTED : IS_BARREN))
        return 0;
    value->marks |= IS_WALKED;
    if (pytorch_is_tensor(value)) {
        value->marks |= walk->finds_omissions ? IS_NOTED : 0;
        return (walk->finds_omissions ? note_attributes : take_tensor)(walk, value, path);
    }
    if (value->marks & IS_OPEN)
        return fail(EX_DATAERR, "its pickle refers to itself: '%.200s' is a value that it lies in",
                    name_of(path).text);
    if (++walk->depth > MOST_DEPTH)
        return fail(EX_DATAERR, "its pickle is nested more than %d deep, which is the limit",
                    MOST_DEPTH);
    value->marks |= IS_OPEN;
    TRY(pickled_is_call(value) ? visit_object(walk, value, path) : visit_items(walk, value, path));
    value->marks &= ~(unsigned)IS_OPEN;
    walk->depth--;
    if (!walk->finds_omissions) {
        value->marks |= walk->names_left == before ? IS_BARREN : 0;
        return 0;
    }
    value->marks |= IS_NOTED;
    return note_omission(walk, value, path);
}

static int walk_twice(struct walk *walk, const struct pickle *pickle)
{
    if (!(walk->pending = calloc(pickle->count, sizeof(struct pickled *))))
        return fail_no_memory();
    TRY(visit(walk, pickle->root, NULL));
    walk->finds_omissions = true;
    walk->steps = 0;
    return visit(walk, pickle->root, NULL);
}

/* ---- The file ---- */

/* Older files do not say, and PyTorch takes them to be little-endian. */
static int read_byte_order(struct storages *storages)
{
    const struct tensor_file *file = storages->file;
    struct extent extent;
    char *name;

    if (asprintf(&name, "%sbyteorder", storages->folder) < 0)
        return fail_no_memory();

    bool is_given = archive_has(file, name);
    int code = is_given ? archive_locate(file, name, &extent) : 0;

    free(name);
    if (code || !is_given)
        return code;

    struct pickled order = {PICKLE_TEXT, .count = extent.bytes,
                            .text = file->contents.data + extent.offset};

    storages->big_endian = pickled_is_text(&order, "big");
    if (storages->big_endian || pickled_is_text(&order, "little"))
        return 0;
    return fail(EX_DATAERR, "its byte order is '%.20s', and not 'little' or 'big'",
                pickled_phrase(&order).text);
}

int pytorch_read(struct tensor_file *file, const char *member)
{
    struct extent extent;
    struct pickle pickle = {0};

    TRY(archive_locate(file, member, &extent));
    TRY(tensor_file_reserve(file, 0));

    char *folder = strndup(member, strlen(member) - strlen(PYTORCH_PICKLE));
    struct walk walk = {
        file,
        {file, folder, false},
        json_object(),
        .names_left = MIN(MOST_TENSORS, FREE_TENSORS + extent.bytes / BYTES_PER_TENSOR),
        .elements_left = FREE_ELEMENTS + ELEMENTS_PER_BYTE * (int64_t)file->contents.size,
    };
    int code = folder && walk.numbers ? read_byte_order(&walk.storages) : fail_no_memory();

    if (!code)
        code = pickle_read(&pickle, file->contents.data + extent.offset, extent.bytes);
    if (!code)
        code = walk_twice(&walk, &pickle);

    /* Only a bare tensor's type excuses a file that fails. */
    if (code && file->count && file->tensors->name)
        file->tensors->is_foreign = false;
    pickle_close(&pickle);
    json_decref(walk.numbers);
    free(walk.pending);
    free(folder);
    return code;
}

static bool has_early(const struct region *beginning, uint64_t within, const char *text)
{
    return memmem(beginning->data, MIN(beginning->size, within), text, strlen(text));
}

/* Its first pickle is a magic number, in decimal or, after a protocol and a frame, in binary. */
bool pytorch_is_legacy(const struct region *beginning)
{
    return has_early(beginning, 26, "L119547037146038801333356L") ||
           has_early(beginning, 23, "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19");
}

/* The pickle is the first member, in a folder that is named after the file. */
bool pytorch_recognise(const struct region *beginning)
{
    return pytorch_is_legacy(beginning) ||
           (has_early(beginning, strlen(ZIP_MAGIC), ZIP_MAGIC) &&
            has_early(beginning, PYTORCH_BEGINNING_BYTES, "/" PYTORCH_PICKLE));
}
