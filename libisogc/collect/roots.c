/* The roots: every page outside the heap that the program could have stored a pointer in. */
#include "libisogc/collect/roots.h"

#include <errno.h>

#include "libisogc/collect/client.h"
#include "libisogc/collect/lost.h"
#include "libisogc/collect/stacks.h"
#include "libisogc/collect/thread.h"
#include "libisogc/os/mappings.h"
#include "libisogc/os/tracking.h"

/* Tracking misses what is written to a shared mapping by other routes. One this small is therefore
 * left untracked, and scanned in every pause. A larger one is tracked, and scanned whole in every
 * cycle besides. */
#define SMALL_SHARED_BYTES (256 * KIB)
/* Up to this size, a shared mapping's pages are fetched from disk or swap to be scanned. */
#define FETCHED_SHARED_BYTES GIB

enum { PAGES_PER_STEP = 1024 };

static const Range OURS = {HEAP_BASE, OWN_END};

static bool some_shared_is_tracked;

static bool is_shared(const Mapping *mapping) {
    return mapping->kind == MAPPING_SHARED_MEMORY || mapping->kind == MAPPING_SHARED_FILE;
}

/* The kernel's rings hold pointers that we cannot see. */
static bool holds_roots(const Mapping *mapping) {
    if (mapping->kind == MAPPING_IO_URING || mapping->kind == MAPPING_KERNEL_AIO)
        lost_stand_down(mapping->kind == MAPPING_IO_URING ? NOTICE_IO_URING : NOTICE_KERNEL_AIO, 0);
    /* Reading all of it would fill its holes, which is worse than dropping the cycle. */
    if (is_shared(mapping) && (mapping->may_write || mapping->kind == MAPPING_SHARED_MEMORY) &&
        range_bytes(mapping->range) > FETCHED_SHARED_BYTES &&
        !range_holds(OURS, mapping->range.start) && !pages_residence_is_known()) {
        queue_fail(-EPERM);
        return false;
    }
    return (mapping->kind <= MAPPING_PRIVATE_FILE || is_shared(mapping)) &&
           !range_holds(OURS, mapping->range.start);
}

/* Reading a hole in shared memory would fill it, so that is done only if data may be in swap. */
static WorkType shared_work(const Mapping *mapping) {
    bool may_be_elsewhere = mapping->kind == MAPPING_SHARED_FILE || swap_in_use();
    return may_be_elsewhere && range_bytes(mapping->range) <= FETCHED_SHARED_BYTES ? WORK_ROOTS
                                                                                   : WORK_RESIDENT;
}

static bool find(Range *range, PageScan scan, RangeVisitor *visit, void *context) {
    int error = pages_find(range, scan, visit, context);
    if (error)
        queue_fail(error);
    return !error;
}

/* A file's own contents hold no pointers. Armed, they show up only if they are written. */
static void pass_over_file_pages(const Mapping *mapping, Range pages) {
    while (mapping->kind == MAPPING_PRIVATE_FILE && !range_empty(pages) &&
           find(&pages, (PageScan){FIND_DIRTY_FILE, true, 0}, NULL, NULL))
        continue;
}

typedef enum { NOW_TRACKED, HOLDS_NOTHING, UNTRACKABLE } Adoption;

static Adoption adopt(const Mapping *mapping) {
    if (!holds_roots(mapping))
        return HOLDS_NOTHING;
    if (is_shared(mapping) && range_bytes(mapping->range) <= SMALL_SHARED_BYTES)
        return UNTRACKABLE;
    int error = tracking_add(mapping->range);
    if (!error && is_shared(mapping)) {
        some_shared_is_tracked = true;
        queue_add_range(shared_work(mapping), mapping->range, 0);
    }
    /* The kernel refuses a file that was opened only for reading, which cannot have been written.
     */
    if (error == -EPERM && mapping->kind == MAPPING_SHARED_FILE)
        return HOLDS_NOTHING;
    return error ? UNTRACKABLE : NOW_TRACKED;
}

static bool next_mapping(Pass *pass, Mapping *mapping) {
    if (range_holds(OURS, pass->cursor))
        pass->cursor = OURS.end;
    int error = mapping_at(pass->cursor, mapping);
    if (error && error != -ENOENT)
        queue_fail(error);
    return !error;
}

typedef struct {
    Pass *pass;
    uint16_t source;
} Harvest;

