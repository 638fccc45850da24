/* Marking: from work to pointers, from pointers to objects, and from objects to more work. */
#include "libisogc/collect/mark.h"

#include "libisogc/collect/client.h"
#include "libisogc/collect/defragment.h"
#include "libisogc/collect/publications.h"
#include "libisogc/collect/scan.h"
#include "libisogc/heap/groups.h"
#include "libisogc/heap/spans.h"
#include "libisogc/os/mappings.h"
#include "libisogc/telemetry/sites.h"

enum {
    /* A far pointer waits this many turns for its state to be fetched, and a far object likewise.
     */
    PREFETCH_DEPTH = 16,
    /* Within this distance of the last object, the processor is fetching already. */
    NEAR_BYTES = 1024,
    /* An object is scanned in pieces, so that no step is long and markers can share it. */
    OBJECT_PIECE_BYTES = 2048,
    /* The clock is read after about this much scanning. */
    CLOCK_BYTES = 8192,
    TAKE_AT_ONCE = 64,
};

static struct {
    _Atomic uint64_t objects, bytes, rescued_objects, rescued_bytes, rescanned_bytes, pages,
        page_ns;
} totals;

/* These change only while no marker is at work. */
static _Atomic bool reports_publication, counts_rescues, some_span_is_guarded;

/* The state of one stretch of marking. */
typedef struct {
    Marker *marker;
    Work *top;
    uint8_t colour;
    bool publishing, surveying;
    ColourSet rescuing;
    uint16_t source;
    MarkTotals sums;
    PublicationSum published;
    /* Pointers that wait for their states. They stay where they are until settle_pointers. */
    size_t waiting_in, waiting_out;
    const uint8_t *waiting[PREFETCH_DEPTH];
} Marking;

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

/* The older half goes: in a tree, that is the larger part of the work. Returns the new top. */
static Work *share_work(Marker *marker, const Work *top) {
    size_t depth = (size_t)(top - marker->stack), given = (depth + 1) / 2;
    queue_add(marker->stack, given);
    memmove(marker->stack, marker->stack + given, (depth - given) * sizeof(Work));
    return marker->stack + depth - given;
}

INLINE void push(Marking *marking, Work work) {
    if (unlikely(marking->top == marking->marker->stack + MARK_STACK))
        marking->top = share_work(marking->marker, marking->top);
    *marking->top++ = work;
}

INLINE WorkType work_for_kind(Kind kind) {
    return kind == KIND_MALLOC ? WORK_BYTES : kind == KIND_DESCRIBED ? WORK_DESCRIBED : WORK_WORDS;
}

INLINE void count_publication(Marking *marking, BlockIndex first, size_t bytes) {
    uint16_t owner = peek(span_at(first)->owner), source = marking->source;
    uint16_t reason = !source           ? PUBLISH_SHARED
                      : source == owner ? PUBLISH_SURVIVAL
                                        : PUBLISH_THREAD;
    PublicationSum *sum = &marking->published;
    if (unlikely(sum->owner != owner || sum->reason != reason)) {
        publications_add(*sum);
        *sum = (PublicationSum){.owner = owner, .reason = reason};
    }
    sum->objects++;
    sum->bytes += bytes;
}

static NOINLINE void account(Marking *marking, Address object, size_t bytes, uint8_t state) {
    if (colour_in(state, marking->rescuing)) {
        marking->sums.rescued_objects++;
        marking->sums.rescued_bytes += bytes;
    }
    if (marking->publishing) {
        count_publication(marking, span_of(object), bytes);
        if (unlikely(state & FLAG_SAMPLED))
            sites_published(object);
    }
}

/* The object has just been marked. Its span is looked up only now: until then it could have been
 * freed and made again with another size class. If that has happened since, the size may be
 * another object's, which the margin after the zone allows for. */
