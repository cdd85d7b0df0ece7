/* Turns a column of names into labels: a number for each distinct name, in sorted order. */
#ifndef CLI_GROUP_NAMES_H
#define CLI_GROUP_NAMES_H

#include <jansson.h>

#include "client/cli/formats/names.h"

#define MAX_NAMED_GROUPS 5000000
#define MAX_GROUP_NAME_MIB 256

/* All zeros when empty. */
struct group_names {
    json_t *numbers; /* of the names, in the order of their arrival; the hash has a random seed */
    uint64_t bytes;
};

/* Appends the name's i32 label, which holds until the names are sorted. NULL is in no group. */
int group_names_label(struct group_names *groups, const char *name, struct region *labels);

/*
 * Gives `sorted` the names in order, and renumbers the labels, which are sealed. If
 * `sorted->are_numbers` is set, the order is by value, and names of one value become one group.
 */
int group_names_sort(const struct group_names *groups, struct region *labels, struct names *sorted);

void group_names_close(struct group_names *groups);

#endif
