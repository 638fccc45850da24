/* libgc's allocation functions and object kinds.
 *
 * Any pointer into an object keeps it, whatever the host says of interior pointers. Turning them
 * off only saves the spare byte, so that a 16-byte cell takes 16 bytes. */
#include <errno.h>
#include <stdlib.h>

#include "libisogc/collect/allocate.h"
#include "libisogc/collect/described.h"
#include "libisogc/libgc/layer.h"

/* libgc's own kinds, by their numbers. The host's follow. */
enum { ATOMIC, NORMAL, UNCOLLECTABLE, ATOMIC_UNCOLLECTABLE, FIRST_HOST_KIND, MOST_KINDS = 64 };

enum {
    /* The slow path comes every few hundred objects, so this keeps up with any program. */
    FINALIZERS_PER_POLL = 1024,
    BATCH_BYTES = 4096,
    FREE_LIST_WORDS = 129,
};

typedef struct {
    Descriptor descriptor;
    bool adds_size;
} HostKind;

static HostKind host_kinds[MOST_KINDS];
static _Atomic unsigned kind_count = FIRST_HOST_KIND;

INLINE size_t with_spare_byte(size_t bytes) {
    return bytes + (GC(all_interior_pointers) && bytes < SIZE_MAX);
}

/* Where malloc is ours too, an atomic object may hold the only pointer to memory from it. With a
 * descriptor of 0 it keeps that, and nothing else. */
INLINE Kind atomic_kind(void) {
    return likely(layer.alone) ? KIND_BYTES : KIND_DESCRIBED;
}

INLINE size_t trailer_bytes(Kind kind) {
    return kind == KIND_DESCRIBED ? sizeof(Descriptor) : 0;
}

/* The core adds a spare byte, and these sizes have theirs. The host made no promise to use the
 * barrier, so it never gets a request scope's objects. */
static void *take_aligned(Kind kind, size_t slot_bytes, size_t alignment, Address caller) {
    enlisted_thread();
    finalization_poll(FINALIZERS_PER_POLL);
    bool in_request = local.in_request;
    local.in_request = false;
    void *object = allocate_slowly(demand_aligned(kind, excess(slot_bytes, 1), alignment), caller);
    local.in_request = in_request;
    return object;
}

static void *out_of_memory(size_t bytes) {
    if (GC(current_warn_proc))
        ((void (*)(const char *, size_t))GC(current_warn_proc))(
            "GC Warning: out of memory, with a heap of %lu MiB\n", gc_get_heap_size() / MIB);
    return GC(oom_fn) ? ((void *(*)(size_t))GC(oom_fn))(bytes) : NULL;
}

INLINE size_t slot_for(Kind kind, size_t bytes) {
    return with_spare_byte(least(bytes, ZONE_BYTES)) + trailer_bytes(kind);
}

INLINE size_t overhead_bytes(Kind kind) {
    return (GC(all_interior_pointers) != 0) + trailer_bytes(kind);
}

/* The core is given the offset of the object's last byte, which wraps around at either extreme. */
static NOINLINE void *take_slowly(Demand demand, Address caller) {
    Kind kind = demand.kind;
    size_t bytes = demand.bytes + 1 - overhead_bytes(kind);
    void *object = take_aligned(kind, slot_for(kind, bytes), GRANULE_BYTES, caller);
    return object ? object : out_of_memory(bytes);
}

/* Before the library starts, a thread's countdown is negative, or else libisogc has started it. */
INLINE void *take(Kind kind, size_t bytes, Address caller) {
    size_t last = bytes + overhead_bytes(kind) - 1;
    if (trailer_bytes(kind) && unlikely(bytes >= ZONE_BYTES))
        return out_of_memory(bytes);
    return allocate_or(take_slowly, (Demand){.bytes = last, .kind = kind}, false, caller);
}

INLINE void *take_atomic(size_t bytes, Address caller) {
    return likely(layer.alone) ? take(KIND_BYTES, bytes, caller)
                               : take(KIND_DESCRIBED, bytes, caller);
}

static void *take_described(size_t bytes, Descriptor descriptor, Address caller) {
    void *object = take(KIND_DESCRIBED, bytes, caller);
    /* The handler for running out of memory may give anything. */
    if (heap_holds((Address)object) &&
        peek(block_at(block_index((Address)object))->kind) == KIND_DESCRIBED &&
        !describe(object, descriptor))
        return out_of_memory(bytes);
    return object;
}

static void *take_atomic_uncollectable(size_t bytes, Address caller) {
    if (!layer.alone)
        return take(KIND_ROOT, bytes, caller);
    void *object = take(KIND_BYTES, bytes, caller);
    if (!heap_holds((Address)object))
        return object;
    _Atomic uint8_t *state = state_of((Address)object);
    uint8_t seen = peek(*state);
    while (!atomic_compare_exchange_weak(state, &seen, recoloured(seen, COLOUR_ROOT)))
        continue;
    return object;
}

