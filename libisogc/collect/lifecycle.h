/* The library's start, fork and exit. */
#ifndef ISOGC_COLLECT_LIFECYCLE_H
#define ISOGC_COLLECT_LIFECYCLE_H

/* Runs at the first allocation or when the library is loaded, whichever comes first. */
void lifecycle_start(void);

void lifecycle_before_fork(void);
void lifecycle_in_parent(void);
void lifecycle_in_child(void);

/* Runs the function while no other thread is in the allocator's slow paths or the collector. It
 * does not run in a vfork child. */
void lifecycle_exclusively(void (*function)(void *), void *argument);

#endif
