/* Time, waiting, identity and last words. Nothing here allocates or touches errno. */
#ifndef ISOGC_OS_SYSTEM_H
#define ISOGC_OS_SYSTEM_H

#include <sys/syscall.h>

#include "libisogc/os/cpu.h"

/* sys(mmap, ...) is the raw system call, with up to six arguments. For os/ and interpose/ only. */
#define sys(...) SYS_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define SYS_PADDED(name, a, b, c, d, e, f, ...)                                                    \
    guarded_syscall(SYS_##name, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
/* Fails with EPERM where seccomp would kill: see sandbox.h. */
long guarded_syscall(long number, long a, long b, long c, long d, long e, long f);

uint64_t now_ns(void);
uint64_t boot_time_ns(void); /* unlike now_ns, it goes on while the host is suspended */
uint64_t unix_time_ns(void);
uint64_t thread_cpu_ns(void);
uint64_t thread_page_faults(void);
uint64_t os_random(void);
int os_process_id(void);
int os_thread_id(void);
void os_yield(void);
void os_sleep(uint64_t ns);

/* Sleeps while *word is expected, for at most timeout_ns, which may be NEVER. May wake early. */
void word_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t timeout_ns);
void word_wake(_Atomic uint32_t *word);
/* The same for a word that other processes map. */
void shared_word_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t timeout_ns);
void shared_word_wake(_Atomic uint32_t *word);

/* A mutex that is zero when open. It spins briefly, then sleeps. */
typedef struct {
    _Atomic uint32_t word;
} Lock;

void lock_contended(Lock *lock);
void unlock_contended(Lock *lock);

INLINE bool lock_try(Lock *lock) {
    uint32_t open = 0;
    return atomic_compare_exchange_strong_explicit(&lock->word, &open, 1, memory_order_acquire,
                                                   memory_order_relaxed);
}

INLINE void lock_take(Lock *lock) {
    if (unlikely(!lock_try(lock)))
        lock_contended(lock);
}

INLINE void lock_drop(Lock *lock) {
    if (unlikely(atomic_exchange_explicit(&lock->word, 0, memory_order_release) > 1))
        unlock_contended(lock);
}

/* One line on standard error, after "isogc: ". The format knows %s, %p and %zu. Control characters
 * in a string come out as question marks. */
void warn(const char *format, ...) __attribute__((format(printf, 1, 2)));
_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