void *gc_malloc(size_t bytes) {
    return take(KIND_COLLECTED, bytes, 0);
}

void *gc_malloc_atomic(size_t bytes) {
    return take_atomic(bytes, 0);
}

void *gc_malloc_uncollectable(size_t bytes) {
    enlisted_thread();
    return take(KIND_ROOT, bytes, CALLER);
}

void *gc_malloc_atomic_uncollectable(size_t bytes) {
    return take_atomic_uncollectable(bytes, CALLER);
}

void **gc_new_free_list(void) {
    return take(KIND_ROOT, FREE_LIST_WORDS * sizeof(void *), CALLER);
}

unsigned gc_new_kind(void **free_list, Descriptor descriptor, int adds_size) {
    (void)free_list;
    if (descriptor % DESCRIPTOR_TAGS == DESCRIBES_INDIRECTLY)
        die("GC_new_kind: descriptors of the form GC_DS_PER_OBJECT are not supported");
    unsigned kind = tally(kind_count, 1);
    if (kind >= MOST_KINDS)
        die("GC_new_kind: too many kinds");
    host_kinds[kind] = (HostKind){descriptor, adds_size};
    return kind;
}

unsigned gc_new_proc(MarkProcedure *procedure) {
    return procedure_add(procedure);
}

static void *take_of_kind(size_t bytes, unsigned kind, Address caller) {
    switch (kind) {
    case ATOMIC:
        return take_atomic(bytes, caller);
    case NORMAL:
        return take(KIND_COLLECTED, bytes, caller);
    case UNCOLLECTABLE:
        return take(KIND_ROOT, bytes, caller);
    case ATOMIC_UNCOLLECTABLE:
        return take_atomic_uncollectable(bytes, caller);
    default:
        if (kind >= peek(kind_count))
            die("GC_generic_malloc: %zu is not a kind that GC_new_kind made", (size_t)kind);
        HostKind given = host_kinds[kind];
        size_t size = given.adds_size ? round_up(with_spare_byte(bytes), GRANULE_BYTES) : 0;
        return take_described(bytes, given.descriptor + size, caller);
    }
}

void *gc_generic_malloc(size_t bytes, unsigned kind) {
    return take_of_kind(bytes, kind, CALLER);
}

/* Makes objects of some of the bin's slots, each pointing to the next, after *link. Returns their
 * size. */
INLINE size_t link_slots(Bin *bin, void **link, Kind kind, size_t bytes) {
    uint8_t colour = birth_colour(kind, false);
    Bin slots = *bin;
    size_t count = least(bin_count(&slots, bytes), BATCH_BYTES / bytes);
    for (size_t i = 0; i < count; i++) {
        void **object = bin_pop(&slots, bytes);
        /* The next batch, if the span has room for one. */
        __builtin_prefetch((char *)object + BATCH_BYTES);
        poke(*state_of((Address)object), colour);
        if (kind != KIND_BYTES && bytes <= EXACT_SLOTS_UP_TO)
            zero_granules(object, bytes);
        else if (kind != KIND_BYTES)
            memset(object, 0, bytes);
        link = *link = object;
    }
    *link = NULL;
    *bin = slots;
    return count * bytes;
}

/* Links more objects of the first one's class after it, from what the thread has cached. No stop
 * lands before the list is in the host's hands, since an atomic object does not keep the next. */
INLINE void chain_more(void **first, Kind kind, void **list) {
    unsigned class = peek(block_at(block_index((Address)first))->size_class);
    size_t bytes = size_classes[class].bytes;
    Bin *bin = &local.thread->cache.bins[kind][class];
    allocator_enter();
    /* Nearly all are Guile's pairs and Nix's values. */
    local.countdown -=
        (int64_t)(bytes == 16   ? link_slots(bin, first, kind, 16)
                  : bytes == 32 ? link_slots(bin, first, kind, 32)
                                : link_slots(bin, first, kind, bytes ? bytes : SIZE_MAX));
    *list = first;
    if (allocator_leave_finds_stop_due())
        thread_stop_now(first);
}

/* The size includes any spare byte. The list is empty if there is no memory. */
static void take_many(size_t slot_bytes, unsigned number, void **list, Address caller) {
    if (number > NORMAL) {
        *list = take_of_kind(slot_bytes, number, caller);
        if (*list)
            *(void **)*list = NULL;
        return;
    }
    Kind kind = number == NORMAL ? KIND_COLLECTED : atomic_kind();
    slot_bytes = most(least(slot_bytes, ZONE_BYTES), sizeof(void *)) + trailer_bytes(kind);
    void **first = take_aligned(kind, slot_bytes, GRANULE_BYTES, caller);
    if (!first)
        *list = NULL;
    else if (kind == KIND_COLLECTED)
        chain_more(first, KIND_COLLECTED, list);
    else
        chain_more(first, kind, list);
}

