/* The marker's inner loop: from pointers to small objects, and from those to more pointers.
 *
 * A pointer is pushed without a look at what it leads to. When its turn comes, the object is marked
 * and scanned in one go, so a single prefetch covers both. Whatever is unusual goes to mark.c. */
#include "libisogc/collect/marking.h"

enum {
    /* A far pointer waits this many turns for its object and its state to be fetched. */
    PREFETCH_DEPTH = 16,
    /* Within this distance of the last object, the processor is fetching already. */
    NEAR_BYTES = 2048,
    /* Up to this size, going word by word beats a vector compare. */
    TINY_BYTES = 128,
    /* Following a pointer takes about as long as scanning this much. */
    POINTER_COST_BYTES = 32,
    MOST_KIN = 256,
};

_Static_assert((size_t)MOST_KIN *TINY_BYTES / sizeof(Address) <= ROOT_PIECE_BYTES,
               "the stack has room");

/* Pushes an object's pointers, the first on top, if all are aligned and untagged. Returns the new
 * top, or NULL if they are not. */
INLINE Work *push_plain_words(Work *top, uint64_t pointer, Address object, size_t bytes,
                              bool any_offset) {
    Address at = object + bytes;
    do {
        at -= GRANULE_BYTES;
        if (any_offset && unlikely(bytes_equal_16((const void *)at, HEAP_TOP_BYTE) & ~ALIGNED_ONLY))
            return NULL;
#pragma GCC unroll 2
        for (int i = 1; i >= 0; i--) {
            Address word = peek(((_Atomic Address *)at)[i]);
            if (!may_be_pointer(word))
                continue;
            if (unlikely(word / TIB != HEAP_TOP_BYTE))
                return NULL;
            *top++ = (Work){word, pointer};
        }
    } while (at > object);
    return top;
}

/* What the loop below keeps in registers. */
typedef struct {
    Work *top;
    uint64_t pointer; /* the packed word of such work */
    uint64_t white;   /* by state: white whatever the kind, and with no flag */
    size_t plain_up_to;
    size_t objects, bytes;
    uint8_t colour;
} Tracer;

/* Small objects of one block that had the same state, and so are all treated alike. */
typedef struct {
    BlockTraits traits;
    size_t bytes;
    uint8_t state;
} Kin;

/* Scans an object that has just been marked, and then those of its kin that it leads to: what was
 * built together mostly lies together. Returns how many it scanned. */
INLINE size_t follow_kin(Marking *marking, Address object, Kin kin, uint64_t pointer,
                         bool any_offset) {
    Work *top = marking->top, *floor = top;
    const Block *block = block_at(block_index(object));
    uint8_t colour = marking->colour, state;
    for (size_t count = 0;;) {
        /* Until the object was marked, the span could have been freed and made again. */
        Work *pushed = likely(block_traits(block).all == kin.traits.all)
                           ? push_plain_words(top, pointer, object, kin.bytes, any_offset)
                           : NULL;
        if (unlikely(!pushed)) {
            marking->top = top;
            marking_push_marked(marking, object, kin.state);
            return count;
        }
        top = pushed;
        count++;
        Address last = object;
        do {
            if (top == floor || (top[-1].start ^ last) >= BLOCK_BYTES || count == MOST_KIN) {
                marking->top = top;
                return count;
            }
            object = round_down((--top)->start, GRANULE_BYTES);
            state = peek(*state_of(object));
        } while (state == colour);
        __builtin_prefetch((const void *)(object + 32 * (object - last)));
        prefetch_to_write((const void *)state_of(object + 64 * (object - last)));
        if (unlikely(state != kin.state ||
                     !atomic_compare_exchange_strong(state_of(object), &state, colour))) {
            marking->top = top + 1;
            return count;
        }
    }
}

