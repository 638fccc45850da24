/* What the files of request scopes share. Every function here is for the request's own thread,
 * inside the heap's gate. */
#ifndef ISOGC_COLLECT_REQUEST_PARTS_H
#define ISOGC_COLLECT_REQUEST_PARTS_H

#include "isogc.h"
#include "libisogc/collect/evacuation.h"
#include "libisogc/collect/request.h"

#define PRIVATE_COLOURS (colour_set(COLOUR_REQUEST) | colour_set(COLOUR_REQUEST_MARKED))

/* A local collection cannot be interrupted, so these keep it short: one runs after this much
 * allocation, and a request that keeps more than that alive goes on without them. */
#define THRESHOLD_BYTES (2 * MIB)
#define MOST_SURVIVING_BYTES (2 * MIB)
#define MOST_PRIVATE_BYTES (THRESHOLD_BYTES + MOST_SURVIVING_BYTES + 4 * LARGEST_SLOT)

enum { REQUEST_BIN_SETS = BIN_SETS - BINS_REQUEST };

typedef struct {
    uint8_t set, class; /* the set is counted from BINS_REQUEST */
} BinName;

/* All of it is the thread's own. The lists of spans are linked through Span.next. */
struct Request {
    unsigned depth;
    BlockIndex active; /* spans that may hold request objects */
    /* Its own spans with room, taken before those in the global lists. */
    BlockIndex spare[REQUEST_BIN_SETS][CLASSES];
    size_t spare_bytes;
    size_t private_bytes; /* in request objects and in bins */
    size_t threshold;
    size_t movable_spans; /* that it has filled since its last collection, or kept then */
    uint64_t allocated_at_begin;
    bool needs_sweep; /* some request object may be in no bin's log */
    void **logs[REQUEST_BIN_SETS][CLASSES];
    size_t bin_count;
    BinName bins_in_use[REQUEST_BIN_SETS * CLASSES];
    Evacuation evacuation;
    struct {
        Region table;
        size_t count;
    } stale; /* for ISOGC_VERIFY */
    struct cycle_event unreported;
    PublicationSum published[PUBLISH_WORDS];
    uint64_t reported_ns;
    int reporting_thread;
    Address stack[]; /* of objects to trace */
};

/* The barrier must not go on taking an object for private once it is published, moved or freed. */
INLINE void request_forget_last_object(void) {
    isogc_scope.last_bytes = 0;
}

/* request_trace.c */

/* Marks what the stack reaches, or else publishes it. Returns its size. */
size_t request_trace(Thread *thread, Range stack, bool publishing);
void request_publish_all(Thread *thread);

/* request_bins.c */

bool request_make_logs(Request *request);
/* At a request's end, once its survivors are published: frees the rest. Returns false, having done
 * nothing, if that takes a sweep. */
bool request_rewind(Thread *thread);
/* Their slots go back to their spans. */
void request_empty_bins(Thread *thread);

/* request_spans.c */

/* One that has free slots, or 0. */
BlockIndex request_take_span(Thread *thread, Kind kind, unsigned class);
/* Frees the objects that are neither marked nor published, and clears the marks. */
void request_sweep(Thread *thread);
/* Hands every span over. It follows a sweep that left no request object. */
void request_give_up_spans(Thread *thread);

/* request_move.c */

bool request_may_move(const Request *request);
/* Between marking and the sweep: moves marked objects out of sparse spans, if that pays. */
void request_move(Thread *thread, Range stack);

/* request_verify.c */

/* Notes the pointers that lead to free slots in the request's spans. They are left from earlier
 * objects, so mean nothing once the slots are in use again. */
void request_verify_note_stale(Thread *thread);
/* Dies if anything else outside the request points to a request object. */
void request_verify(Thread *thread);

#endif
