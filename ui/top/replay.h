/* Feeds the model from a history, as it was at any moment. */
#ifndef ISOGC_UI_TOP_REPLAY_H
#define ISOGC_UI_TOP_REPLAY_H

#include "agent/common/error.h"
#include "ui/top/model.h"
#include "ui/top/player.h"

typedef struct Replay Replay;

/* Gives the model its entries and the player its tape, wound to the end. It reads no event, so the
 * size of the history hardly matters. A NULL path means the default history. */
Replay *replay_open(const char *path, const PidSet *only, Model *model, Player *player,
                    Error *error);
void replay_close(Replay *replay);

/* Makes the entries what they were at that time. */
void replay_update(Replay *replay, Model *model, uint64_t time_ns);

/* Brings the focus to the model's moment. Sites are only stored as they ended. */
void replay_focus(Replay *replay, Model *model, Wanted wanted);

/* When the longest pause of the process's whole life ended, or 0. */
uint64_t replay_worst_time(Replay *replay, const Entry *entry);

/* Why some read failed, or NULL. */
const char *replay_trouble(const Replay *replay);

#endif
