/* Writes updates into a history. Storing anything twice, from any recorder, changes nothing. */
#ifndef ISOGC_AGENT_STORE_H
#define ISOGC_AGENT_STORE_H

#include "agent/history.h"
#include "agent/symbols.h"
#include "agent/update.h"

typedef struct Store Store;

/* `run` goes into each new process's row; 0 means none. The caller keeps the connection. */
Store *store_open(sqlite3 *db, uint64_t run);
void store_close(Store *store);

/* Writes between these two form one transaction. After a failure the rest do nothing, and
 * store_commit rolls back and reports it. */
void store_begin(Store *store);
bool store_commit(Store *store, Error *error);

void store_update(Store *store, const Update *update);
void store_frames(Store *store, const Identity *identity, size_t site, const Stack *stack);

#endif
