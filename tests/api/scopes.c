/* Request scopes and the barrier. The cases run under ISOGC_STRESS, which poisons what is freed,
 * and again under ISOGC_VERIFY, which must find nothing wrong with them. */
#include <stdatomic.h>
#include <ucontext.h>

#include "tests/api/support.h"

typedef struct Link {
    struct Link *next;
    char *text;
    size_t serial;
} Link;

enum { LENGTH = 100, TEXT_BYTES = 24, SLOTS = 16 };

#define CHAIN_BYTES (LENGTH * (sizeof(Link) + TEXT_BYTES))

static NOINLINE Link *new_chain(size_t length) {
    Link *head = NULL;
    for (size_t serial = 1; serial <= length; serial++) {
        Link *link = isogc_alloc(sizeof *link);
        *link =
            (Link){head, memset(isogc_alloc_bytes(TEXT_BYTES), (char)serial, TEXT_BYTES), serial};
        head = link;
    }
    return head;
}

static NOINLINE void check_chain(const Link *link, size_t length) {
    for (; length; length--, link = link->next)
        CHECK(link->serial == length && link->text[TEXT_BYTES - 1] == (char)length);
    CHECK(!link);
}

/* Only for memory that nothing has been allocated in since. */
static bool was_freed(uintptr_t disguised) {
    return ((const Link *)reveal(disguised))->serial > MIB;
}

static NOINLINE uintptr_t drop_chain(void) {
    return disguise(new_chain(LENGTH));
}

static NOINLINE void make_garbage(size_t bytes) {
    for (size_t made = 0; made < bytes; made += CHAIN_BYTES)
        drop_chain();
}

/* Nothing that the handler leaves in the stack is still there when the request ends. */
static void serve(void (*handle)(void)) {
    isogc_request_begin();
    handle();
    scrub_stack();
    isogc_request_end();
}

static uintptr_t dropped;

static void drop_one(void) {
    dropped = drop_chain();
}

static void *serve_many(void *unused) {
    for (int i = 0; i < 500; i++) {
        serve(drop_one);
        CHECK(was_freed(dropped));
    }
    return unused;
}

FRESH_CASE(garbage_goes_at_the_end_with_no_pause) {
    join(spawn(serve_many, NULL));
    CHECK(COUNTER(request_cycles) == 500 && COUNTER(reclaimed_bytes) >= 500 * CHAIN_BYTES);
    CHECK(COUNTER(pauses) == 0 && COUNTER(published_objects) == 0);
}

FRESH_CASE(only_the_outermost_scope_counts) {
    isogc_request_begin();
    serve(drop_one);
    CHECK(!was_freed(dropped));
    isogc_request_end();
    CHECK(was_freed(dropped));
}

FRESH_CASE(what_the_stack_holds_survives_and_is_public) {
    isogc_request_begin();
    Link *chain = new_chain(LENGTH);
    isogc_request_end();
    static Link *volatile kept;
    kept = chain;
    serve(drop_one);
    isogc_collect();
    check_chain(kept, LENGTH);
}

/* Each way out of a request is given SLOTS chains, so that no stray word can save them all. */
static struct {
    Link *data[SLOTS], **from_malloc, **collected;
    _Atomic(Link *) atomic[SLOTS];
    uintptr_t tagged[SLOTS];
} places;

static void check_published(void (*publish)(void), Link *const *slots) {
    serve(publish);
    for (int round = 0; round < 2; round++, isogc_collect())
        for (size_t i = 0; i < SLOTS; i++)
            check_chain(slots[i], LENGTH);
}

static void store_everywhere(void) {
    for (size_t i = 0; i < SLOTS; i++) {
        ISOGC_STORE(&places.data[i], new_chain(LENGTH));
        ISOGC_STORE(&places.from_malloc[i], new_chain(LENGTH));
        ISOGC_STORE(&places.collected[i], new_chain(LENGTH));
        ISOGC_STORE(&places.atomic[i], new_chain(LENGTH));
        ISOGC_STORE(&places.tagged[i], (uintptr_t)&new_chain(LENGTH)->serial | (uintptr_t)7 << 56);
    }
}

static void *store_and_check(void *unused) {
    check_published(store_everywhere, places.data);
    for (size_t i = 0; i < SLOTS; i++) {
        check_chain(places.from_malloc[i], LENGTH);
        check_chain(places.collected[i], LENGTH);
        check_chain(places.atomic[i], LENGTH);
        check_chain((Link *)((places.tagged[i] << 8 >> 8) - offsetof(Link, serial)), LENGTH);
    }
    return unused;
}

