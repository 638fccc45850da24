/* Marking: from pointers to objects, and from objects to more pointers.
 *
 * A pointer is pushed without a look at what it leads to. When its turn comes, the object is marked
 * and scanned in one go, so a single prefetch covers both. */
#include "libisogc/collect/marking.h"

#include "libisogc/heap/scan.h"
#include "libisogc/heap/spans.h"
#include "libisogc/telemetry/sites.h"

enum {
    /* A far pointer waits this many turns for its object and its state to be fetched. */
    PREFETCH_DEPTH = 16,
    /* Within this distance of the last object, the processor is fetching already. */
    NEAR_BYTES = 2048,
    /* Up to this size, going word by word beats a vector compare. */
    TINY_BYTES = 64,
    /* From this size, an object has enough pointers for the misses on their states to overlap. */
    SIFTED_BYTES = 1024,
    TAKE_AT_ONCE = 64,
};

static struct {
    _Atomic uint64_t objects, bytes, rescued_objects, rescued_bytes, rescanned_bytes, pages,
        page_ns;
} totals;

/* These change only while no marker is at work. */
static _Atomic bool reports_publication, counts_rescues, some_span_is_guarded;

MarkTotals mark_totals(void) {
    return (MarkTotals){peek(totals.objects),         peek(totals.bytes),
                        peek(totals.rescued_objects), peek(totals.rescued_bytes),
                        peek(totals.rescanned_bytes), peek(totals.pages),
                        peek(totals.page_ns)};
}

void mark_count(MarkTotals sums) {
    tally(totals.objects, sums.objects);
    tally(totals.bytes, sums.bytes);
    tally(totals.rescued_objects, sums.rescued_objects);
    tally(totals.rescued_bytes, sums.rescued_bytes);
    tally(totals.rescanned_bytes, sums.rescanned_bytes);
    tally(totals.pages, sums.pages);
    tally(totals.page_ns, sums.page_ns);
}

void mark_set_purpose(bool publishing, bool rescuing) {
    poke(reports_publication, publishing);
    poke(counts_rescues, rescuing);
}

void mark_expect_guarded_spans(void) {
    poke(some_span_is_guarded, true);
}

void marking_share(Marking *marking) {
    Work *stack = marking->marker->stack;
    size_t depth = (size_t)(marking->top - stack), given = (depth + 1) / 2;
    queue_add(stack, given);
    memmove(stack, stack + given, (depth - given) * sizeof(Work));
    marking->top -= given;
}

INLINE void count_publication(Marking *marking, BlockIndex first, size_t bytes) {
    uint16_t owner = peek(span_at(first)->owner);
    PublicationSum *sum = &marking->published;
    if (unlikely(sum->owner != owner || !sum->objects)) {
        publications_add(*sum);
        *sum = (PublicationSum){.owner = owner,
                                .reason = !marking->source           ? PUBLISH_SHARED
                                          : marking->source == owner ? PUBLISH_SURVIVAL
                                                                     : PUBLISH_THREAD};
    }
    sum->objects++;
    sum->bytes += bytes;
}

static void change_source(Marking *marking, uint16_t source) {
    publications_add(marking->published);
    marking->published = (PublicationSum){0};
    marking->source = source;
}

INLINE void account(Marking *marking, BlockIndex first, size_t bytes, uint8_t state) {
    if (colour_in(state, marking->rescuing)) {
        marking->sums.rescued_objects++;
        marking->sums.rescued_bytes += bytes;
    }
    if (marking->publishing)
        count_publication(marking, first, bytes);
}

/* The object has just been marked. Its span is looked up only now: until then it could have been
 * freed and made again with another size class. If that has happened since, the size may be
 * another object's, which the margin after the zone allows for. */
static NOINLINE void push_marked(Marking *marking, Address object, uint8_t state) {
    BlockIndex first = block_index(object);
    const Block *block = block_at(first);
    size_t bytes = size_classes[peek(block->size_class)].bytes;
    WorkType type = work_for_kind(peek(block->kind));
    if (bytes - 1 >= ONE_BLOCK_SLOTS_UP_TO) {
        block = block_at(first = span_of(object));
        bytes = least(slot_bytes(first), zone_mapped(zone_of(object)).end - object);
    }
    marking->sums.objects++;
    marking->sums.bytes += bytes;
    account(marking, first, bytes, state);
    if (unlikely(state & FLAG_SAMPLED) && marking->publishing)
        sites_published(object);
    if (zone_of(object) != ZONE_SCANNED)
        return;
    if (peek(block->marked) != marking->colour)
        span_note_marked(first, marking->colour);
    marking_push(marking, work_make(type, object, bytes, marking->source));
}

