/* Turns a kernel's source and options into one C++ unit, and that unit's object into an image. */
#include "compile.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "control.h"
#include "host_compiler.h"
#include "image.h"

#define SPACE " \t\r\n"
#define WORD "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

extern const char gpusim_prelude[];
__asm__(".pushsection .rodata\n"
        "gpusim_prelude:\n"
        ".incbin \"" GPUSIM_SOURCE_DIR "/abi.h\"\n"
        ".incbin \"" GPUSIM_SOURCE_DIR "/prelude.hpp\"\n"
        ".byte 0\n"
        ".popsection");

struct gpusim_program {
    char *source, *name;
    struct gpusim_bytes outputs[GPUSIM_OUTPUTS];
};

struct span {
    const char *text;
    int length;
};

/* What follows `prefix` in `text`, or NULL if it does not start so. */
static const char *after(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static FILE *open_bytes(struct gpusim_bytes *bytes)
{
    return gpusim_need(open_memstream(&bytes->data, &bytes->size));
}

/* The prelude spells __shared__ as `static`, which cannot be said twice. */
static void blank_static_before_shared(char *source)
{
    for (char *at = source; (at = strstr(at, "static __shared__"));)
        memset(at, ' ', strlen("static"));
}

/* The text between the parenthesis at `open` and its partner. */
static struct span parenthesised(const char *open)
{
    const char *at = open + 1;
    for (int depth = 1; *at; at++) {
        depth += (*at == '(') - (*at == ')');
        if (depth == 0)
            break;
    }
    return (struct span){open + 1, (int)(at - open - 1)};
}

/* Reads `extern "C" __global__ void [__launch_bounds__(bound)] name(`. */
static bool find_kernel(const char *source, struct span *name, struct span *bound)
{
    static const char opening[] = "extern \"C\" __global__";
    const char *at = strstr(source, opening);
    if (!at)
        return false;
    *bound = (struct span){"1024", 4};
    for (at += strlen(opening);;) {
        at += strspn(at, SPACE);
        *name = (struct span){at, (int)strspn(at, WORD)};
        if (name->length == 0)
            return false;
        at += name->length;
        at += strspn(at, SPACE);
        if (*at != '(')
            continue;
        if (!after(name->text, "__launch_bounds__"))
            return true;
        *bound = parenthesised(at);
        at = bound->text + bound->length;
        at += *at == ')';
    }
}

/* The architecture is left out, so that devices of one vendor share cached objects. */
static char *make_unit(const struct gpusim_program *program, const struct gpusim_dialect *dialect,
                       int option_count, const char *const *options)
{
    struct span name, bound;
    if (!find_kernel(program->source, &name, &bound))
        return NULL;
    struct gpusim_bytes unit;
    FILE *stream = open_bytes(&unit);
    fprintf(stream, "#define %s 1\n%s", dialect->macro, gpusim_prelude);
    for (int i = 0; i < option_count; i++) {
        const char *define = after(options[i], "-D");
        if (!define)
            continue;
        int length = (int)strcspn(define, "=");
        fprintf(stream, "#define %.*s %s\n", length, define,
                define[length] ? define + length + 1 : "1");
    }
    fprintf(stream, "#line 1 \"%s\"\n%s\nGPUSIM_ENTRY(%.*s, %.*s)\n", program->name,
            program->source, name.length, name.text, bound.length, bound.text);
    fclose(stream);
    return unit.data;
}

static struct gpusim_bytes make_image(const char *architecture, const char *defines,
                                      struct gpusim_bytes object)
{
    struct gpusim_image_header header = {GPUSIM_IMAGE_MAGIC, strlen(defines) + 1, object.size, ""};
    snprintf(header.architecture, sizeof header.architecture, "%s", architecture);
    struct gpusim_bytes image;
    FILE *stream = open_bytes(&image);
    fwrite(&header, sizeof header, 1, stream);
    fwrite(defines, header.defines_size, 1, stream);
    fwrite(object.data, object.size, 1, stream);
    fclose(stream);
    return image;
}

/* The caller frees `defines`. */
struct options {
    const char *architecture;
    bool contraction_off;
    struct gpusim_bytes defines;
};

static struct options read_options(const struct gpusim_dialect *dialect, int count,
                                   const char *const *options)
{
    struct options read = {.architecture = ""};
    FILE *defines = open_bytes(&read.defines);
    for (int i = 0; i < count; i++) {
        if (after(options[i], "-D"))
            fprintf(defines, " %s", options[i]);
        read.architecture = after(options[i], "--gpu-architecture=") ?: read.architecture;
        read.contraction_off |= strcmp(options[i], dialect->contraction_off) == 0;
    }
    fclose(defines);
    return read;
}

static void set_output(struct gpusim_program *program, enum gpusim_output output,
                       struct gpusim_bytes bytes)
{
    free(program->outputs[output].data);
    program->outputs[output] = bytes;
}

static void set_log(struct gpusim_program *program, char *text)
{
    set_output(program, GPUSIM_PROGRAM_LOG, (struct gpusim_bytes){text, strlen(text) + 1});
}

gpusim_rtc_status gpusim_program_create(struct gpusim_program **program, const char *source,
                                        const char *name, int header_count)
{
    if (!source || header_count != 0)
        return GPUSIM_RTC_INVALID_INPUT;
    *program = gpusim_need(calloc(1, sizeof **program));
    (*program)->source = gpusim_need(strdup(source));
    (*program)->name = gpusim_need(strdup(name ?: "program"));
    blank_static_before_shared((*program)->source);
    set_log(*program, gpusim_need(strdup("")));
    return GPUSIM_RTC_OK;
}

gpusim_rtc_status gpusim_program_compile(struct gpusim_program *program,
                                         const struct gpusim_dialect *dialect, int option_count,
                                         const char *const *options)
{
    if (!program)
        return GPUSIM_RTC_INVALID_PROGRAM;
    set_output(program, GPUSIM_PROGRAM_CODE, (struct gpusim_bytes){0});
    struct options read = read_options(dialect, option_count, options);
    gpusim_log("compile%s", read.defines.data);

    gpusim_rtc_status status = GPUSIM_RTC_COMPILATION;
    char *unit = make_unit(program, dialect, option_count, options), *log;
    if (!read.contraction_off || !after(read.architecture, dialect->architecture_prefix)) {
        status = GPUSIM_RTC_INVALID_OPTION;
        log = gpusim_format("gpusim: the options must include %s and --gpu-architecture=%s...\n",
                            dialect->contraction_off, dialect->architecture_prefix);
    } else if (!unit) {
        log = gpusim_format("gpusim: %s has no extern \"C\" __global__ function\n", program->name);
    } else {
        struct gpusim_bytes object = gpusim_host_compile(unit, &log);
        if (object.data) {
            status = GPUSIM_RTC_OK;
            set_output(program, GPUSIM_PROGRAM_CODE,
                       make_image(read.architecture, read.defines.data, object));
        }
        free(object.data);
    }
    set_log(program, log);
    free(unit);
    free(read.defines.data);
    return status;
}

gpusim_rtc_status gpusim_program_read(const struct gpusim_program *program,
                                      enum gpusim_output output, size_t *size, char *bytes)
{
    if (!program || !program->outputs[output].data)
        return GPUSIM_RTC_INVALID_PROGRAM;
    if (size)
        *size = program->outputs[output].size;
    if (bytes)
        memcpy(bytes, program->outputs[output].data, program->outputs[output].size);
    return size || bytes ? GPUSIM_RTC_OK : GPUSIM_RTC_INVALID_INPUT;
}

gpusim_rtc_status gpusim_program_destroy(struct gpusim_program **program)
{
    if (!*program)
        return GPUSIM_RTC_INVALID_PROGRAM;
    for (int output = 0; output < GPUSIM_OUTPUTS; output++)
        free((*program)->outputs[output].data);
    free((*program)->source);
    free((*program)->name);
    free(*program);
    *program = NULL;
    return GPUSIM_RTC_OK;
}
