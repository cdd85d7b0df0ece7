#include "client/cli/util/text.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <wchar.h>
#include <wctype.h>

#include "client/cli/util/failure.h"

struct phrase phrase_of(const char *format, ...)
{
    struct phrase phrase;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(phrase.text, sizeof phrase.text, format, arguments);
    va_end(arguments);
    return phrase;
}

struct phrase phrase_from_file(const char *path)
{
    struct phrase phrase = {""};
    FILE *file = fopen(path, "re");

    if (!file)
        return phrase;

    size_t length = fread(phrase.text, 1, sizeof phrase.text - 1, file);

    if (length && phrase.text[length - 1] == '\n')
        phrase.text[length - 1] = '\0';
    fclose(file);
    return phrase;
}

void phrase_append(struct phrase *phrase, const char *format, ...)
{
    size_t used = strlen(phrase->text);
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(phrase->text + used, sizeof phrase->text - used, format, arguments);
    va_end(arguments);
}

struct phrase shape_phrase(const gred_tensor *tensor)
{
    struct phrase phrase = {""};

    for (int axis = 0; axis < tensor->rank; axis++)
        phrase_append(&phrase, "%s%" PRId64, axis ? "x" : "", tensor->shape[axis]);
    return tensor->rank ? phrase : (struct phrase){"scalar"};
}

struct phrase bytes_phrase(uint64_t bytes)
{
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB"};
    struct phrase phrase = {""};
    double amount = (double)bytes;
    size_t unit = 0;

    for (; amount >= 1024 && unit + 1 < COUNT(units); unit++)
        amount /= 1024;
    phrase_append(&phrase, "%.4g %s", amount, units[unit]);
    return phrase;
}

struct phrase instance_phrase(const gred_daemon_info *info)
{
    return phrase_of("%016" PRIx64, info->instance_id);
}

struct phrase duration_phrase(double nanoseconds)
{
    static const struct {
        const char *name;
        double until, in_next;
    } units[] = {{"ns", 999.5, 1000}, {"us", 999.5, 1000}, {"ms", 999.5, 1000},  {"s", 120, 60},
                 {"min", 120, 60},    {"h", 48, 24},       {"days", INFINITY, 1}};
    struct phrase phrase = {""};
    double amount = nanoseconds;
    size_t unit = 0;

    while (amount >= units[unit].until)
        amount /= units[unit++].in_next;
    phrase_append(&phrase, amount < 999.5 ? "%.3g %s" : "%.0f %s", amount, units[unit].name);
    return phrase;
}

bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

bool ends_with(const char *text, const char *ending)
{
    size_t length = strlen(text), tail = strlen(ending);

    return length >= tail && strcmp(text + length - tail, ending) == 0;
}

size_t byte_order_mark_length(const char *text, uint64_t size)
{
    static const char mark[] = "\xef\xbb\xbf";

    return size >= strlen(mark) && memcmp(text, mark, strlen(mark)) == 0 ? strlen(mark) : 0;
}

const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

const char *device_name(gred_device device)
{
    return device == GRED_DEVICE_GPU ? "gpu" : "cpu";
}

/* Unicode's direction controls count as printable, but make a line read as another. */
static bool is_plain(wchar_t c)
{
    return iswprint((wint_t)c) && !(c >= 0x202a && c <= 0x202e) && !(c >= 0x2066 && c <= 0x2069);
}

void put_plain(const char *text, FILE *stream)
{
    put_plain_bytes(text, strlen(text), stream);
}

void put_plain_bytes(const char *text, size_t bytes, FILE *stream)
{
    for (const char *end = text + bytes; text < end;) {
        mbstate_t state = {0};
        wchar_t c = 0;
        size_t left = (size_t)(end - text), length = mbrtowc(&c, text, left, &state);

        if (length <= left && is_plain(c)) {
            fwrite(text, 1, length, stream);
            text += length;
        } else {
            fprintf(stream, "\\x%02x", (unsigned char)*text++);
        }
    }
}

char *plain_text(const char *text)
{
    char *plain = NULL;
    size_t length;
    FILE *stream = open_memstream(&plain, &length);

    if (!stream)
        return NULL;
    put_plain(text, stream);
    fclose(stream);
    return plain;
}

size_t plain_fit(const char *plain, size_t *cells)
{
    size_t bytes = 0, room = *cells, left = strlen(plain);

    for (*cells = 0; bytes < left;) {
        mbstate_t state = {0};
        wchar_t c = 0;
        size_t length = mbrtowc(&c, plain + bytes, left - bytes, &state);
        size_t width = (size_t)wcwidth(c);

        if (length > left - bytes || width > room - *cells)
            break;
        bytes += length;
        *cells += width;
    }
    return bytes;
}

json_t *plain_json(const char *text)
{
    char *plain = plain_text(text);
    json_t *string = json_string(plain);

    free(plain);
    return string;
}

json_t *name_json(const char *name)
{
    json_t *string = json_string(name);

    return string || !name ? string : plain_json(name);
}

json_t *shape_json(const gred_tensor *tensor)
{
    json_t *shape = json_array();

    for (int axis = 0; axis < tensor->rank; axis++)
        json_array_append_new(shape, json_integer(tensor->shape[axis]));
    return shape;
}

json_t *with_version(json_t *object, uint64_t version, uint64_t series)
{
    if (version)
        json_object_update_new(object, json_pack("{s:I, s:s}", "version", (json_int_t)version,
                                                 "series", phrase_of("%016" PRIx64, series).text));
    return object;
}

static int print_document(json_t *document, size_t indent)
{
    if (!document)
        return fail_no_memory();
    json_dumpf(document, stdout, JSON_INDENT(indent) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(6));
    putchar('\n');
    json_decref(document);
    return 0;
}

int print_json(json_t *document)
{
    return print_document(document, 2);
}

int print_json_line(json_t *document)
{
    return print_document(document, 0);
}

static int put_value(json_t *value, size_t flags, FILE *stream)
{
    if (!value)
        return fail_no_memory();
    json_dumpf(value, stream, flags | JSON_ENSURE_ASCII);
    json_decref(value);
    return 0;
}

int put_json(json_t *value, FILE *stream)
{
    return put_value(value, JSON_ENCODE_ANY, stream);
}

int put_json_members(json_t *object, FILE *stream)
{
    return put_value(object, JSON_EMBED, stream);
}

int flush_output(void)
{
    if (fflush(stdout) != 0 || ferror(stdout))
        return fail(EX_IOERR, "cannot write to standard output: %s", strerror(errno));
    return 0;
}
