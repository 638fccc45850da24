/* Colours: imagined objects go through random histories of cycles, and meet the right ends. */
#include "tests/unit/library/support.h"

enum { OBJECTS = 64 };

typedef struct {
    uint8_t colour; /* 0 once it has been swept */
    Kind kind;
    bool reachable;
    int global_verdicts; /* on whole cycles, since it became unreachable */
    int against;         /* verdicts that found it white */
} Object;

static Object objects[OBJECTS];

static bool is_white(const Object *object) {
    return colour_in(object->colour, peek(palette.white[object->kind]));
}

static void allocate_some(void) {
    for (Object *object = objects; object < objects + OBJECTS; object++)
        if (!object->colour && !below(4))
            *object = (Object){peek(palette.young), below(2) ? KIND_MALLOC : KIND_COLLECTED, true};
}

static void mark_reachable(bool all) {
    for (Object *object = objects; object < objects + OBJECTS; object++) {
        if (object->colour && object->reachable && is_white(object) && (all || below(2))) {
            object->colour = peek(palette.marked);
            object->against = 0;
        }
    }
}

static void sweep(void) {
    for (Object *object = objects; object < objects + OBJECTS; object++) {
        if (!object->colour)
            continue;
        int needed = object->kind == KIND_MALLOC ? 2 : 1;
        bool dead = colour_in(object->colour, peek(palette.dead[object->kind]));
        assert_int_equal(dead, object->against >= needed);
        assert_true(dead || object->global_verdicts < needed);
        assert_true(dead || peek(palette.plain[object->colour]));
        assert_false(dead && object->reachable);
        object->colour = dead ? 0 : object->colour;
    }
}

static void count_verdict(bool snapshot, bool whole) {
    for (Object *object = objects; object < objects + OBJECTS; object++) {
        object->against +=
            is_white(object) && (!snapshot || colour_in(object->colour, peek(palette.candidates)));
        object->global_verdicts += whole && !object->reachable;
    }
}

static void only_the_unreachable_die_and_malloc_takes_two_verdicts(void **unused) {
    colours_init(false);
    bool unfinished = false;
    for (int cycle = 0; cycle < 20000; cycle++) {
        bool snapshot = !below(4), global = unfinished || snapshot || below(2);
        for (int i = 0; i < OBJECTS / 8; i++)
            objects[below(OBJECTS)].reachable = false;
        allocate_some();
        colours_start_cycle(global);
        allocate_some();
        mark_reachable(false);
        /* The last verdict's sweep may be as late as this. */
        sweep();
        if (global && !below(8)) {
            unfinished = true;
            continue;
        }
        mark_reachable(true);
        if (snapshot)
            allocate_some();
        count_verdict(snapshot, global && !unfinished);
        (snapshot ? colours_snapshot_verdict : colours_verdict)();
        unfinished = false;
    }
}

static void no_colour_has_two_meanings(void **unused) {
    colours_init(false);
    for (int cycle = 0; cycle < 1000; cycle++) {
        colours_start_cycle(below(2));
        for (Kind kind = 0; kind < KINDS; kind++) {
            ColourSet white = peek(palette.white[kind]), dead = peek(palette.dead[kind]);
            assert_int_equal(white & dead, 0);
            assert_int_equal((white | dead) & peek(palette.black), 0);
            assert_false(colour_in(STATE_FREE, white | dead) ||
                         colour_in(STATE_CACHED, white | dead));
        }
        (below(2) ? colours_verdict : colours_all_reached)();
    }
}

static void flags_and_quarantine_send_free_the_slow_way(void **unused) {
    colours_init(false);
    uint8_t young = peek(palette.young);
    assert_true(peek(palette.plain[young]));
    assert_false(peek(palette.plain[young | FLAG_SAMPLED]) || peek(palette.plain[STATE_CACHED]) ||
                 peek(palette.plain[COLOUR_REQUEST]) || peek(palette.plain[COLOUR_LOST]));
    colours_init(true);
    for (size_t state = 0; state < COUNT_OF(palette.plain); state++)
        assert_false(peek(palette.plain[state]));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(only_the_unreachable_die_and_malloc_takes_two_verdicts),
        TEST(no_colour_has_two_meanings),
        TEST(flags_and_quarantine_send_free_the_slow_way),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
