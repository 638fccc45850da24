/* Freeing and resizing, where the fast path will not do: bad pointers, lost objects, quarantine. */
#include "libisogc/collect/allocate.h"
#include "libisogc/collect/delete.h"
#include "libisogc/collect/lost.h"
#include "libisogc/collect/schedule.h"
#include "libisogc/collect/settings.h"
#include "libisogc/heap/blocks.h"
#include "libisogc/telemetry/sites.h"
#include "libisogc/telemetry/telemetry.h"

static _Noreturn void refuse(const char *operation, void *pointer) {
    Address address = (Address)pointer;
    if (!heap_holds(address))
        die("%s(%p): invalid pointer: it did not come from malloc", operation, pointer);
    Address slot = slot_of(address);
    if (slot != address && peek(*state_of(slot)) > STATE_CACHED)
        die("%s(%p): invalid pointer: it is %zu bytes into an object", operation, pointer,
            address - slot);
    die("%s(%p): double free: the object has been freed already%s", operation, pointer,
        delete_total_bytes() ? ", or was reclaimed because the program hid every pointer to it "
                               "(ISOGC_MODE=observe reclaims nothing)"
                             : "");
}

static bool is_object(uint8_t state) {
    return state > STATE_CACHED && !(state & FLAG_FREED);
}

static uint8_t checked_state(void *object, const char *operation) {
    Address address = (Address)object;
    if (!heap_holds(address) || address % GRANULE_BYTES || !is_object(peek(*state_of(address))))
        refuse(operation, object);
    return peek(*state_of(address));
}

static bool is_lost(Address object, uint8_t state) {
    Kind kind = peek(block_at(block_index(object))->kind);
    return colour_in(state, peek(palette.dead[kind]) | colour_set(COLOUR_LOST));
}

/* The program has produced a pointer that two cycles could not find. The object comes back to life,
 * if the sweep has not reached it. */
static void revive_if_lost(Thread *thread, void *object, const char *operation) {
    Address address = (Address)object;
    if (!is_lost(address, checked_state(object, operation)))
        return;
    BlockIndex first = span_of(address);
    if (peek(block_at(first)->kind) == KIND_MALLOC)
        lost_stand_down(NOTICE_HIDDEN_POINTER, slot_bytes(first));
    heap_enter(thread);
    lock_take(&span_at(first)->lock);
    uint8_t state = peek(*state_of(address));
    if (is_object(state) && is_lost(address, state))
        atomic_compare_exchange_strong(state_of(address), &state,
                                       recoloured(state, peek(palette.young)));
    lock_drop(&span_at(first)->lock);
    heap_leave(thread);
}

/* It stays as it is until cycles find nothing pointing to it. */
static void quarantine(Address object) {
    uint8_t state = peek(*state_of(object));
    while (!atomic_compare_exchange_weak(state_of(object), &state,
                                         (state & COLOUR_BITS) | FLAG_FREED | FLAG_KEPT))
        continue;
}

static void trim_briefly(void) {
    size_t allowed = schedule_idle_allowed();
    if (blocks_idle_bytes() <= allowed + CHUNK_BYTES)
        return;
    uint64_t deadline = now_ns() + settings.pause_ns / 2;
    while (blocks_trim(allowed) && now_ns() < deadline)
        continue;
}

void release_slowly(void *object) {
    Thread *thread = current_thread();
    if (!thread)
        return;
    revive_if_lost(thread, object, "free");
    uint8_t state = checked_state(object, "free");
    /* Its thread's next local collection takes it. */
    if ((state & COLOUR_BITS) == COLOUR_REQUEST)
        return;
    Address address = (Address)object;
    BlockIndex first = span_of(address);
    Kind kind = peek(block_at(first)->kind);
    unsigned class = peek(block_at(first)->size_class);
    heap_enter(thread);
    if (state & FLAG_SAMPLED)
        sites_freed(address);
    if (state & FLAG_KEPT)
        lost_kept_is_freed(slot_bytes(first));
    if (settings.mode == MODE_GUARD && kind == KIND_MALLOC) {
        quarantine(address);
    } else if (class == CLASS_LARGE) {
        large_free(address);
    } else {
        Bin *bin = &thread->cache.bins[kind][class];
        if (bin_full(bin))
            cache_make_room(&thread->cache, bin, class);
        bin_push(bin, object);
    }
    trim_briefly();
    heap_leave(thread);
    stack_scrub();
}

size_t object_usable_bytes(void *object, const char *operation) {
    if (unlikely(!is_plain_object((Address)object))) {
        Thread *thread = current_thread();
        if (thread)
            revive_if_lost(thread, object, operation);
        checked_state(object, operation);
    }
    if (unlikely(peek(block_at(block_index((Address)object))->kind) == KIND_MOVABLE))
        die("%s(%p): a movable object has only the size that it was given", operation, object);
    return slot_bytes(span_of((Address)object)) - 1;
}

static bool resize_large(Thread *thread, Address object, size_t bytes) {
    /* A sample's weight and the allowance both go by the size that it had. */
    uint8_t state = peek(*state_of(object));
    if (!thread || state & FLAG_KEPT || (state & COLOUR_BITS) == COLOUR_REQUEST)
        return false;
    Range soiled;
    heap_enter(thread);
    bool resized = large_resize(object, bytes + 1, &soiled);
    trim_briefly();
    heap_leave(thread);
    if (resized && !range_empty(soiled))
        memset((void *)soiled.start, 0, range_bytes(soiled));
    return resized;
}

void *object_resize(void *object, size_t bytes, Address caller) {
    size_t usable = object_usable_bytes(object, "realloc");
    /* Staying put is worth a slot that is up to half empty. */
    if (bytes <= usable && bytes >= usable / 2)
        return object;
    const Block *block = block_at(block_index((Address)object));
    Kind kind = peek(block->kind);
    if (peek(block->size_class) == CLASS_LARGE && bytes >= LARGEST_SLOT && bytes < ZONE_BYTES &&
        resize_large(current_thread(), (Address)object, bytes)) {
        /* So that growth by realloc alone still reaches the next poll. */
        local.countdown -= (int64_t)excess(bytes, usable);
        return object;
    }
    void *moved = allocate_copy(kind, bytes, object, least(bytes, usable), caller);
    if (!moved)
        return bytes <= usable ? object : NULL;
    release(object);
    return moved;
}
