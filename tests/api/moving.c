/* Defragmentation: what must move does, what must stay does, and every pointer is still good.
 * The cases run under ISOGC_STRESS, which poisons the place that an object has left. */
#include <malloc.h>
#include <sys/epoll.h>

#include "tests/api/support.h"

typedef struct Node {
    struct Node *next;
    size_t serial;
    uintptr_t undeclared;
    uintptr_t inner; /* declared: tagged, and into the middle of the next one */
    uintptr_t born_at;
} Node;

#define TAG ((uintptr_t)0xbeef << 48 | 1)

enum { NODES = 8192, SPREAD = 16, HELD = 16, MOVED_UNDER_RACE = 400 * KIB };

static const isogc_layout *node_layout(void) {
    static const isogc_layout *layout;
    return layout ? layout
                  : (layout = ISOGC_LAYOUT(Node, offsetof(Node, next), offsetof(Node, inner)));
}

static Node **new_table(size_t count) {
    return isogc_alloc_movable_array(ISOGC_LAYOUT(Node *, 0), count);
}

static Node *new_node(size_t serial) {
    Node *node = isogc_alloc_movable(node_layout());
    node->serial = serial;
    node->born_at = disguise(node);
    return node;
}

static bool has_moved(const Node *node) {
    return node->born_at != disguise(node);
}

/* A ring of nodes, and a table of them. No slot is reused before all have been allocated. */
static NOINLINE Node **scatter(size_t count) {
    Node **table = new_table(count);
    for (size_t i = 0; i < count * SPREAD; i++) {
        Node *node = new_node(i / SPREAD);
        node->next = table[i / SPREAD];
        table[i / SPREAD] = node;
    }
    for (size_t i = 0; i < count; i++) {
        table[i]->next = table[(i + 1) % count];
        table[i]->inner = (uintptr_t)&table[i]->next->serial | TAG;
    }
    return table;
}

/* Returns how many have moved. */
static NOINLINE size_t check_ring(Node **table, size_t count) {
    size_t moved = 0;
    for (size_t i = 0; i < count; i++) {
        CHECK(table[i]->serial == i && table[i]->next == table[(i + 1) % count]);
        CHECK(table[i]->inner == ((uintptr_t)&table[i]->next->serial | TAG));
        moved += has_moved(table[i]);
    }
    return moved;
}

/* One cycle leaves the blocks sparse, and the next empties them. */
static void defragment(void) {
    scrub_stack();
    isogc_collect();
    isogc_collect();
}

FRESH_CASE(declared_pointers_follow_their_objects) {
    Node **table = scatter(NODES);
    defragment();
    size_t moved = check_ring(table, NODES);
    CHECK(moved > NODES / 2 && COUNTER(moved_bytes) >= moved * sizeof(Node));
    defragment();
    check_ring(table, NODES);
}

FRESH_CASE(dense_blocks_and_other_memory_stay) {
    Node **table = new_table(NODES * SPREAD);
    for (size_t i = 0; i < NODES * SPREAD; i++)
        table[i] = new_node(i);
    for (size_t i = 0; i < NODES * SPREAD; i++) {
        void *other = i % 2 ? malloc(sizeof(Node)) : isogc_alloc(sizeof(Node));
        table[i]->inner = i % 33 ? 0 : (uintptr_t)other; // NOLINT(clang-analyzer-unix.Malloc)
        table[i]->undeclared = disguise((void *)table[i]->inner);
    }
    defragment();
    for (size_t i = 0; i < NODES * SPREAD; i++)
        CHECK(table[i]->undeclared == disguise((void *)table[i]->inner));
    CHECK(COUNTER(moved_bytes) < NODES);
}

static Node *held_node(Node **table, size_t i) {
    return table[i * (NODES / HELD)];
}

static NOINLINE void copy_pointers(Node **table, char *to, size_t stride) {
    for (size_t i = 0; i < HELD; i++) {
        Node *node = held_node(table, i);
        memcpy(to + i * stride, &node, sizeof(void *));
    }
}

static NOINLINE void check_held_stayed(Node **table) {
    for (size_t i = 0; i < HELD; i++)
        CHECK(!has_moved(held_node(table, i)));
    CHECK(check_ring(table, NODES) > NODES / 2);
}

/* The place starts to point at the nodes while their blocks are still dense. */
static void check_pins(char *place, size_t stride) {
    Node **table = scatter(NODES);
    copy_pointers(table, place, stride);
    defragment();
    check_held_stayed(table);
    __asm__ volatile("" : : "r"(place) : "memory");
}

FRESH_CASE(a_stack_pins) {
    void *frame[HELD];
    check_pins((char *)frame, sizeof *frame);
}

FRESH_CASE(static_data_pins) {
    static void *data[HELD];
    check_pins((char *)data, sizeof *data);
}

FRESH_CASE(a_packed_struct_from_malloc_pins) {
    char *block = malloc(HELD * 11 + 3);
    check_pins(block + 3, 11);
    free(block);
}

FRESH_CASE(a_plain_collected_object_pins) {
    check_pins(isogc_alloc(HELD * sizeof(void *)), sizeof(void *));
}

