/*
 * Python's pickles, of protocols 0 to 5, read as data. A call that a pickle asks for is only
 * recorded, with its arguments: nothing is looked up or run. The values may form circles.
 */
#ifndef CLI_PICKLE_H
#define CLI_PICKLE_H

#include <stdbool.h>
#include <stdint.h>

#include "client/cli/util/text.h"

enum pickle_kind {
    PICKLE_OTHER,   /* None, a float, or an integer beyond 64 bits */
    PICKLE_INTEGER, /* or a bool */
    PICKLE_TEXT,    /* or bytes */

    /* The rest have items. */
    PICKLE_GLOBAL,     /* the names of a module, and of a class or function in it */
    PICKLE_PERSISTENT, /* the id of something that is kept outside the pickle */
    PICKLE_TUPLE,
    PICKLE_LIST,
    PICKLE_SET,
    PICKLE_DICT,  /* keys and values in turn */
    PICKLE_CALL,  /* the parts below */
    PICKLE_OBJECT /* the same, made by a class's __new__ */
};

/* The last three are what the pickle later gives to the result, and may be None. */
enum { CALLEE, ARGUMENTS, STATE, APPENDED, ASSIGNED, CALL_PARTS };

struct pickled {
    enum pickle_kind kind;
    unsigned marks;         /* 0, for the caller to use */
    size_t count, capacity; /* of items, or of bytes of text; no capacity if it is borrowed */
    union {
        int64_t integer;
        const char *text; /* without a NUL at its end */
        struct pickled **items;
    };
};

/* All zeros when closed. */
struct pickle {
    struct pickled *root, *values;
    size_t count;
};

/* The bytes must outlive the pickle. Close it even if this fails. */
int pickle_read(struct pickle *pickle, const char *bytes, uint64_t size);

void pickle_close(struct pickle *pickle);

static inline bool pickled_has_items(const struct pickled *value)
{
    return value->kind >= PICKLE_GLOBAL;
}

static inline bool pickled_is_call(const struct pickled *value)
{
    return value->kind >= PICKLE_CALL;
}

/* An item of a tuple. It is None if there is no such item, or no tuple. */
struct pickled *pickled_item(const struct pickled *tuple, size_t index);

bool pickled_is_text(const struct pickled *value, const char *text);

/* Text as it is, a global as "module.name", and a call as its callee. Anything else is empty. */
struct phrase pickled_phrase(const struct pickled *value);

#endif
