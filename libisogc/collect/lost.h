/* What becomes of lost memory from malloc: the allowance, the modes, and standing down. */
#ifndef ISOGC_COLLECT_LOST_H
#define ISOGC_COLLECT_LOST_H

#include "libisogc/heap/sweep.h"
#include "schema/events.h"

#define ALLOWANCE_BYTES (32 * MIB)

/* Shows the mode to the tools: at the start, and in a fork child. */
void lost_announce(void);

/* A sweep that follows the policy. */
Sweep lost_sweep(void);
size_t lost_kept_bytes(void);
size_t lost_allowance_left(void);
/* The program has freed an object that was lost and kept. */
void lost_kept_is_freed(size_t bytes);

/* From now on lost memory is only reported. */
void lost_stand_down(unsigned notice, uint64_t value);
/* Whether the program may hold pointers where we cannot see them. */
bool lost_has_stood_down(void);
/* The same as standing down, silently, for the last cycles of a program that is exiting. */
void lost_only_report(void);

#endif
