#include "client/cli/formats/group_names.h"

#include <math.h>
#include <stdlib.h>

#include "client/cli/util/failure.h"

/* From here on, whole numbers may differ and yet be read as one long double. */
#define INEXACT 1e18L

struct entry {
    long double value; /* 0 for text */
    const char *name;
    int32_t arrival;
    bool by_spelling;
};

static int add_name(struct group_names *groups, const char *name, int32_t *label)
{
    *label = (int32_t)json_object_size(groups->numbers);
    groups->bytes += strlen(name);
    if (*label == MAX_NAMED_GROUPS || groups->bytes > (uint64_t)MAX_GROUP_NAME_MIB << 20)
        return fail(EX_DATAERR,
                    "is past the limit of %d groups, or %d MiB of their names; number the groups, "
                    "and pass --labels",
                    MAX_NAMED_GROUPS, MAX_GROUP_NAME_MIB);
    if (!groups->numbers)
        groups->numbers = json_object();
    if (json_object_set_new_nocheck(groups->numbers, name, json_integer(*label)))
        return fail_no_memory();
    return 0;
}

int group_names_label(struct group_names *groups, const char *name, struct region *labels)
{
    const json_t *known = name ? json_object_get(groups->numbers, name) : NULL;
    int32_t label = known ? (int32_t)json_integer_value(known) : -1;

    if (name && !known)
        TRY(add_name(groups, name, &label));
    return region_append(labels, &label, sizeof label);
}

static int compare_groups(const struct entry *a, const struct entry *b)
{
    if (a->value != b->value)
        return a->value < b->value ? -1 : 1;
    return a->by_spelling ? strcmp(a->name, b->name) : 0;
}

/* Of several spellings of a number, the first in the table names the group. */
static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    int order = compare_groups(a, b);

    return order ? order : a->arrival - b->arrival;
}

static int rank_names(const struct group_names *groups, struct entry *entries, int32_t *ranks,
                      struct names *sorted)
{
    const char *name;
    const json_t *arrival;
    size_t count = 0;

    json_object_foreach(groups->numbers, name, arrival) {
        long double value = sorted->are_numbers ? strtold(name, NULL) : 0;

        entries[count++] =
            (struct entry){value, name, (int32_t)json_integer_value(arrival),
                           !sorted->are_numbers || (isfinite(value) && fabsl(value) >= INEXACT)};
    }
    qsort(entries, count, sizeof *entries, compare_entries);
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || compare_groups(&entries[i - 1], &entries[i]))
            TRY(names_add(sorted, entries[i].name));
        ranks[entries[i].arrival] = (int32_t)sorted->count - 1;
    }
    return names_seal(sorted);
}

static void renumber(struct region *labels, const int32_t *ranks)
{
    int32_t *label = (int32_t *)labels->data;

    for (uint64_t done = 0; done < labels->size; label++) {
        *label = *label < 0 ? -1 : ranks[*label];
        if ((done += sizeof *label) % REGION_STEP_BYTES == 0)
            region_release(labels);
    }
}

int group_names_sort(const struct group_names *groups, struct region *labels, struct names *sorted)
{
    size_t count = json_object_size(groups->numbers);
    struct entry *entries = calloc(count + 1, sizeof *entries);
    int32_t *ranks = calloc(count + 1, sizeof *ranks);
    int code = entries && ranks ? rank_names(groups, entries, ranks, sorted) : fail_no_memory();

    if (!code)
        renumber(labels, ranks);
    free(entries);
    free(ranks);
    return code;
}

void group_names_close(struct group_names *groups)
{
    json_decref(groups->numbers);
    *groups = (struct group_names){0};
}
