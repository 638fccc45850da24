/* What the test programs share. `PROGRAM CASE` runs one case, under a preloaded isogc.
 *
 * A case starts with the allowance used up. It leaves the only pointers to some *treasures* in an
 * awkward place, and calls prove(), which leaks and then checks the treasures and the RSS.
 *
 * A stray copy of a pointer would let a case pass for nothing. So there are many treasures, put in
 * place one by one: a register or a stack slot can hold only the last, and all must survive. */
#ifndef ISOGC_TESTS_PROGRAMS_HARNESS_H
#define ISOGC_TESTS_PROGRAMS_HARNESS_H

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "schema/shm.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#define PAGE (4 * KIB)
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define NOINLINE __attribute__((noinline))
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

enum { TREASURES = 32, OBJECT_BYTES = 1000 };

/* A FRESH_CASE starts with nothing leaked. tests/e2e/programs.py finds cases by these two words. */
#define CASE(name) DEFINE_CASE(name, true)
#define FRESH_CASE(name) DEFINE_CASE(name, false)
#define DEFINE_CASE(name, spends_allowance)                                                        \
    static void case_##name(void);                                                                 \
    __attribute__((constructor)) static void add_##name(void) {                                    \
        add_case(#name, case_##name, spends_allowance);                                            \
    }                                                                                              \
    static void case_##name(void)
void add_case(const char *name, void (*run)(void), bool spends_allowance);

#define CHECK(condition) ((condition) ? (void)0 : fail("%s:%d: %s", __FILE__, __LINE__, #condition))
_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
_Noreturn void skip(const char *reason);
/* For a case that does not return. */
_Noreturn void pass(void);

/* Leaks between the turns, so that places are written in every phase of a cycle. */
#define FOR_EACH_TREASURE(i) for (size_t i = 0; i < TREASURES; i++, leak(MIB))

/* A new object with known contents, of which the harness keeps only a disguised address. */
void *treasure(void);
void *treasure_of(size_t bytes);
/* The object goes on past the treasure, with room for the caller's own use. */
void *treasure_before(size_t room);
/* Fills TREASURES slots. */
void bury(void *volatile *slots);
/* Fails unless the pointer is to an intact treasure. */
void check_treasure(const void *pointer);
void check_treasures(void);
/* For treasures that the case has freed. */
size_t count_overwritten_treasures(void);
/* How many treasures have been reclaimed. They are forgotten. */
size_t take_lost_treasures(void);
void forget_treasures(void);

/* The complement of an address, which isogc cannot see through. */
uintptr_t disguise(const void *pointer);
void *reveal(uintptr_t disguised);

void leak(size_t bytes);
/* Leaks 200 MiB, and checks that it was reclaimed on the expected route and the treasures not. */
void prove(void);
/* The same for a leak of the case's own making. */
void prove_with(void (*make_leak)(size_t bytes), size_t bytes, size_t most_growth);
/* The same with no look at the treasures. */
void prove_reclaimed(void (*make_leak)(size_t bytes), size_t bytes, size_t most_growth);
/* Enough live data for cycles to take a while, and for isogc to start its own thread. */
void grow_a_heap(void);
void prove_with_a_heap(void);
/* Leaks 64 MiB, and checks that the process has stood down and reclaims nothing. */
void prove_stood_down(unsigned notice);
/* The route that prove expects. It starts as TEST_ROUTE says. */
extern unsigned expected_route;
/* A snapshot takes room, so where that is short isogc may come to stop the program instead. */
extern bool short_of_room;
/* Whether TEST_ROUTE has this name, one of those in tests/e2e/programs.py. */
bool route_is(const char *name);
/* The case does what rules this route out, so the next one is expected. */
void rule_out(unsigned route);

/* Another thread leaks until told to stop. */
void start_leaking(void);
void stop_leaking(void);
/* Runs one global cycle. */
void collect(void);

Shared *telemetry(void);
size_t resident_bytes(void);
/* Holds on to what resident_bytes reads, for a case that is about to lose /proc. */
void keep_proc(void);
uint64_t clock_ns(void);

void *map(size_t bytes, int flags, int fd);
pthread_t spawn(void *(*function)(void *), void *argument);
pthread_t spawn_on(void *stack, size_t bytes, void *(*function)(void *));
void *join(pthread_t thread);
void wait_for(sem_t *semaphore);
/* Waits for the child, and checks that it exits with 0. */
void reap(pid_t child);

#endif
