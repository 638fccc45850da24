/* The ring's protocol, both halves. Any number of threads write, and never wait. Any number of
 * readers follow, each with its own cursor; a slow one is overwritten and counts what it lost.
 *
 * Record n lives in slot n % SHM_RING_RECORDS. The slot's first word is n when the record is
 * whole, and RING_BUSY while a writer owns the slot. */
#ifndef ISOGC_SCHEMA_RING_H
#define ISOGC_SCHEMA_RING_H

#include <string.h>

#include "schema/shm.h"

#define RING_BUSY UINT64_MAX

enum { RING_WORDS = sizeof(Record) / sizeof(uint64_t) };

/* Gives the record its sequence and stores it. */
static inline void ring_write(Shared *shared, Record *record) {
    record->sequence = atomic_fetch_add_explicit(&shared->ring_head, 1, memory_order_relaxed) + 1;
    Slot *slot = &shared->ring[record->sequence % SHM_RING_RECORDS];
    /* A writer from a whole lap ago may still be in the slot. Then this record is the one lost. */
    if (atomic_exchange_explicit(&slot->words[0], RING_BUSY, memory_order_acquire) == RING_BUSY)
        return;
    uint64_t words[RING_WORDS];
    memcpy(words, record, sizeof words);
    /* Releases pair with the acquires in ring_read: who sees a new word sees RING_BUSY too. */
#pragma GCC unroll 16
    for (unsigned i = 1; i < RING_WORDS; i++)
        atomic_store_explicit(&slot->words[i], words[i], memory_order_release);
    atomic_store_explicit(&slot->words[0], record->sequence, memory_order_release);
}

typedef enum {
    RING_WHOLE,
    RING_PENDING, /* not whole yet; it never will be if its writer died or gave up the slot */
    RING_OVERWRITTEN,
} RingResult;

/* Copies the record with this sequence, which is at most ring_head. */
static inline RingResult ring_read(const Shared *shared, uint64_t sequence, Record *record) {
    const Slot *slot = &shared->ring[sequence % SHM_RING_RECORDS];
    uint64_t words[RING_WORDS];
    for (unsigned i = 0; i < RING_WORDS; i++)
        words[i] = atomic_load_explicit(&slot->words[i], memory_order_acquire);
    if (words[0] == sequence &&
        atomic_load_explicit(&slot->words[0], memory_order_relaxed) == sequence) {
        memcpy(record, words, sizeof words);
        return RING_WHOLE;
    }
    uint64_t head = atomic_load_explicit(&shared->ring_head, memory_order_relaxed);
    return head - sequence >= SHM_RING_RECORDS ? RING_OVERWRITTEN : RING_PENDING;
}

#endif
