/* The agent's side of bpf/isogc.bpf.c: loads it, attaches it to each copy of the library, and
 * reads its messages. */
#ifndef ISOGC_AGENT_KERNEL_H
#define ISOGC_AGENT_KERNEL_H

#include <sys/types.h>

#include "agent/common/error.h"
#include "bpf/messages.h"

typedef struct Kernel Kernel;
typedef struct Copy Copy; /* a file that holds the probes */

/* With `all_events` every probe sends its record. Otherwise only pauses do, with their cause. The
 * error is a short reason, such as "permission denied". */
Kernel *kernel_open(bool all_events, Error *error);
void kernel_close(Kernel *kernel);

/* Attaches for good to the library at this path, so that processes are heard from their start. */
bool kernel_attach_path(Kernel *kernel, const char *path);

/* Attaches to the copy that this process uses, unless that is done. NULL if it cannot be. */
Copy *kernel_attach_process(Kernel *kernel, pid_t pid);
void copy_release(Copy *copy);

/* The Unix time since when the probes are attached, or 0 if they are no longer. */
uint64_t copy_attached_ns(const Copy *copy);

/* Detaches from files that somebody waits to overwrite. Returns whether there were any. Call it at
 * least once a second. */
bool kernel_detach_stale(Kernel *kernel);

/* Readable when there are messages that should not wait. */
int kernel_descriptor(const Kernel *kernel);

typedef void MessageHandler(void *context, const Message *message);
size_t kernel_drain(Kernel *kernel, MessageHandler *handler, void *context);

/* Messages that found the ring buffer full. */
uint64_t kernel_losses(const Kernel *kernel);

#endif