/* For any address in the heap. */
static NOINLINE void mark_address(Marking *marking, Address address) {
    Address object = round_down(address, GRANULE_BYTES);
    if (peek(*state_of(object)) == STATE_FREE)
        object = slot_of(address);
    uint8_t state = peek(*state_of(object));
    ColourSet white = peek(palette.white[peek(block_at(block_index(object))->kind)]);
    do {
        if (!colour_in(state, white))
            return;
    } while (!atomic_compare_exchange_weak(state_of(object), &state,
                                           recoloured(state, marking->colour)));
    push_marked(marking, object, state);
}

bool marking_is_noise(Address address, const uint8_t *top_byte) {
    if (!heap_holds(address) || peek(block_at(block_index(address))->size_class) != CLASS_LARGE)
        return false;
    BlockIndex first = span_of(address);
    Address object = block_address(first);
    return peek(*state_of(object)) != peek(palette.marked) &&
           scan_match_is_noise(top_byte, (Range){object, object + large_bytes(first)});
}

FOR_EACH_PROCESSOR static void scan(Marking *marking, Range memory, WorkType type, bool sifts) {
    Batch batch = batch_begin(marking);
    batch_scan(&batch, memory, type);
    batch_end(&batch, sifts);
}

void marking_sift(Marking *marking, Range memory, WorkType type) {
    if (!marking->at_once) {
        scan(marking, memory, type, true);
        return;
    }
    /* Each pointer gives way to at most one object, which lands where it or an earlier one was. */
    queue_add(marking->marker->stack, (size_t)(marking->top - marking->marker->stack));
    marking->top = marking->marker->stack;
    scan(marking, memory, type, true);
    const Work *end = marking->top;
    marking->top = marking->marker->stack;
    for (const Work *work = marking->top; work < end; work++)
        mark_address(marking, work->start);
}

/* Returns the front of a long object, and leaves the rest on the stack. The pieces overlap, for a
 * pointer that straddles them. */
static Work split_object(Marking *marking, Work work) {
    while (work_bytes(work) > OBJECT_PIECE_BYTES) {
        size_t bytes = work_bytes(work);
        size_t front =
            bytes > 64 * OBJECT_PIECE_BYTES ? round_up(bytes / 2, 64) : OBJECT_PIECE_BYTES;
        marking_push(marking, work_after(work, front - GRANULE_BYTES));
        work.packed -= bytes - front;
    }
    return work;
}

/* For any work but a pointer of the current source. Returns about how many bytes it took. */
static NOINLINE size_t do_work(Marking *marking, Work work) {
    if (work_source(work) != marking->source)
        change_source(marking, work_source(work));
    if (work_type(work) == WORK_POINTER) {
        marking_push(marking, work);
        return 0;
    }
    if (work_type(work) > WORK_WORDS)
        return rescan_front(marking, work);
    work = split_object(marking, work);
    Range piece = {work.start, work.start + work_bytes(work)};
    if (is_guarded(marking, piece.start) || is_guarded(marking, most(piece.end - 1, piece.start)))
        return rescan_front(marking,
                            work_make(WORK_ROOTS, piece.start, work_bytes(work), marking->source));
    scan(marking, piece, work_type(work), work_bytes(work) >= SIFTED_BYTES);
    return work_bytes(work);
}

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
            if (word / TIB == HEAP_TOP_BYTE)
                *top++ = (Work){word, pointer};
            else if (unlikely(may_be_pointer(word)))
                return NULL;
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