FRESH_CASE(an_undeclared_word_pins) {
    Node *array = isogc_alloc_movable_array(node_layout(), HELD);
    check_pins((char *)&array->undeclared, sizeof *array);
}

FRESH_CASE(a_read_only_table_pins) {
    Node **table = scatter(NODES), **frozen = new_table(16 * PAGE);
    copy_pointers(table, (char *)frozen, sizeof(void *));
    CHECK(mprotect(frozen, PAGE, PROT_READ) == 0);
    defragment();
    check_held_stayed(table);
    CHECK(frozen[1] == held_node(table, 1));
}

static NOINLINE uintptr_t hide_pointers(Node **table) {
    void *block = malloc(HELD * sizeof(void *));
    copy_pointers(table, block, sizeof(void *));
    return disguise(block); // NOLINT(clang-analyzer-unix.Malloc)
}

/* It runs in observe mode, where lost memory is kept. */
FRESH_CASE(memory_that_seems_lost_pins) {
    Node **table = scatter(NODES);
    uintptr_t hidden = hide_pointers(table);
    defragment();
    defragment();
    check_held_stayed(table);
    CHECK(((Node **)reveal(hidden))[1] == held_node(table, 1));
}

static NOINLINE void for_held(Node **table, void (*function)(const void *)) {
    for (size_t i = 0; i < HELD; i++)
        function(&held_node(table, i)->serial);
}

static void give_to_kernel(const void *pointer) {
    int ends[2];
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = (void *)pointer};
    CHECK(pipe(ends) == 0 && epoll_ctl(epoll_create1(0), EPOLL_CTL_ADD, ends[0], &event) == 0);
}

FRESH_CASE(the_kernel_pins) {
    Node **table = scatter(NODES);
    for_held(table, give_to_kernel);
    defragment();
    check_held_stayed(table);
}

FRESH_CASE(the_program_pins_and_unpins) {
    Node **table = scatter(NODES);
    isogc_pin(NULL);
    isogc_unpin(stdout);
    for_held(table, isogc_pin);
    for_held(table, isogc_pin);
    for_held(table, isogc_unpin);
    defragment();
    check_held_stayed(table);
    for_held(table, isogc_unpin);
    /* Objects have moved in beside the pinned ones, so thin them out again. */
    for (size_t i = 0; i < NODES; i++) {
        table[i]->next = NULL;
        table[i]->inner = 0;
        table[i] = i % (NODES / HELD) ? NULL : table[i];
    }
    defragment();
    size_t moved = 0;
    for (size_t i = 0; i < HELD; i++)
        moved += has_moved(held_node(table, i));
    CHECK(moved > HELD / 2);
}

static struct {
    Node **table;
    sem_t ready, done;
} other;

static void *hold_in_request(void *unused) {
    isogc_request_begin();
    Node **plain = isogc_alloc(HELD * sizeof(void *)), **declared = new_table(NODES);
    copy_pointers(other.table, (char *)plain, sizeof(void *));
    isogc_copy(declared, other.table, NODES * sizeof(void *));
    scrub_stack();
    sem_post(&other.ready);
    wait_for(&other.done);
    check_held_stayed(declared);
    CHECK(plain[1] == held_node(declared, 1));
    isogc_request_end();
    return unused;
}

FRESH_CASE(another_threads_request_pins_and_is_updated) {
    other.table = scatter(NODES);
    pthread_t thread = spawn(hold_in_request, NULL);
    wait_for(&other.ready);
    defragment();
    sem_post(&other.done);
    join(thread);
}

FRESH_CASE(a_popular_object_stays_and_the_rest_move) {
    Node **table = scatter(NODES), **fans = new_table(NODES);
    for (size_t i = 0; i < NODES; i++)
        fans[i] = table[i % 2 ? NODES / 2 : i % 200];
    defragment();
    CHECK(check_ring(table, NODES) > NODES / 2);
    for (size_t i = 0; i < NODES; i++)
        CHECK(fans[i] == table[i % 2 ? NODES / 2 : i % 200]);
}

FRESH_CASE(arrays_of_every_size_move) {
    enum { EACH = 96 };
    for (size_t length = 1; length < 2000; length += length / 2 + 1) {
        Node **table = new_table(EACH * SPREAD);
        for (size_t i = 0; i < EACH * SPREAD; i++) {
            Node *array = table[i] = isogc_alloc_movable_array(node_layout(), length);
            array[length - 1].next = array;
            array[length - 1].inner = (uintptr_t)(array + length);
            array->serial = i;
        }
        for (size_t i = 0; i < EACH * SPREAD; i++)
            table[i] = i % SPREAD ? NULL : table[i];
        defragment();
        for (size_t i = 0; i < EACH * SPREAD; i += SPREAD)
            CHECK(table[i]->serial == i && table[i][length - 1].next == table[i] &&
                  table[i][length - 1].inner == (uintptr_t)(table[i] + length));
    }
    CHECK(COUNTER(moved_bytes) > 16 * KIB);
}

static void check_holder(void *holder, void *i) {
    CHECK(*(Node **)holder == held_node(other.table, (size_t)i));
}

