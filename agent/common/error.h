/* How the tools fail: a message for the caller to show, a line on stderr, an exit code. */
#ifndef ISOGC_AGENT_COMMON_ERROR_H
#define ISOGC_AGENT_COMMON_ERROR_H

#include <stdbool.h>
#include <stddef.h>

enum { EXIT_USAGE = 2 }; /* beside EXIT_SUCCESS and EXIT_FAILURE */

typedef struct {
    char text[1024];
} Error;

/* Fills in the message and returns false. */
bool error_set(Error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Prints "PROGRAM: message" as one line of safe text on stderr. Returns EXIT_FAILURE. */
int complain(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Returns the result of an allocation, or ends the program if it failed. */
void *checked(void *allocation) __attribute__((returns_nonnull));

/* Returns the array with room for `needed` items, doubling *capacity as it must. */
void *reserve(void *array, size_t *capacity, size_t needed, size_t item_bytes);

#endif
