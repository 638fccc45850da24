/* Our own thread. It starts only once the heap is big, and works only while a processor is free. */
#ifndef ISOGC_COLLECT_BACKGROUND_H
#define ISOGC_COLLECT_BACKGROUND_H

#include "libisogc/os/base.h"

/* Does nothing if it exists. It allocates, so the caller must be outside the allocator. */
void background_start(void);
/* Returns once the kernel no longer counts it. It may be started again after background_allow. */
void background_stop(void);
void background_allow(void);
void background_wake(void);
/* In a fork child. */
void background_forget(void);

bool background_exists(void);
/* Whether it last found every processor taken by a thread that allocates. */
bool background_gives_way(void);
/* It exists, and had a processor to itself when it last looked. */
bool background_has_cpu(void);
bool background_is_working(uint64_t now);

#endif
