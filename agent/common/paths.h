/* Where the library is, and small files. */
#ifndef ISOGC_AGENT_COMMON_PATHS_H
#define ISOGC_AGENT_COMMON_PATHS_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

/* The path of `name` in ../lib beside this program, in the build tree and once installed. Fills in
 * the path either way, and returns whether the file exists. */
bool library_path(const char *name, char path[PATH_MAX]);

/* Reads the start of a file, such as one in /proc, as a string. False, with errno, on failure. */
bool read_small_file(char *text, size_t size, const char *path_format, ...)
    __attribute__((format(printf, 3, 4)));

#endif
