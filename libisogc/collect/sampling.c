/* Choosing which allocations stand for their sites, and taking their stacks.
 *
 * Sample points fall at random among the bytes allocated. An object that holds some stands for the
 * mean interval once for each, so the estimates are unbiased.
 *
 * That would miss a small leak in a short program. So under a recorder the first allocations are
 * counted by call path instead: a path's first thousands are all sampled, and then ever fewer;
 * once half the samples allowed for this are gone, only its first few. */
#include "libisogc/collect/sampling.h"

#include "libisogc/collect/settings.h"
#include "libisogc/collect/world.h"
#include "libisogc/os/unwind.h"
#include "libisogc/telemetry/sites.h"
#include "schema/shm.h"

#define MEAN_INTERVAL (512 * KIB)

enum {
    EARLY_ALLOCATIONS = 1 << 17,
    EARLY_SAMPLES = 8192,
    PATHS = 4096,
    OWN_FRAMES = 8,
};

/* Any thread updates these, and a lost update only moves a sample. */
static struct {
    _Atomic uint32_t allocations, samples;
    _Atomic uint32_t by_path[PATHS];
} early;

static bool is_early(void) {
    return settings.recorded && peek(early.allocations) < EARLY_ALLOCATIONS &&
           peek(early.samples) < 2 * EARLY_SAMPLES;
}

static uint64_t next_random(Thread *thread) {
    thread->random = thread->random * UINT64_C(6364136223846793005) + 1;
    return thread->random >> 32;
}

/* The caller and the depth of the stack tell most paths apart, even through a wrapper of malloc. */
static size_t early_weight(Thread *thread, size_t bytes, Address caller) {
    uint64_t path =
        (caller * 31 + (Address)__builtin_frame_address(0)) * UINT64_C(0x9e3779b97f4a7c15);
    _Atomic uint32_t *count = &early.by_path[(path >> 32) % PATHS];
    uint32_t seen = peek(*count);
    poke(*count, seen + 1);
    poke(early.allocations, peek(early.allocations) + 1);
    size_t one_in = most(seen / (peek(early.samples) < EARLY_SAMPLES ? 1024 : 8), 1);
    /* No fewer than by bytes. */
    one_in = least(one_in, most(MEAN_INTERVAL / bytes, 1));
    if (next_random(thread) % one_in)
        return 0;
    poke(early.samples, peek(early.samples) + 1);
    return bytes * one_in;
}

size_t sampling_count(Thread *thread, size_t allocated, size_t bytes, size_t counted,
                      Address caller) {
    bytes = most(bytes, 1);
    if (is_early()) {
        thread->until_sample = 0;
        return early_weight(thread, bytes, caller);
    }
    if (!thread->samples_by_bytes) {
        thread->samples_by_bytes = true;
        thread->until_sample = (int64_t)(next_random(thread) % MEAN_INTERVAL);
    }
    thread->until_sample -= (int64_t)allocated;
    if (thread->until_sample >= 0)
        return 0;
    bool exact = counted >= 2 * MEAN_INTERVAL;
    size_t points = 0;
    for (thread->until_sample *= !exact; thread->until_sample <= 0; points++)
        thread->until_sample += (int64_t)(MEAN_INTERVAL / 2 + next_random(thread) % MEAN_INTERVAL);
    return exact ? bytes : points * MEAN_INTERVAL * bytes / counted;
}

static size_t take_stack(const Thread *thread, Address caller, Address *frames) {
    Context context = {0};
    context_capture(&context);
    Frame frame = frame_of(&context);
    Range stack = thread_stack_from(thread, context.sp);
    /* On a stack that we do not know, only the rest of the page is sure to be there. */
    if (range_empty(stack))
        stack.end = round_up(stack.start, PAGE_BYTES);
    frames[0] = caller;
    for (int skipped = 0; frame.pc != caller; skipped++)
        if (skipped == OWN_FRAMES || unwind_step(&frame, stack) != UNWIND_CALLER)
            return 1;
    size_t depth = 1;
    while (depth < SHM_SITE_FRAMES && unwind_step(&frame, stack) == UNWIND_CALLER)
        frames[depth++] = frame.pc;
    return depth;
}

void sampling_record(Thread *thread, void *object, size_t bytes, size_t weight, Address caller) {
    Address frames[SHM_SITE_FRAMES], address = (Address)object;
    Origin origin = {frames, take_stack(thread, caller, frames),
                     peek(block_at(block_index(address))->kind) != KIND_MALLOC};
    heap_enter(thread);
    if (sites_sample(address, most(bytes, 1), weight, origin))
        atomic_fetch_or(state_of(address), FLAG_SAMPLED);
    heap_leave(thread);
}
