/* Moving public objects out of sparse spans, in the course of a global cycle.
 *
 * The sources are chosen before the cycle watches anything, and the markers survey all that they
 * scan. So the survey invariant holds just when the marking invariant says that no white object is
 * reachable: in a pause whose rescue is complete. Such a pause moves objects until its budget is
 * spent, in place of the verdict, and the cycle goes back to its rounds. The verdict comes once
 * every source has been dealt with, or the heap can wait no longer for it. */
#include "libisogc/collect/defragment.h"

#include "libisogc/collect/client.h"
#include "libisogc/collect/evacuation.h"
#include "libisogc/collect/lost.h"
#include "libisogc/collect/movable.h"
#include "libisogc/collect/schedule.h"
#include "libisogc/collect/settings.h"
#include "libisogc/heap/blocks.h"
#include "libisogc/heap/groups.h"
#include "libisogc/telemetry/telemetry.h"

/* It pays if it frees this much, and an eighth of the heap. */
#define LEAST_GAIN MIB
#define MOST_SOURCE_BYTES (4 * GIB)
#define SURVEY_STEP (128 * KIB)

enum { BLOCKS_PER_STEP = 2048, SOURCES_PER_STEP = 16, MOST_CYCLES_RESTED = 32 };

typedef enum {
    OFF,
    WEIGHING,
    CHOOSING,
    /* From here on, markers survey. */
    SURVEYING_UNREACHED,
    MOVING,
    GIVING_BACK,
} Stage;

/* The driver's. It changes `stage` to one that surveys, with release, before the watch begins. */
static struct {
    _Atomic Stage stage;
    Evacuation evacuation;
    Cache *cache;  /* the slots that objects move to */
    size_t cursor; /* an offset in the scanned zone */
    size_t gain, expected_bytes, moved_bytes;
    unsigned rest, cycles_to_rest; /* after cycles in which nearly everything was pinned */
} job;

static void enter(Stage stage) {
    job.cursor = 0;
    atomic_store_explicit(&job.stage, stage, memory_order_release);
}

bool defragment_is_active(void) {
    return atomic_load_explicit(&job.stage, memory_order_acquire) >= SURVEYING_UNREACHED;
}

void defragment_survey(Address start, size_t bytes) {
    evacuation_survey(&job.evacuation, start, bytes);
}

/* The survey would miss a pointer that the program hides, a weak link, and the pointers in dead
 * objects that are revived for a finalizer. */
static bool sees_every_pointer(void) {
    return !lost_has_stood_down() && !peek(client.tables) && !peek(client.host);
}

void defragment_start(const Cycle *cycle) {
    if (!movable_any_declared() || cycle->scope != SCOPE_GLOBAL || cycle->route != ROUTE_TRACKING ||
        cycle->trigger == TRIGGER_EXIT || !sees_every_pointer())
        return;
    if (job.cycles_to_rest && cycle->trigger != TRIGGER_EXPLICIT && !settings.stress) {
        job.cycles_to_rest--;
        return;
    }
    job.gain = job.expected_bytes = job.moved_bytes = 0;
    enter(WEIGHING);
}

/* A hint: how many objects the span has if it is sparse and nobody's, or else 0. */
static size_t objects_if_sparse(BlockIndex first) {
    if (peek(block_at(first)->kind) != KIND_MOVABLE ||
        peek(span_at(first)->place) != PLACE_AVAILABLE)
        return 0;
    size_t objects =
        excess(size_classes[peek(block_at(first)->size_class)].slots, span_at(first)->free_slots);
    return evacuation_is_sparse(first, objects) ? objects : 0;
}

static void choose(BlockIndex first, size_t objects) {
    if (!span_claim(first, KIND_MOVABLE))
        return;
    if (evacuation_add(&job.evacuation, first, objects))
        job.expected_bytes += objects * slot_bytes(first);
    else
        span_disown(first);
}

static bool pays(void) {
    if (!job.cache)
        job.cache = arena_alloc(sizeof *job.cache);
    return job.cache &&
           job.gain >= (settings.stress ? 1 : most(LEAST_GAIN, blocks_taken_bytes() / 8));
}

bool defragment_choose_step(void) {
    Stage stage = peek(job.stage);
    if (stage != WEIGHING && stage != CHOOSING)
        return false;
    Range zone = zone_mapped(ZONE_SCANNED);
    for (size_t blocks = 0, chosen = 0;
         job.cursor < range_bytes(zone) && blocks < BLOCKS_PER_STEP && chosen < SOURCES_PER_STEP;
         job.cursor += BLOCK_BYTES, blocks++) {
        BlockIndex first = block_index(zone.start + job.cursor);
        size_t objects = objects_if_sparse(first);
        if (objects && stage == WEIGHING) {
            job.gain += excess(range_bytes(span_range(first)), objects * slot_bytes(first));
        } else if (objects) {
            choose(first, objects);
            chosen++;
        }
    }
    if (job.cursor < range_bytes(zone))
        return true;
    if (stage == WEIGHING && pays()) {
        evacuation_begin(&job.evacuation, MOST_SOURCE_BYTES);
        enter(CHOOSING);
    } else {
        enter(stage == CHOOSING && job.evacuation.count ? SURVEYING_UNREACHED : OFF);
    }
    return true;
}