FRESH_CASE(a_store_publishes_all_that_it_reaches) {
    places.from_malloc = calloc(SLOTS, sizeof(void *));
    places.collected = isogc_alloc(SLOTS * sizeof(void *));
    join(spawn(store_and_check, NULL));
    CHECK(COUNTER(published_objects) == 5 * SLOTS * 2 * LENGTH);
}

static void store_in_published(void) {
    /* Far into the object, where the barrier goes by what it found last time. */
    Link **table = (Link **)isogc_alloc(KIB) + 64;
    ISOGC_STORE(&table[0], new_chain(1));
    ISOGC_STORE(&places.collected, table);
    for (size_t i = 0; i < SLOTS; i++)
        ISOGC_STORE(&table[i], new_chain(LENGTH));
}

FRESH_CASE(a_published_object_publishes_what_is_stored_in_it) {
    serve(store_in_published);
    check_published(drop_one, places.collected);
}

static void store_in_private(void) {
    for (size_t bytes = sizeof(void *); bytes < 200 * KIB; bytes *= 3) {
        Link **table = isogc_alloc(bytes), *chain = new_chain(1);
        ISOGC_STORE(&table[0], chain);
        ISOGC_STORE(&table[bytes / sizeof(void *) - 1], chain);
        isogc_copy(table, &chain, sizeof(void *));
    }
}

static void *serve_on_thread(void *handle) {
    serve((void (*)(void))handle);
    return NULL;
}

FRESH_CASE(a_store_in_a_private_object_publishes_nothing) {
    join(spawn(serve_on_thread, (void *)store_in_private));
    CHECK(COUNTER(request_cycles) == 1 && COUNTER(published_objects) == 0);
}

static void copy_out(void) {
    Link *chains[SLOTS];
    for (size_t i = 0; i < SLOTS; i++)
        chains[i] = new_chain(LENGTH);
    /* From an odd address: it is where the words land that counts. */
    char *packed = isogc_alloc_bytes(sizeof chains + 1);
    memcpy(packed + 1, chains, sizeof chains);
    CHECK(isogc_copy(places.data, packed + 1, sizeof chains) == places.data);
}

FRESH_CASE(a_bulk_copy_publishes) {
    check_published(copy_out, places.data);
}

static void exchange(void) {
    for (size_t i = 0; i < SLOTS; i++) {
        Link *first = new_chain(1), *expected = NULL;
        CHECK(!ISOGC_EXCHANGE(&places.data[i], first));
        CHECK(!ISOGC_COMPARE_EXCHANGE(&places.data[i], &expected, NULL) && expected == first);
        if (i % 2)
            CHECK(ISOGC_COMPARE_EXCHANGE(&places.data[i], &expected, new_chain(LENGTH)));
        else
            CHECK(ISOGC_EXCHANGE(&places.data[i], new_chain(LENGTH)) == first);
    }
}

FRESH_CASE(an_exchange_publishes) {
    check_published(exchange, places.data);
}

static void publish_by_hand(void) {
    isogc_publish(NULL);
    isogc_publish(&places);
    for (size_t i = 0; i < SLOTS; i++) {
        Link *chain = new_chain(LENGTH);
        isogc_publish(chain);
        places.data[i] = chain;
    }
}

FRESH_CASE(the_program_can_publish) {
    check_published(publish_by_hand, places.data);
}

enum { DEEP = 20000 };

static void *publish_deep_chain(void *unused) {
    isogc_request_begin();
    ISOGC_STORE(&places.data[0], new_chain(DEEP));
    isogc_request_end();
    return unused;
}

FRESH_CASE(publishing_does_not_recurse) {
    pthread_attr_t small;
    pthread_t thread;
    CHECK(pthread_attr_init(&small) == 0 && pthread_attr_setstacksize(&small, 96 * KIB) == 0);
    CHECK(pthread_create(&thread, &small, publish_deep_chain, NULL) == 0);
    join(thread);
    check_chain(places.data[0], DEEP);
}

