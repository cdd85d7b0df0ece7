#include "text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <wchar.h>
#include <wctype.h>

#include "failure.h"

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
    for (const char *end = text + strlen(text); text < end;) {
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

json_t *plain_json(const char *text)
{
    char *plain = NULL;
    size_t length;
    FILE *stream = open_memstream(&plain, &length);

    if (!stream)
        return NULL;
    put_plain(text, stream);
    fclose(stream);

    json_t *string = json_string(plain);

    free(plain);
    return string;
}

json_t *shape_json(const gred_tensor *tensor)
{
    json_t *shape = json_array();

    for (int axis = 0; axis < tensor->rank; axis++)
        json_array_append_new(shape, json_integer(tensor->shape[axis]));
    return shape;
}

int print_json(json_t *document)
{
    if (!document)
        return fail_no_memory();
    json_dumpf(document, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(6));
    putchar('\n');
    json_decref(document);
    return 0;
}
