#include "client/cli/util/suggest.h"

#include <ctype.h>

#define LONGEST_WORD 200
#define MOST_EDITS 3

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Insertions, deletions, replacements and swaps of neighbours. Case is free. */
static size_t edits_between(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t rows[3][LONGEST_WORD + 1] = {{0}};

    for (size_t i = 0; i <= a_length; i++) {
        size_t *row = rows[i % 3];
        const size_t *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];

        for (size_t j = 0; j <= b_length; j++) {
            if (!i || !j) {
                row[j] = i + j;
                continue;
            }

            bool differ = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);

            row[j] = smaller(above[j - 1] + differ, smaller(above[j], row[j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                row[j] = smaller(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_length % 3][b_length];
}

/* As 'wte.weight' is of 'transformer.wte.weight': checkpoints differ in such prefixes. */
static bool is_tail(const char *tail, const char *whole)
{
    return strlen(whole) > strlen(tail) && ends_with(whole, tail) &&
           whole[strlen(whole) - strlen(tail) - 1] == '.';
}

void suggestion_consider(struct suggestion *suggestion, const char *word)
{
    const char *typed = suggestion->typed;
    size_t length = strlen(typed), other = strlen(word);

    if (length > LONGEST_WORD || other > LONGEST_WORD)
        return;

    size_t distance = is_tail(typed, word) || is_tail(word, typed)
                          ? 0
                          : edits_between(typed, length, word, other);

    if (distance <= smaller(length / 3, MOST_EDITS) &&
        (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = word;
        suggestion->distance = distance;
    }
}

struct phrase suggestion_phrase(const struct suggestion *suggestion, const char *prefix,
                                const char *otherwise)
{
    return suggestion->best ? phrase_of("; did you mean '%s%s'?", prefix, suggestion->best)
                            : phrase_of("%s", otherwise);
}
