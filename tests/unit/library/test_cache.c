/* Threads' caches, and the spans behind them under contention. */
#include "libisogc/heap/stale.h"
#include "tests/unit/library/support.h"

static Cache caches[THREADS];

static void the_slot_freed_last_is_used_first(void **unused) {
    Address a = take_object(caches, KIND_MALLOC, 48, peek(palette.young));
    Address b = take_object(caches, KIND_MALLOC, 48, peek(palette.young));
    give_object(caches, b);
    give_object(caches, a);
    assert_int_equal(take_object(caches, KIND_MALLOC, 48, peek(palette.young)), a);
    give_object(caches, a);
    cache_flush(caches);
    assert_int_equal(blocks_taken_bytes(), 0);
}

/* Frees an object that holds this word, and has the bin looked at. */
static void reuse(Bin *bin, Address word, int times) {
    for (int i = 0; i < times; i++) {
        Address *object = (Address *)take_object(caches, KIND_MALLOC, 512, peek(palette.young));
        object[63] = word;
        give_object(caches, (Address)object);
        bin_inspect(bin, 512);
        object[63] = 0;
    }
}

static void clearing_stops_after_many_plain_slots_and_resumes_for_good_at_a_pointer(void **unused) {
    Bin *bin = &caches->bins[KIND_MALLOC][class_for(512)];
    /* A slot of zeros may never have been used. */
    reuse(bin, 0, 1000);
    reuse(bin, 7, 127);
    assert_false(bin->needs_no_clearing);
    reuse(bin, 7, 1);
    assert_true(bin->needs_no_clearing);
    reuse(bin, zone_range(ZONE_SCANNED).start | (Address)0xabcd << 48, 32);
    assert_false(bin->needs_no_clearing);
    reuse(bin, 7, 1000);
    assert_false(bin->needs_no_clearing);
    cache_flush(caches);
}

static void
a_large_block_is_zeroed_at_first_and_whenever_it_is_seen_to_hold_a_pointer(void **unused) {
    Range soiled;
    Address *words = (Address *)large_take(KIND_MALLOC, 3 * BLOCK_BYTES, 1, 1, &soiled);
    Range all = {(Address)words, (Address)words + 3 * BLOCK_BYTES};
    size_t in_second = BLOCK_BYTES / sizeof *words + 5, lives = 0;
    words[0] = 7;
    large_clear_pointers(all);
    assert_int_equal(words[0], 0);
    words[0] = 7;
    words[in_second] = all.start;
    large_clear_pointers(all);
    assert_true(words[0] == 7 && words[in_second] == 0);
    /* Even one that is trusted is looked at now and then. */
    for (int i = 0; i < 300; i++)
        large_clear_pointers(all);
    for (words[0] = all.start; words[0]; lives++)
        large_clear_pointers(all);
    assert_in_range(lives, 2, 32);
    large_free(all.start);
}

static void there_is_storage_for_every_bin(void **unused) {
    Cache *cache = &caches[1];
    for (unsigned set = 0; set < BIN_SETS; set++) {
        for (unsigned class = 1; class <= LAST_SLOT_CLASS; class ++) {
            cache_make_room(cache, &cache->bins[set][class], class);
            assert_false(bin_full(&cache->bins[set][class]));
        }
    }
    assert_true(cache->slots_assigned <= CACHE_SLOTS);
}

static _Atomic Address exchange[3000];
static _Atomic size_t clashes;
static unsigned seed;

/* An object holds its own address, and so shows whether it was handed out twice. */
static void give_back(Cache *cache, Address object) {
    if (!object)
        return;
    clashes += *(Address *)object != object;
    *(Address *)object = 0;
    give_object(cache, object);
}

static void *trade(void *number) {
    Cache *cache = &caches[(size_t)number];
    unsigned random = seed + (size_t)number;
    cache->owner = (size_t)number + 1;
    for (int step = 0; step < 30000; step++) {
        size_t bytes = 1 + rand_r(&random) % (step % 4 ? 64 : 16 * KIB);
        Address object =
            take_object(cache, step % 3 ? KIND_MALLOC : KIND_BYTES, bytes, COLOUR_ROOT);
        clashes += *(Address *)object != 0;
        *(Address *)object = object;
        give_back(cache, atomic_exchange(&exchange[rand_r(&random) % COUNT_OF(exchange)], object));
        if (step % 1000 == 500)
            cache_flush(cache);
    }
    return NULL;
}

static void threads_that_free_each_others_objects_never_share_or_strand_a_slot(void **unused) {
    seed = below(UINT32_MAX);
    in_threads(trade);
    assert_holds(heap_verify(HEAP_CLOSED));
    for (size_t i = 0; i < COUNT_OF(exchange); i++)
        give_back(caches, exchange[i]);
    for (size_t i = 0; i < THREADS; i++) {
        assert_holds(cache_verify(&caches[i]));
        cache_flush(&caches[i]);
    }
    assert_int_equal(clashes, 0);
    assert_int_equal(blocks_taken_bytes(), 0);
    assert_int_equal(peek(heap_used), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(the_slot_freed_last_is_used_first),
        TEST(clearing_stops_after_many_plain_slots_and_resumes_for_good_at_a_pointer),
        TEST(a_large_block_is_zeroed_at_first_and_whenever_it_is_seen_to_hold_a_pointer),
        TEST(there_is_storage_for_every_bin),
        TEST(threads_that_free_each_others_objects_never_share_or_strand_a_slot),
    };
    return cmocka_run_group_tests(tests, start_heap, NULL);
}
