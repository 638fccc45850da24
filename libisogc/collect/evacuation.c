/* Moving the objects out of sparse spans.
 *
 * THE SURVEY INVARIANT: each word that points into a source is in that source's records, or the
 * source is pinned. A batch may move only while it holds, and keeps it. */
#include "libisogc/collect/evacuation.h"

#include "libisogc/collect/movable.h"
#include "libisogc/collect/settings.h"
#include "libisogc/heap/scan.h"
#include "libisogc/heap/sweep.h"
#include "libisogc/heap/visit.h"

/* A word of the scanned zone, counted from 1. It covers 32 GiB, and a word beyond that pins. */
typedef uint32_t SlotNumber;

typedef struct {
    _Atomic BlockIndex first; /* 0 once dismissed */
    _Atomic bool pinned;
    /* Its records are a hash set, since a page may be surveyed any number of times. */
    unsigned capacity_bits;
    size_t records_from;
} Source;

enum {
    /* A span whose objects are pointed to more often than this allows is left where it is. */
    RECORDS_PER_OBJECT = 6,
    LEAST_CAPACITY_BITS = 6,
    MOST_PROBES = 32,
    /* Each pointer that is updated may cost a page fault, so a batch takes up to about 0.1 ms. */
    BATCH_POINTERS = 96,
    BATCH_OBJECTS = 64,
    BATCH_BYTES = 8 * KIB,
};

#define SHRINKING_STEP (MIB / 2)

static Source *source_at(const Evacuation *evacuation, size_t index) {
    return (Source *)evacuation->sources.start + index;
}

static _Atomic SlotNumber *record_at(const Evacuation *evacuation, size_t index) {
    return (_Atomic SlotNumber *)evacuation->records.start + index;
}

void evacuation_begin(Evacuation *evacuation, size_t most_bytes) {
    if (!evacuation->most_sources) {
        evacuation->most_sources = most_bytes / BLOCK_BYTES;
        evacuation->most_records = most_bytes / GRANULE_BYTES;
        evacuation->sources = arena_region(evacuation->most_sources * sizeof(Source));
        evacuation->records = arena_region(evacuation->most_records * sizeof(SlotNumber));
    }
    evacuation->count = evacuation->next = evacuation->records_used = 0;
}

bool evacuation_add(Evacuation *evacuation, BlockIndex first, size_t objects) {
    unsigned bits = LEAST_CAPACITY_BITS;
    while ((size_t)1 << bits < objects * RECORDS_PER_OBJECT)
        bits++;
    size_t from = evacuation->records_used, end = from + ((size_t)1 << bits);
    Source *source = source_at(evacuation, evacuation->count);
    if (evacuation->count == evacuation->most_sources || end > evacuation->most_records ||
        !region_reach(&evacuation->sources, round_up((Address)(source + 1), PAGE_BYTES)) ||
        !region_reach(&evacuation->records, (Address)record_at(evacuation, end)))
        return false;
    memset((void *)record_at(evacuation, from), 0, (end - from) * sizeof(SlotNumber));
    *source = (Source){.first = first, .capacity_bits = bits, .records_from = from};
    span_at(first)->prev = (BlockIndex)evacuation->count++;
    evacuation->records_used = end;
    return true;
}

/* In a span that is no source, `prev` is something else, and leads to no source that agrees. */
static Source *source_holding(const Evacuation *evacuation, Address address) {
    if (!heap_holds(address) || peek(block_at(block_index(address))->kind) != KIND_MOVABLE)
        return NULL;
    BlockIndex first = span_of(address), index = span_at(first)->prev;
    return index < evacuation->count && peek(source_at(evacuation, index)->first) == first
               ? source_at(evacuation, index)
               : NULL;
}

static bool record(const Evacuation *evacuation, const Source *source, Address slot) {
    size_t word = (slot - zone_range(ZONE_SCANNED).start) / sizeof(Address) + 1;
    size_t home = word * UINT64_C(0x9e3779b97f4a7c15) >> (64 - source->capacity_bits);
    size_t mask = ((size_t)1 << source->capacity_bits) - 1;
    for (size_t probe = 0; probe < MOST_PROBES && word <= UINT32_MAX; probe++) {
        _Atomic SlotNumber *entry =
            record_at(evacuation, source->records_from + ((home + probe) & mask));
        SlotNumber found = peek(*entry);
        if ((!found && atomic_compare_exchange_strong(entry, &found, (SlotNumber)word)) ||
            found == word)
            return true;
    }
    return false;
}

INLINE void survey_pointer(void *evacuation, const uint8_t *top_byte) {
    Source *source = source_holding(evacuation, address_ending_at(top_byte));
    if (!source || peek(source->pinned))
        return;
    Address slot = (Address)top_byte - (ADDRESS_BYTES - 1);
    if (!movable_declares(slot) || !record(evacuation, source, slot))
        poke(source->pinned, true);
}

void evacuation_survey(const Evacuation *evacuation, Address start, size_t bytes) {
    scan_for_pointers((const uint8_t *)start, bytes, ANY_OFFSET, survey_pointer,
                      (void *)evacuation);
}

typedef struct {
    size_t bytes; /* of each object */
    size_t objects, most_objects, pointers;
    Address from[BATCH_OBJECTS], to[BATCH_OBJECTS]; /* in order of `from` */
    struct {
        Address slot;
        size_t object;
    } found[BATCH_POINTERS];
} Batch;

