/* What the core asks of its clients: programs with finalizers or weak links, and runtimes written
 * for libgc. A program that only uses malloc sets none of the flags, and the hooks do nothing.
 *
 * A *host* is such a runtime. It expects a collection to happen only inside one of its allocations,
 * and never while it holds the client lock. So the rest of a cycle runs beside it as usual, but a
 * pause waits until one of its threads allocates and offers to take it. */
#ifndef ISOGC_COLLECT_CLIENT_H
#define ISOGC_COLLECT_CLIENT_H

#include "libisogc/collect/dirty.h"
#include "libisogc/collect/mark.h"
#include "libisogc/collect/thread.h"

/* Each is set once, before the functions that depend on it. */
typedef struct {
    /* For the driver. */

    void (*cycle_starts)(bool global);
    /* Before a rescue round: sets aside the entries whose objects are marked. Returns whether more
     * remain. */
    bool (*sift_step)(Pass *pass);
    /* Between a verdict and its sweep: clears links, and revives what finalizers will need. Returns
     * whether it did anything, and says whether that was the last. */
    bool (*reprieve_step)(Marker *marker, bool *done);
    /* After the last: the bytes revived, which are garbage once their finalizers have run. */
    size_t (*revived_bytes)(void);
    /* In the pause, straight after the verdict. */
    void (*verdict_is_in)(void);
} ClientTables;

typedef struct {
    /* For a thread that is allocating, while a pause is wanted. */
    void (*offer_pause)(Thread *thread);
    /* For the driver. If the answer is no, a pause is wanted. */
    bool (*may_pause)(void);
    bool (*is_disabled)(void);
    void (*cycle_starts)(bool global);
    /* With the world stopped: marks from the host's roots, and calls its callbacks. */
    void (*mark_stopped)(Marker *marker);
    /* Then, each time that the queue is drained. Returns whether it marked from anything. */
    bool (*mark_more)(Marker *marker);
    /* If set, the host's roots and threads are the only ones, and this is roots_harvest_step. */
    bool (*harvest_step)(Pass *pass);
    /* Copies part of an object of KIND_DESCRIBED, less the words that are not pointers. */
    void (*copy_described)(Address *to, Range part);
} ClientHost;

typedef struct {
    const ClientTables *_Atomic tables;
    const ClientHost *_Atomic host;
    _Atomic bool wants_pause;
    /* A link read after a snapshot was taken would bring back an object that it condemns. */
    _Atomic bool has_links;
} Client;

extern HIDDEN Client client;

INLINE bool client_owns_roots(void) {
    const ClientHost *host = peek(client.host);
    return host && host->harvest_step;
}

INLINE bool client_may_pause(void) {
    const ClientHost *host = peek(client.host);
    return !host || host->may_pause();
}

INLINE bool client_is_disabled(void) {
    const ClientHost *host = peek(client.host);
    return host && host->is_disabled();
}

INLINE void client_offer_pause(Thread *thread) {
    if (unlikely(peek(client.wants_pause)))
        peek(client.host)->offer_pause(thread);
}

INLINE void client_mark_stopped(Marker *marker) {
    const ClientHost *host = peek(client.host);
    if (host)
        host->mark_stopped(marker);
}

INLINE bool client_mark_more(Marker *marker) {
    const ClientHost *host = peek(client.host);
    return host && host->mark_more(marker);
}

#endif
