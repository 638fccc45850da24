/* Test cases that each need a process of their own. The program lists them, or runs the named one.
 */
#ifndef ISOGC_TESTS_LIBGC_CASES_H
#define ISOGC_TESTS_LIBGC_CASES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *name;
    void (*run)(void);
} Case;

#define CASE(name)                                                                                 \
    static void name(void);                                                                        \
    static Case case_##name __attribute__((used, section("cases"))) = {#name, name};               \
    static void name(void)

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
#define NOINLINE __attribute__((noinline))

_Noreturn void fail(const char *file, int line, const char *condition);

/* Overwrites the pointers that finished calls have left on the stack. */
void scrub_stack(void);

/* A conservative collector may keep a few of any batch. */
enum { BATCH = 1000, NEARLY_ALL = BATCH - 50 };

#endif
