/* What one cell of a table holds. */
#ifndef CLI_CSV_CELL_H
#define CLI_CSV_CELL_H

#include <stdbool.h>

/* Bits, so that a column's kinds can be gathered. */
enum cell_kind {
    CELL_EMPTY = 1 << 0,
    CELL_MISSING = 1 << 1, /* NA, nan and the like */
    CELL_PLAIN = 1 << 2,   /* a number without a point or a comma */
    CELL_POINT = 1 << 3,   /* a number if the point is the decimal mark: 1.5, or 1,234.5 */
    CELL_COMMA = 1 << 4,   /* a number if the comma is: 1,5 */
    CELL_EITHER = 1 << 5,  /* a different number by each: 1.234 */
    CELL_BOOLEAN = 1 << 6,
    CELL_NUMERAL = 1 << 7, /* text with a digit before any letter: 12%, $5, a date */
    CELL_WORDS = 1 << 8,

    CELL_FRACTION = CELL_POINT | CELL_COMMA | CELL_EITHER,
    CELL_NUMBER = CELL_PLAIN | CELL_FRACTION,
    CELL_VALUE = CELL_NUMBER | CELL_MISSING | CELL_BOOLEAN,
    CELL_TEXT = CELL_NUMERAL | CELL_WORDS,
};

/* Long enough for any f64 without an exponent. */
struct spelling {
    char text[400];
};

enum cell_kind cell_kind(const char *cell);

/* 1 or 0 for a cell of a mask, such as TRUE, no or 1.0; otherwise -1. */
int cell_truth(const char *cell);

/* Whether a list with commas holds the cell, in any case of letters. The list may be NULL. */
bool cell_is_one_of(const char *cell, const char *list);

/* Spells a number as strtod() reads it, without marks between thousands. False if it is none. */
bool cell_spell(const char *cell, char decimal_mark, struct spelling *spelling);

#endif
