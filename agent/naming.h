/* The sites that wait for their frames' names. Names come slowly, so they follow the rest of an
 * update into the history when they are ready. */
#ifndef ISOGC_AGENT_NAMING_H
#define ISOGC_AGENT_NAMING_H

#include "agent/store.h"

/* Starts zeroed. */
typedef struct {
    Symbols *symbols;
    Update *waiting;
    size_t waiting_bytes;
} Naming;

/* Takes over a list of updates that have been stored. */
void naming_add(Naming *naming, Update *updates);

/* Stores the names that are ready, taking a few milliseconds. With `finish`, waits for all. */
bool naming_step(Naming *naming, Store *store, bool finish, Error *error);

void naming_close(Naming *naming);

#endif
