/* Going through a span's objects one by one. */
#ifndef ISOGC_HEAP_VISIT_H
#define ISOGC_HEAP_VISIT_H

#include "libisogc/heap/groups.h"

typedef void ObjectVisitor(Address object, void *context);

/* In order of address. The visitor is meant to be a constant, so that it is inlined. */
INLINE void span_visit(BlockIndex first, ColourSet colours, ObjectVisitor *visit, void *context) {
    Range states = states_of_span(first);
    for (Address at = states.start; at < states.end; at += GROUP) {
        _Atomic uint8_t *group = (_Atomic uint8_t *)at;
        for (uint64_t found = group_select(group, colours); found; found &= found - 1)
            visit(object_of(&group[__builtin_ctzll(found)]), context);
    }
}

#endif
