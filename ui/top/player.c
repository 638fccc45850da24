/* Arithmetic on the tape. */
#include "ui/top/player.h"

#include <stdlib.h>

#include "agent/common/error.h"
#include "agent/common/numbers.h"

enum { SLOWEST = -6, FASTEST = 10 };

void player_cover(Player *player, uint64_t from_ns, uint64_t to_ns) {
    if (player->count == 0 || from_ns > player->stretches[player->count - 1].to_ns) {
        player->stretches =
            reserve(player->stretches, &player->capacity, player->count + 1, sizeof(Stretch));
        /* Each stretch has its own first position, apart from the last of the one before. */
        player->length_ns += player->count > 0;
        player->stretches[player->count++] = (Stretch){from_ns, from_ns};
    }
    Stretch *last = &player->stretches[player->count - 1];
    player->length_ns += u64_less(to_ns, last->to_ns);
    last->to_ns = u64_max(last->to_ns, to_ns);
    player->last_ns = player->length_ns;
}

void player_free(Player *player) {
    free(player->stretches);
}

uint64_t player_time(const Player *player) {
    uint64_t left = player->position_ns;
    for (size_t i = 0; i < player->count; i++) {
        const Stretch *stretch = &player->stretches[i];
        if (left <= stretch->to_ns - stretch->from_ns)
            return stretch->from_ns + left;
        left -= stretch->to_ns - stretch->from_ns + 1;
    }
    return 0;
}

static uint64_t position_of(const Player *player, uint64_t time_ns) {
    uint64_t position = 0;
    for (size_t i = 0; i < player->count; i++) {
        const Stretch *stretch = &player->stretches[i];
        position +=
            u64_min(u64_less(time_ns, stretch->from_ns), stretch->to_ns - stretch->from_ns + 1);
    }
    return u64_min(position, player->length_ns);
}

void player_confine(Player *player, uint64_t from_ns, uint64_t to_ns) {
    player->first_ns = position_of(player, from_ns);
    player->last_ns = position_of(player, to_ns);
}

void player_go_to(Player *player, uint64_t time_ns) {
    player->position_ns = position_of(player, time_ns);
}

void player_skip(Player *player, int64_t ns) {
    uint64_t from = u64_min(player->position_ns, player->last_ns);
    player->position_ns = ns < 0 ? u64_max(u64_less(from, -(uint64_t)ns), player->first_ns)
                                 : u64_min(from + (uint64_t)ns, player->last_ns);
}

void player_wind(Player *player, unsigned thousandths) {
    unsigned __int128 length = player->last_ns - player->first_ns;
    player->position_ns = player->first_ns + (uint64_t)(length * thousandths / 1000);
}

void player_change_speed(Player *player, int steps) {
    if (player->speed + steps >= SLOWEST && player->speed + steps <= FASTEST)
        player->speed += steps;
}

void player_run(Player *player, uint64_t elapsed_ns) {
    if (!player->playing)
        return;
    int speed = player->speed;
    player_skip(player, (int64_t)(speed < 0 ? elapsed_ns >> -speed : elapsed_ns << speed));
    player->playing = !player_at_end(player);
}
