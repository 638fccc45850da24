/* The few types and helpers that every part of the library uses. */
#ifndef ISOGC_OS_BASE_H
#define ISOGC_OS_BASE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#define MICROSECOND UINT64_C(1000)
#define MILLISECOND UINT64_C(1000000)
#define SECOND UINT64_C(1000000000)
#define NEVER UINT64_MAX

#define EXPORT __attribute__((visibility("default")))
#define HIDDEN __attribute__((visibility("hidden")))
#define INLINE static inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define COUNT_OF(array) (sizeof(array) / sizeof(__typeof__(*(array))))

/* Atomic accesses that order nothing: for counters, hints, and fields ordered by something else. */
#define peek(field) atomic_load_explicit(&(field), memory_order_relaxed)
#define poke(field, value) atomic_store_explicit(&(field), value, memory_order_relaxed)
#define tally(field, amount) atomic_fetch_add_explicit(&(field), amount, memory_order_relaxed)

/* Keeps the compiler from moving accesses past a point that a signal handler cares about. */
#define signal_fence() atomic_signal_fence(memory_order_seq_cst)

typedef uintptr_t Address;

enum { WORD_BITS = 64 };

typedef struct {
    Address start, end;
} Range;

typedef void RangeVisitor(Range range, void *context);

/* A visitor that sets a bool. */
static inline void range_note_found(Range range, void *found) {
    (void)range;
    *(bool *)found = true;
}

INLINE uint64_t least(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

INLINE uint64_t most(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

INLINE uint64_t clamp(uint64_t value, uint64_t low, uint64_t high) {
    return least(most(value, low), high);
}

/* a - b, or 0 where that would be negative. */
INLINE uint64_t excess(uint64_t a, uint64_t b) {
    return a > b ? a - b : 0;
}

/* The unit is a power of two. */
INLINE uint64_t round_down(uint64_t value, uint64_t unit) {
    return value & ~(unit - 1);
}

INLINE uint64_t round_up(uint64_t value, uint64_t unit) {
    return round_down(value + unit - 1, unit);
}

INLINE size_t range_bytes(Range range) {
    return range.end - range.start;
}

INLINE bool range_empty(Range range) {
    return range.start >= range.end;
}

INLINE bool range_holds(Range range, Address address) {
    return address >= range.start && address < range.end;
}

INLINE Range range_overlap(Range a, Range b) {
    return (Range){most(a.start, b.start), least(a.end, b.end)};
}

#endif