/* Surveys the parts of the span's unreached objects that lie in this block. */
static void survey_unreached_in(Range block) {
    BlockIndex first = span_of(block.start);
    size_t bytes = slot_bytes(first);
    ColourSet unreached = peek(palette.white[KIND_MALLOC]);
    Range reach = {block.start - GRANULE_BYTES, block.end};
    Address from = slot_of(block.start), to = bytes > LARGEST_SLOT ? from + 1 : block.end;
    for (Address at = round_down(from, GROUP_HEAP_BYTES); at < to; at += GROUP_HEAP_BYTES) {
        for (uint64_t found = group_select(state_of(at), unreached); found; found &= found - 1) {
            Address object = object_of(state_of(at) + __builtin_ctzll(found));
            Range part = range_overlap((Range){object, object + bytes}, reach);
            if (!range_empty(part))
                defragment_survey(part.start, range_bytes(part));
        }
    }
}

/* Memory from malloc that seems lost may only be hidden, and come back with its pointers. */
static void survey_unreached_step(void) {
    Range zone = zone_mapped(ZONE_SCANNED);
    for (size_t blocks = 0, surveyed = 0;
         job.cursor < range_bytes(zone) && blocks < BLOCKS_PER_STEP && surveyed < SURVEY_STEP;
         job.cursor += BLOCK_BYTES, blocks++) {
        Address at = zone.start + job.cursor;
        const Block *block = block_at(block_index(at));
        if (peek(block->kind) != KIND_MALLOC || peek(block->size_class) == CLASS_NONE ||
            peek(span_at(span_of(at))->guarded))
            continue;
        survey_unreached_in((Range){at, at + BLOCK_BYTES});
        surveyed += BLOCK_BYTES;
    }
    if (job.cursor >= range_bytes(zone))
        enter(MOVING);
}

/* Returns whether more remains. */
static bool give_back_step(void) {
    for (size_t i = 0; i < 4 * SOURCES_PER_STEP && !evacuation_is_done(&job.evacuation); i++)
        span_disown(evacuation_dismiss(&job.evacuation));
    if (!evacuation_is_done(&job.evacuation) || evacuation_shrink(&job.evacuation))
        return true;
    cache_flush(job.cache);
    enter(OFF);
    return false;
}

bool defragment_prepare_step(void) {
    Stage stage = peek(job.stage);
    if (stage == SURVEYING_UNREACHED)
        survey_unreached_step();
    else if (stage == GIVING_BACK)
        give_back_step();
    return stage == SURVEYING_UNREACHED || stage == GIVING_BACK;
}

static Address take_slot(unsigned class) {
    Bin *bin = &job.cache->bins[KIND_MOVABLE][class];
    if (bin_empty(bin)) {
        if (!cache_refill(job.cache, KIND_MOVABLE, class))
            return 0;
        span_note_marked(bin->span, peek(palette.marked));
        poke(span_at(bin->span)->has_public, true);
    }
    /* The program may protect pages of any span that holds an object of its own. */
    if (peek(span_at(bin->span)->guarded))
        return 0;
    /* One from a run looks free, and the next refill may come before it is an object. */
    Address slot = (Address)bin_pop(bin, size_classes[class].bytes);
    poke(*state_of(slot), STATE_CACHED);
    return slot;
}

/* Scanning page tables is most of a pause, so later ones leave out a chunk that has been emptied.
 * No other thread can be making a note just now. */
static void dismiss_in_pause(void) {
    BlockIndex first = evacuation_dismiss(&job.evacuation);
    Address chunk = round_down(block_address(first), CHUNK_BYTES);
    span_disown(first);
    for (Address at = chunk; at < chunk + CHUNK_BYTES; at += BLOCK_BYTES)
        if (peek(block_at(span_of(at))->marked) == peek(palette.marked))
            return;
    poke(*chunk_marked(chunk), 0);
}

static void stop_moving(void) {
    bool in_vain = evacuation_is_done(&job.evacuation) && job.moved_bytes < job.expected_bytes / 4;
    job.cycles_to_rest = job.rest =
        in_vain ? (unsigned)least(2 * job.rest + 1, MOST_CYCLES_RESTED) : 0;
    enter(GIVING_BACK);
}

bool defragment_move(uint64_t deadline_ns) {
    if (!defragment_is_active())
        return false;
    if (peek(job.stage) != MOVING)
        return true;
    Mover mover = {colour_set(peek(palette.marked)), job.cache, take_slot};
    bool unsafe = !sees_every_pointer();
    size_t moved = 0;
    /* At least once, so that it ends however little of the budget the rescue leaves. */
    for (bool time_left = !unsafe; time_left && !evacuation_is_done(&job.evacuation);
         time_left = now_ns() < deadline_ns) {
        size_t bytes = evacuation_move_batch(&job.evacuation, &mover);
        if (!bytes)
            dismiss_in_pause();
        moved += bytes;
    }
    job.moved_bytes += moved;
    COUNT(moved_bytes, moved);
    if (unsafe || evacuation_is_done(&job.evacuation) || plan_lag(0) >= LAG_FAR)
        stop_moving();
    return true;
}

void defragment_cancel(void) {
    while (peek(job.stage) >= CHOOSING && give_back_step())
        continue;
    enter(OFF);
}
