/* Time, waiting, identity and last words. */
#include "libisogc/os/system.h"

#include <limits.h>
#include <linux/futex.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <time.h>

#include "libisogc/os/modules.h"

typedef int ClockReader(clockid_t clock, struct timespec *time);

static int ask_kernel(clockid_t clock, struct timespec *time) {
    return (int)sys(clock_gettime, clock, time);
}

/* Not libc's name, which a library such as libfaketime may have taken: its version allocates, and
 * may stand still. */
static NOINLINE ClockReader *find_clock_reader(void) {
    Address function = vdso_function("__vdso_clock_gettime");
    return function ? (ClockReader *)function : ask_kernel;
}

static uint64_t read_clock(clockid_t clock) {
    static ClockReader *_Atomic reader;
    struct timespec time = {0};
    if (unlikely(!peek(reader)))
        poke(reader, find_clock_reader());
    peek(reader)(clock, &time);
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

static struct timespec as_timespec(uint64_t ns) {
    return (struct timespec){(time_t)(ns / SECOND), (long)(ns % SECOND)};
}

uint64_t now_ns(void) {
    return read_clock(CLOCK_MONOTONIC);
}

uint64_t boot_time_ns(void) {
    return read_clock(CLOCK_BOOTTIME);
}

uint64_t unix_time_ns(void) {
    return read_clock(CLOCK_REALTIME);
}

uint64_t thread_cpu_ns(void) {
    return read_clock(CLOCK_THREAD_CPUTIME_ID);
}

uint64_t thread_page_faults(void) {
    struct rusage usage = {0};
    sys(getrusage, RUSAGE_THREAD, &usage);
    return (uint64_t)usage.ru_minflt;
}

uint64_t os_random(void) {
    /* Early in boot the kernel has no randomness to give, and the clock has to do. */
    uint64_t value = now_ns() * UINT64_C(0x9e3779b97f4a7c15);
    sys(getrandom, &value, sizeof value, GRND_NONBLOCK);
    return value;
}

int os_process_id(void) {
    return (int)sys(getpid);
}

int os_thread_id(void) {
    return (int)sys(gettid);
}

void os_yield(void) {
    sys(sched_yield);
}

void os_sleep(uint64_t ns) {
    struct timespec time = as_timespec(ns);
    sys(nanosleep, &time);
}

static void futex_wait(_Atomic uint32_t *word, int operation, uint32_t expected, uint64_t ns) {
    struct timespec timeout = as_timespec(ns);
    sys(futex, word, operation, expected, ns == NEVER ? NULL : &timeout);
}

void word_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t timeout_ns) {
    futex_wait(word, FUTEX_WAIT_PRIVATE, expected, timeout_ns);
}

void word_wake(_Atomic uint32_t *word) {
    sys(futex, word, FUTEX_WAKE_PRIVATE, INT_MAX);
}

void shared_word_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t timeout_ns) {
    futex_wait(word, FUTEX_WAIT, expected, timeout_ns);
}

void shared_word_wake(_Atomic uint32_t *word) {
    sys(futex, word, FUTEX_WAKE, INT_MAX);
}

/* About as long as the longest critical section: sleeping costs more than that. */
enum { LOCK_SPINS = 1000, LOCK_HAS_SLEEPERS = 2 };

void lock_contended(Lock *lock) {
    for (int spin = 0; spin < LOCK_SPINS; spin++) {
        if (peek(lock->word) == 0 && lock_try(lock))
            return;
        cpu_relax();
    }
    while (atomic_exchange_explicit(&lock->word, LOCK_HAS_SLEEPERS, memory_order_acquire))
        word_wait(&lock->word, LOCK_HAS_SLEEPERS, NEVER);
}

void unlock_contended(Lock *lock) {
    sys(futex, &lock->word, FUTEX_WAKE_PRIVATE, 1);
}

typedef struct {
    char text[400];
    size_t length;
} Line;

static void add_character(Line *line, char character) {
    if (line->length < sizeof line->text - 1)
        line->text[line->length++] = character;
}

static void add_text(Line *line, const char *text) {
    /* A long one must leave room for the rest of the sentence. */
    for (const char *end = text + strnlen(text, sizeof line->text / 2); text < end; text++)
        add_character(line, (char)(*text >= ' ' && *text <= '~' ? *text : '?'));
}

static void add_number(Line *line, uint64_t number, unsigned base) {
    if (number >= base)
        add_number(line, number / base, base);
    add_character(line, "0123456789abcdef"[number % base]);
}

static void say(const char *format, va_list arguments) {
    Line line = {.length = 0};
    add_text(&line, "isogc: ");
    for (; *format; format++) {
        if (*format != '%') {
            add_character(&line, *format);
        } else if (*++format == 's') {
            add_text(&line, va_arg(arguments, const char *));
        } else if (*format == 'p') {
            add_text(&line, "0x");
            add_number(&line, (Address)va_arg(arguments, void *), 16);
        } else {
            add_number(&line, va_arg(arguments, size_t), 10);
            format++;
        }
    }
    line.text[line.length++] = '\n';
    sys(write, 2, line.text, line.length);
}

void warn(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
}

void die(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    abort();
}