INLINE void queue_marked(Marking *marking, Address object, uint8_t state) {
    BlockIndex first = block_index(object);
    const Block *block = block_at(first);
    size_t bytes = size_classes[peek(block->size_class)].bytes;
    WorkType type = work_for_kind(peek(block->kind));
    if (unlikely(bytes - 1 >= ONE_BLOCK_SLOTS_UP_TO)) {
        block = block_at(first = span_of(object));
        bytes = least(slot_bytes(first), zone_mapped(zone_of(object)).end - object);
    }
    marking->sums.objects++;
    marking->sums.bytes += bytes;
    if (unlikely(marking->publishing || marking->rescuing))
        account(marking, object, bytes, state);
    if (zone_of(object) != ZONE_SCANNED)
        return;
    if (unlikely(peek(block->marked) != marking->colour))
        span_note_marked(first, marking->colour);
    push(marking, work_make(type, object, bytes, marking->source));
}

/* For a pointer that is not to an object's first granule. Returns 0 to pass over it. */
static NOINLINE Address resolve(Address address, const uint8_t *top_byte) {
    Address object = slot_of(address);
    BlockIndex first = block_index(object);
    bool noise = peek(block_at(first)->size_class) == CLASS_LARGE &&
                 peek(*state_of(object)) != peek(palette.marked) &&
                 scan_match_is_noise(top_byte, (Range){object, object + large_bytes(first)});
    return noise ? 0 : object;
}

INLINE void mark_address(Marking *marking, Address address, const uint8_t *top_byte) {
    Address object = round_down(address, GRANULE_BYTES);
    uint8_t state = peek(*state_of(object));
    if (state == marking->colour)
        return;
    if (state == STATE_FREE) {
        if (!(object = resolve(address, top_byte)))
            return;
        state = peek(*state_of(object));
    }
    ColourSet white = peek(palette.white[peek(block_at(block_index(object))->kind)]);
    do {
        if (!colour_in(state, white))
            return;
    } while (unlikely(!atomic_compare_exchange_weak(state_of(object), &state,
                                                    recoloured(state, marking->colour))));
    queue_marked(marking, object, state);
}

/* The program may have changed it since it was found, and then its page is dirty. */
INLINE void mark_oldest_waiting(Marking *marking) {
    const uint8_t *top_byte = marking->waiting[marking->waiting_out++ % PREFETCH_DEPTH];
    Address address = address_ending_at(top_byte);
    if (likely(heap_holds(address)))
        mark_address(marking, address, top_byte);
}

static NOINLINE void settle_pointers(Marking *marking) {
    while (marking->waiting_out != marking->waiting_in)
        mark_oldest_waiting(marking);
}

INLINE void mark_pointer(void *context, const uint8_t *top_byte) {
    Marking *marking = context;
    Address address = address_ending_at(top_byte);
    if (unlikely(!heap_holds(address)))
        return;
    if (address - (Address)top_byte + NEAR_BYTES * GRANULE_BYTES < 2 * NEAR_BYTES * GRANULE_BYTES) {
        mark_address(marking, address, top_byte);
        return;
    }
    __builtin_prefetch((const void *)state_of(address));
    if (marking->waiting_in - marking->waiting_out == PREFETCH_DEPTH)
        mark_oldest_waiting(marking);
    marking->waiting[marking->waiting_in++ % PREFETCH_DEPTH] = top_byte;
}

/* A cycle that moves objects needs every pointer, also to what is marked. So all that is scanned or
 * passed over comes here first, off the common path. */
INLINE void survey(const Marking *marking, Address start, size_t bytes) {
    if (unlikely(marking->surveying))
        defragment_survey(start, bytes);
}

INLINE void scan(Marking *marking, Address start, size_t bytes, WorkType type) {
    scan_for_pointers((const uint8_t *)start, bytes, type == WORK_WORDS ? ALIGNED_ONLY : ANY_OFFSET,
                      mark_pointer, marking);
}

/* Whether each of these eight words points to the start of a marked object. With no branch between
 * the loads, their misses overlap. */
INLINE bool all_marked(const Address *words, uint8_t colour) {
    Address copies[8], outside = 0, limit = peek(heap_extent.bytes);
    memcpy(copies, words, sizeof copies);
    /* The program may be changing the words, so the compiler must not read them a second time. */
    __asm__("" : "+m"(copies));
#pragma GCC unroll 8
    for (int i = 0; i < 8; i++)
        outside |= heap_offset(copies[i]) >= limit;
    if (outside)
        return false;
    unsigned different = 0;
#pragma GCC unroll 8
    for (int i = 0; i < 8; i++)
        different |= peek(*state_of(copies[i])) ^ colour;
    return !different;
}

