/* A table of entries about objects, keyed by address and hidden from the marker.
 *
 * An entry is *settled* once its objects are marked. Nothing can happen to them until the next
 * global cycle, so passes go only through the others, and a million old entries cost a
 * private-scope cycle nothing. Entries never move, and the index grows by a bucket at a time, so no
 * call is long. */
#ifndef ISOGC_COLLECT_TABLE_H
#define ISOGC_COLLECT_TABLE_H

#include "libisogc/collect/thread.h"

typedef uint32_t Row; /* 0 is no entry */

typedef struct {
    Address key; /* 0 if the entry is not in the index */
    Address value, extra;
    Row next;
    uint8_t flavour;
} Entry;

/* All zero is an empty table. */
typedef struct {
    Lock lock; /* guards all of this; take it inside the heap's gate */
    Region entries, buckets, unsettled;
    Row last_row, free_rows;
    uint32_t bucket_count;
    _Atomic uint32_t count; /* also read as a hint */
} Table;

/* For a program's thread: enters the heap's gate, and takes the lock. */
Thread *table_enter(Table *table);
void table_leave(Table *table, Thread *thread);

/* These need the lock. */

INLINE Entry *table_entry(const Table *table, Row row) {
    return (Entry *)table->entries.start + row;
}

INLINE Row table_row(const Table *table, const Entry *entry) {
    return (Row)(entry - table_entry(table, 0));
}

Entry *table_find(const Table *table, Address key);
/* The key must be new. The entry is zeroed and unsettled, or NULL if there is no memory. */
Entry *table_add(Table *table, Address key);
void table_remove(Table *table, Entry *entry);
/* Removing in two steps. Between them the entry is the caller's, `next` included. */
void table_detach(Table *table, Entry *entry);
void table_recycle(Table *table, Entry *entry);

bool table_is_settled(const Table *table, const Entry *entry);
void table_set_settled(Table *table, const Entry *entry, bool settled);

// clang-format off
#define FOR_EACH_ENTRY(entry, table)                                                               \
    for (Entry *entry = table_entry(table, 1); table_row(table, entry) <= (table)->last_row;     \
         entry++)                                                                                  \
        if (entry->key)
// clang-format on

/* These take it themselves. */

void table_unsettle_all(Table *table);

typedef void EntryVisitor(Table *table, Entry *entry);

/* Visits some unsettled entries. *cursor starts at 0, and is 0 again at the end. */
void table_visit_some(Table *table, Row *cursor, EntryVisitor *visit);

/* What has become of the object that holds an address. */
typedef enum {
    FATE_OPEN,
    FATE_SETTLED, /* marked, or not in the heap */
    FATE_DEAD,    /* condemned, and not yet swept */
    FATE_FREED,
} Fate;

/* The start of the slot, found the quick way if the address is near it. */
INLINE Address object_holding(Address address) {
    return peek(*state_of(address)) ? round_down(address, GRANULE_BYTES) : slot_of(address);
}

INLINE Fate fate_of(Address address) {
    if (!heap_holds(address))
        return FATE_SETTLED;
    uint8_t state = peek(*state_of(object_holding(address)));
    if (colour_in(state, peek(palette.black)))
        return FATE_SETTLED;
    if (state <= STATE_CACHED)
        return FATE_FREED;
    Kind kind = peek(block_at(block_index(address))->kind);
    return colour_in(state, peek(palette.dead[kind])) ? FATE_DEAD : FATE_OPEN;
}

/* A visitor that settles an entry once its key and its value are. */
void table_settle_if_marked(Table *table, Entry *entry);

#endif
