/* Calling a function that may block, with the thread parked so that no pause has to wake it. */
#ifndef ISOGC_INTERPOSE_BLOCKING_H
#define ISOGC_INTERPOSE_BLOCKING_H

#include "libisogc/interpose/real.h"

/* The function must not move the program's pointers about, nor call back into the program. */
long call_parked(long a, long b, long c, long d, long e, long f, Real *real);
/* The same where the thread may be about to wait for its next request. */
long call_waiting(long a, long b, long c, long d, long e, long f, Real *real);

/* Around a signal handler of the program's, which may have interrupted such a call. */
typedef struct _pthread_cleanup_buffer Cleanup;
Cleanup *blocking_before_handler(void);
void blocking_after_handler(Cleanup *ours);

#define CALL_PARKED(name) call_parked(ARGUMENTS, &real_##name)
#define CALL_WAITING(name) call_waiting(ARGUMENTS, &real_##name)

#endif
