/* The work that markers share: a stack under a lock, which they visit in batches. */
#include "libisogc/collect/queue.h"

#include <errno.h>

#include "libisogc/os/memory.h"
#include "libisogc/os/system.h"

#define MOST_QUEUE_BYTES (16 * GIB)

static struct {
    Lock lock; /* guards changes to all of this */
    Region storage;
    _Atomic size_t count, at_work;
    _Atomic int error;
} queue;

void queue_add(const Work *work, size_t count) {
    lock_take(&queue.lock);
    if (!queue.storage.start)
        queue.storage = arena_region(MOST_QUEUE_BYTES);
    Work *end = (Work *)queue.storage.start + peek(queue.count);
    Address needed = round_up((Address)(end + count), 256 * KIB);
    if (needed - queue.storage.start < MOST_QUEUE_BYTES && region_reach(&queue.storage, needed)) {
        memcpy(end, work, count * sizeof *work);
        poke(queue.count, peek(queue.count) + count);
    } else {
        queue_fail(-ENOMEM);
    }
    lock_drop(&queue.lock);
}

void queue_add_range(WorkType type, Range range, uint16_t source) {
    for (size_t bytes; !range_empty(range); range.start += bytes) {
        bytes = least(range_bytes(range), WORK_MOST_BYTES);
        Work work = work_make(type, range.start, bytes, source);
        queue_add(&work, 1);
    }
}

size_t queue_take(Work *work, size_t capacity, bool at_work) {
    if (!queue_has_work())
        return 0;
    lock_take(&queue.lock);
    /* Half, so that another marker finds some too. */
    size_t had = peek(queue.count), count = least((had + 1) / 2, capacity);
    memcpy(work, (Work *)queue.storage.start + had - count, count * sizeof *work);
    poke(queue.count, had - count);
    if (count && !at_work)
        poke(queue.at_work, peek(queue.at_work) + 1);
    lock_drop(&queue.lock);
    return count;
}

void queue_rest(void) {
    lock_take(&queue.lock);
    poke(queue.at_work, peek(queue.at_work) - 1);
    lock_drop(&queue.lock);
}

bool queue_has_work(void) {
    return peek(queue.count);
}

bool queue_is_drained(void) {
    if (peek(queue.count) || peek(queue.at_work))
        return false;
    lock_take(&queue.lock);
    bool drained = !peek(queue.count) && !peek(queue.at_work);
    lock_drop(&queue.lock);
    return drained;
}

void queue_fail(int error) {
    poke(queue.error, error);
}

int queue_error(void) {
    return peek(queue.error);
}

void queue_reset(void) {
    lock_take(&queue.lock);
    poke(queue.count, 0);
    poke(queue.error, 0);
    lock_drop(&queue.lock);
}
