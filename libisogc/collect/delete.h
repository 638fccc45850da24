/* Candidates: counting them, and deleting them in batches once they are condemned. */
#ifndef ISOGC_COLLECT_DELETE_H
#define ISOGC_COLLECT_DELETE_H

#include "libisogc/collect/cycle.h"
#include "libisogc/collect/dirty.h"

typedef struct {
    size_t objects, bytes;           /* made free */
    size_t lost_bytes;               /* of malloc memory, newly found lost, whether freed or kept */
    size_t suspect_bytes;            /* of malloc memory, found unreachable for the first time */
    size_t held_objects, held_bytes; /* freed in guard mode, and newly found still pointed to */
} Deletion;

/* For the driver. */

/* Adds some candidates to *bytes, and returns whether more of the heap remains. */
bool delete_count_step(Pass *pass, unsigned scope, size_t *bytes);
/* Without a verdict there is nothing to delete, and it is done at once. */
void delete_begin(const Cycle *cycle, bool has_verdict);
/* These bytes are not swept now, but like suspects they are left for the next verdict. */
void delete_expect_later(size_t bytes);
bool delete_is_done(void);
Deletion delete_result(void);

/* For any thread inside the heap's gate. Returns whether there was a batch to do. After the last
 * sweep, the batches give memory back to the kernel. */
bool delete_batch(void);

/* Bytes freed by every sweep so far, and the suspects that the latest has seen. Hints. */
size_t delete_total_bytes(void);
size_t delete_suspect_bytes(void);

#endif
