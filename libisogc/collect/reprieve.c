/* The reprieve: what happens between a verdict and its sweep, while the program runs.
 *
 *   1. Clear the short links to dead objects.
 *   2. Revive what dead objects with ordered finalizers point to, and all that it reaches.
 *   3. Choose the objects with finalizers that are still dead. Revive them and all that they reach.
 *   4. Clear the long links to what is dead even so, and forget every entry that lies in it.
 *
 * The program cannot reach a dead object, so they hold still and need no barrier. A revived object
 * is young again, so the first cycle after its finalizer takes it. Only a link could lead the
 * program to one: link_read looks at the colour, and a host is kept waiting until step 1 is done.
 */
#include "libisogc/collect/reprieve.h"

#include "libisogc/collect/assist.h"
#include "libisogc/collect/client.h"
#include "libisogc/collect/cycle.h"
#include "libisogc/collect/described.h"
#include "libisogc/collect/finalizers.h"
#include "libisogc/collect/links.h"
#include "libisogc/collect/pile.h"
#include "libisogc/collect/request.h"
#include "libisogc/collect/settings.h"
#include "libisogc/collect/world.h"
#include "libisogc/heap/scan.h"
#include "libisogc/os/mappings.h"
#include "libisogc/telemetry/telemetry.h"

enum { FREE_NEWCOMERS = 16384, NEWCOMERS_PER_SLICE = 256 };
enum { PIECE_BYTES = 2048, TRACE_STEP_BYTES = 16384 };
/* A word of work is where to go on scanning an object, with this in its low bits. */
enum { IGNORES_SELF = 1 };
enum { STAGE_SHORT_LINKS, STAGE_LONG_LINKS = 4, STAGES = 7, TABLES = 4 };

/* The driver's. The atomic fields are also read by the host. */
static struct {
    _Atomic unsigned stage;
    Row cursor;
    Pile to_scan, to_call;
    Address ignored; /* the object being scanned, complemented, if pointers to it do not count */
    bool global;
    size_t revived_bytes;
    _Atomic bool bare_reads, verdict_was_global;
    _Atomic uint64_t verdicts;
    _Atomic bool under_way;
    _Atomic size_t newcomers; /* entries made since the verdict; any thread counts them */
} reprieve;

static void revive(Address pointer) {
    Address object = object_holding(pointer);
    Kind kind = peek(block_at(block_index(object))->kind);
    ColourSet lost = peek(palette.dead[kind]) | peek(palette.suspect);
    uint8_t state = peek(*state_of(object));
    do {
        if (!colour_in(state, lost) || object == ~reprieve.ignored)
            return;
    } while (!atomic_compare_exchange_weak(state_of(object), &state,
                                           recoloured(state, peek(palette.young))));
    reprieve.revived_bytes += slot_bytes(span_of(object));
    if (zone_of_kind(kind) == ZONE_SCANNED)
        pile_push(&reprieve.to_scan, object);
}

INLINE void revive_match(void *unused, const uint8_t *top_byte) {
    (void)unused;
    if (heap_holds(address_ending_at(top_byte)))
        revive(address_ending_at(top_byte));
}

/* Returns the object. */
static Address begin_work(Address work) {
    Address object = object_holding(work);
    reprieve.ignored = work & IGNORES_SELF ? ~object : 0;
    return object;
}

