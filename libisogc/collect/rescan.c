/* Scanning what is not a newly marked object: the black objects in dirty pages, and roots. */
#include "libisogc/collect/client.h"
#include "libisogc/collect/marking.h"
#include "libisogc/heap/groups.h"
#include "libisogc/os/mappings.h"

static void scan_copy(Marking *marking, const uint8_t *start, const uint8_t *end) {
    marking_sift(marking, (Range){(Address)start, (Address)end}, WORK_BYTES);
}

/* Reading a page that is not there would make it part of the roots. */
static void copy_neighbour(uint8_t *to, Address from) {
    bool resident = false;
    Address page = round_down(from, PAGE_BYTES);
    pages_resident((Range){page, page + PAGE_BYTES}, range_note_found, &resident);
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

void rescan_roots(Marking *marking, WorkType type, Range roots) {
    if (type == WORK_RESIDENT)
        pages_resident(roots, scan_foreign, marking);
    else
        scan_foreign(roots, marking);
}

/* The parts of one span's black objects that lie in some pages. Neighbours come as one part if
 * `joins`. The visitor is meant to be a constant, so that it is inlined. */
INLINE void visit_black(BlockIndex first, Range pages, bool joins, RangeVisitor *visit,
                        void *context) {
    size_t bytes = slot_bytes(first);
    ColourSet black = peek(palette.black);
    /* A granule more at each edge, for a pointer that straddles it. */
    Range reach = {pages.start - GRANULE_BYTES,
                   least(pages.end + GRANULE_BYTES, zone_mapped(ZONE_SCANNED).end)};
    Address from = slot_of(pages.start);
    Address to = bytes > LARGEST_SLOT ? from + 1 : pages.end;
    size_t step = bytes / GRANULE_BYTES;
    Range run = {0, 0};
    for (Address at = round_down(from, GROUP_HEAP_BYTES); at < to; at += GROUP_HEAP_BYTES) {
        uint64_t found = group_select(state_of(at), black);
        found &= at < from ? UINT64_MAX << (from - at) / GRANULE_BYTES : UINT64_MAX;
        uint64_t joined = joins && step < GROUP ? found & found << step : 0;
        uint64_t lasts = found & ~(joined >> step % GROUP);
        for (uint64_t firsts = found & ~joined; firsts; firsts &= firsts - 1, lasts &= lasts - 1) {
            Range part = {at + (size_t)__builtin_ctzll(firsts) * GRANULE_BYTES,
                          at + (size_t)__builtin_ctzll(lasts) * GRANULE_BYTES + bytes};
            /* Parts never overlap, even if the span has changed, since a batch has only so much
             * room. */
            part = range_overlap(part, reach);
            if (range_empty(part))
                continue;
            reach.start = part.end;
            if (joins && part.start == run.end) {
                run.end = part.end;
                continue;
            }
            if (!range_empty(run))
                visit(run, context);
            run = part;
        }
    }
    if (!range_empty(run))
        visit(run, context);
}

static void queue_guarded(Range part, void *marking) {
    queue_add_range(WORK_ROOTS, part, ((Marking *)marking)->source);
}

static void push_described(Range part, void *context) {
    Marking *marking = context;
    marking_push(marking,
                 work_make(WORK_DESCRIBED, part.start, range_bytes(part), marking->source));
}

typedef struct {
    Batch batch;
    WorkType type;
    size_t bytes;
} Rescan;

INLINE void rescan_part(Range part, void *context) {
    Rescan *rescan = context;
    batch_scan(&rescan->batch, part, rescan->type);
    rescan->bytes += range_bytes(part);
}

INLINE void prefetch_part(Range part, void *unused) {
    (void)unused;
    __builtin_prefetch((const void *)part.start);
    __builtin_prefetch((const void *)(part.end - 1));
}

INLINE void rescan_span(Marking *marking, BlockIndex first, Range pages) {
    WorkType type = work_for_kind(peek(block_at(first)->kind));
    if (unlikely(is_guarded(marking, pages.start) || type == WORK_DESCRIBED)) {
        visit_black(first, pages, false,
                    is_guarded(marking, pages.start) ? queue_guarded : push_described, marking);
        return;
    }
    /* A few survivors among new objects would each be a miss. */
    if (peek(span_at(first)->room) == ROOM_MOST)
        visit_black(first, pages, true, prefetch_part, NULL);
    Rescan rescan = {batch_begin(marking), type, 0};
    visit_black(first, pages, true, rescan_part, &rescan);
    batch_end(&rescan.batch, true);
    marking->sums.rescanned_bytes += rescan.bytes;
}

/* Rescans the front of the pages, and returns where it stopped. Pages with few black objects cost
 * little, so it goes on for longer in those. */
FOR_EACH_PROCESSOR static Address rescan_pages(Marking *marking, Range pages) {
    uint64_t enough = marking->sums.rescanned_bytes + CLOCK_BYTES;
    Address end = least(pages.end, pages.start + 4 * BLOCK_BYTES);
    for (Address at = pages.start, next; at < end; at = next) {
        BlockIndex first = span_of(at);
        next = least(end, round_down(at, 2 * PAGE_BYTES) + 2 * PAGE_BYTES);
        if (next < pages.end)
            __builtin_prefetch((const void *)state_of(next));
        if (peek(block_at(first)->marked) == marking->colour)
            rescan_span(marking, first, (Range){at, next});
        if (marking->sums.rescanned_bytes >= enough)
            end = next;
    }
    return end;
}

/* Does the front, and leaves the rest on the stack. The pieces overlap, as any object's do. */
static size_t scan_described(Marking *marking, Work work) {
    size_t bytes = least(work_bytes(work), OBJECT_PIECE_BYTES);
    if (bytes < work_bytes(work))
        marking_push(marking, work_after(work, bytes - GRANULE_BYTES));
    uint8_t *copy = marking->marker->copy;
    peek(client.host)->copy_described((Address *)copy, (Range){work.start, work.start + bytes});
    scan_copy(marking, copy, copy + bytes);
    return bytes;
}

size_t rescan_front(Marking *marking, Work work) {
    WorkType type = work_type(work);
    if (type == WORK_DESCRIBED)
        return scan_described(marking, work);
    /* Halves, so that another marker can be given one. */
    while (work_bytes(work) > 8 * BLOCK_BYTES) {
        size_t front = round_up(work.start + work_bytes(work) / 2, BLOCK_BYTES) - work.start;
        marking_push(marking, work_after(work, front));
        work.packed -= work_bytes(work) - front;
    }
    Range piece = {work.start, work.start + work_bytes(work)};
    uint64_t start = now_ns(), scanned = marking->sums.rescanned_bytes;
    if (type == WORK_PAGES) {
        piece.end = rescan_pages(marking, piece);
    } else {
        if (type == WORK_ROOTS)
            piece.end = least(piece.end, round_down(piece.start, PAGE_BYTES) + ROOT_PIECE_BYTES);
        rescan_roots(marking, type, piece);
    }
    if (range_bytes(piece) < work_bytes(work))
        marking_push(marking, work_after(work, range_bytes(piece)));
    marking->sums.page_ns += now_ns() - start;
    marking->sums.pages += round_up(range_bytes(piece), PAGE_BYTES) / PAGE_BYTES;
    return marking->sums.rescanned_bytes - scanned + range_bytes(piece) / 16 + 256;
}
