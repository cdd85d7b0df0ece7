/*
 * inih's options are fixed when it is compiled: lines of 200 bytes, no '#' after a value, and an
 * indented line continues the one before. So it is given each line bare, and without its value.
 */
#include "server/base/settings_file.h"

#include <ctype.h>
#include <errno.h>
#include <ini.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct reader {
    FILE *file;
    settings_setter *set;
    struct settings *settings;
    char line[2 * PATH_MAX];
    int line_number;
    bool unreadable;   /* the last line is too long, or no text */
    const char *value; /* in `line` */
    struct gred_error error;
};

static char *trim(char *text)
{
    char *end = text + strlen(text);

    while (end > text && isspace((unsigned char)end[-1]))
        *--end = '\0';
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

/* A comment begins a line, or follows a space. */
static char *without_comment(char *text)
{
    char *at = text;

    while (*at && !(strchr("#;", *at) && (at == text || isspace((unsigned char)at[-1]))))
        at++;
    *at = '\0';
    return text;
}

/* Not fgets(), which would pass off the start of such a line as all of it. */
static bool read_line(struct reader *reader)
{
    size_t length = 0;
    int byte;

    reader->line_number++;
    while ((byte = getc(reader->file)) != EOF && byte != '\n') {
        reader->unreadable = byte == '\0' || length == sizeof reader->line - 1;
        if (reader->unreadable)
            return false;
        reader->line[length++] = (char)byte;
    }
    reader->line[length] = '\0';
    return length || byte != EOF;
}

static char *next_line(char *to, int room, void *stream)
{
    struct reader *reader = stream;
    char *text = reader->line;

    if (reader->error.status || !read_line(reader))
        return NULL;
    if (reader->line_number == 1 && strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        text += strlen(BYTE_ORDER_MARK);
    text = trim(without_comment(text));

    char *separator = *text == '[' ? NULL : strpbrk(text, "=:");

    if (separator) {
        *separator = '\0';
        reader->value = trim(separator + 1);
    }
    snprintf(to, (size_t)room, "%.*s%s\n", room - 4, trim(text), separator ? "=" : "");
    return to;
}

static int take_setting(void *user, const char *section, const char *name, const char *no_value)
{
    struct reader *reader = user;

    (void)no_value;
    if (*section)
        gred_error_set(&reader->error, GRED_ERR_INVALID,
                       "there are no sections, such as [%s]; give each daemon a file", section);
    else if (*reader->value == '"' || *reader->value == '\'')
        gred_error_set(&reader->error, GRED_ERR_INVALID, "write the value of %s without quotes",
                       name);
    else
        (void)reader->set(reader->settings, name, reader->value, &reader->error);
    return !reader->error.status;
}

gred_status settings_file_read(const char *path, settings_setter *set, struct settings *settings,
                               struct gred_error *error)
{
    struct reader reader = {
        .file = fopen(path, "re"), .set = set, .settings = settings, .value = ""};
    int line = reader.file ? ini_parse_stream(next_line, &reader, take_setting, &reader) : -1;
    gred_status status = GRED_OK;

    if (line == 0 && reader.unreadable)
        line = reader.line_number;
    /* inih reads on after a line that it cannot parse, so our own error may be a later one. */
    if (line < 0 || ferror(reader.file))
        status = gred_invalid(error, "cannot read %s: %s", path, strerror(errno));
    else if (line > 0)
        status = gred_invalid(error, "%s:%d: %s", path, line,
                              reader.error.status && line == reader.line_number
                                  ? reader.error.message
                                  : "expected 'name = value' in UTF-8");
    if (reader.file)
        fclose(reader.file);
    return status;
}
