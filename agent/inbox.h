/* The socket on which new instances hand their memfd to a recorder: see schema/shm.h. */
#ifndef ISOGC_AGENT_INBOX_H
#define ISOGC_AGENT_INBOX_H

#include <sys/types.h>

#include "agent/common/error.h"

enum { INBOX_CALLERS = 256 };

typedef struct {
    char name[32]; /* for SHM_SOCKET_VARIABLE */
    int ready;     /* readable when inbox_take may have something */
    int listener;
    int callers[INBOX_CALLERS]; /* connected, but yet to send; the oldest is first */
    size_t caller_count;
} Inbox;

bool inbox_open(Inbox *inbox, Error *error);
void inbox_close(Inbox *inbox);

/* The next memfd, which the caller closes, and its sender; or -1. Never waits. */
int inbox_take(Inbox *inbox, pid_t *pid);

#endif
