#include "client/cli/util/parse.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "client/cli/util/failure.h"
#include "client/cli/util/suggest.h"

#define MAX_SECONDS 1000000

bool is_real(const char *text)
{
    char *end;

    (void)strtod(text, &end);
    return end != text && !*end;
}

int parse_real(const char *what, const char *text, double *value)
{
    char *end;

    errno = 0;
    *value = strtod(text, &end);
    if (end == text || *end)
        return fail(EX_USAGE, "%s is '%s', but must be a number", what, text);
    if (errno == ERANGE && (*value == 0 || isinf(*value)))
        return fail(EX_USAGE, "%s is '%s', which is beyond the range of f64", what, text);
    return 0;
}

int parse_integer(const char *what, const char *text, int64_t least, int64_t most, int64_t *value)
{
    char *end;

    errno = 0;
    *value = strtoll(text, &end, 10);
    if (errno || end == text || *end || *value < least || *value > most)
        return fail(EX_USAGE, "%s is '%s', but must be a whole number from %" PRId64 " to %" PRId64,
                    what, text, least, most);
    return 0;
}

int parse_seconds(const char *what, const char *text, uint64_t *microseconds)
{
    double seconds;

    if (parse_real(what, text, &seconds) || !(seconds > 0 && seconds <= MAX_SECONDS))
        return fail(EX_USAGE, "%s is '%s', but must be a number of seconds above 0 and up to %d",
                    what, text, MAX_SECONDS);
    *microseconds = (uint64_t)ceil(seconds * 1e6);
    return 0;
}

int parse_word(const char *what, const char *text, const char *const *words, int *index)
{
    struct phrase choices = {""};

    for (*index = 0; words[*index]; ++*index) {
        const char *joint = words[*index + 1] ? ", " : " or ";

        if (strcmp(words[*index], text) == 0)
            return 0;
        phrase_append(&choices, "%s%s", *index ? joint : "", words[*index]);
    }
    return fail(EX_USAGE, "%s is '%s', but must be %s", what, text, choices.text);
}

int parse_list(const char *what, const char *text, const char *separators, int64_t *numbers,
               int *count)
{
    *count = 0;
    for (const char *at = text; *at; ++*count) {
        char *end;

        if (*count == GRED_MAX_RANK)
            return fail(EX_USAGE, "%s is '%s', which is past the limit of %d axes", what, text,
                        GRED_MAX_RANK);
        errno = 0;
        numbers[*count] = strtoll(at, &end, 10);
        if (errno == ERANGE)
            return fail(EX_USAGE, "%s is '%s', which overflows 64 bits", what, text);
        if (end == at || (*end && (!strchr(separators, *end) || !end[1])))
            return fail(EX_USAGE, "%s is '%s', but must be whole numbers with '%c' between them",
                        what, text, separators[0]);
        at = *end ? end + 1 : end;
    }
    return 0;
}

static bool take_count(const char **at, int64_t *number)
{
    char *end;

    if (!isdigit((unsigned char)**at))
        return false;
    *number = strtoll(*at, &end, 10);
    *at = end;
    return true;
}

int parse_ranges(const char *what, const char *text, struct ranges *ranges)
{
    const char *at = text;

    for (ranges->count = 0; ranges->count < MAX_RANGES; at++) {
        struct range *range = &ranges->list[ranges->count++];

        if (!take_count(&at, &range->first))
            break;
        range->last = *at == '-' ? INT64_MAX : range->first;
        if (*at == '-') {
            at++;
            take_count(&at, &range->last);
        }
        if (range->first < 1 || range->last < range->first || (*at && *at != ','))
            break;
        if (!*at)
            return 0;
    }
    return fail(EX_USAGE, "%s is '%s', but must be up to %d numbers or ranges, as in 1-3,7", what,
                text, MAX_RANGES);
}

bool ranges_hold(const struct ranges *ranges, int64_t number)
{
    for (size_t i = 0; i < ranges->count; i++)
        if (number >= ranges->list[i].first && number <= ranges->list[i].last)
            return true;
    return false;
}