FRESH_CASE(a_long_request_collects_as_it_goes) {
    isogc_request_begin();
    Link *chain = new_chain(LENGTH);
    size_t before = resident_bytes();
    make_garbage(64 * MIB);
    CHECK(resident_bytes() < before + 16 * MIB && COUNTER(request_cycles) > 0);
    check_chain(chain, LENGTH);
    isogc_request_end();
}

FRESH_CASE(a_request_may_outgrow_local_collection) {
    for (size_t big = 0; big <= 8 * MIB; big += 8 * MIB) {
        isogc_request_begin();
        Link *first = new_chain(LENGTH), **table = isogc_alloc(big + sizeof(void *));
        *table = new_chain(100000);
        make_garbage(8 * MIB);
        ISOGC_STORE(&places.data[0], first);
        isogc_request_end();
        isogc_collect();
        check_chain(*table, 100000);
        check_chain(places.data[0], LENGTH);
    }
    serve(drop_one);
    CHECK(was_freed(dropped));
}

FRESH_CASE(a_global_cycle_keeps_what_a_request_holds) {
    Link *volatile older = new_chain(LENGTH);
    isogc_request_begin();
    Link *holder = isogc_alloc(sizeof *holder);
    holder->next = older;
    holder->text = strdup("from malloc");
    older = NULL;
    scrub_stack();
    for (int i = 0; i < 3; i++)
        isogc_collect();
    check_chain(holder->next, LENGTH);
    CHECK(strcmp(holder->text, "from malloc") == 0);
    isogc_request_end();
}

static void resize_and_free(void) {
    Link **table = isogc_alloc(sizeof(void *));
    for (size_t i = 0; i < SLOTS; i++) {
        table = realloc(table, (i + 1) * 8 * KIB); // NOLINT(bugprone-suspicious-realloc-usage)
        table[i] = new_chain(LENGTH);
        free(new_chain(1));
    }
    ISOGC_STORE(&places.collected, table);
}

FRESH_CASE(free_and_realloc_work_in_a_scope) {
    serve(resize_and_free);
    check_published(drop_one, places.collected);
}

/* So many that they go back to their spans, where the same request takes them again. */
static void publish_and_free(void) {
    for (int i = 0; i < 3000; i++) {
        Link *link = isogc_alloc(sizeof *link);
        isogc_publish(link);
        free(link);
        CHECK(isogc_alloc(sizeof *link));
    }
}

static void check_long_chain(void) {
    check_chain(new_chain(6000), 6000);
}

FRESH_CASE(a_slot_used_twice_in_a_request_is_not_handed_out_twice) {
    serve(publish_and_free);
    serve(check_long_chain);
}

static void *return_in_mid_request(void *unused) {
    (void)unused;
    isogc_request_begin();
    return new_chain(LENGTH);
}

FRESH_CASE(a_thread_may_exit_in_a_request) {
    Link *results[SLOTS];
    for (size_t i = 0; i < SLOTS; i++)
        results[i] = join(spawn(return_in_mid_request, NULL));
    join(spawn(serve_many, NULL));
    check_published(drop_one, results);
}

static void *wait_in_request(void *ready) {
    isogc_request_begin();
    make_garbage(256 * KIB);
    ISOGC_STORE(&places.data[0], new_chain(LENGTH));
    sem_post(ready);
    for (;;)
        pause();
    return NULL;
}

static pthread_t start_waiting_request(void) {
    static sem_t ready;
    pthread_t thread = spawn(wait_in_request, &ready);
    wait_for(&ready);
    return thread;
}

FRESH_CASE(cancelled_requests_leave_nothing_behind) {
    for (size_t i = 0; i < SLOTS; i++) {
        pthread_t thread = start_waiting_request();
        CHECK(pthread_cancel(thread) == 0 && join(thread) == PTHREAD_CANCELED);
    }
    isogc_collect();
    check_chain(places.data[0], LENGTH);
    CHECK(telemetry()->gauges.used_bytes < MIB);
}

FRESH_CASE(a_fork_child_goes_on_with_the_request) {
    start_waiting_request();
    serve(drop_one);
    isogc_request_begin();
    Link *chain = new_chain(LENGTH);
    pid_t child = fork();
    make_garbage(3 * MIB);
    isogc_request_end();
    join(spawn(serve_on_thread, (void *)drop_one));
    isogc_collect();
    check_chain(chain, LENGTH);
    check_chain(places.data[0], LENGTH);
    if (!child)
        _exit(0);
    reap(child);
}

static ucontext_t home, away;

