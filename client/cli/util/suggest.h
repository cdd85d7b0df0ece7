/* Finds what a mistyped word was meant to be. */
#ifndef CLI_SUGGEST_H
#define CLI_SUGGEST_H

#include "client/cli/util/text.h"

/* Set `typed`, and the rest to zeros. */
struct suggestion {
    const char *typed, *best;
    size_t distance;
};

/* Keeps `word`, which is not copied, if it is close and the closest so far. */
void suggestion_consider(struct suggestion *suggestion, const char *word);

/* "; did you mean 'WORD'?" with `prefix` before the word, or else `otherwise`. */
struct phrase suggestion_phrase(const struct suggestion *suggestion, const char *prefix,
                                const char *otherwise);

#endif