int parse_shape(const char *what, const char *text, const char *separators, gred_dtype dtype,
                gred_tensor *tensor)
{
    int64_t shape[GRED_MAX_RANK] = {0};
    int rank;

    TRY(parse_list(what, text, separators, shape, &rank));
    *tensor = gred_dense(dtype, rank, shape, NULL);
    return 0;
}

int parse_axes(const char *what, const char *text, gred_job *job)
{
    int64_t axes[GRED_MAX_RANK];
    int count;

    if (strcmp(text, "all") == 0) {
        job->axis_count = GRED_AXES_ALL;
        return 0;
    }
    TRY(parse_list(what, strcmp(text, "none") == 0 ? "" : text, ",", axes, &count));
    for (int i = 0; i < count; i++) {
        if (axes[i] < INT32_MIN || axes[i] > INT32_MAX)
            return fail(EX_USAGE, "axis %" PRId64 " is out of range", axes[i]);
        job->axes[i] = (int32_t)axes[i];
    }
    job->axis_count = count;
    return 0;
}

bool dtype_is_limited(gred_dtype dtype)
{
    return dtype >= GRED_U64 && dtype <= GRED_F4E2M1;
}

/* States and records are not data, and no file holds them. */
static int parse_dtype_to(const char *what, const char *text, gred_dtype last, gred_dtype *dtype)
{
    const char *names[GRED_F4E2M1 + 1] = {NULL};
    gred_dtype dtypes[GRED_F4E2M1];
    int count = 0, index;

    for (gred_dtype each = 1; each <= last; each++) {
        if (each < GRED_STATE || dtype_is_limited(each)) {
            dtypes[count] = each;
            names[count++] = gred_dtype_name(each);
        }
    }
    TRY(parse_word(what, text, names, &index));
    *dtype = dtypes[index];
    return 0;
}

int parse_dtype(const char *what, const char *text, gred_dtype *dtype)
{
    return parse_dtype_to(what, text, GRED_F8E5M2, dtype);
}

int parse_input_dtype(const char *what, const char *text, gred_dtype *dtype)
{
    return parse_dtype_to(what, text, GRED_F4E2M1, dtype);
}

gred_op find_op(const char *name)
{
    for (gred_op op = 1; gred_op_name(op); op++)
        if (strcmp(gred_op_name(op), name) == 0)
            return op;
    return GRED_OP_NONE;
}

void suggest_op(struct suggestion *suggestion)
{
    static const struct {
        const char *elsewhere;
        gred_op op;
    } synonyms[] = {
        {"avg", GRED_MEAN},
        {"average", GRED_MEAN},
        {"variance", GRED_VAR},
        {"stdev", GRED_STD},
        {"stddev", GRED_STD},
        {"product", GRED_PROD},
        {"minimum", GRED_MIN},
        {"maximum", GRED_MAX},
        {"maxabs", GRED_ABSMAX},
        {"percentile", GRED_QUANTILE},
        {"hist", GRED_HISTOGRAM},
        {"describe", GRED_STATS},
        {"l2", GRED_NORM},
        {"lse", GRED_LOGSUMEXP},
        {"dot", GRED_VECDOT},
        {"inner", GRED_VECDOT},
        {"distance", GRED_SQUARED_DISTANCE},
        {"sqeuclidean", GRED_SQUARED_DISTANCE},
        {"cos", GRED_COSINE},
        {"similarity", GRED_COSINE},
        {"cosine-similarity", GRED_COSINE},
        {"cosine_similarity", GRED_COSINE},
        {"knn", GRED_SEARCH},
        {"nearest", GRED_SEARCH},
        {"neighbors", GRED_SEARCH},
        {"neighbours", GRED_SEARCH},
        {"query", GRED_SEARCH},
    };

    for (gred_op op = 1; gred_op_name(op); op++)
        suggestion_consider(suggestion, gred_op_name(op));
    for (size_t i = 0; i < COUNT(synonyms); i++)
        if (strcasecmp(suggestion->typed, synonyms[i].elsewhere) == 0)
            *suggestion = (struct suggestion){suggestion->typed, gred_op_name(synonyms[i].op), 0};
}
