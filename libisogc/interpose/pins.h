/* Pointers that the kernel holds for the program and may hand back. They are kept in a table that
 * is an ordinary root, so the collector needs to know nothing of them.
 *
 * All of this is safe in a signal handler, and leaves errno alone. */
#ifndef ISOGC_INTERPOSE_PINS_H
#define ISOGC_INTERPOSE_PINS_H

#include "libisogc/os/base.h"

typedef enum {
    PIN_EPOLL = 1, /* keyed by the watched descriptor; the detail is the epoll descriptor */
    PIN_TIMER,
    PIN_THREAD_RESULT,
    PIN_SIGNAL_STACK,
    PIN_QUEUE_NOTICE,
    PIN_IN_TRANSIT, /* keyed by the value; the detail counts the copies */
    PIN_LINGERING,
    PIN_DOUBTFUL, /* sent with a tag, so perhaps noise; only the last few thousand are held */
} PinKind;

/* Holds the value in place of the one with the same kind, key and detail. With `may_linger`, the
 * kernel may still have the old one, which is then held until a few thousand more have joined it.
 */
void pin_set(PinKind kind, uint64_t key, uint32_t detail, Address value, bool may_linger);
/* Drops every value of this kind and key. */
void pins_drop(PinKind kind, uint64_t key, bool may_linger);

/* The pointers in these bytes are going into a pipe, a socket or a queue, or have come out. With a
 * descriptor, nothing changes if that is a file or a device. */
enum { NO_DESCRIPTOR = -1 };
void pins_send(int fd, const void *bytes, size_t count);
void pins_receive(int fd, const void *bytes, size_t count);
/* The kernel has the value for a time that nobody will tell us. */
void pin_for_a_while(Address value);

/* Whether the descriptor may have a twin, which keeps its epoll registrations alive past close. */
void pins_note_duplicate(int fd);
void pins_descriptor_closed(int fd);

/* With the program's signals blocked. */
void pins_before_fork(void);
void pins_after_fork(void);

#endif
