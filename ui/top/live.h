/* Feeds the model from the shared memory of running processes. It needs no agent. */
#ifndef ISOGC_UI_TOP_LIVE_H
#define ISOGC_UI_TOP_LIVE_H

#include "ui/top/model.h"

typedef struct Live Live;

/* The set must outlive the result. */
Live *live_open(const PidSet *only);
void live_close(Live *live);

/* Finds new processes and reads the totals of all. One that has ended stays for a few seconds, or
 * for as long as it is the one to `keep`. */
void live_update(Live *live, Model *model, uint64_t keep);

/* Brings the focus up to the model's moment. */
void live_focus(Live *live, Model *model, Wanted wanted);

/* Asks the process for a cycle. Returns the ticket for live_collected. */
uint64_t live_collect(Live *live, const Model *model, const Entry *entry);
bool live_collected(const Live *live, const Model *model, const Entry *entry, uint64_t ticket);

#endif
