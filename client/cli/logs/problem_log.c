#include "client/cli/logs/problem_log.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

#include "client/cli/logs/log_line.h"
#include "client/cli/util/failure.h"
#include "client/cli/util/parse.h"

#define UTF8_MARK "\xef\xbb\xbf"

/* Blanks, and what shells and Markdown put round words. The no-break space comes with pasting. */
#define WORD_SEPARATORS " \t\n\"'`;\xc2\xa0"

static uint64_t hash_of(const struct region *contents)
{
    uint64_t hash = XXH3_64bits(contents->data, contents->size);

    region_release(contents);
    return hash;
}

/* A log may grow meanwhile, not least by our own jobs, so its times tell nothing about a rewrite.
 */
static int fix_contents(struct problem_log *log)
{
    struct stat about;
    int fd = fileno(log->stream);

    if (fstat(fd, &about) != 0 || !S_ISREG(about.st_mode) || !about.st_size ||
        lseek(fd, 0, SEEK_CUR))
        return 0;
    TRY(region_map(&log->contents, fd, (uint64_t)about.st_size, false, log->name));
    log->hash = hash_of(&log->contents);

    FILE *stream = fmemopen(log->contents.data, log->contents.size, "r");

    if (!stream)
        return fail_no_memory();
    if (log->stream != stdin)
        fclose(log->stream);
    log->stream = stream;
    return 0;
}

int problem_log_open(struct problem_log *log, const char *path, const struct arguments *arguments)
{
    gred_tensor shape;

    if (arguments->file.shape)
        TRY(parse_shape("shape", arguments->file.shape, "x", GRED_F32, &shape));

    FILE *stream = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");

    if (!stream)
        return fail(EX_NOINPUT, "%s: %s", path, strerror(errno));
    *log = (struct problem_log){.arguments = arguments,
                                .stream = stream,
                                .name = stream == stdin ? "stdin" : path,
                                .problems = json_array(),
                                .errors = json_array(),
                                .told = json_object()};

    int code = fix_contents(log);

    if (code)
        problem_log_close(log);
    return code;
}

void problem_log_close(struct problem_log *log)
{
    json_decref(log->problems);
    json_decref(log->errors);
    json_decref(log->told);
    fclose(log->stream);
    region_close(&log->contents);
}

/* Notes a failure of the current line. Yields it only if no later line could run either. */
static int report_failure(struct problem_log *log, int code)
{
    if (code == EX_TEMPFAIL)
        return fail(code, "%s:%ld: %s", log->name, log->line_number, failure_message());
    notify("%s:%ld: %s", log->name, log->line_number, failure_message());
    if (log->arguments->json)
        json_array_append_new(log->errors,
                              json_pack("{s:I, s:o}", "line", (json_int_t)log->line_number,
                                        "message", plain_json(failure_message())));
    /* What would be a mistake on our command line is bad data in a log. */
    if (log->failed++ == 0)
        log->first_failure = code == EX_USAGE ? EX_DATAERR : code;
    return 0;
}

/* A log repeats itself, so each notice is given for the first line that it concerns. */
static void tell(struct problem_log *log, const char *notice)
{
    if (json_object_get(log->told, notice))
        return;
    json_object_set_new_nocheck(log->told, notice, json_null());
    notify("%s:%ld: %s", log->name, log->line_number, notice);
}

static int find_problems(struct log_line *line, char *text, const char *shape)
{
    char *rest, *word = strtok_r(text, WORD_SEPARATORS, &rest);

    if (!word || word[0] == '#')
        return 0;
    for (int count = 0; word && count < MAX_LINE_WORDS; count++) {
        line->words[count] = word;
        word = strtok_r(NULL, WORD_SEPARATORS, &rest);
    }

    int code = read_miopen_line(line, shape);

    if (!code && line->problem_count == 0)
        code = read_daemon_line(line);
    if (word && (code || line->problem_count))
        return fail(EX_DATAERR, "the line has more than %d words", MAX_LINE_WORDS);
    return code;
}

static int read_text(struct problem_log *log, char *text, take_problem *take, void *context)
{
    struct log_line line = {0};
    int code = find_problems(&line, text, log->arguments->file.shape);

    if (code)
        return report_failure(log, code);
    if (line.guess)
        tell(log, line.guess);
    if (line.other_driver && !line.problem_count)
        tell(log, phrase_of("lines for the driver %.60s are not run", line.other_driver).text);
    for (int i = 0; i < line.problem_count; i++) {
        if ((code = take(context, &line.problems[i])))
            TRY(report_failure(log, code));
        else
            log->taken++;
    }
    return 0;
}

static int read_line(struct problem_log *log, char *text, size_t length, take_problem *take,
                     void *context)
{
    const char *end = text + length;

    if (++log->line_number == 1 && (!strncmp(text, "\xff\xfe", 2) || !strncmp(text, "\xfe\xff", 2)))
        return fail(EX_DATAERR, "%s is UTF-16; convert it with 'iconv -f UTF-16 -t UTF-8'",
                    log->name);
    if (strncmp(text, UTF8_MARK, strlen(UTF8_MARK)) == 0)
        text += strlen(UTF8_MARK);
    /* Progress bars share a line with what is logged meanwhile, parted by carriage returns. */
    for (size_t part; text < end; text += part + 1) {
        text[part = strcspn(text, "\r")] = '\0';
        TRY(read_text(log, text, take, context));
    }
    return 0;
}

int problem_log_read(struct problem_log *log, take_problem *take, void *context)
{
    char *text = NULL;
    size_t capacity = 0;
    ssize_t length;
    int code = 0;

    while (!code && (length = getline(&text, &capacity, log->stream)) >= 0)
        code = read_line(log, text, (size_t)length, take, context);
    if (!code && !feof(log->stream))
        code = fail(EX_IOERR, "%s: %s", log->name, strerror(errno));
    if (!code && log->contents.size && hash_of(&log->contents) != log->hash)
        code = fail(EX_IOERR, "%s: it changed while it was read", log->name);
    free(text);

    if (log->arguments->json)
        TRY(print_json(json_pack("{s:O, s:O}", "problems", log->problems, "errors", log->errors)));
    TRY(code);
    if (log->failed)
        return fail(log->first_failure, "%ld of %ld problems did not run", log->failed,
                    log->failed + log->taken);
    if (log->taken == 0)
        return fail(EX_DATAERR,
                    "%s has no reduction or softmax; MIOpen logs them under "
                    "MIOPEN_ENABLE_LOGGING_CMD=1, and gpureduced with --set log-jobs=yes",
                    log->name);
    return 0;
}
