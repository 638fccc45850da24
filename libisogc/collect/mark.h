/* Marking. Any number of threads mark at once, beside the program or in a pause.
 *
 * THE MARKING INVARIANT: each pointer in a root or a black object leads to an object that is not
 * white, unless it lies in a dirty page or in queued work. So when a stopped world has had its
 * dirty pages rescanned and the queue is drained, no white object is reachable. */
#ifndef ISOGC_COLLECT_MARK_H
#define ISOGC_COLLECT_MARK_H

#include "libisogc/collect/queue.h"
#include "libisogc/os/cpu.h"

enum { MARK_STACK = 4096, ROOT_PIECE_BYTES = 4 * PAGE_BYTES };

/* One marker's own memory. */
typedef struct {
    /* Roots are copied here, since their mapping may vanish. There is room for a neighbour at each
     * end, and a byte keeps its offset in its page. */
    _Alignas(PAGE_BYTES) uint8_t copy[ROOT_PIECE_BYTES + 3 * PAGE_BYTES];
    /* Past MARK_STACK it is shared before it grows, so one scan needs no check for room. */
    Work stack[MARK_STACK + ROOT_PIECE_BYTES + PAGE_BYTES];
} Marker;

/* Sums since the process began, which markers add to before they rest. */
typedef struct {
    uint64_t objects, bytes;                 /* marked */
    uint64_t unscanned_bytes;                /* those of them that can hold no pointer */
    uint64_t rescued_objects, rescued_bytes; /* those of them that were candidates */
    uint64_t rescanned_bytes;                /* of roots, and of black objects in dirty pages */
    uint64_t pages, page_ns; /* dirty pages and roots, and the time that scanning them took */
} MarkTotals;

MarkTotals mark_totals(void);
void mark_count(MarkTotals sums);

/* What marking an object counts as: a publication in a private-scope cycle, and a rescue once the
 * candidates have been counted. */
void mark_set_purpose(bool publishing, bool rescuing);
/* From now on, some pages of the heap may be unreadable. No marker may be at work. */
void mark_expect_guarded_spans(void);

/* Does queued work until there is none or the deadline passes. Returns whether there was any. */
bool mark_drain(Marker *marker, uint64_t deadline_ns);

/* These mark what the words or the roots point to, and only queue the rest. */
void mark_words(Marker *marker, const Address *words, size_t count, uint16_t source);
void mark_roots_now(Marker *marker, WorkType type, Range roots);

#endif