static void queue_dirty(Range pages, void *context) {
    Harvest *harvest = context;
    if (harvest->pass->in_pause) {
        harvest->pass->pages += stacks_queue_live(pages);
    } else {
        queue_add_range(WORK_ROOTS, pages, harvest->source);
        harvest->pass->pages += range_bytes(pages) / PAGE_BYTES;
    }
}

static void queue_whole(const Mapping *mapping, Range pages, Pass *pass) {
    if (is_shared(mapping)) {
        queue_add_range(shared_work(mapping), pages, 0);
        pass->pages += range_bytes(pages) / PAGE_BYTES;
    } else {
        pages_with_own_data(pages, queue_dirty, &(Harvest){pass, 0});
    }
}

/* What cannot be made dirty is queued whole, since parts of it may still be tracked and armed: the
 * program may have just changed the mapping, or have cut it from a larger one. */
bool roots_watch_step(Pass *pass, bool global) {
    Mapping mapping;
    if (client_owns_roots() || (!global && !some_shared_is_tracked) ||
        !next_mapping(pass, &mapping))
        return false;
    if (mapping.main_stack) {
        lock_take(&registry.lock);
        registry_note_main_stack(mapping.range.start);
        lock_drop(&registry.lock);
    }
    Range rest = {most(pass->cursor, mapping.range.start), mapping.range.end};
    pass->cursor = rest.end;
    if (!global && !is_shared(&mapping))
        return true;
    Adoption adoption = adopt(&mapping);
    if (adoption == UNTRACKABLE)
        queue_whole(&mapping, rest, pass);
    if (adoption != NOW_TRACKED || is_shared(&mapping))
        return true;
    Range step = rest;
    if (range_bytes(rest) > PAGES_PER_STEP * PAGE_BYTES &&
        find(&rest, (PageScan){FIND_DATA, false, PAGES_PER_STEP}, NULL, NULL))
        pass->cursor = step.end = rest.start;
    if (tracking_disarm(step) != 0)
        queue_whole(&mapping, step, pass);
    pass_over_file_pages(&mapping, step);
    return true;
}

static void note_first(Range pages, void *first) {
    *(Address *)first = pages.start;
}

static void harvest_untracked(Pass *pass) {
    Mapping mapping;
    if (!next_mapping(pass, &mapping)) {
        pass->cursor = ADDRESS_SPACE_END;
        return;
    }
    pass->untracked = 0;
    /* The mapping that was here has gone, and the next one needs looking at afresh. */
    if (mapping.range.start > pass->cursor) {
        pass->cursor = mapping.range.start;
        return;
    }
    Adoption adoption = adopt(&mapping);
    if (adoption == NOW_TRACKED) {
        pass_over_file_pages(&mapping, mapping.range);
        return;
    }
    size_t before = pass->pages;
    if (adoption == UNTRACKABLE)
        queue_whole(&mapping, mapping.range, pass);
    pass->fixed_pages += pass->pages - before;
    pass->cursor = mapping.range.end;
}

typedef enum { PART_PLAIN, PART_DEAD, PART_HOT } StackPart;

/* Outside a pause, cuts the range short so that it lies in one part of at most one stack. The dead
 * part and the page that the thread was last using are never armed: they stay dirty, and the pause
 * takes what is live of them. */
static StackPart cut_at_stacks(Range *range, uint16_t *source) {
    StackPart part = PART_PLAIN;
    lock_take(&registry.lock);
    Thread *thread = registry_stack_above(range->start);
    if (thread && range->start < round_up(thread->stack.start, PAGE_BYTES)) {
        range->end = least(range->end, round_up(thread->stack.start, PAGE_BYTES));
    } else if (thread) {
        Address sp = peek(thread->last_sp), end = round_up(thread->stack.end, PAGE_BYTES);
        Address hot = range_holds(thread->stack, sp) ? round_down(sp, PAGE_BYTES) : end;
        if (!thread->stack_is_opaque && range->start <= hot) {
            part = range->start < hot ? PART_DEAD : PART_HOT;
            end = part == PART_DEAD ? hot : hot + PAGE_BYTES;
        }
        range->end = least(range->end, end);
        range->start = part == PART_HOT ? sp : range->start;
        *source = thread->number;
    }
    lock_drop(&registry.lock);
    return part;
}

