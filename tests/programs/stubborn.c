/* Leaks that one stale word could keep whole. */
#include "tests/programs/harness.h"

typedef struct Node {
    struct Node *next;
    char payload[OBJECT_BYTES - sizeof(void *)];
} Node;

static Node *new_node(void) {
    return memset(malloc(sizeof(Node)), 0, sizeof(Node));
}

static void *volatile parents[4096];

/* The parent's slot is used again, by an object that never overwrites the old pointer. */
static void forget_children(size_t bytes) {
    static size_t next;
    for (size_t done = 0; done < bytes; done += 64 * KIB) {
        void **parent = malloc(100);
        parent[8] = memset(malloc(64 * KIB), 1, 64 * KIB);
        free(parent);
        parents[next++ % COUNT_OF(parents)] = malloc(100);
    }
}

CASE(child_of_a_freed_parent) {
    prove_with(forget_children, 250 * MIB, 100 * MIB);
}

/* Until malloc no longer clears this size. */
static void reuse_without_pointers(size_t bytes) {
    for (bool stale = false; !stale;) {
        volatile char *object = malloc(bytes);
        stale = object[0]; // NOLINT(clang-analyzer-core.uninitialized.Assign)
        free(memset((char *)object, 1, bytes));
    }
}

CASE(child_of_a_freed_parent_of_a_size_that_was_not_cleared) {
    reuse_without_pointers(100);
    for (int i = 0; i < 1000; i++) {
        char *object = calloc(1, 100);
        CHECK(!memchr(object, 1, 100));
        free(memset(object, 1, 100));
    }
    prove_with(forget_children, 250 * MIB, 100 * MIB);
}

/* The same with no reuse: the parents are freed, and lie in the heap as they were. */
static void free_parents_in_bulk(size_t bytes) {
    size_t count = bytes / (64 * KIB);
    for (size_t i = 0; i < count; i++) {
        void **parent = parents[i] = malloc(100);
        parent[8] = memset(malloc(64 * KIB), 1, 64 * KIB);
    }
    for (size_t i = 0; i < count; i++)
        free(parents[i]);
}

CASE(child_of_a_freed_parent_still_pointed_to) {
    prove_with(free_parents_in_bulk, 250 * MIB, 130 * MIB);
}

static Node *volatile head, *volatile tail;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void enqueue(void) {
    Node *node = new_node();
    pthread_mutex_lock(&lock);
    tail = tail->next = node;
    pthread_mutex_unlock(&lock);
}

/* Each dequeued node still points to the next. */
static NOINLINE void run_queue(size_t bytes) {
    for (size_t done = 0; done < bytes; done += sizeof(Node)) {
        enqueue();
        pthread_mutex_lock(&lock);
        head = head->next;
        pthread_mutex_unlock(&lock);
    }
}

/* Leaves copies of the first node deep in the stack, where later frames do not reach. */
static NOINLINE void fill_queue(void) {
    Node *volatile stale[4096];
    stale[0] = head = tail = new_node();
    for (int i = 0; i < 100; i++)
        enqueue();
    (void)stale;
}

static void *prove_queue(void *unused) {
    fill_queue();
    prove_with(run_queue, 300 * MIB, 100 * MIB);
    return unused;
}

CASE(dequeued_nodes) {
    prove_queue(NULL);
}

CASE(dequeued_nodes_in_a_worker) {
    join(spawn(prove_queue, NULL));
}

static void lose_rings(size_t bytes) {
    for (size_t done = 0; done < bytes; done += 100 * sizeof(Node)) {
        Node *first = new_node(), *last = first;
        for (int i = 1; i < 100; i++)
            last = last->next = new_node();
        last->next = first;
    }
}

CASE(rings) {
    prove_with(lose_rings, 200 * MIB, 100 * MIB);
}

static void *randomised(void *start, size_t bytes) {
    static uint64_t state = 1;
    for (uint64_t *word = start; word < (uint64_t *)start + bytes / 8; word++) {
        state ^= state << 13, state ^= state >> 7, state ^= state << 17;
        *word = state;
    }
    return start;
}

static NOINLINE void drop_buffer(size_t bytes) {
    char *buffer = malloc(bytes);
    CHECK(buffer);
    for (size_t at = 0; at < bytes; at += PAGE)
        buffer[at] = 1;
    randomised(buffer, MIB);
}

CASE(big_buffers_beside_random_data) {
    static void *volatile noise;
    noise = randomised(malloc(48 * MIB), 48 * MIB);
    randomised(map(16 * MIB, MAP_PRIVATE, -1), 16 * MIB);
    size_t dropped = 0, peak = 0;
    for (size_t i = 0; i < 20; i++) {
        drop_buffer((30 + i * 37 % 121) * MIB);
        dropped += (30 + i * 37 % 121) * MIB;
        peak = resident_bytes() > peak ? resident_bytes() : peak;
    }
    if (!noise || peak > dropped / 3)
        fail("dropped %zu MiB: RSS reached %zu", dropped / MIB, peak / MIB);
    collect();
    collect();
    CHECK(telemetry()->counters.reclaimed_bytes > dropped - 300 * MIB);
}
