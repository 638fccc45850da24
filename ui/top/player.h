/* The clock of a replay. A history may hold runs that lie days apart, so it plays from a tape: the
 * stretches of time in which some process ran, joined end to end. */
#ifndef ISOGC_UI_TOP_PLAYER_H
#define ISOGC_UI_TOP_PLAYER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t from_ns, to_ns;
} Stretch;

/* Starts zeroed. */
typedef struct {
    Stretch *stretches;
    size_t count, capacity;
    uint64_t length_ns, position_ns;
    uint64_t first_ns, last_ns; /* the positions that skipping and playing keep between */
    int speed;                  /* the tape runs at 2 to this power */
    bool playing;
} Player;

/* Adds the life of a process. Call it in order of from_ns. */
void player_cover(Player *player, uint64_t from_ns, uint64_t to_ns);
void player_free(Player *player);

/* The Unix time at the current position. */
uint64_t player_time(const Player *player);

/* Narrows the tape to these Unix times, without moving it. */
void player_confine(Player *player, uint64_t from_ns, uint64_t to_ns);

static inline bool player_at_end(const Player *player) {
    return player->position_ns >= player->last_ns;
}

/* Goes to this Unix time, or to the next that is on the tape. */
void player_go_to(Player *player, uint64_t time_ns);
void player_skip(Player *player, int64_t ns);
void player_wind(Player *player, unsigned thousandths);
void player_change_speed(Player *player, int steps);

/* If playing, runs the tape for this much real time. It stops at the end. */
void player_run(Player *player, uint64_t elapsed_ns);

#endif
