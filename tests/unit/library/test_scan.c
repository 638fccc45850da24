/* Finding pointers in bytes. */
#include "libisogc/heap/scan.h"

#include "tests/unit/library/support.h"

typedef struct {
    const uint8_t *start;
    int visits[512];
} Found;

static void note(void *context, const uint8_t *top_byte) {
    Found *found = context;
    found->visits[top_byte - found->start]++;
    /* Under ASan this shows a read outside the bytes. */
    assert_int_equal(address_ending_at(top_byte) / TIB, HEAP_TOP_BYTE);
}

static void each_top_byte_with_room_for_its_address_is_visited_once(void **unused) {
    for (int round = 0; round < 2000; round++) {
        size_t bytes = 16 * (1 + below(32));
        bool aligned = below(2);
        uint8_t *memory = malloc(bytes);
        for (size_t i = 0; i < bytes; i++)
            memory[i] = below(4) ? below(256) : HEAP_TOP_BYTE;
        Found found = {memory};
        scan_for_pointers(memory, bytes, aligned ? ALIGNED_ONLY : ANY_OFFSET, note, &found);
        for (size_t i = 0; i < bytes; i++)
            assert_int_equal(found.visits[i],
                             memory[i] == HEAP_TOP_BYTE && (aligned ? i % 8 == 5 : i >= 5));
        free(memory);
    }
}

static _Alignas(256) uint8_t window[256];

static bool is_noise(Address word, size_t object_bytes) {
    memcpy(window + 101, &word, sizeof word);
    return scan_match_is_noise(window + 106, (Range){HEAP_BASE, HEAP_BASE + object_bytes});
}

static void only_a_tagged_match_deep_in_a_big_object_among_random_bytes_is_noise(void **unused) {
    const Address tagged = HEAP_BASE | (Address)0xabcd << 48;
    assert_false(is_noise(tagged + MIB / 2, 2 * MIB));
    for (size_t i = 0; i < sizeof window; i++)
        window[i] = i * 167;
    assert_true(is_noise(tagged + MIB / 2, 2 * MIB));
    assert_false(is_noise(HEAP_BASE + MIB / 2, 2 * MIB));
    assert_false(is_noise(tagged + 16, 2 * MIB));
    assert_false(is_noise(tagged + 2 * MIB, 2 * MIB));
    assert_false(is_noise(tagged + MIB / 2, MIB - 16));
    for (size_t i = 5; i < sizeof window; i += 8)
        window[i] = HEAP_TOP_BYTE;
    assert_false(is_noise(tagged + MIB / 2, 2 * MIB));
}

static void zeroing_covers_the_granules_and_no_more(void **unused) {
    _Alignas(16) uint8_t memory[16 + EXACT_SLOTS_UP_TO + 16];
    for (size_t bytes = 16; bytes <= EXACT_SLOTS_UP_TO; bytes += 16) {
        memset(memory, 1, sizeof memory);
        zero_granules(memory + 16, bytes);
        for (size_t i = 0; i < sizeof memory; i++)
            assert_int_equal(memory[i], i < 16 || i >= 16 + bytes);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(each_top_byte_with_room_for_its_address_is_visited_once),
        TEST(only_a_tagged_match_deep_in_a_big_object_among_random_bytes_is_noise),
        TEST(zeroing_covers_the_granules_and_no_more),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
