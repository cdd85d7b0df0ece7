/* An element as text: a float gets the fewest digits that read back to the same bits. */
#ifndef CLI_NUMBER_TEXT_H
#define CLI_NUMBER_TEXT_H

#include <gpureduce.h>

enum notation {
    NOTATION_PLAIN, /* 6, -0, nan, -inf; 1 and 0 for bool */
    NOTATION_JSON   /* 6.0, -0.0, "nan", "-inf"; true and false */
};

struct number_text {
    char text[40];
};

/* For any type that an output can have. `element` is aligned. */
struct number_text number_text(gred_dtype dtype, const void *element, enum notation notation);

#endif