/* Marks and scans what the address leads to, taking short cuts for a small, plain object. */
INLINE void follow(Marking *marking, Tracer *tracer, Address address, bool accounts) {
    if (unlikely(!heap_holds(address)))
        return;
    Address object = round_down(address, GRANULE_BYTES);
    uint8_t state = peek(*state_of(object));
    if (state == tracer->colour)
        return;
    if (unlikely(state > COLOUR_BITS || !(tracer->white >> state & 1) ||
                 !atomic_compare_exchange_strong(state_of(object), &state, tracer->colour))) {
        marking->top = tracer->top;
        mark_address(marking, address);
        tracer->top = marking->top;
        return;
    }
    const Block *block = block_at(block_index(object));
    size_t bytes = size_classes[peek(block->size_class)].bytes;
    Kind kind = peek(block->kind);
    Work *top = tracer->top;
    if (object & ZONE_BYTES)
        top = bytes - 1 < ONE_BLOCK_SLOTS_UP_TO ? top : NULL;
    else if (unlikely(bytes - 1 >= tracer->plain_up_to || peek(block->marked) != tracer->colour ||
                      top > marking->marker->stack + MARK_STACK - TINY_BYTES / sizeof(Address)))
        top = NULL;
    else if (kind == KIND_MALLOC)
        top = push_plain_words(top, tracer->pointer, object, bytes, true);
    else
        top = kind == KIND_DESCRIBED ? NULL
                                     : push_plain_words(top, tracer->pointer, object, bytes, false);
    if (unlikely(!top)) {
        marking->top = tracer->top;
        push_marked(marking, object, state);
        tracer->top = marking->top;
        return;
    }
    tracer->top = top;
    tracer->objects++;
    tracer->bytes += bytes;
    if (accounts)
        account(marking, block_index(object), bytes, state);
}

INLINE void prefetch_object(Address address) {
    __builtin_prefetch((const void *)state_of(address), 1);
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
            left -= TINY_BYTES / 2;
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
            left -= (int64_t)do_work(marking, *marking->top);
            tracer.top = marking->top;
            tracer.pointer = work_make(WORK_POINTER, 0, 0, marking->source).packed;
            continue;
        } else if (in != out) {
            address = waiting[out++ % PREFETCH_DEPTH];
        } else {
            break;
        }
        follow(marking, &tracer, last = address, accounts);
    }
    marking->top = tracer.top;
    marking->sums.objects += tracer.objects;
    marking->sums.bytes += tracer.bytes;
}

FOR_EACH_PROCESSOR static void mark_some(Marking *marking) {
    if (marking->publishing || marking->rescuing)
        trace(marking, true);
    else
        trace(marking, false);
}

static Marking begin(Marker *marker, size_t depth) {
    return (Marking){.marker = marker,
                     .top = marker->stack + depth,
                     .colour = peek(palette.marked),
                     .publishing = peek(reports_publication),
                     .surveying = defragment_is_active(),
                     .guarding = peek(some_span_is_guarded),
                     .rescuing = peek(counts_rescues) ? peek(palette.candidates) : 0};
}

static void finish(Marking *marking) {
    Marker *marker = marking->marker;
    if (marking->top > marker->stack)
        queue_add(marker->stack, (size_t)(marking->top - marker->stack));
    publications_add(marking->published);
    mark_count(marking->sums);
}

bool mark_drain(Marker *marker, uint64_t deadline_ns) {
    size_t depth = queue_take(marker->stack, TAKE_AT_ONCE, false);
    if (!depth)
        return false;
    Marking marking = begin(marker, depth);
    for (;;) {
        mark_some(&marking);
        if (now_ns() >= deadline_ns)
            break;
        if (marking.top == marker->stack) {
            marking.top += queue_take(marker->stack, TAKE_AT_ONCE, true);
            if (marking.top == marker->stack)
                break;
        } else if (marking.top > marker->stack + 1 && !queue_has_work()) {
            marking_share(&marking);
        }
    }
    finish(&marking);
    queue_rest();
    return true;
}

void mark_words(Marker *marker, const Address *words, size_t count, uint16_t source) {
    Marking marking = begin(marker, 0);
    marking.source = source;
    marking.at_once = true;
    /* In a window of zeros, where nothing is taken for noise. */
    size_t bytes = round_up(count * sizeof *words, 256);
    memset(marker->copy, 0, bytes);
    memcpy(marker->copy, words, count * sizeof *words);
    marking_sift(&marking, (Range){(Address)marker->copy, (Address)marker->copy + bytes},
                 WORK_BYTES);
    finish(&marking);
}

void mark_roots_now(Marker *marker, WorkType type, Range roots) {
    Marking marking = begin(marker, 0);
    marking.at_once = true;
    rescan_roots(&marking, type, roots);
    finish(&marking);
}
