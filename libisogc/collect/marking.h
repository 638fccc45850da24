/* One stretch of a marker's work, as mark.c and rescan.c share it. */
#ifndef ISOGC_COLLECT_MARKING_H
#define ISOGC_COLLECT_MARKING_H

#include "libisogc/collect/defragment.h"
#include "libisogc/collect/mark.h"
#include "libisogc/collect/publications.h"
#include "libisogc/heap/colours.h"

enum {
    /* An object is scanned in pieces, so that no step is long and markers can share it. */
    OBJECT_PIECE_BYTES = 2048,
    /* The clock is read after about this much scanning. */
    CLOCK_BYTES = 16384,
};

typedef struct {
    Marker *marker;
    Work *top;
    uint8_t colour;
    bool publishing, surveying;
    bool guarding; /* some pages of the heap may be unreadable */
    bool at_once;  /* what a scan finds is marked, not queued as a pointer */
    ColourSet rescuing;
    uint16_t source;
    MarkTotals sums;
    PublicationSum published;
} Marking;

/* Gives the older half of the stack to the other markers: in a tree, the larger part of the work.
 */
void marking_share(Marking *marking);

INLINE void marking_push(Marking *marking, Work work) {
    if (unlikely(marking->top >= marking->marker->stack + MARK_STACK))
        marking_share(marking);
    *marking->top++ = work;
}

INLINE WorkType work_for_kind(Kind kind) {
    return kind == KIND_MALLOC ? WORK_BYTES : kind == KIND_DESCRIBED ? WORK_DESCRIBED : WORK_WORDS;
}

INLINE bool is_guarded(const Marking *marking, Address address) {
    return unlikely(marking->guarding) && peek(span_at(span_of(address))->guarded);
}

/* Pushes the pointers in memory where most lead to marked objects, or are too many to wait for. */
void marking_sift(Marking *marking, Range memory, WorkType type);

/* Does the front of some pages or roots, or of a described object, and leaves the rest on the
 * stack. Returns about how many bytes that took. */
size_t rescan_front(Marking *marking, Work work);
/* Does all of some roots. */
void rescan_roots(Marking *marking, WorkType type, Range roots);

#endif