/* A table of pointers is dirtied a word at a time, so nearly all that it leads to is marked. */
INLINE void rescan(Marking *marking, Range part, WorkType type) {
    survey(marking, part.start, range_bytes(part));
    Address from = part.start;
    for (Address at = from; range_bytes(part) >= KIB && at + 64 <= part.end; at += 64) {
        if (bytes_equal_64((const void *)at, HEAP_TOP_BYTE) != ALIGNED_ONLY ||
            !all_marked((const Address *)at, marking->colour))
            continue;
        if (from < at)
            scan(marking, from, at - from, type);
        /* An unaligned pointer may start in these bytes and end in the next. */
        from = at + 64 -
               (type == WORK_BYTES && at + 64 < part.end &&
                        bytes_equal_16((const void *)(at + 64), HEAP_TOP_BYTE) % 32
                    ? GRANULE_BYTES
                    : 0);
    }
    scan(marking, from, part.end - from, type);
    marking->sums.rescanned_bytes += range_bytes(part);
}

static void scan_copy(Marking *marking, const uint8_t *start, const uint8_t *end) {
    survey(marking, (Address)start, (size_t)(end - start));
    scan(marking, (Address)start, (size_t)(end - start), WORK_BYTES);
    settle_pointers(marking);
}

static void note_resident(Range pages, void *resident) {
    (void)pages;
    *(bool *)resident = true;
}

/* Reading a page that is not there would make it part of the roots. */
static void copy_neighbour(uint8_t *to, Address from) {
    bool resident = false;
    Address page = round_down(from, PAGE_BYTES);
    pages_resident((Range){page, page + PAGE_BYTES}, note_resident, &resident);
    if (resident)
        memory_peek(to, (Range){from, from + GRANULE_BYTES});
}

/* A pointer may straddle either edge of the piece, with its other part in a clean page. */
static void scan_foreign_piece(Marking *marking, Range piece) {
    piece = (Range){round_down(piece.start, GRANULE_BYTES), round_up(piece.end, GRANULE_BYTES)};
    uint8_t *start = marking->marker->copy + PAGE_BYTES + piece.start % PAGE_BYTES;
    uint8_t *end = start + range_bytes(piece);
    int error = memory_copy(start, piece);
    if (error) {
        queue_fail(error);
        return;
    }
    memset(start - GRANULE_BYTES, 0, GRANULE_BYTES);
    memset(end, 0, GRANULE_BYTES);
    if (memchr(start, HEAP_TOP_BYTE, ADDRESS_BYTES - 1))
        copy_neighbour(start - GRANULE_BYTES, piece.start - GRANULE_BYTES);
    /* A tail of zeros, or an aligned pointer, is far commoner than the front of a pointer. */
    if (end[-1] || (end[-2] && end[-3] != HEAP_TOP_BYTE))
        copy_neighbour(end, piece.end);
    scan_copy(marking, start - GRANULE_BYTES, end + GRANULE_BYTES);
    marking->sums.rescanned_bytes += range_bytes(piece);
}

static void scan_foreign(Range range, void *marking) {
    for (Address end; !range_empty(range); range.start = end) {
        end = least(range.end, round_down(range.start, PAGE_BYTES) + ROOT_PIECE_BYTES);
        scan_foreign_piece(marking, (Range){range.start, end});
    }
}

static bool is_guarded(Address address) {
    return unlikely(peek(some_span_is_guarded)) && peek(span_at(span_of(address))->guarded);
}

