/* What the doctor finds. As text, each is printed at once, since a later step may be slow. */
#ifndef CLI_FINDINGS_H
#define CLI_FINDINGS_H

#include <jansson.h>

enum verdict { VERDICT_OK, VERDICT_NOTE, VERDICT_PROBLEM };

struct findings {
    json_t *list; /* NULL to print text */
    unsigned problems;
};

/* `advice` says what to do, and may be NULL. Both texts may hold anything. */
void findings_add(struct findings *findings, enum verdict verdict, const char *topic,
                  const char *advice, const char *format, ...)
    __attribute__((format(printf, 5, 6)));

#endif
