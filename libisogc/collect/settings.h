/* The ISOGC_* settings. */
#ifndef ISOGC_COLLECT_SETTINGS_H
#define ISOGC_COLLECT_SETTINGS_H

#include "libisogc/os/base.h"
#include "schema/events.h"

typedef struct {
    unsigned mode, collector;
    uint64_t pause_ns;
    size_t max_heap; /* SIZE_MAX if there is none */
    bool stress, verify;
    bool recorded; /* a recorder asked to hear of this process */
    bool invalid;  /* some value was refused, so the mode is observe */
} Settings;

/* Constant after the library starts. */
extern HIDDEN Settings settings;

/* Warns once, about the first value that is not valid. */
Settings settings_read(char *(*lookup)(const char *name));

/* "512M", "512MiB", "1.5 gb" or a number of bytes. The multiples are of 1,024. */
bool parse_size(const char *text, size_t *bytes);

#endif
