/*
 * Pairs the tensors of two catalogues by name. A name begins with its file's directory below the
 * folder. Where several files of a directory hold a name, it has the file's name too.
 */
#ifndef CLI_PAIRING_H
#define CLI_PAIRING_H

#include "client/cli/jobs/catalogue.h"

enum { SIDE_A, SIDE_B, SIDES };

/* In the order in which they are printed. */
enum verdict { DIFFERENT, SAME, OTHER_SHAPE, ONLY_IN_A, ONLY_IN_B, UNREAD, VERDICTS };

struct pair {
    char *name;
    const struct item *items[SIDES]; /* NULL on a side that lacks it */
    enum verdict verdict;            /* UNREAD until the caller has judged it */
    gred_tensor whole;               /* has the shape in which the two were compared */
    gred_comparison comparison;
};

/* All zeros when empty. */
struct pairing {
    struct pair *pairs;
    size_t count, capacity;
};

/* By --strip-prefix and --match. It gives a notice if another prefix would make names pair. */
int pairing_make(struct pairing *pairing, const struct catalogue *sides,
                 const struct arguments *arguments);

void pairing_free(struct pairing *pairing);

#endif
