#include "client/cli/jobs/pairing.h"

#include <stdlib.h>
#include <sys/param.h>

#include "client/cli/util/array.h"
#include "client/cli/util/failure.h"

/* A model's wrappers are few. This bounds the search for a prefix in a name full of dots. */
#define MOST_PREFIX_PARTS 8

/* How much of its file's name an item's label has. */
enum detail { NO_FILE, FILE_STEM, WHOLE_FILE };

/* The JSON objects serve as hash tables. */
struct pairer {
    struct pairing *pairing;
    const struct catalogue *sides;
    const struct texts *prefixes;
    json_t *ambiguous[WHOLE_FILE]; /* by detail: the labels that several items of a side have */
    json_t *numbers;               /* of the pairs, by name */
};

/* As often as any fits, so that their order does not matter. No name is left empty. */
static const char *stripped(const struct texts *prefixes, const char *name)
{
    for (int i = 0; i < prefixes->count; i++) {
        if (starts_with(name, prefixes->list[i]) && name[strlen(prefixes->list[i])]) {
            name += strlen(prefixes->list[i]);
            i = -1;
        }
    }
    return name;
}

/* NULL without memory. */
static char *label_with(const struct pairer *pairer, const struct item *item, enum detail detail)
{
    const char *file = basename(item->within), *dot = strrchr(file, '.');
    const char *end = detail == NO_FILE ? file : detail == FILE_STEM && dot ? dot : strchr(file, 0);
    char *label;

    return asprintf(&label, "%.*s%s%s", (int)(end - item->within), item->within, detail ? ":" : "",
                    stripped(pairer->prefixes, item->name)) < 0
               ? NULL
               : label;
}

/* With the least detail, up to `most`, that is not ambiguous. */
static char *label_of(const struct pairer *pairer, const struct item *item, enum detail most)
{
    for (enum detail detail = NO_FILE;; detail++) {
        char *label = label_with(pairer, item, detail);

        if (!label || detail >= most || !json_object_get(pairer->ambiguous[detail], label))
            return label;
        free(label);
    }
}

static int note_label(struct pairer *pairer, const struct catalogue *side, size_t number,
                      const char *label, enum detail detail, json_t *seen)
{
    const json_t *earlier = json_object_get(seen, label);
    const struct item *item = &side->items[number],
                      *other = &side->items[json_integer_value(earlier)];

    if (!earlier)
        return json_object_set_new_nocheck(seen, label, json_integer((json_int_t)number))
                   ? fail_no_memory()
                   : 0;
    if (strcmp(item->name, other->name) != 0 &&
        strcmp(stripped(pairer->prefixes, item->name), stripped(pairer->prefixes, other->name)) ==
            0)
        return fail(EX_USAGE, "%s: --strip-prefix gives '%s' and '%s' the same name, '%s'",
                    item->path, other->name, item->name, label);
    if (detail == WHOLE_FILE)
        return fail(EX_DATAERR, "%s: two tensors have the name '%s'", item->path, item->name);
    return json_object_set_new_nocheck(pairer->ambiguous[detail], label, json_null())
               ? fail_no_memory()
               : 0;
}

static int find_ambiguous(struct pairer *pairer, const struct catalogue *side, enum detail detail)
{
    json_t *seen = json_object();
    int code = 0;

    for (size_t i = 0; i < side->count && !code; i++) {
        char *label = label_of(pairer, &side->items[i], detail);

        code = label ? note_label(pairer, side, i, label, detail, seen) : fail_no_memory();
        free(label);
    }
    json_decref(seen);
    return code;
}

/* Takes over `name`, which is NULL if memory ran out. */
static int add_pair(struct pairing *pairing, char *name)
{
    if (!name ||
        array_grow(&pairing->pairs, &pairing->capacity, pairing->count + 1, sizeof(struct pair))) {
        free(name);
        return fail_no_memory();
    }
    pairing->pairs[pairing->count++] = (struct pair){name, .verdict = UNREAD};
    return 0;
}

static int place_item(struct pairer *pairer, int side, const struct item *item)
{
    struct pairing *pairing = pairer->pairing;
    char *label = label_of(pairer, item, WHOLE_FILE);
    const json_t *known = label ? json_object_get(pairer->numbers, label) : NULL;
    json_int_t number = known ? json_integer_value(known) : (json_int_t)pairing->count;

    if (known) {
        free(label);
    } else {
        TRY(add_pair(pairing, label));
        if (json_object_set_new_nocheck(pairer->numbers, label, json_integer(number)))
            return fail_no_memory();
    }
    pairing->pairs[number].items[side] = item;
    return 0;
}

/* ---- The hint ---- */

