#include "client/cli/formats/csv_cell.h"

#include <ctype.h>
#include <stdlib.h>

#include "client/cli/util/failure.h"
#include "client/cli/util/text.h"

#define GROUP_DIGITS 3

static bool skip(const char **at, const char *token)
{
    bool found = **at == *token && starts_with(*at, token);

    *at += found ? strlen(token) : 0;
    return found;
}

static size_t copy_digits(const char **at, char **to)
{
    size_t count = 0;

    for (; **at >= '0' && **at <= '9'; count++)
        *(*to)++ = *(*at)++;
    return count;
}

/* Besides the other of point and comma: a space, two that do not break, and two apostrophes. */
static bool skip_thousands_mark(const char **at, char decimal_mark)
{
    static const char *const marks[] = {" ", "\u00a0", "\u202f", "'", "\u2019"};

    for (size_t i = 0; i < COUNT(marks); i++)
        if (skip(at, marks[i]))
            return true;
    return skip(at, decimal_mark == '.' ? "," : ".");
}

static void copy_sign(const char **at, char **to)
{
    if (skip(at, "-") || skip(at, "\u2212"))
        *(*to)++ = '-';
    else
        skip(at, "+");
}

bool cell_spell(const char *cell, char decimal_mark, struct spelling *spelling)
{
    const char *at = cell;
    char *to = spelling->text;
    bool grouped = false;

    if (strlen(cell) >= sizeof spelling->text)
        return false;
    copy_sign(&at, &to);
    if (isalpha((unsigned char)*at)) {
        memcpy(to, at, strlen(at) + 1);
        return cell_is_one_of(at, "inf,infinity");
    }

    bool zero_first = *at == '0';
    size_t digits = copy_digits(&at, &to);

    for (; skip_thousands_mark(&at, decimal_mark); grouped = true)
        if (zero_first || !digits || digits > GROUP_DIGITS || copy_digits(&at, &to) != GROUP_DIGITS)
            return false;
    if (*at == decimal_mark) {
        at++;
        *to++ = '.';
        digits += copy_digits(&at, &to);
    }
    if (!grouped && (*at == 'e' || *at == 'E')) {
        *to++ = *at++;
        copy_sign(&at, &to);
        if (!copy_digits(&at, &to))
            return false;
    }
    *to = '\0';
    return digits && !*at;
}

bool cell_is_one_of(const char *cell, const char *list)
{
    size_t length = list ? strlen(cell) : 0;

    for (const char *end; list; list = *end ? end + 1 : NULL)
        if ((size_t)((end = strchrnul(list, ',')) - list) == length &&
            strncasecmp(list, cell, length) == 0)
            return true;
    return false;
}

int cell_truth(const char *cell)
{
    struct spelling spelling;

    if (cell_is_one_of(cell, "1,true,t,yes,y"))
        return 1;
    if (cell_is_one_of(cell, "0,false,f,no,n"))
        return 0;
    if (!cell_spell(cell, strchr(cell, ',') ? ',' : '.', &spelling))
        return -1;

    double value = strtod(spelling.text, NULL);

    return value == 1 ? 1 : value == 0 ? 0 : -1;
}

static enum cell_kind kind_of_text(const char *cell)
{
    if (cell_is_one_of(cell, "nan,-nan,+nan,na,<na>,#na,n/a,#n/a,null,none"))
        return CELL_MISSING;
    if (cell_is_one_of(cell, "true,false"))
        return CELL_BOOLEAN;
    while (*cell && !isalnum((unsigned char)*cell))
        cell++;
    return isdigit((unsigned char)*cell) ? CELL_NUMERAL : CELL_WORDS;
}

enum cell_kind cell_kind(const char *cell)
{
    struct spelling unused;

    if (!*cell)
        return CELL_EMPTY;

    bool by_point = cell_spell(cell, '.', &unused);

    if (by_point && !strpbrk(cell, ".,"))
        return CELL_PLAIN;
    if (cell_spell(cell, ',', &unused))
        return by_point ? CELL_EITHER : CELL_COMMA;
    return by_point ? CELL_POINT : kind_of_text(cell);
}
