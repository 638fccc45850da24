/* Objects of KIND_DESCRIBED. The last word of the slot is a descriptor, in the form that libgc's
 * clients build for themselves. Its low two bits say what the rest is:
 *
 *   0  a number of bytes, at the front, that may hold pointers
 *   1  a bit for each of the first 62 words, from the top bit down
 *   2  six bits of a mark procedure's index, and then its argument
 *
 * Procedure 0 stands for a longer bitmap, which the argument names. Any other is the host's own
 * code. It may read anything, so each pause calls it again for every marked object that has it. */
#ifndef ISOGC_COLLECT_DESCRIBED_H
#define ISOGC_COLLECT_DESCRIBED_H

#include "libisogc/collect/gather.h"
#include "libisogc/collect/table.h"

typedef uint64_t Descriptor;

enum { DESCRIBES_LENGTH, DESCRIBES_BITMAP, DESCRIBES_PROCEDURE, DESCRIBES_INDIRECTLY };
enum { DESCRIPTOR_TAGS = 4, PROCEDURES = 64, FIRST_HOST_PROCEDURE = 8 };

/* It gives each pointer to gather_word. The two stack arguments mean nothing here. */
typedef void *MarkProcedure(void *object, void *stack, void *limit, Address argument);

/* The objects that have a host's procedure. */
extern HIDDEN Table procedural;

/* For the program's threads. */

/* Bit i of the words, from the lowest up, says that word i may hold a pointer. */
Descriptor descriptor_from_bitmap(const uint64_t *bits, size_t words);
/* Of an array whose elements have this many words. The element's is not a host's procedure. */
Descriptor descriptor_repeated(Descriptor element, size_t words);
/* Returns its index. */
unsigned procedure_add(MarkProcedure *procedure);
bool descriptor_has_procedure(Descriptor descriptor);

INLINE Descriptor *descriptor_of(Address object) {
    return (Descriptor *)(object + slot_bytes(span_of(object))) - 1;
}

/* For a new object, before it holds a pointer. Returns false if there is no memory. */
bool describe(void *object, Descriptor descriptor);

/* For markers: see ClientHost. A pointer to memory from malloc is copied wherever it lies. */
void described_copy(Address *to, Range part);

/* For the driver, with the world stopped and a gathering open. */

void procedure_call(Address object);
void procedures_call_marked(void);
/* For those marked since. Returns whether there were any. */
bool procedures_call_new(void);

#endif
