/* Getting the library into a command, and explaining why that did not work. */
#ifndef ISOGC_UI_CLI_PRELOAD_H
#define ISOGC_UI_CLI_PRELOAD_H

#include "agent/common/error.h"

/* Puts a value first in a colon-separated variable. */
void environment_prepend(const char *name, const char *value);

/* Sets LD_PRELOAD, or with `as_libgc` LD_LIBRARY_PATH, in our own environment. */
bool preload_library(bool as_libgc, Error *error);

/* Why the loader would not take the library, as in "it is statically linked"; or NULL. */
const char *preload_obstacle(const char *command);

#endif
