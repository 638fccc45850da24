/* What the BPF programs send to the agent. */
#ifndef ISOGC_BPF_MESSAGES_H
#define ISOGC_BPF_MESSAGES_H

#include "schema/events.h"

enum { TASK_NAME_BYTES = 16 };

/* Who had the CPU while a thread waited for it. */
typedef struct {
    uint32_t pid; /* in the agent's pid namespace; 0 for the idle task, or a task outside it */
    char name[TASK_NAME_BYTES];
} Rival;

/* The kernel's view of one pause. */
typedef struct {
    uint64_t cpu_wait_ns;         /* the pausing thread was ready to run, without a CPU */
    uint64_t last_thread_wait_ns; /* the same for the last thread to stop */
    uint64_t page_faults;         /* of the pausing thread */
    Rival rival;                  /* in the longest of those waits */
} PauseCause;

typedef struct {
    Record record; /* from the process, and so not to be trusted; neither is the instance */
    uint64_t instance;
    uint32_t pid; /* in the agent's pid namespace */
    uint32_t has_cause;
    PauseCause cause;
} Message;

#endif
