/* Finalizers: registering them, and the queue of those that are due. */
#include "libisogc/collect/finalizers.h"

#include "libisogc/collect/allocate.h"
#include "libisogc/collect/reprieve.h"

/* The part of an entry that must be a root. It lies in the heap, so that only what has changed is
 * scanned again. */
typedef struct {
    void *data, *chosen_object;
} Held;

enum { HELD_PER_CHUNK = 4096, MOST_CHUNKS = 1 << 16 };

typedef struct {
    Row first, last;
} Queue;

Table finalizers;

/* Under the table's lock. */
static struct {
    Region chunks;
    size_t chunk_count;
    Queue chosen, due;
    _Atomic bool any_due;
    _Atomic unsigned orders_used;
    _Atomic uint64_t batches;
} state;

static Held *held_by(const Entry *entry) {
    Row row = table_row(&finalizers, entry);
    return ((Held **)state.chunks.start)[row / HELD_PER_CHUNK] + row % HELD_PER_CHUNK;
}

static bool has_room(void) {
    return finalizers.free_rows || finalizers.last_row + 1U < state.chunk_count * HELD_PER_CHUNK;
}

static bool add_chunk(void) {
    Held *chunk = allocate(KIND_ROOT, HELD_PER_CHUNK * sizeof *chunk);
    Thread *thread = table_enter(&finalizers);
    if (!state.chunks.start)
        state.chunks = arena_region(MOST_CHUNKS * sizeof(void *));
    Held **next = (Held **)state.chunks.start + state.chunk_count;
    bool added = chunk && state.chunk_count < MOST_CHUNKS &&
                 region_reach(&state.chunks, (Address)(next + 1));
    if (added) {
        *next = chunk;
        state.chunk_count++;
    }
    table_leave(&finalizers, thread);
    if (!added)
        release(chunk);
    return added;
}

void finalizer_drop(Entry *entry) {
    *held_by(entry) = (Held){0};
    table_remove(&finalizers, entry);
}

static Finalizer finalizer_of(const Entry *entry) {
    return (Finalizer){(void (*)(void *, void *))entry->extra, held_by(entry)->data};
}

bool finalizer_exchange(void *object, Finalizer *finalizer, Order order) {
    reprieve_enable();
    reprieve_keep_pace();
    reprieve_watch((Address)object);
    reprieve_watch((Address)finalizer->data);
    Finalizer wanted = *finalizer;
    Thread *thread = table_enter(&finalizers);
    while (wanted.function && !has_room()) {
        table_leave(&finalizers, thread);
        if (!add_chunk())
            return false;
        table_enter(&finalizers);
    }
    Entry *entry = table_find(&finalizers, (Address)object);
    *finalizer = entry ? finalizer_of(entry) : (Finalizer){0};
    if (entry)
        finalizer_drop(entry);
    entry = wanted.function ? table_add(&finalizers, (Address)object) : NULL;
    if (entry) {
        entry->extra = (Address)wanted.function;
        entry->flavour = (uint8_t)order;
        poke(state.orders_used, peek(state.orders_used) | 1U << order);
        if (wanted.data)
            held_by(entry)->data = wanted.data;
    }
    table_leave(&finalizers, thread);
    keep_visible(object);
    return entry || !wanted.function;
}

static void append(Queue *queue, Queue more) {
    *(queue->first ? &table_entry(&finalizers, queue->last)->next : &queue->first) = more.first;
    queue->last = more.last;
}

void finalizer_choose(Entry *entry) {
    held_by(entry)->chosen_object = (void *)entry->key;
    table_detach(&finalizers, entry);
    Row row = table_row(&finalizers, entry);
    append(&state.chosen, (Queue){row, row});
}

void finalizers_release_chosen(void) {
    lock_take(&finalizers.lock);
    if (state.chosen.first) {
        append(&state.due, state.chosen);
        state.chosen.first = 0;
        tally(state.batches, 1);
        poke(state.any_due, true);
    }
    lock_drop(&finalizers.lock);
}

unsigned finalizers_orders_used(void) {
    return peek(state.orders_used);
}

bool finalizers_are_due(void) {
    return peek(state.any_due);
}

uint64_t finalizers_batches(void) {
    return peek(state.batches);
}

static NOINLINE bool run_one(void) {
    Thread *thread = table_enter(&finalizers);
    Finalizer finalizer = {0};
    void *object = NULL;
    if (state.due.first) {
        Entry *entry = table_entry(&finalizers, state.due.first);
        state.due.first = entry->next;
        poke(state.any_due, entry->next);
        finalizer = finalizer_of(entry);
        object = held_by(entry)->chosen_object;
        *held_by(entry) = (Held){0};
        table_recycle(&finalizers, entry);
    }
    table_leave(&finalizers, thread);
    if (finalizer.function)
        finalizer.function(object, finalizer.data);
    /* Or what it reaches could be finalized while this one is still at work. */
    keep_visible(object);
    return finalizer.function;
}

size_t finalizers_run(size_t limit) {
    size_t count = 0;
    while (count < limit && finalizers_are_due() && run_one())
        count++;
    return count;
}
