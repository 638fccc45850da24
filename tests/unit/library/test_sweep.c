/* The sweep, under the policy for lost memory. */
#include "libisogc/heap/sweep.h"

#include <signal.h>
#include <sys/mman.h>

#include "libisogc/collect/lost.h"
#include "libisogc/collect/settings.h"
#include "libisogc/telemetry/telemetry.h"
#include "tests/unit/library/support.h"

static Cache cache;

static int start_all(void **state) {
    telemetry_start((char *[]){NULL}, NULL);
    settings.mode = MODE_COLLECT;
    return start_heap(state);
}

/* A private-scope cycle that marks nothing. */
static Sweep condemn_and_sweep(void) {
    colours_start_cycle(false);
    colours_verdict();
    Sweep sweep = lost_sweep();
    for (Zone zone = 0; zone < ZONES; zone++)
        for (Address at = zone_mapped(zone).start; at < zone_mapped(zone).end; at += BLOCK_BYTES)
            span_sweep(block_index(at), &sweep);
    return sweep;
}

static void exactly_the_dead_are_freed_in_any_mixture(void **unused) {
    static Address objects[3000];
    static uint8_t states[COUNT_OF(objects)];
    for (int round = 0; round < 30; round++) {
        size_t bytes = size_classes[1 + below(round % 2 ? 4 : 50)].bytes, dead = 0;
        size_t one_live_in = 1 << below(12);
        for (size_t i = 0; i < COUNT_OF(objects); i++) {
            bool live = !below(one_live_in);
            states[i] = live ? (below(2) ? peek(palette.marked) : COLOUR_ROOT) : STATE_FREE;
            objects[i] =
                take_object(&cache, KIND_BYTES, bytes, live ? states[i] : peek(palette.young));
            dead += !live;
        }
        size_t counted = 0;
        Range zone = zone_mapped(ZONE_BYTES_ONLY);
        for (Address at = zone.start; at < zone.end; at += BLOCK_BYTES)
            counted += span_census(block_index(at), colour_set(peek(palette.young)));
        Sweep sweep = condemn_and_sweep();
        assert_int_equal(counted, dead * bytes);
        assert_int_equal(sweep.freed_objects, dead);
        assert_int_equal(sweep.freed_bytes, dead * bytes);
        assert_holds(cache_verify(&cache));
        assert_holds(heap_verify(HEAP_AT_REST));
        for (size_t i = 0; i < COUNT_OF(objects); i++) {
            assert_int_equal(peek(*state_of(objects[i])), states[i]);
            if (states[i])
                give_object(&cache, objects[i]);
        }
    }
    cache_flush(&cache);
    assert_int_equal(blocks_taken_bytes(), 0);
}

/* Returns the object's state after two verdicts. */
static uint8_t lose(Address object, size_t bytes) {
    poke(*state_of(object), peek(palette.young));
    assert_int_equal(condemn_and_sweep().suspect_bytes, bytes);
    assert_true(colour_in(peek(*state_of(object)), peek(palette.suspect)));
    condemn_and_sweep();
    return peek(*state_of(object));
}

static uint8_t lose_large(size_t bytes) {
    Range soiled;
    return lose(large_take(KIND_MALLOC, bytes, 16, 1, &soiled), bytes);
}

static Address guarded_states, made_meanwhile;

static void allocate_at_fault(int number) {
    mprotect((void *)guarded_states, PAGE_BYTES, PROT_READ | PROT_WRITE);
    made_meanwhile = take_object(&cache, KIND_BYTES, 32, peek(palette.young));
}

static void an_object_made_from_a_run_during_its_sweep_outlasts_it(void **unused) {
    Address dead = take_object(&cache, KIND_BYTES, 32, peek(palette.young));
    assert_true(bin_has_run(&cache.bins[KIND_BYTES][class_for(32)]));
    guarded_states = round_down((Address)state_of(dead), PAGE_BYTES);
    mprotect((void *)guarded_states, PAGE_BYTES, PROT_READ);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = allocate_at_fault}, NULL);
    assert_int_equal(condemn_and_sweep().freed_objects, 1);
    signal(SIGSEGV, SIG_DFL);
    assert_int_equal(made_meanwhile, dead + 32);
    assert_int_equal(peek(*state_of(made_meanwhile)), peek(palette.young));
    assert_int_equal(condemn_and_sweep().freed_objects, 1);
    /* The span looked empty to that sweep, and the next must still visit it. */
    take_object(&cache, KIND_BYTES, 32, peek(palette.young));
    assert_holds(heap_verify(HEAP_AT_REST));
    assert_int_equal(condemn_and_sweep().freed_objects, 1);
    cache_flush(&cache);
}

static void under_stress_nothing_is_kept_and_what_is_freed_is_poisoned(void **unused) {
    settings.stress = true;
    Address object = take_object(&cache, KIND_MALLOC, 64, STATE_CACHED);
    assert_int_equal(lose(object, 64), STATE_FREE);
    assert_int_equal(((uint8_t *)object)[63], POISON_BYTE);
    settings.stress = false;
}

static void lost_memory_is_kept_while_it_fits_the_allowance(void **unused) {
    assert_int_equal(lose_large(ALLOWANCE_BYTES - MIB), COLOUR_LOST | FLAG_KEPT);
    assert_int_equal(lose_large(2 * MIB), STATE_FREE);
    assert_int_equal(lose_large(MIB), COLOUR_LOST | FLAG_KEPT);
    assert_int_equal(lost_kept_bytes(), ALLOWANCE_BYTES);
    assert_int_equal(lose_large(MIB), STATE_FREE);
}

static void an_object_once_kept_is_kept_when_lost_again(void **unused) {
    Address object = take_object(&cache, KIND_MALLOC, KIB, peek(palette.young) | FLAG_KEPT);
    condemn_and_sweep();
    condemn_and_sweep();
    assert_int_equal(peek(*state_of(object)), COLOUR_LOST | FLAG_KEPT);
}

static void observing_or_standing_down_keeps_everything(void **unused) {
    settings.mode = MODE_OBSERVE;
    assert_int_equal(lose_large(MIB), COLOUR_LOST | FLAG_KEPT);
    settings.mode = MODE_COLLECT;
    lost_stand_down(NOTICE_HIDDEN_POINTER, 0);
    assert_int_equal(lose_large(MIB), COLOUR_LOST | FLAG_KEPT);
    assert_int_equal(shared->gauges.mode, MODE_OBSERVE);
    assert_int_equal(shared->gauges.stood_down, NOTICE_HIDDEN_POINTER);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(exactly_the_dead_are_freed_in_any_mixture),
        TEST(an_object_made_from_a_run_during_its_sweep_outlasts_it),
        TEST(under_stress_nothing_is_kept_and_what_is_freed_is_poisoned),
        TEST(lost_memory_is_kept_while_it_fits_the_allowance),
        TEST(an_object_once_kept_is_kept_when_lost_again),
        TEST(observing_or_standing_down_keeps_everything),
    };
    return cmocka_run_group_tests(tests, start_all, NULL);
}
