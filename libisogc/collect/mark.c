/* Marking any object, doing any work, and the calls that start a stretch of marking. The short cuts
 * for small objects are in trace.c. */
#include "libisogc/collect/marking.h"

#include "libisogc/heap/scan.h"
#include "libisogc/heap/spans.h"
#include "libisogc/telemetry/sites.h"

enum {
    /* From this size, an object has enough pointers for the misses on their states to overlap. */
    SIFTED_BYTES = 1024,
    TAKE_AT_ONCE = 64,
};

static struct {
    _Atomic uint64_t objects, bytes, unscanned_bytes, rescued_objects, rescued_bytes,
        rescanned_bytes, pages, page_ns;
} totals;

/* These change only while no marker is at work. */
static _Atomic bool reports_publication, counts_rescues, some_span_is_guarded;

MarkTotals mark_totals(void) {
    return (MarkTotals){peek(totals.objects),         peek(totals.bytes),
                        peek(totals.unscanned_bytes), peek(totals.rescued_objects),
                        peek(totals.rescued_bytes),   peek(totals.rescanned_bytes),
                        peek(totals.pages),           peek(totals.page_ns)};
}

void mark_count(MarkTotals sums) {
    tally(totals.objects, sums.objects);
    tally(totals.bytes, sums.bytes);
    tally(totals.unscanned_bytes, sums.unscanned_bytes);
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

static void change_source(Marking *marking, uint16_t source) {
    publications_add(marking->published);
    marking->published = (PublicationSum){0};
    marking->source = source;
}

/* The span is looked up only now: until then it could have been
 * freed and made again with another size class. If that has happened since, the size may be
 * another object's, which the margin after the zone allows for. */
void marking_push_marked(Marking *marking, Address object, uint8_t state) {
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
    marking_account(marking, first, 1, bytes, state);
    if (unlikely(state & FLAG_SAMPLED) && marking->publishing)
        sites_published(object);
    if (zone_of(object) != ZONE_SCANNED) {
        marking->sums.unscanned_bytes += bytes;
        return;
    }
    if (peek(block->marked) != marking->colour)
        span_note_marked(first, marking->colour);
    marking_push(marking, work_make(type, object, bytes, marking->source));
}

void marking_mark(Marking *marking, Address address) {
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
    marking_push_marked(marking, object, state);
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
        marking_mark(marking, work->start);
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

size_t marking_do(Marking *marking, Work work) {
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
        marking_trace(&marking);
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
