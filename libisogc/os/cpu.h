/* Everything particular to x86-64, apart from the unwinder and the signal frame. */
#ifndef ISOGC_OS_CPU_H
#define ISOGC_OS_CPU_H

#include <smmintrin.h>
#include <string.h>

#include "libisogc/os/base.h"

#define PAGE_BYTES (4 * KIB)
#define HUGE_PAGE_BYTES (2 * MIB)
#define ADDRESS_SPACE_END (((Address)1 << 47) - PAGE_BYTES)

/* Compiles a function for newer processors too, and chooses when the library is loaded. The choice
 * is made before a sanitizer is ready. */
#if defined(__clang__) || defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define FOR_EACH_PROCESSOR
#else
#define FOR_EACH_PROCESSOR __attribute__((target_clones("default", "arch=x86-64-v3")))
#endif

/* For a vector load, which C cannot call atomic, of bytes that other threads may be writing. */
#ifdef __SANITIZE_THREAD__
#define READS_RACILY static __attribute__((no_sanitize_thread, noinline, unused))
#else
#define READS_RACILY INLINE
#endif

enum {
    RED_ZONE_BYTES = 128,
    ADDRESS_BYTES = 6, /* the rest of a word is free for tags */
    SAVED_REGISTERS = 6,
    ARGUMENT_REGISTERS = 6,
};

/* Where a thread is, and the registers that its stack may not hold. */
typedef struct {
    Address pc, sp;
    Address registers[SAVED_REGISTERS];    /* those that calls preserve; the frame pointer first */
    Address arguments[ARGUMENT_REGISTERS]; /* of a blocking call, which the kernel may still use */
} Context;

/* Valid until the calling function returns. Registers that it has reused are in its frame. */
INLINE void context_capture(Context *context) {
    __asm__ volatile("leaq 0(%%rip), %%rax\n\t"
                     "movq %%rax, 0(%0)\n\t"
                     "movq %%rsp, 8(%0)\n\t"
                     "movq %%rbp, 16(%0)\n\t"
                     "movq %%rbx, 24(%0)\n\t"
                     "movq %%r12, 32(%0)\n\t"
                     "movq %%r13, 40(%0)\n\t"
                     "movq %%r14, 48(%0)\n\t"
                     "movq %%r15, 56(%0)"
                     :
                     : "D"(context)
                     : "rax", "memory");
}

/* Calls function(argument) on another stack, and returns with no scratch register holding what the
 * function left there. */
void call_on_stack(void *argument, void (*function)(void *), void *stack_top);

/* Calls function(sp), where the words from sp up are exactly the registers that calls preserve and
 * the frames above. As a tail call, it so leaves out every stale word. */
void call_with_registers(void (*function)(Address sp));

/* Zeroes the stack that the caller's last calls used. Addresses left there would show through the
 * gaps in later frames, and one of them can keep a whole leaked queue. */
void stack_scrub(void);

/* The thread's own block: glibc's descriptor of it, with its static TLS below. */
INLINE Address thread_pointer(void) {
    return (Address)__builtin_thread_pointer();
}

INLINE void cpu_relax(void) {
    _mm_pause();
}

/* The compiler's own asks only to read, unless told of a newer processor. Old ones ignore this. */
INLINE void prefetch_to_write(const void *address) {
    __asm__("prefetchw (%0)" : : "r"(address));
}

/* Makes the compiler keep the pointer in a register, undisguised, up to this point. */
INLINE void keep_visible(const void *pointer) {
    __asm__ volatile("" : : "r"(pointer) : "memory");
}

/* The same pointer, which the compiler then keeps rather than works out again. */
INLINE void *opaque(void *pointer) {
    __asm__("" : "+r"(pointer));
    return pointer;
}

/* A system call that bypasses libc, and so our own wrappers, errno and cancellation. It returns
 * minus the error number. */
