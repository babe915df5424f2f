/* An intrusive, circular, doubly linked list. A zeroed link is on no list; a list's head needs list_init. */
#pragma once

#include <stdbool.h>

#include "base/macros.h"

struct list {
    struct list *next, *previous;
};

/* The body may remove the current link, but no other. */
#define LIST_EACH(link, head)                                                                \
    for (struct list * (link) = (head)->next, *link##_next = (link)->next; (link) != (head); \
         (link) = link##_next, link##_next = (link)->next)

static inline void list_init(struct list *list)
{
    list->next = list->previous = list;
}

static inline bool list_is_empty(const struct list *list)
{
    return list->next == list;
}

static inline bool list_is_linked(const struct list *link)
{
    return link->next != NULL;
}

static inline void list_prepend(struct list *list, struct list *link)
{
    link->previous = list;
    link->next = list->next;
    list->next->previous = link;
    list->next = link;
}

static inline void list_append(struct list *list, struct list *link)
{
    list_prepend(list->previous, link);
}

/* Does nothing to a link that is on no list. */
static inline void list_remove(struct list *link)
{
    if (!list_is_linked(link))
        return;
    link->previous->next = link->next;
    link->next->previous = link->previous;
    link->next = NULL;
}

/* Removes and returns the first link, or NULL. */
static inline struct list *list_shift(struct list *list)
{
    struct list *link = list->next;
    if (link == list)
        return NULL;
    list->next = link->next;
    link->next->previous = list;
    link->next = NULL;
    return link;
}

/* Moves all of `from` to the end of `to`. */
static inline void list_splice(struct list *to, struct list *from)
{
    if (list_is_empty(from))
        return;
    from->next->previous = to->previous;
    from->previous->next = to;
    to->previous->next = from->next;
    to->previous = from->previous;
    list_init(from);
}
