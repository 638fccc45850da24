/* The reprieve: what happens between a verdict and its sweep, while the program runs. */
#ifndef ISOGC_COLLECT_REPRIEVE_H
#define ISOGC_COLLECT_REPRIEVE_H

#include "libisogc/os/base.h"

/* From now on, cycles have one. */
void reprieve_enable(void);
/* Before making an entry: helps the running reprieve, if it has fallen behind. */
void reprieve_keep_pace(void);
/* An entry is about to name this address, so a request scope must not collect its object alone. */
void reprieve_watch(Address address);

/* The program's threads may read short links with neither link_read nor a lock that the pausing
 * thread holds. Where there are several threads, the links are then cleared in the pause. */
void reprieve_expect_bare_reads(bool expected);

bool reprieve_is_under_way(void);
/* Whether some link to a dead object has yet to be cleared. */
bool reprieve_has_links_to_clear(void);
/* How many verdicts there have been since it was enabled, and whether the last was global. */
uint64_t reprieve_verdicts(bool *global);

#endif
