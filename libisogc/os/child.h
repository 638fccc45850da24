/* A hidden child: a copy of the process that sends no SIGCHLD, that wait does not see, and that
 * holds none of the program's descriptors. */
#ifndef ISOGC_OS_CHILD_H
#define ISOGC_OS_CHILD_H

#include "libisogc/os/base.h"

/* Runs the function in the child, with the caller's signal mask. Returns the child's id, or minus
 * the error. */
long child_start(void (*function)(void *), void *argument);
/* In the child. */
bool child_is_orphan(int parent);
/* Reaps the child if it has ended. */
bool child_has_ended(int child);
void child_kill(int child);

/* Maps pages of the arena that a child will share. */
bool child_share(Range pages);

#endif
