/* isogc's own interface. A program that only wants its leaks collected needs none of it.
 * docs/api.md is the guide. Link with -lisogc. */
#ifndef ISOGC_H
#define ISOGC_H

#include <stddef.h>
#include <stdint.h>

#include "isogc_weak.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Collected memory lives while an aligned word in a stack, a register, static data, a mapping or
 * another live object points into it or just past its end. Both return NULL, with errno set, if
 * collecting frees too little. free and realloc accept what they return. */

/* Zeroed, and scanned for pointers. */
void *isogc_alloc(size_t bytes) __attribute__((malloc, alloc_size(1)));
/* Not zeroed, and never scanned. */
void *isogc_alloc_bytes(size_t bytes) __attribute__((malloc, alloc_size(1)));

/* Movable objects are collected too, and are moved out of sparse blocks when that pays. The layout
 * says which of their words are pointers, and those are updated. Any other pointer to an object, in
 * a stack, a register, static data or other memory, pins it for as long as it is there. So use a
 * movable object's address only as a pointer: do not hash it or sort by it.
 *
 * free accepts them, but realloc and malloc_usable_size do not. */
typedef struct isogc_layout isogc_layout;

/* A type of this size, with a pointer at each of these offsets. The result lasts for good. */
const isogc_layout *isogc_declare_layout(size_t bytes, const size_t *offsets, size_t count);

/* ISOGC_LAYOUT(struct node, offsetof(struct node, next), ...), for one or more pointers. */
#define ISOGC_LAYOUT(type, ...)                                                                    \
    __extension__({                                                                                \
        const size_t isogc_offsets_[] = {__VA_ARGS__};                                             \
        isogc_declare_layout(sizeof(type), isogc_offsets_,                                         \
                             sizeof isogc_offsets_ / sizeof *isogc_offsets_);                      \
    })

/* One zeroed object of that type, or an array of them. */
void *isogc_alloc_movable(const isogc_layout *layout) __attribute__((malloc));
void *isogc_alloc_movable_array(const isogc_layout *layout, size_t count) __attribute__((malloc));

/* The object that this points into stays where it is until each pin has been undone. A pin does not
 * keep it alive. Both do nothing to memory that is not movable. */
void isogc_pin(const void *object);
void isogc_unpin(const void *object);

/* Runs one global cycle. Memory from malloc is reclaimed by the second cycle that finds it lost. */
void isogc_collect(void);

/* Between these two, what this thread gets from isogc_alloc and its like is private to it, and is
 * collected at the end without stopping any other thread. Scopes nest; the outermost one counts.
 *
 * In return, the thread uses the barrier for each pointer to such an object that it stores anywhere
 * but in its own stack or in another of them that it has not published. */
void isogc_request_begin(void);
void isogc_request_end(void);

/* Publishes the object and all that it reaches. Use it before a pointer leaves by some route other
 * than a store of yours: as a thread's argument, or into a library's container. */
void isogc_publish(void *object);

/* The barrier: *slot = value. */
#define ISOGC_STORE(slot, value) ISOGC_WITH_BARRIER(ISOGC_ASSIGN, __COUNTER__, slot, 0, value)

/* The barrier with an atomic exchange; its value is the slot's old one. */
#define ISOGC_EXCHANGE(slot, value) ISOGC_WITH_BARRIER(ISOGC_SWAP, __COUNTER__, slot, 0, value)

/* The barrier with an atomic compare-and-swap; its value says whether the slot changed. If not,
 * *expected is set to what the slot holds. */
#define ISOGC_COMPARE_EXCHANGE(slot, expected, value)                                              \
    ISOGC_WITH_BARRIER(ISOGC_SWAP_IF, __COUNTER__, slot, expected, value)

/* The barrier for a bulk copy: memmove, for bytes that may hold pointers. */
void *isogc_copy(void *to, const void *from, size_t bytes);

/* The rest is how the barrier works. */

/* The type of a slot's value, without volatile or _Atomic. */
#ifdef __cplusplus
#define ISOGC_VALUE_TYPE(lvalue) __typeof__(+(lvalue))
#else
#define ISOGC_VALUE_TYPE(lvalue) __typeof__((void)0, (lvalue))
#endif

/* The names are numbered, so that one use may lie inside another. */
#define ISOGC_WITH_BARRIER(store, n, slot, expected, value)                                        \
    __extension__({                                                                                \
        __typeof__(&*(slot)) ISOGC_NAME(slot_, n) = (slot);                                        \
        ISOGC_VALUE_TYPE(*ISOGC_NAME(slot_, n)) ISOGC_NAME(value_, n) = (value);                   \
        isogc_barrier(ISOGC_NAME(slot_, n), (uintptr_t)ISOGC_NAME(value_, n));                     \
        store(ISOGC_NAME(slot_, n), expected, ISOGC_NAME(value_, n));                              \
    })
#define ISOGC_NAME(name, n) isogc_##name##n
#define ISOGC_ASSIGN(slot, unused, value) (void)(*(slot) = (value))
#define ISOGC_SWAP(slot, unused, value) __atomic_exchange_n(slot, value, __ATOMIC_SEQ_CST)
#define ISOGC_SWAP_IF(slot, expected, value)                                                       \
    __atomic_compare_exchange_n(slot, expected, value, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)

struct isogc_scope {
    uintptr_t bytes; /* of the heap that `states` covers; 0 outside a scope */
    uintptr_t negated_start;
    const unsigned char *states;
    uintptr_t last_bytes, last_negated_start; /* the long private object last stored in */
};

extern __thread struct isogc_scope isogc_scope __attribute__((tls_model("initial-exec")));

void isogc_barrier_slowly(const volatile void *slot, uintptr_t value);

/* Call it just before storing the value in the slot by means of your own. */
__attribute__((always_inline)) static inline void isogc_barrier(const volatile void *slot,
                                                                uintptr_t value) {
    uintptr_t bytes = isogc_scope.bytes, offset = (uintptr_t)slot + isogc_scope.negated_start;
    if (__builtin_expect(offset < bytes, 1)) {
        /* Each object has one nonzero byte in the table, at its start. The nearest one at or before
         * the slot is its object's, and has bit 2 as its highest if that object is private. Among
         * private and unused slots, no byte has another bit but the lowest. */
        uint64_t states;
        __builtin_memcpy(&states, isogc_scope.states + offset / 16, sizeof states);
        if (__builtin_expect(!(states & 0xfafafafafafafafa) && states, 1) ||
            (uintptr_t)slot + isogc_scope.last_negated_start < isogc_scope.last_bytes ||
            __builtin_clzll(states | 1) % 8 == 5)
            return;
    }
    if (bytes && value)
        isogc_barrier_slowly(slot, value);
}

#ifdef __cplusplus
}

/* A request scope that ends with its block, also when an exception leaves it. */
struct isogc_request {
    isogc_request() {
        isogc_request_begin();
    }
    ~isogc_request() {
        isogc_request_end();
    }
    isogc_request(const isogc_request &) = delete;
    isogc_request &operator=(const isogc_request &) = delete;
};
#endif

#endif
