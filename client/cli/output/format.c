#include "client/cli/output/format.h"

#include "client/cli/util/failure.h"
#include "client/cli/util/parse.h"
#include "client/cli/util/text.h"

static const char *const names[] = {"table", "json", "csv", "tsv", "npy", "safetensors", NULL};

int format_of_path(const char *path, enum format *format)
{
    const char *dot = strrchr(path, '.');

    if (!dot)
        return 0;

    /* A name that promises another format would mislead whoever opens the file. */
    if (strcasecmp(dot, ".npz") == 0 || strcasecmp(dot, ".xlsx") == 0 || strcmp(dot, ".pt") == 0)
        return fail(EX_USAGE,
                    "%s files are not written; name a .npy, .safetensors, .csv, .tsv, .json or "
                    ".txt file",
                    dot);
    for (enum format each = 0; names[each]; each++)
        if (strcasecmp(dot + 1, each == FORMAT_TABLE ? "txt" : names[each]) == 0)
            *format = each;
    return 0;
}

int format_of_output(const struct arguments *arguments, enum format usual, enum format *format)
{
    int chosen;

    *format = arguments->output ? usual : arguments->json ? FORMAT_JSON : FORMAT_TABLE;
    if (!arguments->format)
        return arguments->output ? format_of_path(arguments->output, format) : 0;
    TRY(parse_word("format", arguments->format, names, &chosen));
    *format = (enum format)chosen;
    if (arguments->json && !arguments->output && *format != FORMAT_JSON)
        return fail(EX_USAGE, "--json and --format %s cannot both be printed; add -o FILE",
                    names[chosen]);
    return 0;
}

/* Plain text has no line ends or tabs, so only quotes need care. */
void format_put_cell(const char *text, FILE *stream)
{
    const char *start = text + strspn(text, " ");
    bool quoted = strpbrk(text, "\",;| ");

    fputs(quoted ? "\"" : "", stream);
    fputs(*start && strchr("=+-@", *start) ? "'" : "", stream);
    for (const char *quote; (quote = strchr(text, '"')); text = quote + 1) {
        put_plain_bytes(text, (size_t)(quote - text), stream);
        fputs("\"\"", stream);
    }
    put_plain(text, stream);
    fputs(quoted ? "\"" : "", stream);
}
