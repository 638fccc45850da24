/* Summing publications by thread and reason. */
#include "libisogc/collect/publications.h"

#include "libisogc/collect/thread.h"
#include "libisogc/telemetry/telemetry.h"

static struct {
    Lock lock; /* guards all of this */
    PublicationSum sums[64];
    size_t count;
    uint64_t cycle;
} pending;

static void emit_all(void) {
    for (size_t i = 0; i < pending.count; i++) {
        PublicationSum *sum = &pending.sums[i];
        EMIT(publish, .cycle = pending.cycle, .objects = sum->objects, .bytes = sum->bytes,
             .reason = sum->reason, .owner = (uint64_t)thread_id_of(sum->owner));
        COUNT(published_objects, sum->objects);
        COUNT(published_bytes, sum->bytes);
    }
    pending.count = 0;
}

void publications_add(PublicationSum sum) {
    if (!sum.objects)
        return;
    lock_take(&pending.lock);
    size_t i = 0;
    while (i < pending.count &&
           (pending.sums[i].owner != sum.owner || pending.sums[i].reason != sum.reason))
        i++;
    if (i < pending.count) {
        pending.sums[i].objects += sum.objects;
        pending.sums[i].bytes += sum.bytes;
    } else {
        if (pending.count == COUNT_OF(pending.sums))
            emit_all();
        pending.sums[pending.count++] = sum;
    }
    lock_drop(&pending.lock);
}

void publications_report(uint64_t cycle) {
    lock_take(&pending.lock);
    pending.cycle = cycle;
    emit_all();
    lock_drop(&pending.lock);
}

void publications_forget(void) {
    pending.count = 0;
}