/* Returns how many bytes it scanned. */
static size_t scan_piece(Marker *marker, Address work) {
    Address object = begin_work(work), start = round_down(work, GRANULE_BYTES);
    BlockIndex first = span_of(object);
    Kind kind = peek(block_at(first)->kind);
    Address end = least(object + slot_bytes(first), zone_mapped(ZONE_SCANNED).end);
    Range piece = {start, clamp(end, start, start + PIECE_BYTES)};
    if (piece.end < end) /* They overlap, for a pointer that straddles them. */
        pile_push(&reprieve.to_scan, work + PIECE_BYTES - GRANULE_BYTES);
    const uint8_t *bytes = marker->copy;
    if (kind == KIND_DESCRIBED) {
        described_copy((Address *)marker->copy, piece);
        if (start == object && descriptor_has_procedure(*descriptor_of(object)))
            pile_push(&reprieve.to_call, work);
    } else if (peek(span_at(first)->guarded)) {
        memory_copy(marker->copy, piece);
    } else {
        bytes = (const uint8_t *)start;
    }
    scan_for_pointers(bytes, range_bytes(piece), kind == KIND_COLLECTED ? ALIGNED_ONLY : ANY_OFFSET,
                      revive_match, NULL);
    reprieve.ignored = 0;
    return range_bytes(piece) + GRANULE_BYTES;
}

static void scan_some(Marker *marker) {
    for (size_t done = 0; reprieve.to_scan.count && done < TRACE_STEP_BYTES;)
        done += scan_piece(marker, pile_pop(&reprieve.to_scan));
}

/* Mark procedures were written for a stopped world, so revived objects that have one get a pause.
 */
static void call_procedures(Marker *marker) {
    uint64_t start = now_ns();
    Stop stop = world_stop(20 * settings.pause_ns);
    uint64_t stopped = now_ns();
    gather_begin(marker, revive);
    while (stop.complete && reprieve.to_call.count && now_ns() < stopped + settings.pause_ns) {
        procedure_call(begin_work(pile_pop(&reprieve.to_call)));
        reprieve.ignored = 0;
        if (!reprieve.to_call.count)
            scan_some(marker);
    }
    gather_end();
    world_resume();
    uint64_t end = now_ns();
    telemetry_pause(
        &(struct pause_event){.cycle = cycle_number(),
                              .scope = reprieve.global ? SCOPE_GLOBAL : SCOPE_PRIVATE,
                              .kind = PAUSE_KIND_FINAL,
                              .outcome = stop.complete ? OUTCOME_FINISHED : OUTCOME_NO_ANSWER,
                              .budget_ns = settings.pause_ns,
                              .duration_ns = end - start,
                              .stop_ns = stopped - start,
                              .mark_ns = end - stopped,
                              .threads = stop.signalled});
}

static void keep_order(Table *table, Entry *entry) {
    (void)table;
    Kind kind = peek(block_at(block_index(entry->key))->kind);
    if (entry->flavour != ORDER_NONE && fate_of(entry->key) == FATE_DEAD &&
        zone_of_kind(kind) == ZONE_SCANNED)
        pile_push(&reprieve.to_scan,
                  entry->key | (entry->flavour == ORDER_IGNORING_SELF ? IGNORES_SELF : 0));
}

static void choose(Table *table, Entry *entry) {
    Fate fate = fate_of(entry->key);
    if (fate == FATE_DEAD) {
        revive(entry->key);
        finalizer_choose(entry);
    } else if (fate == FATE_FREED) {
        finalizer_drop(entry);
    } else {
        table_settle_if_marked(table, entry);
    }
}

static void choose_unless_last(Table *table, Entry *entry) {
    if (entry->flavour != ORDER_LAST)
        choose(table, entry);
}

static void drop_if_dead(Table *table, Entry *entry) {
    if (fate_of(entry->key) >= FATE_DEAD)
        table_remove(table, entry);
    else
        table_settle_if_marked(table, entry);
}

/* What one stage revives is traced before the next begins, and no sooner. */
static const struct {
    Table *table;
    EntryVisitor *visit;
    unsigned only_for; /* a set of orders: the stage is passed over if none has been used */
} stages[STAGES] = {
    [STAGE_SHORT_LINKS] = {&links[LINK_SHORT], link_clear_if_dead},
    {&finalizers, keep_order, ~(1U << ORDER_NONE)},
    {&finalizers, choose_unless_last},
    {&finalizers, choose, 1U << ORDER_LAST},
    [STAGE_LONG_LINKS] = {&links[LINK_LONG], link_clear_or_drop},
    {&links[LINK_SHORT], link_clear_or_drop},
    {&procedural, drop_if_dead},
};

