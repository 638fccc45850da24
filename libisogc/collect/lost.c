/* What becomes of lost memory from malloc. */
#include "libisogc/collect/lost.h"

#include "libisogc/collect/settings.h"
#include "libisogc/telemetry/sites.h"
#include "libisogc/telemetry/telemetry.h"

static struct {
    /* Either is below zero for a moment if an object is freed before it is counted. */
    _Atomic int64_t charged; /* to the allowance */
    _Atomic int64_t kept;
    _Atomic unsigned stood_down; /* the notice that says why */
    _Atomic bool only_report;
} lost;

static bool reclaims(void) {
    return settings.mode == MODE_COLLECT && !peek(lost.stood_down) && !peek(lost.only_report);
}

void lost_announce(void) {
    unsigned reason = peek(lost.stood_down);
    GAUGE(mode, reason && settings.mode == MODE_COLLECT ? MODE_OBSERVE : settings.mode);
    GAUGE(stood_down, reason);
}

void lost_stand_down(unsigned notice, uint64_t value) {
    unsigned none = NOTICE_NONE;
    if (peek(lost.stood_down) || !atomic_compare_exchange_strong(&lost.stood_down, &none, notice))
        return;
    lost_announce();
    EMIT(notice, .notice = notice, .value = value);
}

bool lost_has_stood_down(void) {
    return peek(lost.stood_down);
}

void lost_only_report(void) {
    poke(lost.only_report, true);
}

/* The least that the program can have asked for, so that one that loses less than the allowance by
 * its own count is within it by ours. Pointers are not hidden in fewer than eight bytes. */
static size_t charge_for(size_t slot_bytes) {
    if (slot_bytes > LARGEST_SLOT)
        return slot_bytes - GRANULE_BYTES;
    return most(size_classes[class_for(slot_bytes) - 1].bytes, sizeof(void *));
}

/* A slot's last granule starts zeroed, so the program asked for at least as far as it has written.
 * That matters in the smallest classes, where the next one down may be half the size. */
static size_t charge_for_object(Address object, size_t slot_bytes) {
    size_t charge = charge_for(slot_bytes), written = slot_bytes - 1;
    if (slot_bytes > EXACT_SLOTS_UP_TO || peek(span_at(span_of(object))->guarded))
        return charge;
    while (written > charge && !((const uint8_t *)object)[written - 1])
        written--;
    return written;
}

size_t lost_allowance_left(void) {
    int64_t charged = peek(lost.charged);
    return settings.stress ? 0 : excess(ALLOWANCE_BYTES, charged > 0 ? (size_t)charged : 0);
}

static bool fits_allowance(size_t bytes, size_t uncounted_bytes) {
    return !reclaims() || charge_for(bytes) + uncounted_bytes <= lost_allowance_left();
}

static bool may_spare(size_t bytes) {
    return fits_allowance(bytes, 0);
}

static bool must_spare(const Sweep *sweep, Address object, size_t bytes) {
    /* A neighbour may be the one that needs the pages' protection as it is. */
    return fits_allowance(bytes, sweep->charged_bytes) ||
           (bytes <= LARGEST_SLOT && peek(span_at(span_of(object))->guarded));
}

static uint8_t judge(Sweep *sweep, Address object, size_t bytes, uint8_t state) {
    if (state & FLAG_FREED)
        return STATE_FREE;
    if (state & FLAG_KEPT)
        return recoloured(state, COLOUR_LOST);
    bool from_malloc = peek(block_at(block_index(object))->kind) == KIND_MALLOC;
    bool spared = from_malloc && must_spare(sweep, object, bytes);
    if (state & FLAG_SAMPLED)
        sites_lost(object, !spared);
    if (from_malloc)
        sweep->lost_bytes += bytes;
    if (!spared)
        return STATE_FREE;
    sweep->charged_bytes += charge_for_object(object, bytes);
    sweep->kept_bytes += bytes;
    return recoloured(state, COLOUR_LOST) | FLAG_KEPT;
}

/* By the span, since sweepers would otherwise fight over these for each object. */
static void count_kept(Sweep *sweep) {
    tally(lost.charged, (int64_t)sweep->charged_bytes);
    tally(lost.kept, (int64_t)sweep->kept_bytes);
    sweep->charged_bytes = sweep->kept_bytes = 0;
}

Sweep lost_sweep(void) {
    return (Sweep){.may_spare = may_spare,
                   .judge = judge,
                   .count_kept = count_kept,
                   .poison = settings.stress};
}

size_t lost_kept_bytes(void) {
    int64_t kept = peek(lost.kept);
    return kept > 0 ? (size_t)kept : 0;
}

void lost_kept_is_freed(size_t bytes) {
    /* The most that it can have been charged. */
    tally(lost.charged, -(int64_t)(bytes > EXACT_SLOTS_UP_TO ? charge_for(bytes) : bytes - 1));
    tally(lost.kept, -(int64_t)bytes);
}