static bool is_only_in(const struct pair *pair, int side)
{
    return !pair->items[!side];
}

/* Adds 1 in `votes` for each prefix without which a lone name would meet one of the other side. */
static void vote(const struct pairer *pairer, const struct pair *pair, int side, json_t *votes)
{
    const char *name = stripped(pairer->prefixes, pair->items[side]->name), *rest = name;
    int head = (int)(strlen(pair->name) - strlen(name));

    for (int part = 0; part < MOST_PREFIX_PARTS && (rest = strpbrk(rest, "./")); part++) {
        rest++;

        const json_t *other =
            json_object_get(pairer->numbers, phrase_of("%.*s%s", head, pair->name, rest).text);
        struct phrase prefix = phrase_of("%.*s", (int)(rest - name), name);

        if (other && is_only_in(&pairer->pairing->pairs[json_integer_value(other)], !side))
            json_object_set_new_nocheck(
                votes, prefix.text,
                json_integer(json_integer_value(json_object_get(votes, prefix.text)) + 1));
    }
}

/* A few names may meet by chance, so the prefix must pair half of those that could be paired. */
static void suggest_prefix(const struct pairer *pairer)
{
    const struct pairing *pairing = pairer->pairing;
    json_t *votes = json_object(), *count;
    json_int_t lone[SIDES] = {0}, most = 0;
    const char *prefix, *best = NULL;

    for (const struct pair *pair = pairing->pairs; pair < pairing->pairs + pairing->count; pair++) {
        for (int side = 0; side < SIDES; side++) {
            if (is_only_in(pair, side)) {
                lone[side]++;
                vote(pairer, pair, side, votes);
            }
        }
    }
    json_object_foreach(votes, prefix, count) {
        if (json_integer_value(count) > most) {
            most = json_integer_value(count);
            best = prefix;
        }
    }
    if (best && 2 * most >= MIN(lone[SIDE_A], lone[SIDE_B]))
        notify("--strip-prefix '%s' would pair %lld more name%s", best, most,
               plural((uint64_t)most));
    json_decref(votes);
}

/* ---- All of them ---- */

static int pair_by_name(struct pairer *pairer)
{
    for (enum detail detail = NO_FILE; detail <= WHOLE_FILE; detail++)
        for (int side = 0; side < SIDES; side++)
            TRY(find_ambiguous(pairer, &pairer->sides[side], detail));
    for (int side = 0; side < SIDES; side++)
        for (size_t i = 0; i < pairer->sides[side].count; i++)
            TRY(place_item(pairer, side, &pairer->sides[side].items[i]));
    suggest_prefix(pairer);
    return 0;
}

/* The pair is named after a tensor rather than after a file. */
static int pair_lone_items(struct pairer *pairer)
{
    const struct item *a = pairer->sides[SIDE_A].items, *b = pairer->sides[SIDE_B].items;

    if (a->own_name && b->own_name &&
        strcmp(stripped(pairer->prefixes, a->name), stripped(pairer->prefixes, b->name)) != 0)
        notify("%s is compared with %s, since each side has only one tensor", a->name, b->name);
    TRY(add_pair(pairer->pairing,
                 label_with(pairer, !a->own_name && b->own_name ? b : a, NO_FILE)));
    pairer->pairing->pairs->items[SIDE_A] = a;
    pairer->pairing->pairs->items[SIDE_B] = b;
    return 0;
}

static void keep_matching(struct pairing *pairing, const char *pattern)
{
    size_t kept = 0;

    for (size_t i = 0; i < pairing->count; i++) {
        struct pair *pair = &pairing->pairs[i];
        bool fits = name_matches(pattern, pair->name);

        for (int side = 0; side < SIDES; side++)
            fits |= pair->items[side] && name_matches(pattern, pair->items[side]->name);
        if (fits)
            pairing->pairs[kept++] = *pair;
        else
            free(pair->name);
    }
    pairing->count = kept;
}

int pairing_make(struct pairing *pairing, const struct catalogue *sides,
                 const struct arguments *arguments)
{
    struct pairer pairer = {
        pairing, sides, &arguments->prefixes, {json_object(), json_object()}, json_object()};
    int code = sides[SIDE_A].count == 1 && sides[SIDE_B].count == 1 ? pair_lone_items(&pairer)
                                                                    : pair_by_name(&pairer);

    json_decref(pairer.ambiguous[NO_FILE]);
    json_decref(pairer.ambiguous[FILE_STEM]);
    json_decref(pairer.numbers);
    keep_matching(pairing, arguments->match);
    return code;
}

void pairing_free(struct pairing *pairing)
{
    for (size_t i = 0; i < pairing->count; i++)
        free(pairing->pairs[i].name);
    free(pairing->pairs);
}