INLINE long raw_syscall(long number, long a, long b, long c, long d, long e, long f) {
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

/* These two read memory that other threads may be writing, which is a conservative scan's nature.
 * Bit i of the result says that byte i equals the value. */
READS_RACILY unsigned bytes_equal_16(const void *bytes, uint8_t value) {
    __m128i loaded = _mm_loadu_si128(bytes);
    return (unsigned)_mm_movemask_epi8(_mm_cmpeq_epi8(loaded, _mm_set1_epi8((char)value)));
}

INLINE uint64_t bytes_equal_64(const void *bytes, uint8_t value) {
    const char *at = bytes;
    return bytes_equal_16(at, value) | bytes_equal_16(at + 16, value) << 16 |
           (uint64_t)(bytes_equal_16(at + 32, value) | bytes_equal_16(at + 48, value) << 16) << 32;
}

/* The numbers 0 to 31 that are in a set, as a table for the function below. */
typedef struct {
    __m128i low, high;
} SetTable;

INLINE SetTable set_table(uint32_t set) {
    __m128i all = _mm_cvtsi32_si128((int)set), bit = _mm_set1_epi64x((long)0x8040201008040201);
    __m128i low = _mm_shuffle_epi8(all, _mm_set_epi64x(0x0101010101010101, 0));
    __m128i high = _mm_shuffle_epi8(all, _mm_set_epi64x(0x0303030303030303, 0x0202020202020202));
    return (SetTable){_mm_cmpeq_epi8(_mm_and_si128(low, bit), bit),
                      _mm_cmpeq_epi8(_mm_and_si128(high, bit), bit)};
}

/* Bit i of the result says that the low five bits of byte i are in the set. */
INLINE uint64_t bytes_in_set_64(const void *bytes, SetTable set) {
    uint64_t found = 0;
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
        __m128i loaded = _mm_loadu_si128((const __m128i *)bytes + i);
        __m128i index = _mm_and_si128(loaded, _mm_set1_epi8(0xf));
        __m128i in = _mm_blendv_epi8(_mm_shuffle_epi8(set.low, index),
                                     _mm_shuffle_epi8(set.high, index), _mm_slli_epi16(loaded, 3));
        found |= (uint64_t)_mm_movemask_epi8(in) << 16 * i;
    }
    return found;
}

/* Whether any of 64 bytes has any of these bits. */
INLINE bool bytes_have_bits_64(const void *bytes, uint8_t bits) {
    const __m128i *at = bytes;
    __m128i any = _mm_or_si128(_mm_or_si128(_mm_loadu_si128(at), _mm_loadu_si128(at + 1)),
                               _mm_or_si128(_mm_loadu_si128(at + 2), _mm_loadu_si128(at + 3)));
    return !_mm_testz_si128(any, _mm_set1_epi8((char)bits));
}

/* Bit i of the result says that byte i has any of these bits. */
INLINE uint64_t bytes_with_bits_64(const void *bytes, uint8_t bits) {
    uint64_t without = 0;
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
        __m128i some =
            _mm_and_si128(_mm_loadu_si128((const __m128i *)bytes + i), _mm_set1_epi8((char)bits));
        without |= (uint64_t)_mm_movemask_epi8(_mm_cmpeq_epi8(some, _mm_setzero_si128())) << 16 * i;
    }
    return ~without;
}

/* The address whose most significant byte is at top_byte. It reads nothing outside the address. */
INLINE Address address_ending_at(const uint8_t *top_byte) {
    uint32_t low;
    uint16_t high;
    memcpy(&low, top_byte - 5, sizeof low);
    memcpy(&high, top_byte - 1, sizeof high);
    /* The memory may be changing, so what is checked must be what is used: never a second read. */
    Address address = (Address)high << 32 | low;
    __asm__("" : "+r"(address));
    return address;
}

/* The whole word, tag included, if it is aligned, and otherwise 0. */
INLINE Address plain_address_ending_at(const uint8_t *top_byte) {
    const uint8_t *start = top_byte - (ADDRESS_BYTES - 1);
    return likely((Address)start % sizeof(Address) == 0) ? peek(*(_Atomic Address *)start) : 0;
}

INLINE void zero_16(char *at) {
    _mm_store_si128((void *)at, _mm_setzero_si128());
}

INLINE void zero_32(char *at) {
    zero_16(at);
    zero_16(at + 16);
}

/* Zeroes a multiple of 16 bytes, up to 256. Overlapping stores stand in for most branches on the
 * size, which a mix of sizes would mispredict. */
INLINE void zero_granules(void *start, size_t bytes) {
    char *at = start, *end = at + bytes;
    zero_16(at);
    zero_16(end - 16);
    if (likely(bytes <= 32))
        return;
    zero_16(at + 16);
    zero_16(end - 32);
    if (likely(bytes <= 64))
        return;
    size_t second = least(64, bytes - 64);
    zero_32(at + 32);
    zero_32(at + second);
    zero_32(at + second + 32);
    zero_32(end - 64 - second);
    zero_32(end - 32 - second);
    zero_32(end - 64);
}

#endif
