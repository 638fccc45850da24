/* Making a copy of the process at a moment when the collector is at rest. */
#ifndef ISOGC_INTERPOSE_FORKS_H
#define ISOGC_INTERPOSE_FORKS_H

#include "libisogc/os/base.h"

/* Has fork call our handlers, unless it does already. */
void forks_hook(void);

/* For syscall(): whether this call makes such a copy. If so, the two below go around it. */
bool forks_by_call(long number, const long *argument);
void forks_before(void);
void forks_after(bool in_child);

#endif
