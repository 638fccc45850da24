/* The bins that requests allocate from, and the quick way to end one.
 *
 * Such a bin remembers the slots that it has handed out: they are [floor, top), just below those
 * that it still has. If these logs hold every request object and the request is ending, the bins
 * are *rewound*: each slot that was not published goes straight back. That takes no lock and looks
 * at no span, and the next request gets the same memory while it is in the processor's cache. */
#include "libisogc/collect/allocate.h"
#include "libisogc/collect/request_parts.h"
#include "libisogc/collect/settings.h"
#include "libisogc/heap/sweep.h"
#include "libisogc/telemetry/sites.h"

/* A request that takes more of one class than a log holds ends with a sweep. */
#define LOGGED_BYTES (512 * KIB)
/* Slots that wait in bins count towards the threshold, and are no use to other threads. */
#define MOST_REWOUND_BYTES (THRESHOLD_BYTES / 4 * 3)
#define BATCH_BYTES (16 * KIB)

enum { FIRST_BATCH = 4, MOST_LOGGED_SLOTS = 8000 };

static size_t log_slots(unsigned class) {
    return least(LOGGED_BYTES / size_classes[class].bytes, MOST_LOGGED_SLOTS);
}

static void restart(Bin *bin, void **log) {
    bin->floor = bin->top = bin->end = log;
}

/* One mapping for all, of which only the parts in use are ever backed. */
bool request_make_logs(Request *request) {
    size_t slots = 0;
    for (unsigned class = 1; class <= LAST_SLOT_CLASS; class ++)
        slots += log_slots(class);
    void **next = arena_alloc(REQUEST_BIN_SETS * slots * sizeof *next);
    for (unsigned set = 0; next && set < REQUEST_BIN_SETS; set++)
        for (unsigned class = 1; class <= LAST_SLOT_CLASS; next += log_slots(class ++))
            request->logs[set][class] = next;
    return next;
}

static Bin *bin_named(Thread *thread, BinName name) {
    return &thread->cache.bins[BINS_REQUEST + name.set][name.class];
}

bool request_refill(Thread *thread, Kind kind, unsigned class) {
    Request *request = thread->request;
    BinName name = {(uint8_t)(bin_set(kind, true) - BINS_REQUEST), (uint8_t) class};
    Bin *bin = bin_named(thread, name);
    void **log = request->logs[name.set][class];
    size_t bytes = size_classes[class].bytes;
    if (!bin->end)
        request->bins_in_use[request->bin_count++] = name;
    if (!bin->end || bin->end == log + log_slots(class)) {
        request->needs_sweep |= bin->end != NULL;
        restart(bin, log);
    }
    bin->batch =
        (uint16_t)clamp(most(2U * bin->batch, FIRST_BATCH), 1, most(BATCH_BYTES / bytes, 1));
    size_t wanted = least(bin->batch, (size_t)(log + log_slots(class) - bin->end)), count;
    Refill refill = {.listed_slots = wanted, .top = bin->end + wanted};
    while (!bin->span || !(count = span_take(bin->span, &bin->cursor, refill).listed)) {
        request->movable_spans += kind == KIND_MOVABLE && bin->span;
        bin->cursor = 0;
        if (!(bin->span = request_take_span(thread, kind, class)))
            return false;
    }
    memmove(bin->end, bin->end + wanted - count, count * sizeof *bin->end);
    bin->end += count;
    cache_report(&thread->cache, (int64_t)(count * bytes));
    request->private_bytes += count * bytes;
    return true;
}

void request_empty_bins(Thread *thread) {
    Request *request = thread->request;
    while (request->bin_count) {
        BinName name = request->bins_in_use[--request->bin_count];
        Bin *bin = bin_named(thread, name);
        cache_empty_bin(&thread->cache, bin, name.class);
        *bin = (Bin){.batch = bin->batch};
    }
}

/* For a slot that needs more than a new state. Returns whether it goes back into the bin. */
static NOINLINE bool retire(Address object, size_t bytes) {
    uint8_t state = peek(*state_of(object));
    if ((state & COLOUR_BITS) != COLOUR_REQUEST)
        return false;
    if (state & FLAG_SAMPLED)
        sites_lost(object, true);
    if (settings.stress && !peek(span_at(span_of(object))->guarded))
        memset((void *)object, POISON_BYTE, bytes);
    return true;
}

/* A slot that was published, freed and taken again is in the log twice, and goes back once. */
static void rewind_bin(Request *request, Bin *bin, size_t bytes) {
    void **kept = bin->top, **floor = bin->floor;
    int plain = settings.stress ? -1 : COLOUR_REQUEST;
    for (void **entry = bin->top; entry > floor;) {
        void *object = *--entry;
        _Atomic uint8_t *state = state_of((Address)object);
        if (likely(peek(*state) == plain) || retire((Address)object, bytes)) {
            poke(*state, STATE_CACHED);
            *--kept = object;
        }
    }
    request->unreported.reclaimed_objects += (size_t)(bin->top - kept);
    request->unreported.reclaimed_bytes += (size_t)(bin->top - kept) * bytes;
    request->private_bytes -= (size_t)(kept - floor) * bytes;
    bin->floor = bin->top = kept;
}

bool request_rewind(Thread *thread) {
    Request *request = thread->request;
    if (request->needs_sweep || request->private_bytes > MOST_REWOUND_BYTES)
        return false;
    for (size_t i = 0; i < request->bin_count; i++) {
        Bin *bin = bin_named(thread, request->bins_in_use[i]);
        if (bin->top != bin->floor)
            rewind_bin(request, bin, size_classes[request->bins_in_use[i].class].bytes);
    }
    request->movable_spans = 0;
    return true;
}