static Table *const tables[TABLES] = {&links[LINK_SHORT], &links[LINK_LONG], &finalizers,
                                      &procedural};

static void visit_some(void) {
    unsigned stage = peek(reprieve.stage);
    if (!stages[stage].only_for || stages[stage].only_for & finalizers_orders_used())
        table_visit_some(stages[stage].table, &reprieve.cursor, stages[stage].visit);
    if (!reprieve.cursor) /* Releases the cleared links to reprieve_has_links_to_clear. */
        atomic_store(&reprieve.stage, stage + 1);
}

static bool step(Marker *marker, bool *done) {
    if (reprieve.cursor || (!reprieve.to_scan.count && !reprieve.to_call.count)) {
        visit_some();
    } else if (reprieve.to_scan.count) {
        scan_some(marker);
    } else {
        if (!client_may_pause())
            return false;
        call_procedures(marker);
    }
    *done = peek(reprieve.stage) == STAGES;
    if (*done) {
        finalizers_release_chosen();
        poke(reprieve.under_way, false);
        atomic_store(&reprieve.stage, STAGE_SHORT_LINKS);
    }
    return true;
}

static size_t take_revived_bytes(void) {
    size_t bytes = reprieve.revived_bytes;
    reprieve.revived_bytes = 0;
    return bytes;
}

static void verdict_is_in(void) {
    poke(reprieve.under_way, true);
    poke(reprieve.newcomers, 0);
    poke(reprieve.verdict_was_global, reprieve.global);
    tally(reprieve.verdicts, 1);
    while (peek(reprieve.bare_reads) && threads_alive() > 1 &&
           peek(reprieve.stage) == STAGE_SHORT_LINKS)
        visit_some();
}

static void cycle_starts(bool global) {
    reprieve.global = global;
    for (size_t i = 0; global && i < TABLES; i++)
        table_unsettle_all(tables[i]);
    const ClientHost *host = peek(client.host);
    if (host)
        host->cycle_starts(global);
}

/* The pass's cursor is within a table, and `pages` counts the tables. */
static bool sift_step(Pass *pass) {
    Row cursor = (Row)pass->cursor;
    table_visit_some(tables[pass->pages], &cursor, table_settle_if_marked);
    pass->cursor = cursor;
    pass->pages += !cursor;
    return pass->pages < TABLES;
}

void reprieve_enable(void) {
    static const ClientTables hooks = {cycle_starts, sift_step, step, take_revived_bytes,
                                       verdict_is_in};
    if (unlikely(!peek(client.tables)))
        atomic_store(&client.tables, &hooks);
}

/* What is registered during one reprieve is the work of the next, so it would grow without end if
 * registering were the faster. */
void reprieve_keep_pace(void) {
    if (likely(!peek(reprieve.under_way)))
        return;
    size_t count = tally(reprieve.newcomers, 1);
    uint64_t slice_ns = settings.pause_ns / 4;
    if (count > FREE_NEWCOMERS && count % NEWCOMERS_PER_SLICE == 0 && local.thread &&
        !thread_is_parked(local.thread) && !assist_once(local.thread, slice_ns))
        os_sleep(slice_ns / 2);
}

void reprieve_watch(Address address) {
    if (unlikely(local.in_request))
        request_publish(address);
}

void reprieve_expect_bare_reads(bool expected) {
    if (peek(reprieve.bare_reads) != expected)
        poke(reprieve.bare_reads, expected);
}

bool reprieve_is_under_way(void) {
    return peek(reprieve.under_way);
}

bool reprieve_has_links_to_clear(void) {
    unsigned last = peek(links[LINK_LONG].count) ? STAGE_LONG_LINKS : STAGE_SHORT_LINKS;
    return atomic_load(&reprieve.stage) <= last && peek(reprieve.under_way);
}

uint64_t reprieve_verdicts(bool *global) {
    *global = peek(reprieve.verdict_was_global);
    return peek(reprieve.verdicts);
}
