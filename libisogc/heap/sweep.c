/* Counting a span's objects, and freeing the dead ones. */
#include "libisogc/heap/sweep.h"

#include "libisogc/heap/groups.h"

/* Returns how many it freed. */
static size_t sweep_singly(_Atomic uint8_t *group, uint64_t dead, size_t bytes, bool judged,
                           Sweep *sweep) {
    size_t freed = 0;
    for (; dead; dead &= dead - 1) {
        _Atomic uint8_t *state = &group[__builtin_ctzll(dead)];
        Address object = object_of(state);
        uint8_t next = judged ? sweep->judge(sweep, object, bytes, peek(*state)) : STATE_FREE;
        /* Enough to spoil any use; a huge object would take too long. */
        if (next == STATE_FREE && sweep->poison && !peek(span_at(span_of(object))->guarded))
            memset((void *)object, POISON_BYTE, least(bytes, MIB));
        poke(*state, next);
        freed += next == STATE_FREE;
    }
    return freed;
}

/* Counts the freed objects that something still points to, once each. */
static void report_held(_Atomic uint8_t *group, size_t bytes, Sweep *sweep) {
    for (uint64_t rest = bytes_with_bits_64((void *)group, FLAG_FREED); rest; rest &= rest - 1) {
        _Atomic uint8_t *state = &group[__builtin_ctzll(rest)];
        uint8_t now = peek(*state);
        if (now & FLAG_FREED && now & FLAG_KEPT && colour_in(now, peek(palette.black))) {
            atomic_fetch_and(state, (uint8_t)~FLAG_KEPT);
            sweep->held_objects++;
            sweep->held_bytes += bytes;
        }
    }
}

FOR_EACH_PROCESSOR static void sweep_groups(BlockIndex first, ColourSet colours, Sweep *sweep) {
    size_t bytes = slot_bytes(first), judged_freed = 0, plain_freed = 0;
    bool from_malloc = peek(block_at(first)->kind) == KIND_MALLOC, poison = sweep->poison;
    bool judge_all = from_malloc && (peek(span_at(first)->guarded) || sweep->may_spare(bytes));
    bool owned = peek(span_at(first)->place) == PLACE_OWNED;
    Range states = states_of_span(first);
    for (Address at = states.start; at < states.end; at += GROUP) {
        _Atomic uint8_t *group = (_Atomic uint8_t *)at;
        uint64_t dead = group_select(group, colours);
        if (unlikely(judge_all || bytes_have_bits_64((void *)at, (uint8_t)~COLOUR_BITS))) {
            if (sweep->marks_are_fresh)
                report_held(group, bytes, sweep);
            uint64_t judged =
                judge_all ? dead : dead & bytes_with_bits_64((void *)at, (uint8_t)~COLOUR_BITS);
            judged_freed += sweep_singly(group, judged, bytes, true, sweep);
            dead &= ~judged;
        }
        plain_freed += (size_t)__builtin_popcountll(dead);
        /* Only in an owner's run does a free state change without the span's lock. */
        if (!dead)
            continue;
        if (unlikely(poison))
            sweep_singly(group, dead, bytes, false, sweep);
        else if (!owned && dead == ~bytes_equal_64((void *)at, STATE_FREE))
            memset((void *)at, STATE_FREE, GROUP);
        else
            for (; dead; dead &= dead - 1)
                poke(group[__builtin_ctzll(dead)], STATE_FREE);
    }
    size_t freed = judged_freed + plain_freed;
    span_at(first)->free_slots = (uint16_t)(span_at(first)->free_slots + freed);
    sweep->freed_objects += freed;
    sweep->freed_bytes += freed * bytes;
    sweep->lost_bytes += from_malloc ? plain_freed * bytes : 0;
    if (sweep->kept_bytes)
        sweep->count_kept(sweep);
}

void span_sweep_locked(BlockIndex first, ColourSet dead, Sweep *sweep) {
    sweep_groups(first, dead, sweep);
}

bool span_holds(BlockIndex first, ColourSet colours) {
    if (span_at(first)->free_slots == size_classes[peek(block_at(first)->size_class)].slots)
        return false;
    Range states = states_of_span(first);
    for (Address at = states.start; at < states.end; at += GROUP)
        if (group_select((_Atomic uint8_t *)at, colours))
            return true;
    return false;
}

void span_sweep(BlockIndex first, Sweep *sweep) {
    if (!span_lock(first))
        return;
    Block *block = block_at(first);
    atomic_store(&block->unsettled, false);
    span_sweep_locked(first, peek(palette.dead[peek(block->kind)]), sweep);
    /* What an owner makes of its run will be young. */
    if (peek(span_at(first)->place) == PLACE_OWNED ||
        span_holds(first, ~(peek(palette.black) | colour_set(COLOUR_LOST)))) {
        poke(block->unsettled, true);
        if (peek(block->kind) == KIND_MALLOC)
            sweep->suspect_bytes += span_census(first, peek(palette.suspect));
    }
    poke(span_at(first)->has_public, span_holds(first, colour_set(peek(palette.marked))));
    span_settle(first);
}

size_t span_census(BlockIndex first, ColourSet colours) {
    if (peek(block_at(first)->behind) || peek(block_at(first)->size_class) == CLASS_NONE)
        return 0;
    size_t count = 0;
    Range states = states_of_span(first);
    for (Address at = states.start; at < states.end; at += GROUP)
        count += (size_t)__builtin_popcountll(group_select((_Atomic uint8_t *)at, colours));
    return count * slot_bytes(first);
}
