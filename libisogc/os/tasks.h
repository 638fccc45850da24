/* The process's threads as the kernel sees them, and the signal that interrupts one.
 *
 * The signal is the one that glibc keeps for itself to make setuid reach every thread. A program
 * cannot block it, wait for it or handle it through glibc, glibc's own helper threads leave it
 * open, and debuggers pass it on in silence. What we did not send goes on to glibc's handler. */
#ifndef ISOGC_OS_TASKS_H
#define ISOGC_OS_TASKS_H

#include <signal.h>

#include "libisogc/os/cpu.h"

enum { INTERRUPT_SIGNAL = 33 };
#define INTERRUPT_BIT ((uint64_t)1 << (INTERRUPT_SIGNAL - 1))

/* The kernel's own layout: glibc's sigaction refuses our signal. */
typedef struct {
    void (*handler)(int, siginfo_t *, void *);
    unsigned long flags;
    void (*restorer)(void);
    uint64_t mask;
} KernelAction;

/* How many threads there are, or minus the error. */
long tasks_count(void);
int tasks_list(void (*visit)(int tid));
/* Opens a file of /proc/self/task/TID. */
long task_open(int tid, const char *name);
bool task_exists(int tid);
/* Whether the thread exists but will never run the program's code: it is a main thread that has
 * exited, or one of io_uring's. */
bool task_is_inert(int tid);

/* The calling thread's stack, or an empty range. glibc allocates to answer. */
Range task_own_stack(void);

typedef struct {
    void *token;          /* as given to interrupt_send */
    Context context;      /* of the interrupted code; the rest is in the signal's frame */
    uint64_t fingerprint; /* of all its general registers */
    bool in_system_call;
    void *frame; /* the kernel's */
} Interruption;

/* The handler runs with every signal blocked. Cheap when it is installed already. */
void interrupt_install(void (*handler)(Interruption *));
int interrupt_send(int tid, void *token);
/* Lets the handler run, if the signal is on its way to this thread. */
void interrupt_receive(void);
/* From now on the handler runs on the thread's own stack, since some signal stack is too small. */
void interrupt_avoid_signal_stacks(void);
/* Last in the handler. The kernel does not restart a read or write of a socket with a timeout, and
 * a stream makes those out of our sight. So the call is made again from here, parked. */
void interrupt_finish_call(const Interruption *interruption);

/* Each returns the mask to restore. */
uint64_t signals_block_all(void);
uint64_t signals_block_programs(void);
void signals_restore(uint64_t mask);

#endif
