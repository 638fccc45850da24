/* What messages.c does, for a call that the program made through syscall(). */
#ifndef ISOGC_INTERPOSE_MESSAGES_H
#define ISOGC_INTERPOSE_MESSAGES_H

/* Returns the result. */
long messages_after_syscall(long number, long result, const long *argument);

#endif
