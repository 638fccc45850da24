/* A file that a command writes. It replaces an older one only once it is whole. */
#ifndef ISOGC_UI_EXPORT_OUTPUT_H
#define ISOGC_UI_EXPORT_OUTPUT_H

#include <limits.h>
#include <stdio.h>

#include "agent/common/error.h"

typedef struct {
    FILE *file;
    const char *name;    /* for messages */
    char path[PATH_MAX]; /* to rename the draft to; empty if there is no draft */
} Output;

/* NULL or "-" is standard output. A new file is its owner's alone, like the history whose command
 * lines it repeats. A history is never overwritten. One output can be open at a time. */
bool output_open(Output *output, const char *path, Error *error);

/* Keeps the file if `whole` and all was written, and returns whether it did. */
bool output_close(Output *output, bool whole, Error *error);

#endif
