/* The thread that owns the history, so that no wait for a disk or a lock holds up reading rings.
 * It takes one batch at a time, and tries it until it is stored. */
#ifndef ISOGC_AGENT_WRITER_H
#define ISOGC_AGENT_WRITER_H

#include "agent/retention.h"
#include "agent/update.h"

typedef struct Writer Writer;

/* The connection is the writer's until writer_stop. `retention` may be NULL. */
Writer *writer_start(sqlite3 *db, uint64_t run, const Retention *retention);

/* Whether the last batch is stored. */
bool writer_is_free(Writer *writer);

/* Whether the latest attempt to write failed. The writer has said why on stderr. */
bool writer_is_failing(Writer *writer);

/* Takes over a list of updates. */
void writer_submit(Writer *writer, Update *updates);

/* Tries once more to store what is left. Returns whether everything submitted was stored. */
bool writer_stop(Writer *writer);

#endif
