/* Pointers that do not look like pointers. */
#include <sys/random.h>

#include "tests/programs/harness.h"

static volatile uintptr_t words[TREASURES];
static void *volatile held;

/* The control: without it, the other cases could pass because nothing is ever reclaimed. */
CASE(disguised_pointers_are_not_seen) {
    FOR_EACH_TREASURE(i) {
        words[i] = disguise(treasure());
    }
    leak(200 * MIB);
    CHECK(take_lost_treasures() >= TREASURES - 2);
}

CASE(tagged_low) {
    FOR_EACH_TREASURE(i) {
        words[i] = (uintptr_t)treasure_of(i < 8 ? 8 : OBJECT_BYTES) | (i % 15 + 1);
    }
    prove();
}

CASE(tagged_high) {
    FOR_EACH_TREASURE(i) {
        words[i] = (uintptr_t)treasure() | (0xffff - i * 0x7f3) << 48;
    }
    prove();
}

static const size_t sizes[] = {0x10, 0x20, 0x100, 0x400, PAGE, 32 * KIB, 64 * KIB, MIB};

CASE(one_past_the_end) {
    FOR_EACH_TREASURE(i) {
        size_t bytes = sizes[i % COUNT_OF(sizes)];
        words[i] = (uintptr_t)treasure_of(bytes) + bytes;
    }
    prove();
}

CASE(interior) {
    FOR_EACH_TREASURE(i) {
        size_t bytes = sizes[i % COUNT_OF(sizes)];
        words[i] = (uintptr_t)treasure_of(bytes) + bytes / 2 + 1;
    }
    prove();
}

static void put(char *at, size_t bytes) {
    void *pointer = treasure();
    memcpy(at, &pointer, bytes);
}

static void pack(char *records, size_t pointer_bytes) {
    FOR_EACH_TREASURE(i) {
        put(records + i * (pointer_bytes + 1), pointer_bytes);
    }
}

CASE(packed) {
    static char in_data[TREASURES * 9];
    char on_stack[TREASURES * 9];
    pack(in_data, 8);
    pack(on_stack, 8);
    pack(held = malloc(TREASURES * 9), 8);
    prove();
    __asm__ volatile("" : : "r"(on_stack), "r"(in_data) : "memory");
}

CASE(packed_in_six_bytes) {
    pack(held = memset(malloc(TREASURES * 7), 0xee, TREASURES * 7), 6);
    prove();
}

static void straddle(char *pages) {
    memset(pages, 0, (TREASURES + 1) * 8 * PAGE);
    FOR_EACH_TREASURE(i) {
        put(pages + (i + 1) * 8 * PAGE - (i % 7 + 1), 8);
    }
}

CASE(across_page_edges) {
    straddle(map((TREASURES + 1) * 8 * PAGE, MAP_PRIVATE, -1));
    straddle(held = valloc((TREASURES + 1) * 8 * PAGE));
    prove();
}

CASE(across_mapping_edges) {
    char *pages = map((TREASURES + 1) * PAGE, MAP_PRIVATE, -1);
    FOR_EACH_TREASURE(i) {
        put(pages + (i + 1) * PAGE - (i % 7 + 1), 8);
        CHECK(mprotect(pages + i * PAGE, PAGE, i % 2 ? PROT_NONE : PROT_READ) == 0);
    }
    prove();
}

/* Each function is `movabs $treasure, %rax; ret`. */
CASE(in_generated_code) {
    enum { CODE_BYTES = 11 };
    char *code = map(PAGE, MAP_PRIVATE, -1);
    FOR_EACH_TREASURE(i) {
        CHECK(mprotect(code, PAGE, READ_WRITE) == 0);
        memcpy(code + i * CODE_BYTES, "\x48\xb8........\xc3", CODE_BYTES);
        put(code + i * CODE_BYTES + 2, 8);
        CHECK(mprotect(code, PAGE, PROT_READ | PROT_EXEC) == 0);
    }
    prove();
    for (size_t i = 0; i < TREASURES; i++)
        check_treasure(((void *(*)(void))(code + i * CODE_BYTES))());
}

CASE(among_random_bytes) {
    char *noise = held = malloc(TREASURES * KIB);
    CHECK(getrandom(noise, TREASURES * KIB, 0) == TREASURES * KIB);
    FOR_EACH_TREASURE(i) {
        /* Tagged and to a big object's start, or plain and to its middle. */
        uintptr_t word = (uintptr_t)treasure_of(MIB) + (i % 2 ? MIB / 2 : (i + 1) << 56);
        memcpy(noise + i * KIB + i * 7, &word, sizeof word);
    }
    prove();
}

CASE(in_pieces_for_a_moment) {
    bury((void *volatile *)words);
    /* So that no cycle is under way, and each call below gives one verdict. */
    collect();
    for (int round = 0; round < 4; round++) {
        for (size_t i = 0; i < TREASURES; i++)
            words[i] = ~words[i];
        collect();
    }
    prove();
}

/* However it hides them, a program that loses less than the allowance keeps everything. */
FRESH_CASE(hidden_within_the_allowance) {
    for (int i = 0; i < 4000; i++)
        treasure_of(8000);
    for (int i = 0; i < 3; i++)
        collect();
    CHECK(telemetry()->counters.lost_bytes > 30 * MIB);
    CHECK(telemetry()->counters.reclaimed_bytes == 0 && take_lost_treasures() == 0);
}

/* Each lies in a slot that a longer object has just filled, and that malloc need not clear. */
FRESH_CASE(small_and_lost_within_the_allowance) {
    size_t uncleared = 0;
    for (size_t lost = 0; lost < 30 * MIB; lost += 17) {
        free(memset(malloc(31), 1, 31));
        /* The slow path, which this takes, sees the waiting slot and trusts its size again. */
        if (lost % 16 == 0)
            free(memset(aligned_alloc(32, 31), 1, 31));
        char *object = malloc(17);
        uncleared += memchr(object, 1, 1) != NULL;
        memset(object, 2, 17);
    }
    for (int i = 0; i < 3; i++)
        collect();
    CHECK(uncleared > MIB && telemetry()->counters.lost_bytes > 50 * MIB);
    CHECK(telemetry()->counters.reclaimed_bytes == 0);
}

static void hide_and_bring_back(bool by_resizing) {
    for (size_t i = 0; i < TREASURES; i++)
        words[i] = disguise(malloc(OBJECT_BYTES));
    collect();
    collect();
    void *found = reveal(words[TREASURES / 2]);
    free(by_resizing ? realloc(found, 5 * OBJECT_BYTES) : found);
    FOR_EACH_TREASURE(i) {
        treasure();
    }
    leak(40 * MIB);
    prove_stood_down(NOTICE_HIDDEN_POINTER);
}

FRESH_CASE(freeing_a_lost_object_stands_down) {
    hide_and_bring_back(false);
}

FRESH_CASE(resizing_a_lost_object_stands_down) {
    hide_and_bring_back(true);
}
