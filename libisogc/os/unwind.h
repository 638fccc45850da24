/* Walking a stack by the tables in .eh_frame, so without frame pointers. It takes no lock, and
 * reads the stack only within the bounds that it is given. */
#ifndef ISOGC_OS_UNWIND_H
#define ISOGC_OS_UNWIND_H

#include "libisogc/os/cpu.h"

typedef struct {
    Address pc, sp, frame_pointer;
    bool after_call; /* pc is a return address, so the instruction that matters is before it */
} Frame;

typedef enum {
    UNWIND_CALLER,    /* the frame is now its caller's */
    UNWIND_OUTERMOST, /* the tables say that it has none */
    UNWIND_LOST,      /* no tables, a rule that we do not follow, or a step off the stack */
} UnwindStep;

INLINE Frame frame_of(const Context *context) {
    return (Frame){context->pc, context->sp, context->registers[0], false};
}

UnwindStep unwind_step(Frame *frame, Range stack);

/* Call after dlclose: other code may come to lie at the same addresses. */
void unwind_forget(void);

#endif
