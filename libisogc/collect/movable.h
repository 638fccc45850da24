/* Movable objects: their declared layouts, and the pins that the program puts on them.
 *
 * The last bytes of such an object's slot are a trailer that names its layout. The layout repeats
 * up to the trailer, so an array needs no length: past its end the slot is zero. */
#ifndef ISOGC_COLLECT_MOVABLE_H
#define ISOGC_COLLECT_MOVABLE_H

#include "libisogc/collect/thread.h"

typedef struct isogc_layout {
    size_t bytes;
    size_t map_words;
    uint16_t id;    /* from 1 */
    uint64_t map[]; /* a bit for each word that is a declared pointer */
} Layout;

typedef struct {
    _Atomic uint16_t layout; /* 0 until allocation has set it */
    _Atomic uint16_t pins;
} Trailer;

INLINE Trailer *trailer_of(Address object, size_t slot_bytes) {
    return (Trailer *)(object + slot_bytes) - 1;
}

/* Equal declarations give the same layout. Dies, saying why, if it makes no sense. */
const Layout *movable_declare(Thread *thread, size_t bytes, const size_t *offsets, size_t count);
bool movable_any_declared(void);

/* Whether the word at this address is a declared pointer of a movable object that can be written.
 * If its object is being freed meanwhile, the answer may be either. */
bool movable_declares(Address slot);

/* Both do nothing to what is not movable, and die if the count would leave its range. */
void movable_pin(Address address);
void movable_unpin(Address address);

#endif
