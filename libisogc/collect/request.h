/* Request scopes: objects that one thread allocates and collects alone. */
#ifndef ISOGC_COLLECT_REQUEST_H
#define ISOGC_COLLECT_REQUEST_H

#include "libisogc/collect/publications.h"
#include "libisogc/collect/thread.h"

void request_begin(Thread *thread);
void request_end(void);
/* Publishes the request object that the word points to, if it does, and all that it reaches. */
void request_publish(Address word);
/* Publishes every request object, and the rest of the scope allocates ordinary ones. */
void request_publish_everything(Thread *thread);
/* Publishes the value, unless the slot that the value is for lies in a request object. */
void request_barrier(Address slot, Address value);
/* Whether the address lies in one of this thread's request objects. */
bool request_holds(Address address);

/* For allocation. Collects if the threshold has been reached. Returns false if the request has
 * outgrown local collection, so that the rest of it allocates ordinary objects. */
bool request_make_room(Thread *thread, size_t bytes);
/* These two are called inside the heap's gate. */
bool request_refill(Thread *thread, Kind kind, unsigned class);
void request_adopt_large(Thread *thread, BlockIndex first);

void request_report(Thread *thread);
void request_thread_exits(Thread *thread);

#endif