void gc_generic_malloc_many(size_t slot_bytes, unsigned kind, void **list) {
    take_many(slot_bytes, kind, list, CALLER);
}

void *gc_malloc_many(size_t bytes) {
    void *list;
    take_many(with_spare_byte(bytes), NORMAL, &list, CALLER);
    return list;
}

Descriptor gc_make_descriptor(const uint64_t *bits, size_t words) {
    gc_init();
    return descriptor_from_bitmap(bits, words);
}

void *gc_malloc_explicitly_typed(size_t bytes, Descriptor descriptor) {
    return take_described(bytes, descriptor, CALLER);
}

void *gc_calloc_explicitly_typed(size_t count, size_t bytes, Descriptor element) {
    size_t total;
    if (__builtin_mul_overflow(count, bytes, &total) || total >= ZONE_BYTES)
        return out_of_memory(SIZE_MAX);
    gc_init();
    if (!total || bytes % sizeof(Address))
        return take(KIND_COLLECTED, total, CALLER);
    return take_described(total, descriptor_repeated(element, bytes / sizeof(Address)), CALLER);
}

void *gc_memalign(size_t alignment, size_t bytes) {
    if (alignment & (alignment - 1))
        return NULL;
    void *object = take_aligned(KIND_COLLECTED, slot_for(KIND_COLLECTED, bytes),
                                most(alignment, GRANULE_BYTES), CALLER);
    return object ? object : out_of_memory(bytes);
}

int gc_posix_memalign(void **result, size_t alignment, size_t bytes) {
    if (alignment < sizeof(void *) || alignment & (alignment - 1))
        return EINVAL;
    *result = gc_memalign(alignment, bytes);
    return *result ? 0 : ENOMEM;
}

static char *copy_text(const char *text, size_t length, Address caller) {
    char *copy = take_atomic(length + 1, caller);
    if (copy)
        *(char *)mempcpy(copy, text, length) = '\0';
    return copy;
}

char *gc_strdup(const char *text) {
    return text ? copy_text(text, strlen(text), CALLER) : NULL;
}

char *gc_strndup(const char *text, size_t most_length) {
    return copy_text(text, strnlen(text, most_length), CALLER);
}

void *gc_base(void *pointer) {
    Address address = (Address)pointer;
    if (!heap_holds(address))
        return NULL;
    const Block *block = block_at(block_index(address));
    Address object = slot_of(address);
    bool ours = peek(block->size_class) != CLASS_NONE && peek(block->kind) != KIND_MALLOC &&
                peek(*state_of(object)) > STATE_CACHED &&
                address - object < slot_bytes(span_of(object));
    return ours ? (void *)object : NULL;
}

int gc_is_heap_ptr(const void *pointer) {
    return heap_holds((Address)pointer) &&
           peek(block_at(block_index((Address)pointer))->kind) != KIND_MALLOC;
}

size_t gc_size(const void *object) {
    if (!gc_is_heap_ptr(object))
        return 0;
    BlockIndex first = span_of((Address)object);
    return slot_bytes(first) - trailer_bytes(peek(block_at(first)->kind));
}

void gc_free(void *object) {
    /* The slot's next object must not be taken for one with this one's mark procedure. */
    if (unlikely(peek(procedural.count)) && object && gc_base(object) == object &&
        peek(block_at(block_index((Address)object))->kind) == KIND_DESCRIBED)
        *descriptor_of((Address)object) = 0;
    release(object);
}

static void *take_alike(Address object, Kind kind, size_t bytes, Address caller) {
    if (kind == KIND_DESCRIBED)
        return take_described(bytes, *descriptor_of(object), caller);
    if (kind == KIND_BYTES && (peek(*state_of(object)) & COLOUR_BITS) == COLOUR_ROOT)
        return take_atomic_uncollectable(bytes, caller);
    return take(kind, bytes, caller);
}

void *gc_realloc(void *object, size_t bytes) {
    if (!object)
        return take(KIND_COLLECTED, bytes, CALLER);
    if (!bytes) {
        gc_free(object);
        return NULL;
    }
    size_t had = object_usable_bytes(object, "GC_realloc") + 1;
    Kind kind = peek(block_at(block_index((Address)object))->kind);
    had -= trailer_bytes(kind);
    if (with_spare_byte(bytes) <= had && bytes >= had / 2) {
        /* It may grow again where it is, and must then find zeros. */
        if (kind != KIND_BYTES)
            memset((char *)object + bytes, 0, had - bytes);
        return object;
    }
    void *moved = take_alike((Address)object, kind, bytes, CALLER);
    if (moved) {
        memcpy(moved, object, least(bytes, had));
        gc_free(object);
    }
    return moved;
}

void *gc_pre_incr(char **pointer, ptrdiff_t bytes) {
    return *pointer += bytes;
}

void *gc_post_incr(char **pointer, ptrdiff_t bytes) {
    return (*pointer += bytes) - bytes;
}
