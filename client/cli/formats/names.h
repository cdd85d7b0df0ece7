/* The names along one axis of a table. There may be more of them than fit in memory. */
#ifndef CLI_NAMES_H
#define CLI_NAMES_H

#include "client/cli/util/region.h"

/* All zeros when empty. */
struct names {
    struct region text, offsets;
    int64_t count;
    char *heading;    /* what they are names of, or NULL; freed with them */
    bool are_numbers; /* each is spelled as strtod() reads it */
};

int names_add(struct names *names, const char *name);

/* Ends the adding, and allows names_at(). */
int names_seal(struct names *names);

/* "" for a number that is out of range. */
const char *names_at(const struct names *names, int64_t number);

void names_release(const struct names *names);
void names_close(struct names *names);

#endif