bool roots_harvest_step(Pass *pass) {
    if (client_owns_roots())
        return peek(client.host)->harvest_step(pass);
    if (range_holds(OURS, pass->cursor))
        pass->cursor = OURS.end;
    Range range = {pass->cursor, pass->cursor < OURS.start ? OURS.start : ADDRESS_SPACE_END};
    if (pass->untracked <= pass->cursor) {
        Range rest = range;
        pass->untracked = range.end;
        find(&rest, (PageScan){FIND_UNTRACKED, false, 1}, note_first, &pass->untracked);
    }
    range.end = pass->untracked;
    if (range_empty(range)) {
        harvest_untracked(pass);
    } else {
        Harvest harvest = {pass, 0};
        StackPart part = pass->in_pause ? PART_PLAIN : cut_at_stacks(&range, &harvest.source);
        if (part == PART_HOT && pass->stacks_too)
            queue_add_range(WORK_ROOTS, range, harvest.source);
        if (part == PART_PLAIN)
            find(&range, (PageScan){FIND_DIRTY_DATA, !pass->in_pause, PAGES_PER_STEP}, queue_dirty,
                 &harvest);
        pass->cursor = part == PART_PLAIN ? range.start : range.end;
    }
    return pass->cursor < ADDRESS_SPACE_END && !queue_error();
}

static bool may_hold_pointers(const Mapping *mapping) {
    if (!holds_roots(mapping))
        return false;
    return is_shared(mapping) ? mapping->may_write || mapping->kind == MAPPING_SHARED_MEMORY
                              : !mapping->pristine;
}

static void queue_live(Range pages, void *context) {
    (void)context;
    stacks_queue_live(pages);
}

/* In a pause, so with the registry's lock held. */
static void queue_mapping(const Mapping *mapping, void *context) {
    if (mapping->main_stack)
        registry_note_main_stack(mapping->range.start);
    if (!may_hold_pointers(mapping))
        return;
    if (is_shared(mapping))
        queue_add_range(shared_work(mapping), mapping->range, 0);
    else
        pages_with_own_data(mapping->range, queue_live, context);
}

static void list_mappings(MappingVisitor *visit) {
    int error = mappings_list(true, visit, NULL);
    if (error)
        queue_fail(error);
}

void roots_queue_all(void) {
    if (!client_owns_roots())
        list_mappings(queue_mapping);
}

static struct {
    Region list;
    size_t count;
    _Atomic uint64_t changes_begun, changes_ended; /* any thread counts them */
    uint64_t changes_listed;
} uncaptured;

void roots_change_begins(void) {
    atomic_fetch_add(&uncaptured.changes_begun, 1);
}

void roots_change_ends(void) {
    atomic_fetch_add(&uncaptured.changes_ended, 1);
}

static void note_uncaptured(const Mapping *mapping, void *context) {
    (void)context;
    /* A private one that is pristine now may be written before the pause. */
    if (!holds_roots(mapping) ||
        (is_shared(mapping) ? !may_hold_pointers(mapping) : !mapping->not_inherited))
        return;
    Mapping *slot = (Mapping *)uncaptured.list.start + uncaptured.count;
    if (!region_reach(&uncaptured.list, (Address)(slot + 1))) {
        queue_fail(-ENOMEM);
        return;
    }
    *slot = *mapping;
    uncaptured.count++;
}

void roots_find_uncaptured(void) {
    if (!uncaptured.list.start)
        uncaptured.list = arena_region(GIB);
    uncaptured.count = 0;
    uncaptured.changes_listed = atomic_load(&uncaptured.changes_ended);
    list_mappings(note_uncaptured);
}

static void mark_now(Range pages, void *marker) {
    mark_roots_now(marker, WORK_ROOTS, pages);
}

void roots_mark_uncaptured(Marker *marker) {
    /* Listing walks every page table, so it is done in the pause only if it must be. */
    if (atomic_load(&uncaptured.changes_begun) != uncaptured.changes_listed)
        roots_find_uncaptured();
    const Mapping *mappings = (const Mapping *)uncaptured.list.start;
    /* Of a shared one, the child fetches what is not in memory: the program is not moving that. */
    for (size_t i = 0; i < uncaptured.count; i++) {
        if (is_shared(&mappings[i]))
            mark_roots_now(marker, WORK_RESIDENT, mappings[i].range);
        else
            pages_with_own_data(mappings[i].range, mark_now, marker);
    }
}
