/* Weak links: words that are set to zero when an object dies. */
#ifndef ISOGC_COLLECT_LINKS_H
#define ISOGC_COLLECT_LINKS_H

#include "libisogc/collect/table.h"

typedef enum {
    LINK_SHORT, /* cleared as soon as the object is unreachable */
    LINK_LONG,  /* cleared once no finalizer can reach it either */
    LINK_LENGTHS,
} LinkLength;

typedef enum { LINK_DONE, LINK_EXISTS, LINK_NO_MEMORY, LINK_NOT_FOUND } LinkResult;

/* The key is the link's address, the value its object's, and the flavour whether it is plain. */
extern HIDDEN Table links[LINK_LENGTHS];

/* A link that exists already is given the new object. A *plain* one holds the object's address, and
 * is left alone once it does not, so the program may free it. */
LinkResult link_add(LinkLength length, void **link, const void *object, bool plain);
LinkResult link_move(LinkLength length, void **from, void **to);
bool link_remove(LinkLength length, void **link);

/* What a short link that holds a plain pointer points to. It needs no lock, and gives NULL from the
 * verdict on, whether the link has been cleared yet or not. */
void *link_read(void *const *link);

/* For the reprieve. */

void link_clear_if_dead(Table *table, Entry *entry);
/* The same, and it drops a link that itself lies in a dead object. */
void link_clear_or_drop(Table *table, Entry *entry);

#endif