static void end_on_another_stack(void) {
    make_garbage(3 * MIB);
    isogc_request_end();
}

FRESH_CASE(a_scope_may_end_on_a_coroutines_stack) {
    isogc_request_begin();
    Link *volatile chain = new_chain(LENGTH);
    getcontext(&away);
    away.uc_stack =
        (stack_t){.ss_sp = map(256 * KIB, MAP_PRIVATE | MAP_ANONYMOUS, -1), .ss_size = 256 * KIB};
    away.uc_link = &home;
    makecontext(&away, end_on_another_stack, 0);
    swapcontext(&home, &away);
    check_chain(chain, LENGTH);
}

static void *trade(void *argument) {
    uint64_t seed = (uintptr_t)argument;
    for (int i = 0; i < (getenv("ISOGC_VERIFY") ? 100 : 3000); i++) {
        isogc_request_begin();
        Link *holder = isogc_alloc(sizeof *holder);
        holder->next = ISOGC_EXCHANGE(&places.data[next_random(&seed) % SLOTS], new_chain(LENGTH));
        make_garbage(next_random(&seed) % (16 * KIB));
        if (holder->next)
            check_chain(holder->next, LENGTH);
        if (i % 50 == 0)
            isogc_collect();
        isogc_request_end();
    }
    return NULL;
}

FRESH_CASE(threads_trade_objects_during_global_cycles) {
    pthread_t threads[] = {spawn(trade, (void *)1), spawn(trade, (void *)2), spawn(trade, NULL)};
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        join(threads[i]);
    CHECK(COUNTER(global_cycles) > 0);
}

FRESH_CASE(dangling_pointers_are_no_alarm) {
    enum { FREED = 20000 };
    static void *volatile freed[FREED];
    for (size_t i = 0; i < FREED; i++)
        freed[i] = i % 2 ? malloc(sizeof(Link)) : isogc_alloc(sizeof(Link));
    for (size_t i = 0; i < FREED; i++)
        free(freed[i]);
    bool reused = false;
    for (int round = 0; round < 2; round++) {
        serve(drop_one);
        for (size_t i = 0; i < FREED; i++)
            reused |= disguise(freed[i]) == dropped;
    }
    CHECK(reused);
}

/* The test expects these to die, and looks at what they say. */

FRESH_CASE(an_object_with_a_guard_page) {
    isogc_request_begin();
    char *stack = isogc_alloc(128 * KIB);
    Link **held = (Link **)(stack + 2 * PAGE);
    CHECK(mprotect(stack + -(uintptr_t)stack % PAGE, PAGE, PROT_NONE) == 0);
    *held = new_chain(LENGTH);
    scrub_stack();
    make_garbage(3 * MIB);
    isogc_request_end();
    isogc_collect();
    check_chain(*held, LENGTH);
}

FRESH_CASE(misuse_end_alone) {
    isogc_request_end();
}

FRESH_CASE(misuse_end_twice) {
    serve(drop_one);
    isogc_request_end();
}

static void *end_request(void *unused) {
    isogc_request_end();
    return unused;
}

FRESH_CASE(misuse_end_on_another_thread) {
    isogc_request_begin();
    join(spawn(end_request, NULL));
}

/* It says what the message must name. The stack still holds the object when the request ends. */
static void skip_barrier(Link *volatile *slot, size_t garbage) {
    isogc_request_begin();
    Link *chain = *slot = new_chain(1);
    dprintf(STDOUT_FILENO, "%p %p\n", (void *)slot, (void *)chain);
    make_garbage(garbage);
    CHECK(!garbage);
    isogc_request_end();
    check_chain(chain, 1);
}

FRESH_CASE(skipped_in_static_data) {
    skip_barrier(&places.data[3], 0);
}

FRESH_CASE(skipped_in_memory_from_malloc) {
    places.from_malloc = malloc(KIB);
    skip_barrier(&places.from_malloc[3], 0);
}

FRESH_CASE(skipped_in_a_collected_object) {
    skip_barrier((Link **)isogc_alloc(KIB) + 3, 0);
}

FRESH_CASE(skipped_in_a_mapping) {
    skip_barrier(map(PAGE, MAP_PRIVATE | MAP_ANONYMOUS, -1), 0);
}

FRESH_CASE(skipped_in_a_long_request) {
    skip_barrier(&places.data[3], 4 * MIB);
}
