/* Request scopes against cycles, at exact points: local marks are apart from global ones, cycles
 * take a request's objects for roots, and what is published meanwhile is marked. */
#include <unistd.h>

#include "tests/graph/handles.h"

static void cycles_sweep_no_request_object_and_keep_what_one_points_to(void **unused) {
    make_old(0, 64);
    Handle before = make(3000), after = make(3000);
    isogc_request_begin();
    /* Not even its own thread points to it, but that is for its own thread to find. */
    Handle private = make(64);
    set_field(private, 0, before);
    set_root(1, after);
    cycle_run(SCOPE_GLOBAL);
    set_field(private, 8, after);
    set_root(1, NOTHING);
    cycle_run(SCOPE_GLOBAL);
    cycle_run(SCOPE_PRIVATE);
    uint8_t colour = colour_of(private);
    bool kept = lives(before) && lives(after);
    isogc_request_end();
    assert_int_equal(colour, COLOUR_REQUEST);
    assert_true(kept);
    assert_in_range(colour_of(private), STATE_FREE, STATE_CACHED);
}

static void a_local_collection_leaves_the_cycles_marks_alone(void **unused) {
    Handle old = make_old(0, 64), young = make(64);
    set_root(1, young);
    cycle_begin(SCOPE_GLOBAL);
    uint8_t old_colour = colour_of(old), young_colour = colour_of(young);
    isogc_request_begin();
    void *volatile survivor = isogc_alloc(64);
    set_field(~(Handle)survivor, 0, old);
    set_field(~(Handle)survivor, 8, young);
    Handle garbage = make(64);
    isogc_request_end();
    assert_true(is_public(~(Handle)survivor));
    assert_in_range(colour_of(garbage), STATE_FREE, STATE_CACHED);
    assert_int_equal(colour_of(old), old_colour);
    assert_int_equal(colour_of(young), young_colour);
}

static void an_object_published_at_any_point_of_a_cycle_survives_with_its_children(void **unused) {
    static const Point points[] = {BEFORE_WATCH_STEP, AFTER_ROUND, BEFORE_PAUSE, BEFORE_SWEEP};
    for (size_t i = 0; i < COUNT_OF(points); i++) {
        Handle holder = make_old(0, 64), ordinary = make(3000);
        isogc_request_begin();
        Handle parent = make(200), child = make(5000);
        set_field(parent, 0, child);
        set_field(child, 4992, ordinary);
        cycle_begin(SCOPE_GLOBAL);
        bool arrived = cycle_run_to(points[i]);
        set_field(holder, 0, parent);
        isogc_request_end();
        cycle_finish();
        cycle_run(SCOPE_PRIVATE);
        assert_true(arrived);
        assert_true(is_public(parent) && is_public(child) && is_public(ordinary));
    }
}

static bool starts_cycle_on_publishing;

/* Publishing calls this for a sampled object, just after it has stored the object's colour. */
void __wrap_sites_published(Address object) {
    if (!starts_cycle_on_publishing)
        return;
    starts_cycle_on_publishing = false;
    cycle_release(AFTER_ROUND);
    cycle_await();
}

OPAQUE void make_sampled(Handle object) {
    atomic_fetch_or(state_of((Address)pointer_of(object)), FLAG_SAMPLED);
}

static void a_cycle_that_starts_in_mid_publication_loses_nothing(void **unused) {
    make_old(0, 64);
    Handle ordinary = make(3000);
    isogc_request_begin();
    Handle parent = make(200), child = make(5000);
    set_field(parent, 0, child);
    set_field(child, 0, ordinary);
    make_sampled(parent);
    /* The marker passes the child while it is private, and then it takes the publisher's colour. */
    cycle_prepare(SCOPE_GLOBAL);
    starts_cycle_on_publishing = true;
    set_root(1, parent);
    isogc_request_end();
    cycle_finish();
    assert_false(starts_cycle_on_publishing);
    assert_true(is_public(parent) && is_public(child) && is_public(ordinary));
}

static void a_published_large_object_may_be_freed_within_its_request(void **unused) {
    isogc_request_begin();
    Handle large = make(100 * KIB);
    set_root(0, large);
    set_root(0, NOTHING);
    discard(large);
    verify_heap(HEAP_CLOSED);
    Handle next = make_of_kind(KIND_MALLOC, 100 * KIB);
    isogc_request_end();
    assert_true(lives(next));
    discard(next);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STEPPED(cycles_sweep_no_request_object_and_keep_what_one_points_to),
        STEPPED(a_local_collection_leaves_the_cycles_marks_alone),
        STEPPED(an_object_published_at_any_point_of_a_cycle_survives_with_its_children),
        STEPPED(a_cycle_that_starts_in_mid_publication_loses_nothing),
        STEPPED(a_published_large_object_may_be_freed_within_its_request),
    };
    alarm(120);
    return cmocka_run_group_tests(tests, start_stepping, NULL);
}
