/* Intrusive circular lists. A link that is zeroed or removed is in no list, and can be removed
 * again without knowing where it was. Lists own nothing. */
#ifndef SANDGATE_BASE_LIST_H
#define SANDGATE_BASE_LIST_H

#include <stdbool.h>
#include <stddef.h>

#define CONTAINER_OF(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* Both the head of a list and a member's place in one. A zeroed head is an empty list. */
struct link {
    struct link *next, *previous;
};

static inline bool list_is_empty(const struct link *list)
{
    return list->next == NULL || list->next == list;
}

static inline bool link_is_listed(const struct link *link)
{
    return link->next != NULL;
}

static inline struct link *list_first(const struct link *list)
{
    return list_is_empty(list) ? NULL : list->next;
}

static inline struct link *list_last(const struct link *list)
{
    return list_is_empty(list) ? NULL : list->previous;
}

static inline struct link *list_next(const struct link *list, const struct link *link)
{
    return link == NULL || link->next == list ? NULL : link->next;
}

static inline void link_remove(struct link *link)
{
    if (!link_is_listed(link))
        return;
    link->previous->next = link->next;
    link->next->previous = link->previous;
    link->next = link->previous = NULL;
}

/* The link must be in no list. */
static inline void list_append(struct link *list, struct link *link)
{
    struct link *last = list->next == NULL ? list : list->previous;

    link->next = list;
    link->previous = last;
    last->next = link;
    list->previous = link;
}

static inline struct link *list_pop(struct link *list)
{
    struct link *first = list_first(list);

    if (first != NULL)
        link_remove(first);
    return first;
}

/* Moves every member of from to the end of list. */
static inline void list_append_all(struct link *list, struct link *from)
{
    if (list_is_empty(from))
        return;
    struct link *last = list->next == NULL ? list : list->previous;

    last->next = from->next;
    from->next->previous = last;
    from->previous->next = list;
    list->previous = from->previous;
    from->next = from->previous = NULL;
}

/* The body may remove the current link, but no other. */
#define LIST_EACH(name, list)                                                                      \
    for (struct link * (name) = list_first(list), *name##_after = list_next(list, name);           \
         (name) != NULL; (name) = name##_after, name##_after = list_next(list, name))

#endif
