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
        uint8_t next = judged ? sweep->judge(object, bytes, peek(*state)) : STATE_FREE;
        /* Enough to spoil any use; a huge object would take too long. */
        if (next == STATE_FREE && sweep->poison && !peek(span_at(span_of(object))->guarded))
            memset((void *)object, POISON_BYTE, least(bytes, MIB));
        poke(*state, next);
        freed += next == STATE_FREE;
    }
    return freed;
}

/* So that each is reported once. Returns how many there are. */
static size_t note_held(_Atomic uint8_t *group, uint64_t held) {
    for (uint64_t rest = held; rest; rest &= rest - 1)
        atomic_fetch_and(&group[__builtin_ctzll(rest)], (uint8_t)~FLAG_KEPT);
    return (size_t)__builtin_popcountll(held);
}

ColourSet span_sweep_locked(BlockIndex first, ColourSet dead, Sweep *sweep) {
    size_t bytes = slot_bytes(first), judged_freed = 0, plain_freed = 0, suspects = 0, held = 0;
    bool from_malloc = peek(block_at(first)->kind) == KIND_MALLOC;
    bool judge_all = from_malloc && (peek(span_at(first)->guarded) || sweep->may_spare(bytes));
    ColourSet left = 0, suspect = from_malloc ? peek(palette.suspect) : 0;
    Range states = states_of_span(first);
    for (Address at = states.start; at < states.end; at += GROUP) {
        _Atomic uint8_t *group = (_Atomic uint8_t *)at;
        uint64_t occupied = ~bytes_equal_64((void *)at, STATE_FREE), doomed = 0;
        for (uint64_t remaining = occupied; remaining;) {
            uint8_t state;
            uint64_t alike = take_alike(group, &remaining, &state);
            if (!colour_in(state, dead)) {
                left |= colour_set(state & COLOUR_BITS);
                suspects += colour_in(state, suspect) ? (size_t)__builtin_popcountll(alike) : 0;
                if (unlikely(state & FLAG_FREED) && state & FLAG_KEPT && sweep->marks_are_fresh &&
                    colour_in(state, peek(palette.black)))
                    held += note_held(group, alike);
            } else if (judge_all || state > COLOUR_BITS) {
                judged_freed += sweep_singly(group, alike, bytes, true, sweep);
            } else {
                doomed |= alike;
            }
        }
        /* Free and dead states change only under the span's lock, so no store is overwritten. */
        if (doomed && doomed == occupied && !sweep->poison) {
            memset((void *)at, STATE_FREE, GROUP);
            plain_freed += (size_t)__builtin_popcountll(doomed);
        } else if (doomed) {
            plain_freed += sweep_singly(group, doomed, bytes, false, sweep);
        }
    }
    size_t freed = judged_freed + plain_freed;
    span_at(first)->free_slots = (uint16_t)(span_at(first)->free_slots + freed);
    sweep->freed_objects += freed;
    sweep->freed_bytes += freed * bytes;
    sweep->lost_bytes += from_malloc ? plain_freed * bytes : 0;
    sweep->suspect_bytes += suspects * bytes;
    sweep->held_objects += held;
    sweep->held_bytes += held * bytes;
    return left;
}

void span_sweep(BlockIndex first, Sweep *sweep) {
    if (!span_lock(first))
        return;
    Block *block = block_at(first);
    atomic_store(&block->unsettled, false);
    ColourSet left = span_sweep_locked(first, peek(palette.dead[peek(block->kind)]), sweep);
    if (left & ~(peek(palette.black) | colour_set(COLOUR_LOST)))
        poke(block->unsettled, true);
    poke(span_at(first)->has_public, left & colour_set(peek(palette.marked)));
    /* Young objects among old ones cost a fault and a rescan for each page, in every private-scope
     * cycle. So such holes are filled only once after each global one. But malloc's old garbage
     * goes in the private-scope cycle that follows. */
    bool shunned = !sweep->marks_are_fresh && peek(span_at(first)->has_public) &&
                   peek(block->kind) != KIND_MALLOC;
    span_settle_above(first, shunned ? 8 : 1);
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
