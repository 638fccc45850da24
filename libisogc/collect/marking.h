/* One stretch of a marker's work, as mark.c, trace.c and rescan.c share it. */
#ifndef ISOGC_COLLECT_MARKING_H
#define ISOGC_COLLECT_MARKING_H

#include "libisogc/collect/defragment.h"
#include "libisogc/collect/mark.h"
#include "libisogc/collect/publications.h"
#include "libisogc/heap/colours.h"
#include "libisogc/heap/scan.h"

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

INLINE void count_publication(Marking *marking, BlockIndex first, size_t objects, size_t bytes) {
    uint16_t owner = peek(span_at(first)->owner);
    PublicationSum *sum = &marking->published;
    if (unlikely(sum->owner != owner || !sum->objects)) {
        publications_add(*sum);
        *sum = (PublicationSum){.owner = owner,
                                .reason = !marking->source           ? PUBLISH_SHARED
                                          : marking->source == owner ? PUBLISH_SURVIVAL
                                                                     : PUBLISH_THREAD};
    }
    sum->objects += objects;
    sum->bytes += bytes;
}

/* For objects of one span that have just been marked, and had this state. */
INLINE void marking_account(Marking *marking, BlockIndex first, size_t objects, size_t bytes,
                            uint8_t state) {
    if (colour_in(state, marking->rescuing)) {
        marking->sums.rescued_objects += objects;
        marking->sums.rescued_bytes += bytes;
    }
    if (marking->publishing)
        count_publication(marking, first, objects, bytes);
}

/* For any address in the heap. */
void marking_mark(Marking *marking, Address address);
/* Counts an object that has just been marked, and pushes it to be scanned. */
void marking_push_marked(Marking *marking, Address object, uint8_t state);
/* For any work but a pointer of the current source. Returns about how many bytes it took. */
size_t marking_do(Marking *marking, Work work);
/* Works through the stack for about CLOCK_BYTES. */
void marking_trace(Marking *marking);

INLINE WorkType work_for_kind(Kind kind) {
    return kind == KIND_MALLOC ? WORK_BYTES : kind == KIND_DESCRIBED ? WORK_DESCRIBED : WORK_WORDS;
}

INLINE bool is_guarded(const Marking *marking, Address address) {
    return unlikely(marking->guarding) && peek(span_at(span_of(address))->guarded);
}

/* The pointers in at most ROOT_PIECE_BYTES of memory, on their way to the stack. All their states
 * are being fetched before the first is needed. */
typedef struct {
    Marking *marking;
    Work *top;
    uint64_t pointer; /* the packed word of such work */
    Address last;
} Batch;

INLINE Batch batch_begin(Marking *marking) {
    while (unlikely(marking->top >= marking->marker->stack + MARK_STACK))
        marking_share(marking);
    return (Batch){marking, marking->top, work_make(WORK_POINTER, 0, 0, marking->source).packed, 0};
}

/* See scan_match_is_noise. */
bool marking_is_noise(Address address, const uint8_t *top_byte);

INLINE void batch_add(void *context, const uint8_t *top_byte) {
    Batch *batch = context;
    Address address = plain_address_ending_at(top_byte);
    if (unlikely(address / TIB != HEAP_TOP_BYTE)) {
        address = address_ending_at(top_byte);
        if (marking_is_noise(address, top_byte))
            return;
    }
    __builtin_prefetch((const void *)state_of(address));
    *batch->top = (Work){address, batch->pointer};
    /* Arrays are often filled with one value. */
    batch->top += address != batch->last;
    batch->last = address;
}

INLINE void batch_scan(Batch *batch, Range memory, WorkType type) {
    /* A cycle that moves objects needs every pointer, also to what is marked. */
    if (unlikely(batch->marking->surveying))
        defragment_survey(memory.start, range_bytes(memory));
    scan_for_pointers((const uint8_t *)memory.start, range_bytes(memory),
                      type == WORK_WORDS ? ALIGNED_ONLY : ANY_OFFSET, batch_add, batch);
}

/* Sifting drops the pointers to marked objects, which pays where there are many. */
INLINE void batch_end(Batch *batch, bool sifts) {
    Work *kept = sifts ? batch->marking->top : batch->top;
    uint8_t colour = batch->marking->colour;
    for (const Work *work = kept; work < batch->top; work++)
        if (likely(heap_holds(work->start)) && unlikely(peek(*state_of(work->start)) != colour))
            kept++->start = work->start;
    batch->marking->top = kept;
}

/* Does one batch, sifted. */
void marking_sift(Marking *marking, Range memory, WorkType type);

/* Does the front of some pages or roots, or of a described object, and leaves the rest on the
 * stack. Returns about how many bytes that took. */
size_t rescan_front(Marking *marking, Work work);
/* Does all of some roots. */
void rescan_roots(Marking *marking, WorkType type, Range roots);

#endif