/* Marks and scans what the address leads to. Returns how many bytes it scanned by the short cut. */
INLINE size_t follow(Marking *marking, Tracer *tracer, Address address, bool accounts) {
    if (unlikely(!heap_holds(address)))
        return 0;
    Address object = round_down(address, GRANULE_BYTES);
    uint8_t state = peek(*state_of(object));
    if (state == tracer->colour)
        return 0;
    marking->top = tracer->top;
    if (unlikely(state > COLOUR_BITS || !(tracer->white >> state & 1) ||
                 !atomic_compare_exchange_strong(state_of(object), &state, tracer->colour))) {
        marking_mark(marking, address);
        tracer->top = marking->top;
        return 0;
    }
    BlockTraits traits = block_traits(block_at(block_index(object)));
    size_t bytes = size_classes[traits.size_class].bytes, count = 0;
    Kin kin = {traits, bytes, state};
    if (object & ZONE_BYTES && bytes - 1 < ONE_BLOCK_SLOTS_UP_TO) {
        count = 1;
        marking->sums.unscanned_bytes += bytes;
    } else if (unlikely(bytes - 1 >= tracer->plain_up_to || traits.marked != tracer->colour ||
                        traits.kind == KIND_DESCRIBED ||
                        tracer->top >= marking->marker->stack + MARK_STACK)) {
        marking_push_marked(marking, object, state);
    } else if (traits.kind == KIND_MALLOC) {
        count = follow_kin(marking, object, kin, tracer->pointer, true);
    } else {
        count = follow_kin(marking, object, kin, tracer->pointer, false);
    }
    tracer->top = marking->top;
    tracer->objects += count;
    tracer->bytes += count * bytes;
    if (accounts && count)
        marking_account(marking, block_index(object), count, count * bytes, state);
    return object & ZONE_BYTES ? 0 : count * bytes;
}

INLINE void prefetch_object(Address address) {
    prefetch_to_write((const void *)state_of(address));
    if (address & ZONE_BYTES || unlikely(!heap_holds(address)))
        return;
    Address last = size_classes[peek(block_at(block_index(address))->size_class)].bytes - 1;
    __builtin_prefetch((const void *)address);
    __builtin_prefetch((const void *)(address + least(last, 64)));
    if (last > 64) {
        __builtin_prefetch((const void *)(address + least(last, 128)));
        __builtin_prefetch((const void *)(address + least(last, 192)));
    }
}

/* Works through the stack for about CLOCK_BYTES. A pointer to near the last object is followed at
 * once, so that what was allocated in order is read in order. Any other waits its turn. */
INLINE void trace(Marking *marking, bool accounts) {
    Tracer tracer = {.top = marking->top,
                     .pointer = work_make(WORK_POINTER, 0, 0, marking->source).packed,
                     .white = peek(palette.white[KIND_COLLECTED]),
                     .plain_up_to = marking->guarding || marking->surveying ? 0 : TINY_BYTES,
                     .colour = marking->colour};
    const Work *bottom = marking->marker->stack;
    Address waiting[PREFETCH_DEPTH] = {0}, last = 0;
    size_t in = 0, out = 0;
    for (int64_t left = CLOCK_BYTES;;) {
        Address address;
        bool goes_on = tracer.top > bottom && left > 0;
        if (likely(goes_on && tracer.top[-1].packed == tracer.pointer)) {
            address = (--tracer.top)->start;
            left -= POINTER_COST_BYTES;
            if (address - last + NEAR_BYTES >= 2 * NEAR_BYTES) {
                prefetch_object(address);
                Address next = waiting[in % PREFETCH_DEPTH];
                waiting[in++ % PREFETCH_DEPTH] = address;
                if (in - out <= PREFETCH_DEPTH)
                    continue;
                out++;
                address = next;
            } else {
                /* The processor's own prefetching stops at the end of each page. */
                __builtin_prefetch((const void *)(address + 32 * (address - last)));
            }
        } else if (goes_on && (in == out || work_source(tracer.top[-1]) == marking->source)) {
            marking->top = tracer.top - 1;
            left -= (int64_t)marking_do(marking, *marking->top);
            tracer.top = marking->top;
            tracer.pointer = work_make(WORK_POINTER, 0, 0, marking->source).packed;
            continue;
        } else if (in != out) {
            address = waiting[out++ % PREFETCH_DEPTH];
        } else {
            break;
        }
        left -= (int64_t)follow(marking, &tracer, last = address, accounts) / 2;
    }
    marking->top = tracer.top;
    marking->sums.objects += tracer.objects;
    marking->sums.bytes += tracer.bytes;
}

FOR_EACH_PROCESSOR static void trace_for_processor(Marking *marking) {
    if (marking->publishing || marking->rescuing)
        trace(marking, true);
    else
        trace(marking, false);
}

void marking_trace(Marking *marking) {
    trace_for_processor(marking);
}
