/* The ranges that a host names as roots.
 *
 * A pause scans a small range whole. Of a large one, the whole pages are tracked, and a pause scans
 * the dirty ones and the two ends. Ranges may overlap: a page is armed only by a range that holds
 * all of it and queues all of it. A range is unsettled until its pages have been made dirty. */
#include "libisogc/collect/host_roots.h"

#include "libisogc/collect/client.h"
#include "libisogc/collect/gather.h"
#include "libisogc/collect/table.h"
#include "libisogc/collect/world.h"
#include "libisogc/os/mappings.h"
#include "libisogc/os/tracking.h"

/* Scanning this much takes as long as asking the kernel about it. */
#define LEAST_TRACKED_BYTES (8 * PAGE_BYTES)

enum { PAGES_PER_STEP = 1024, ENTRIES_PER_STEP = 1024, UNTRACKABLE = 1 };

/* The key is a range's start, the value its end, and `extra` how much of it has been made dirty. */
static Table sets[ROOT_SETS];

void host_roots_add(RootSet set, Range range) {
    if (range_empty(range) || !range.start)
        return;
    Table *table = &sets[set];
    Thread *thread = table_enter(table);
    Entry *entry = table_find(table, range.start);
    if (!entry && !(entry = table_add(table, range.start)))
        die("out of memory for the table of roots");
    if (range.end > entry->value) {
        entry->value = range.end;
        entry->extra = entry->flavour = 0;
        table_set_settled(table, entry, false);
    }
    table_leave(table, thread);
}

void host_roots_remove(RootSet set, Range within) {
    Table *table = &sets[set];
    Thread *thread = table_enter(table);
    FOR_EACH_ENTRY(entry, table) {
        if (entry->key >= within.start && entry->value <= within.end)
            table_remove(table, entry);
    }
    table_leave(table, thread);
    /* What was excluded has been armed without being scanned. */
    if (set == ROOTS_EXCLUDED) {
        heap_enter(thread);
        host_roots_forget_marks();
        heap_leave(thread);
    }
}

void host_roots_forget_marks(void) {
    table_unsettle_all(&sets[ROOTS_ADDED]);
    table_unsettle_all(&sets[ROOTS_STATIC]);
}

static void visit_included(Range range, RangeVisitor *visit, void *context) {
    Table *excluded = &sets[ROOTS_EXCLUDED];
    while (!range_empty(range)) {
        Range gap = {range.end, range.end};
        FOR_EACH_ENTRY(entry, excluded) {
            if (entry->value > range.start && entry->key < gap.start)
                gap = (Range){entry->key, entry->value};
        }
        if (gap.start > range.start)
            visit((Range){range.start, gap.start}, context);
        range.start = gap.end;
    }
}

static void queue_pages(Range pages, void *pass) {
    queue_add_range(WORK_ROOTS, pages, 0);
    ((Pass *)pass)->pages += round_up(range_bytes(pages), PAGE_BYTES) / PAGE_BYTES;
}

static void queue_included(Range pages, void *pass) {
    visit_included(pages, queue_pages, pass);
}

/* Empty if none of it is to be tracked. The heap's dirty bits are not ours to read. */
static Range tracked_part(const Entry *entry) {
    Range pages = {round_up(entry->key, PAGE_BYTES), round_down(entry->value, PAGE_BYTES)};
    bool tracked = entry->flavour != UNTRACKABLE && !heap_holds(entry->key) &&
                   excess(pages.end, pages.start) >= LEAST_TRACKED_BYTES;
    return tracked ? pages : (Range){entry->value, entry->value};
}

/* Mapping something anew over a range ends its tracking. */
static bool is_tracked(Range pages) {
    bool found = false;
    return !pages_find(&pages, (PageScan){FIND_UNTRACKED, false, 1}, range_note_found, &found) &&
           !found;
}

/* Whole mappings, since splitting one would make the program's mremap fail. */
static bool track(Range pages) {
    for (Mapping mapping; !range_empty(pages); pages.start = mapping.range.end)
        if (mapping_at(pages.start, &mapping) || mapping.range.start > pages.start ||
            mapping.kind > MAPPING_PRIVATE_FILE || tracking_add(mapping.range))
            return false;
    return true;
}

static bool find_dirty(Range *pages, Pass *pass) {
    PageScan scan = {FIND_DIRTY_DATA, !pass->in_pause, pass->in_pause ? 0 : PAGES_PER_STEP};
    int error = pages_find(pages, scan, queue_included, pass);
    if (error)
        queue_fail(error);
    return !error && !range_empty(*pages);
}

/* Returns whether more of the range remains. pass->untracked is how far it has been harvested. */
static bool harvest(Table *table, Entry *entry, Range pages, Pass *pass) {
    if (!is_tracked(pages) && !track(pages)) {
        entry->flavour = UNTRACKABLE;
        return false;
    }
    if (!table_is_settled(table, entry)) {
        pages.start += entry->extra;
        Range step = {pages.start, least(pages.end, pages.start + PAGES_PER_STEP * PAGE_BYTES)};
        tracking_disarm(step);
        entry->extra = step.end == pages.end ? 0 : entry->extra + range_bytes(step);
        table_set_settled(table, entry, step.end == pages.end);
        return true;
    }
    pages.start = range_holds(pages, pass->untracked) ? pass->untracked : pages.start;
    bool more = find_dirty(&pages, pass);
    pass->untracked = more ? pages.start : 0;
    return more;
}

/* The pass's cursor holds the set in its upper half, and the row in its lower. */
bool host_roots_harvest_step(Pass *pass) {
    if (pass->in_pause)
        return false;
    Table *table = &sets[pass->cursor >> 32];
    Row row = (Row)most((Row)pass->cursor, 1);
    lock_take(&table->lock);
    lock_take(&sets[ROOTS_EXCLUDED].lock);
    for (Row end = row + ENTRIES_PER_STEP; row <= table->last_row && row < end; row++) {
        Entry *entry = table_entry(table, row);
        Range pages = tracked_part(entry);
        if (entry->key && !range_empty(pages)) {
            row += !harvest(table, entry, pages, pass);
            break;
        }
    }
    Address set = pass->cursor >> 32;
    pass->cursor = row > table->last_row ? (set + 1) << 32 : set << 32 | row;
    lock_drop(&sets[ROOTS_EXCLUDED].lock);
    lock_drop(&table->lock);
    return pass->cursor >> 32 < ROOTS_EXCLUDED && !queue_error();
}

static void gather_entry(const Table *table, const Entry *entry) {
    Range pages = tracked_part(entry);
    visit_included((Range){entry->key, pages.start}, gather_range, NULL);
    visit_included((Range){pages.end, entry->value}, gather_range, NULL);
    if (range_empty(pages))
        return;
    /* These are queued, so that a pause with too many of them can be given up. */
    Pass pass = {.in_pause = true};
    if (table_is_settled(table, entry) && is_tracked(pages)) {
        while (find_dirty(&pages, &pass))
            continue;
    } else {
        queue_included(pages, &pass);
    }
}

void host_roots_gather(void) {
    for (RootSet set = 0; set < ROOTS_EXCLUDED; set++) {
        Table *table = &sets[set];
        lock_take(&table->lock);
        lock_take(&sets[ROOTS_EXCLUDED].lock);
        FOR_EACH_ENTRY(entry, table) {
            /* Otherwise every mapping is a root already. */
            if (client_owns_roots() || heap_holds(entry->key))
                gather_entry(table, entry);
        }
        lock_drop(&sets[ROOTS_EXCLUDED].lock);
        lock_drop(&table->lock);
    }
}