/* Rescans the black objects of one span that overlap the pages. */
INLINE void rescan_span(Marking *marking, BlockIndex first, Range pages) {
    size_t bytes = slot_bytes(first);
    WorkType type = work_for_kind(peek(block_at(first)->kind));
    ColourSet black = peek(palette.black);
    bool guarded = is_guarded(pages.start);
    /* A granule more at each edge, for a pointer that straddles it. */
    Range reach = {pages.start - GRANULE_BYTES,
                   least(pages.end + GRANULE_BYTES, zone_mapped(ZONE_SCANNED).end)};
    Address from = slot_of(pages.start);
    Address to = bytes > LARGEST_SLOT ? from + 1 : pages.end;
    Range run = {0, 0}; /* of neighbours, which are scanned as one */
    for (Address at = round_down(from, GROUP_HEAP_BYTES); at < to; at += GROUP_HEAP_BYTES) {
        for (uint64_t found = group_select(state_of(at), black); found; found &= found - 1) {
            Address object = at + (size_t)__builtin_ctzll(found) * GRANULE_BYTES;
            Range part = range_overlap((Range){object, object + bytes}, reach);
            if (object < from || range_empty(part))
                continue;
            if (unlikely(guarded)) {
                queue_add_range(WORK_ROOTS, part, marking->source);
            } else if (unlikely(type == WORK_DESCRIBED)) {
                push(marking, work_make(type, part.start, range_bytes(part), marking->source));
            } else if (part.start == run.end) {
                run.end = part.end;
            } else {
                rescan(marking, run, type);
                run = part;
            }
        }
    }
    rescan(marking, run, type);
}

/* Rescans the front of the pages, and returns where it stopped. Pages with few black objects cost
 * little, so it goes on for longer in those. */
FOR_EACH_PROCESSOR static Address rescan_pages(Marking *marking, Range pages) {
    uint64_t enough = marking->sums.rescanned_bytes + CLOCK_BYTES;
    Address end = least(pages.end, pages.start + 4 * BLOCK_BYTES);
    for (Address at = pages.start, next; at < end; at = next) {
        BlockIndex first = span_of(at);
        next = least(end, round_down(at, 2 * PAGE_BYTES) + 2 * PAGE_BYTES);
        if (peek(block_at(first)->marked) == marking->colour)
            rescan_span(marking, first, (Range){at, next});
        if (marking->sums.rescanned_bytes >= enough)
            end = next;
    }
    settle_pointers(marking);
    return end;
}

/* Does the front, and leaves the rest on the stack. The pieces overlap, as any object's do. */
static size_t scan_described(Marking *marking, Work work) {
    size_t bytes = least(work_bytes(work), OBJECT_PIECE_BYTES);
    if (bytes < work_bytes(work))
        push(marking, work_after(work, bytes - GRANULE_BYTES));
    uint8_t *copy = marking->marker->copy;
    peek(client.host)->copy_described((Address *)copy, (Range){work.start, work.start + bytes});
    scan_copy(marking, copy, copy + bytes);
    return bytes;
}

/* Does the front of work that is not an object, and leaves the rest on the stack. Returns about how
 * many bytes that took. */
static size_t do_pages(Marking *marking, Work work) {
    WorkType type = work_type(work);
    if (type == WORK_DESCRIBED)
        return scan_described(marking, work);
    /* Halves, so that another marker can be given one. */
    while (work_bytes(work) > 8 * BLOCK_BYTES) {
        size_t front = round_up(work.start + work_bytes(work) / 2, BLOCK_BYTES) - work.start;
        push(marking, work_after(work, front));
        work.packed -= work_bytes(work) - front;
    }
    Range piece = {work.start, work.start + work_bytes(work)};
    uint64_t start = now_ns(), scanned = marking->sums.rescanned_bytes;
    if (type == WORK_PAGES) {
        piece.end = rescan_pages(marking, piece);
    } else if (type == WORK_RESIDENT) {
        pages_resident(piece, scan_foreign, marking);
    } else {
        piece.end = least(piece.end, round_down(piece.start, PAGE_BYTES) + ROOT_PIECE_BYTES);
        scan_foreign(piece, marking);
    }
    if (range_bytes(piece) < work_bytes(work))
        push(marking, work_after(work, range_bytes(piece)));
    marking->sums.page_ns += now_ns() - start;
    marking->sums.pages += round_up(range_bytes(piece), PAGE_BYTES) / PAGE_BYTES;
    return marking->sums.rescanned_bytes - scanned + range_bytes(piece) / 16 + 256;
}

/* Returns the front of a long object, and leaves the rest on the stack. The pieces overlap, for a
 * pointer that straddles them. */
