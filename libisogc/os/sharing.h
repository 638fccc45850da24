/* The sealed memory that tools map, and handing it to a recorder. */
#ifndef ISOGC_OS_SHARING_H
#define ISOGC_OS_SHARING_H

#include "libisogc/os/base.h"

/* Makes a new sealed memfd and maps it over these bytes of the arena. */
bool sharing_create(void *at, size_t bytes);
/* Puts private, zeroed memory there instead. */
void sharing_detach(void *at, size_t bytes);
/* Sends the memfd to the abstract socket of this name, if root or our own user listens there. */
void sharing_announce(const char *name, size_t length);

#endif
