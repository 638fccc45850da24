/* What each colour stands for now, and how cycles change that. */
#include "libisogc/heap/colours.h"

Palette palette;

/* The next young and marked colours are chosen at the verdict, so that the sweep, which may overlap
 * the next cycle, never takes them for dead. */
typedef struct {
    uint8_t other_young, next_marked, last_chosen;
    ColourSet stale;
    bool global_unfinished, quarantine;
} Roles;

static Roles roles;

static const ColourSet ROTATING = ~(ColourSet)0 << FIRST_ROTATING_COLOUR;

static ColourSet young_colours(void) {
    return colour_set(peek(palette.young)) | colour_set(roles.other_young);
}

/* Round robin, so that a colour rests for as long as possible. An unreachable object that a sweep
 * passed over can live to see its colour reused; that only delays its end. */
static uint8_t choose_colour(ColourSet *taken) {
    do
        roles.last_chosen = (roles.last_chosen + 1) & COLOUR_BITS;
    while (!colour_in(roles.last_chosen, ROTATING & ~*taken));
    *taken |= colour_set(roles.last_chosen);
    return roles.last_chosen;
}

static void publish_sets(void) {
    ColourSet white = young_colours() | roles.stale, suspect = peek(palette.suspect);
    for (Kind kind = 0; kind < KINDS; kind++)
        poke(palette.white[kind],
             kind == KIND_MALLOC ? white | suspect | colour_set(COLOUR_LOST) : white);
    poke(palette.candidates, colour_set(roles.other_young) | roles.stale | suspect);
    poke(palette.black, colour_set(peek(palette.marked)) | colour_set(COLOUR_ROOT) |
                            colour_set(COLOUR_REQUEST) | colour_set(COLOUR_REQUEST_MARKED));
}

static void choose_next_colours(ColourSet taken) {
    roles.other_young = choose_colour(&taken);
    roles.next_marked = choose_colour(&taken);
    ColourSet alive = young_colours() | colour_set(peek(palette.marked)) |
                      colour_set(roles.next_marked) | colour_set(COLOUR_ROOT);
    ColourSet suspect = peek(palette.suspect);
    for (Kind kind = 0; kind < KINDS; kind++)
        poke(palette.dead[kind], ROTATING & ~alive & ~(kind == KIND_MALLOC ? suspect : 0));
    /* The program has no pointer to a suspect of another kind, so cannot free one. */
    for (unsigned colour = 0; colour <= COLOUR_BITS; colour++)
        poke(palette.plain[colour],
             !roles.quarantine && colour_in((uint8_t)colour, alive | suspect));
    publish_sets();
}

void colours_init(bool quarantine) {
    ColourSet taken = 0;
    roles = (Roles){.quarantine = quarantine};
    poke(palette.suspect, 0);
    poke(palette.marked, choose_colour(&taken));
    poke(palette.young, choose_colour(&taken));
    choose_next_colours(taken);
}

void colours_start_cycle(bool global) {
    if (roles.global_unfinished)
        return;
    /* What is allocated from here on is no candidate, though the verdict applies to it too. */
    roles.other_young = atomic_exchange(&palette.young, roles.other_young);
    if (global) {
        roles.stale = colour_set(peek(palette.marked));
        /* Publishing an object checks this after its own store: see request.c. */
        roles.next_marked = atomic_exchange(&palette.marked, roles.next_marked);
        roles.global_unfinished = true;
    }
    publish_sets();
}

void colours_all_reached(void) {
    roles.stale = 0;
    roles.global_unfinished = false;
    poke(palette.suspect, 0);
    publish_sets();
}

/* Returns the colours that must not be chosen next. */
static ColourSet suspect_colours(ColourSet suspect) {
    ColourSet condemned = peek(palette.suspect);
    poke(palette.suspect, suspect | roles.stale);
    roles.stale = 0;
    roles.global_unfinished = false;
    return condemned | peek(palette.suspect) | young_colours() | colour_set(peek(palette.marked));
}

void colours_verdict(void) {
    ColourSet taken = suspect_colours(young_colours());
    poke(palette.young, choose_colour(&taken));
    choose_next_colours(taken);
}

void colours_snapshot_verdict(void) {
    choose_next_colours(suspect_colours(colour_set(roles.other_young)));
}
