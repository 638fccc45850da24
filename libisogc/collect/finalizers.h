/* Finalizers: functions to call once an object is unreachable. */
#ifndef ISOGC_COLLECT_FINALIZERS_H
#define ISOGC_COLLECT_FINALIZERS_H

#include "libisogc/collect/table.h"

typedef enum {
    ORDER_BEFORE_REFERENTS, /* what it reaches is finalized in a later cycle; so a loop never is */
    ORDER_IGNORING_SELF,    /* the same, but its own pointers into itself do not count */
    ORDER_NONE,
    ORDER_LAST, /* as the first, and it also waits for unordered objects that reach it */
} Order;

typedef struct {
    void (*function)(void *object, void *data); /* NULL for none */
    void *data;                                 /* a root until the function has been called */
} Finalizer;

/* The key is the object, the flavour its order, and `extra` the function. */
extern HIDDEN Table finalizers;

/* Exchanges the object's finalizer with this one. Returns false if there is no memory. */
bool finalizer_exchange(void *object, Finalizer *finalizer, Order order);

bool finalizers_are_due(void);
/* How many cycles have made some due. */
uint64_t finalizers_batches(void);
/* Calls at most so many of those that are due, and says how many it did. */
size_t finalizers_run(size_t limit);

/* For the reprieve. */

/* A bit for each. */
unsigned finalizers_orders_used(void);
/* With the table's lock: takes the entry out, and holds its object until it has been finalized. */
void finalizer_choose(Entry *entry);
void finalizer_drop(Entry *entry);
/* All that the chosen objects reach has been revived, so their finalizers are due. */
void finalizers_release_chosen(void);

#endif
