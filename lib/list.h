/* An intrusive, circular, doubly linked list. A link that is in no list points to itself. */
#ifndef GRED_LIST_H
#define GRED_LIST_H

#include <stdbool.h>

#include "lib/util.h"

struct gred_list {
    struct gred_list *next, *previous;
};

/* The body may remove `link`, but no other. */
#define GRED_LIST_EACH(link, head)                                                         \
    for (struct gred_list *link = (head)->next, *link##_next = link->next; link != (head); \
         link = link##_next, link##_next = link->next)

static inline void gred_list_init(struct gred_list *link)
{
    link->next = link->previous = link;
}

/* Of a head: it has no members. Of a link: it is in no list. */
static inline bool gred_list_empty(const struct gred_list *link)
{
    return link->next == link;
}

/* Before a head is the end of its list. */
static inline void gred_list_insert_before(struct gred_list *place, struct gred_list *link)
{
    link->next = place;
    link->previous = place->previous;
    place->previous->next = link;
    place->previous = link;
}

static inline void gred_list_remove(struct gred_list *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
    gred_list_init(link);
}

static inline void gred_list_move_to_end(struct gred_list *head, struct gred_list *link)
{
    gred_list_remove(link);
    gred_list_insert_before(head, link);
}

/* Removes and returns the first member; NULL if there is none. */
static inline struct gred_list *gred_list_pop(struct gred_list *head)
{
    struct gred_list *first = head->next;

    if (first == head)
        return NULL;
    head->next = first->next;
    head->next->previous = head;
    gred_list_init(first);
    return first;
}

#endif
