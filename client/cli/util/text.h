/* Small pieces of text for people, and the same as JSON. */
#ifndef CLI_TEXT_H
#define CLI_TEXT_H

#include <gpureduce.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

/* Returned by value, so that one can be made inside the arguments of a printf. */
struct phrase {
    char text[256];
};

struct phrase phrase_of(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The beginning of a small file, such as one of /proc, less a last newline; empty on failure. */
struct phrase phrase_from_file(const char *path);

/* Adds to the end of a phrase, as far as there is room. */
void phrase_append(struct phrase *phrase, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* "64x2048x7x7", or "scalar". */
struct phrase shape_phrase(const gred_tensor *tensor);

/* "1.5 MiB". */
struct phrase bytes_phrase(uint64_t bytes);

/* The daemon's instance id, in 16 hex digits. */
struct phrase instance_phrase(const gred_daemon_info *info);

/* "12.5 us", or "3.2 days". */
struct phrase duration_phrase(double nanoseconds);

bool starts_with(const char *text, const char *start);
bool ends_with(const char *text, const char *ending);

/* Of UTF-8, at the start of `size` bytes of text; 0 if there is none. */
size_t byte_order_mark_length(const char *text, uint64_t size);

/* The ending of a noun that follows the number. */
const char *plural(uint64_t count);

const char *device_name(gred_device device);

/* Writes UTF-8 from a file so that it cannot steer a terminal: what might is written as \xNN. */
void put_plain(const char *text, FILE *stream);
void put_plain_bytes(const char *text, size_t bytes, FILE *stream);

/* The same as a string that the caller frees; NULL without memory. */
char *plain_text(const char *text);

/* How many bytes of such text fit in `*cells` of a terminal. Sets `*cells` to what they fill. */
size_t plain_fit(const char *plain, size_t *cells);

/* Plain text as a JSON string, which cannot hold bytes that are not UTF-8 either. */
json_t *plain_json(const char *text);

/* A name as it is, or as plain text if it is not UTF-8. NULL stays NULL. */
json_t *name_json(const char *name);

json_t *shape_json(const gred_tensor *tensor);

/* Adds those of a published tensor to an object, unless the version is 0, and returns it. */
json_t *with_version(json_t *object, uint64_t version, uint64_t series);

/* Prints a document on stdout and releases it. NULL stands for a failed allocation. */
int print_json(json_t *document);
int print_json_line(json_t *document);

/* Write a value on one line, or an object's members without its braces, and release it. */
int put_json(json_t *value, FILE *stream);
int put_json_members(json_t *object, FILE *stream);

/* Fails if anything printed on stdout so far could not be written. */
int flush_output(void);

#endif