/* The objects of a sparse span lie far apart, and would otherwise be fetched one at a time. */
static void prefetch_object(Address object, void *batch) {
    __builtin_prefetch((const void *)object);
    __builtin_prefetch(trailer_of(object, ((const Batch *)batch)->bytes));
}

/* Takes the span's first few live objects, and none if any of them all must stay. */
static void list_object(Address object, void *context) {
    Batch *batch = context;
    /* A sample is known by its address. They are rare enough to be left. */
    if (peek(*state_of(object)) > COLOUR_BITS || peek(trailer_of(object, batch->bytes)->pins))
        batch->objects = batch->most_objects = 0;
    if (batch->objects < batch->most_objects)
        batch->from[batch->objects++] = object;
}

/* Which of the batch's objects the address lies in, or their count. */
static size_t index_in_batch(const Batch *batch, Address address) {
    size_t low = 0, high = batch->objects;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *(batch->from[middle] <= address ? &low : &high) = middle;
    }
    return address - batch->from[low] < batch->bytes ? low : batch->objects;
}

/* Finds the recorded pointers that still lead to the batch. Returns false if they are too many, or
 * one may be out of our reach. */
static bool find_pointers(Batch *batch, const Evacuation *evacuation, const Source *source) {
    Address zone = zone_range(ZONE_SCANNED).start;
    batch->pointers = 0;
    for (size_t i = 0; i < (size_t)1 << source->capacity_bits; i++) {
        SlotNumber word = peek(*record_at(evacuation, source->records_from + i));
        if (!word)
            continue;
        Address slot = zone + (word - 1) * sizeof(Address);
        if (peek(span_at(span_of(slot))->guarded))
            return false;
        size_t object =
            index_in_batch(batch, address_ending_at((const uint8_t *)slot + ADDRESS_BYTES - 1));
        /* If it is no longer declared, its object is dead: a live one would have pinned. */
        if (object == batch->objects || !movable_declares(slot))
            continue;
        if (batch->pointers == BATCH_POINTERS)
            return false;
        batch->found[batch->pointers].slot = slot;
        batch->found[batch->pointers++].object = object;
    }
    return true;
}

static bool take_slots(Batch *batch, const Mover *mover, unsigned class) {
    for (size_t i = 0; i < batch->objects; i++) {
        if (!(batch->to[i] = mover->take_slot(class))) {
            spans_return_slots((void *const *)batch->to, i);
            cache_report(mover->cache, -(int64_t)(i * batch->bytes));
            return false;
        }
    }
    return true;
}

static Address distance(const Batch *batch, size_t object) {
    return batch->to[object] - batch->from[object];
}

static void move(const Batch *batch, const Evacuation *evacuation) {
    for (size_t i = 0; i < batch->objects; i++) {
        /* The state first: a marker that passed over the slot then finds its page dirty again. */
        poke(*state_of(batch->to[i]), peek(*state_of(batch->from[i])));
        atomic_thread_fence(memory_order_release);
        memcpy((void *)batch->to[i], (const void *)batch->from[i], batch->bytes);
    }
    for (size_t i = 0; i < batch->pointers; i++) {
        Address slot = batch->found[i].slot;
        size_t holder = index_in_batch(batch, slot);
        if (holder < batch->objects)
            slot += distance(batch, holder);
        /* Adding keeps an offset into the object, and a tag. */
        *(Address *)slot += distance(batch, batch->found[i].object);
    }
    for (size_t i = 0; i < batch->objects; i++)
        evacuation_survey(evacuation, batch->to[i], batch->bytes);
    for (size_t i = 0; settings.stress && i < batch->objects; i++)
        memset((void *)batch->from[i], POISON_BYTE, batch->bytes);
    spans_return_slots((void *const *)batch->from, batch->objects);
}

size_t evacuation_move_batch(Evacuation *evacuation, const Mover *mover) {
    const Source *source = source_at(evacuation, evacuation->next);
    BlockIndex first = peek(source->first);
    bool emptied =
        span_at(first)->free_slots == size_classes[peek(block_at(first)->size_class)].slots;
    if (emptied || peek(source->pinned) || peek(span_at(first)->guarded))
        return 0;
    Batch batch = {.bytes = slot_bytes(first)};
    batch.most_objects = clamp(BATCH_BYTES / most(batch.bytes, 1), 1, BATCH_OBJECTS);
    span_visit(first, mover->live, prefetch_object, &batch);
    span_visit(first, mover->live, list_object, &batch);
    while (batch.objects && !find_pointers(&batch, evacuation, source))
        batch.objects /= 2;
    if (!batch.objects || !take_slots(&batch, mover, peek(block_at(first)->size_class)))
        return 0;
    move(&batch, evacuation);
    size_t bytes = batch.objects * batch.bytes;
    cache_report(mover->cache, -(int64_t)bytes);
    /* On a program's stack, these would keep the objects alive and pin their spans. */
    explicit_bzero(&batch, sizeof batch);
    return bytes;
}

BlockIndex evacuation_dismiss(Evacuation *evacuation) {
    BlockIndex first = atomic_exchange(&source_at(evacuation, evacuation->next++)->first, 0);
    span_at(first)->prev = 0;
    return first;
}

bool evacuation_shrink(Evacuation *evacuation) {
    Address end = round_up((Address)record_at(evacuation, evacuation->records_used), PAGE_BYTES);
    evacuation->records_used =
        excess(evacuation->records_used, SHRINKING_STEP / sizeof(SlotNumber));
    memory_release((Range){
        round_up((Address)record_at(evacuation, evacuation->records_used), PAGE_BYTES), end});
    return evacuation->records_used;
}