INLINE Work split_object(Marking *marking, Work work) {
    while (work_bytes(work) > OBJECT_PIECE_BYTES) {
        size_t bytes = work_bytes(work);
        size_t front =
            bytes > 64 * OBJECT_PIECE_BYTES ? round_up(bytes / 2, 64) : OBJECT_PIECE_BYTES;
        push(marking, work_after(work, front - GRANULE_BYTES));
        work.packed -= bytes - front;
    }
    return work;
}

/* The uncommon work. Returns what is left to scan directly, which may be nothing. */
static NOINLINE Work prepare(Marking *marking, Work work, size_t *done) {
    if (work_source(work) != marking->source) {
        settle_pointers(marking);
        marking->source = work_source(work);
    }
    if (work_type(work) <= WORK_WORDS) {
        work = split_object(marking, work);
        if (!is_guarded(work.start) && !is_guarded(work.start + most(work_bytes(work), 1) - 1))
            return work;
        work = work_make(WORK_ROOTS, work.start, work_bytes(work), marking->source);
    }
    *done += do_pages(marking, work);
    return (Work){work.start, 0};
}

/* Works through the stack for about CLOCK_BYTES. An object near the last one is scanned at once, so
 * that what was allocated in order is read in order. Any other is prefetched, and waits its turn.
 */
FOR_EACH_PROCESSOR static void mark_some(Marking *marking) {
    Work waiting[PREFETCH_DEPTH], *bottom = marking->marker->stack;
    size_t in = 0, out = 0, done = 0;
    Address last = 0;
    /* Any bit of these in a packed word makes it uncommon work. */
    uint64_t uncommon = peek(some_span_is_guarded) || marking->surveying
                            ? UINT64_MAX
                            : ~(OBJECT_PIECE_BYTES - 1 + ((uint64_t)WORK_WORDS << WORK_TYPE_SHIFT));
    for (;;) {
        Work work;
        if (likely(marking->top > bottom && done < CLOCK_BYTES)) {
            work = *--marking->top;
            done += work_bytes(work) % OBJECT_PIECE_BYTES;
            if (work.start - last + NEAR_BYTES >= 2 * NEAR_BYTES && work_type(work) <= WORK_WORDS) {
                __builtin_prefetch((const void *)work.start);
                Work next = waiting[in % PREFETCH_DEPTH];
                waiting[in++ % PREFETCH_DEPTH] = work;
                if (in - out <= PREFETCH_DEPTH)
                    continue;
                out++;
                work = next;
            }
        } else if (in != out) {
            work = waiting[out++ % PREFETCH_DEPTH];
        } else if (marking->waiting_in != marking->waiting_out) {
            settle_pointers(marking);
            continue;
        } else {
            return;
        }
        if (unlikely((work.packed ^ (uint64_t)marking->source << WORK_SOURCE_SHIFT) & uncommon)) {
            work = prepare(marking, work, &done);
            survey(marking, work.start, work_bytes(work));
            done += work_bytes(work);
        }
        last = work.start;
        scan(marking, work.start, work_bytes(work), work_type(work));
    }
}

static Marking begin(Marker *marker, size_t depth) {
    return (Marking){.marker = marker,
                     .top = marker->stack + depth,
                     .colour = peek(palette.marked),
                     .publishing = peek(reports_publication),
                     .surveying = defragment_is_active(),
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
            marking.top = share_work(marker, marking.top);
        }
    }
    finish(&marking);
    queue_rest();
    return true;
}

void mark_words(Marker *marker, const Address *words, size_t count, uint16_t source) {
    Marking marking = begin(marker, 0);
    marking.source = source;
    /* In a window of zeros, where nothing is taken for noise. */
    size_t bytes = round_up(count * sizeof *words, 256);
    memset(marker->copy, 0, bytes);
    memcpy(marker->copy, words, count * sizeof *words);
    scan_copy(&marking, marker->copy, marker->copy + bytes);
    finish(&marking);
}

void mark_roots_now(Marker *marker, WorkType type, Range roots) {
    Marking marking = begin(marker, 0);
    if (type == WORK_RESIDENT)
        pages_resident(roots, scan_foreign, &marking);
    else
        scan_foreign(roots, &marking);
    finish(&marking);
}