static NOINLINE void drop_finalizable_holders(void) {
    for (size_t i = 0; i < HELD; i++) {
        Node **holder = isogc_alloc(sizeof(void *));
        *holder = held_node(other.table, i);
        CHECK(isogc_set_finalizer(holder, check_holder, (void *)i, ISOGC_UNORDERED) == 0);
    }
}

FRESH_CASE(a_finalizer_finds_its_pointers_good) {
    other.table = scatter(NODES);
    /* So that they die in the very cycle that would move their nodes. */
    scrub_stack();
    isogc_collect();
    drop_finalizable_holders();
    defragment();
    check_ring(other.table, NODES);
    CHECK(isogc_run_finalizers() > HELD / 2);
}

FRESH_CASE(a_long_request_moves_its_survivors) {
    enum { KEPT = NODES / 8 };
    isogc_request_begin();
    Node **table = scatter(KEPT), **plain = isogc_alloc(sizeof(void *));
    Node *volatile on_stack = table[0];
    *plain = table[KEPT / 2];
    isogc_pin(table[KEPT / 4]);
    scrub_stack();
    for (size_t i = 0; i < 3 * MIB / KIB; i++)
        CHECK(isogc_alloc_bytes(KIB));
    CHECK(check_ring(table, KEPT) > KEPT / 2);
    CHECK(on_stack == table[0] && *plain == table[KEPT / 2] && !has_moved(table[KEPT / 4]));
    isogc_request_end();
    CHECK(COUNTER(global_cycles) == 0);
    defragment();
    check_ring(table, KEPT);
}

FRESH_CASE(a_requests_survivors_move_before_they_are_published) {
    enum { KEPT = NODES / 8 };
    isogc_request_begin();
    Node **table = scatter(KEPT);
    isogc_request_end();
    CHECK(check_ring(table, KEPT) > KEPT / 2 && COUNTER(global_cycles) == 0);
    defragment();
    check_ring(table, KEPT);
}

/* Each thread shuffles a table of its own, parking pointers in places that pin. */
static void *shuffle(void *argument) {
    uint64_t seed = (uintptr_t)argument;
    Node **table = new_table(NODES), **parked = calloc(HELD, sizeof(void *));
    size_t *serials = calloc(NODES + HELD, sizeof *serials);
    for (size_t step = 1; COUNTER(moved_bytes) < MOVED_UNDER_RACE && step < 200 * MIB;) {
        bool scoped = next_random(&seed) % 2;
        if (scoped)
            isogc_request_begin();
        for (size_t end = step + 100000; step < end; step++) {
            size_t a = next_random(&seed) % NODES, b = next_random(&seed) % NODES;
            Node **slot = step % 4096 ? &table[b] : &parked[(b = NODES + b % HELD) - NODES];
            Node *first = table[a], *second = *slot, *fresh = new_node(step);
            CHECK(!first || (first->serial == serials[a] && first->next == first));
            CHECK(!second || (second->serial == serials[b] && second->next == second));
            size_t serial = serials[a];
            serials[a] = serials[b];
            serials[b] = serial;
            ISOGC_STORE(&table[a], second);
            ISOGC_STORE(slot, first);
            if (step % 64 == 1) {
                fresh->next = fresh;
                ISOGC_STORE(&table[a], fresh);
                serials[a] = step;
            }
        }
        if (scoped)
            isogc_request_end();
    }
    free(serials);
    free(parked);
    return NULL;
}

FRESH_CASE(threads_shuffle_while_objects_move) {
    node_layout();
    pthread_t threads[] = {spawn(shuffle, (void *)1), spawn(shuffle, (void *)2)};
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        join(threads[i]);
    CHECK(COUNTER(moved_bytes) >= MOVED_UNDER_RACE);
}

FRESH_CASE(limits_give_null_and_equal_layouts_are_one) {
    CHECK(!isogc_alloc_movable_array(node_layout(), SIZE_MAX / 8) && errno == ENOMEM);
    CHECK(isogc_alloc_movable_array(node_layout(), 0));
    CHECK(isogc_alloc_movable(isogc_declare_layout(3, NULL, 0)));
    for (int i = 0; i < 100000; i++)
        CHECK(ISOGC_LAYOUT(Node, offsetof(Node, inner), offsetof(Node, next)) == node_layout());
    free(new_node(0));
}

/* The test expects these to die, and looks at what they say. */

FRESH_CASE(misuse_unaligned) {
    isogc_declare_layout(16, (size_t[]){4}, 1);
}

FRESH_CASE(misuse_outside) {
    isogc_declare_layout(16, (size_t[]){16}, 1);
}

FRESH_CASE(misuse_odd_size) {
    isogc_declare_layout(12, (size_t[]){0}, 1);
}

FRESH_CASE(misuse_no_size) {
    isogc_declare_layout(0, NULL, 0);
}

FRESH_CASE(misuse_no_layout) {
    CHECK(isogc_alloc_movable(NULL));
}

FRESH_CASE(misuse_unpin) {
    isogc_unpin(new_node(0));
}

FRESH_CASE(misuse_realloc) {
    free(realloc(new_node(0), KIB));
}
