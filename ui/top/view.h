/* What the user has chosen to see, and the commands that change it. A key and a click on the screen
 * both become a Command. */
#ifndef ISOGC_UI_TOP_VIEW_H
#define ISOGC_UI_TOP_VIEW_H

#include "ui/top/canvas.h"
#include "ui/top/model.h"
#include "ui/top/player.h"

typedef enum {
    PAGE_PROCESSES,
    PAGE_OVERVIEW,
    PAGE_PAUSES,
    PAGE_CYCLES,
    PAGE_THREADS,
    PAGE_LEAKS,
    PAGE_LOG,
    PAGES
} Page;

typedef enum { OVERLAY_NONE, OVERLAY_HELP, OVERLAY_SORT, OVERLAY_FILTER } Overlay;

/* The columns of the process list, from left to right. */
typedef enum {
    COLUMN_PID,
    COLUMN_STARTED,
    COLUMN_ENDED,
    COLUMN_MODE,
    COLUMN_PHASE,
    COLUMN_HEAP,
    COLUMN_LIVE,
    COLUMN_ALLOCATION,
    COLUMN_CYCLES,
    COLUMN_PAUSES,
    COLUMN_P50,
    COLUMN_P99,
    COLUMN_MAX,
    COLUMN_SHARE,
    COLUMN_LOST,
    COLUMN_RECLAIMED,
    COLUMN_FLAG,
    COLUMN_COMMAND,
    LIST_COLUMNS
} ListColumn;

/* Beside each action, what its argument is. */
typedef enum {
    DO_NOTHING,
    DO_QUIT,
    DO_OVERLAY, /* an Overlay */
    DO_ENTER,
    DO_BACK,
    DO_PAGE,        /* a Page */
    DO_TURN_PAGE,   /* 1 or -1 */
    DO_MOVE,        /* rows */
    DO_MOVE_SCREEN, /* screenfuls */
    DO_PICK,        /* a row; picking the current one enters it */
    DO_SORT,        /* a ListColumn; the current one inverts */
    DO_INVERT,
    DO_TYPE, /* a byte of the filter */
    DO_ERASE,
    DO_ZOOM, /* steps out */
    DO_FREEZE,
    DO_COLLECT,
    DO_SEEK,    /* tenths of the timeline */
    DO_SEEK_TO, /* thousandths of the tape */
    DO_SPEED,   /* doublings */
    DO_WORST,
} Action;

typedef struct {
    Action action;
    int argument;
} Command;

typedef struct {
    Area area;
    Command command;
} Hotspot;

/* A cursor in a list. Drawing sets the count and the height, and keeps the cursor in sight. */
typedef struct {
    int cursor, first, count, height;
} Scroll;

/* Starts zeroed, but for `sort` and `player`. */
typedef struct {
    Page page;
    Overlay overlay;
    Player *player; /* NULL when live */
    bool frozen;
    uint64_t span_ns; /* of the timeline; 0 fits it to the process */

    ListColumn sort;
    bool inverted;
    char filter[64];
    uint64_t selected;  /* an entry's id */
    const Entry **rows; /* the list, as of view_arrange */
    size_t row_capacity;
    Scroll list, table, menu;

    char message[256]; /* shown in place of the key bar */
    Hotspot *hotspots; /* of the latest drawing; later ones lie on top */
    size_t hotspot_count, hotspot_capacity;
} View;

/* Filters and sorts the rows, and keeps the cursor on its process. Call it when the model or the
 * view has changed. */
void view_arrange(View *view, const Model *model);
void view_free(View *view);

/* The process under the cursor, or NULL. */
const Entry *view_entry(const View *view);

Wanted view_wanted(const View *view);

/* Carries out every command but DO_QUIT, DO_COLLECT and DO_WORST, which are the caller's. */
void view_apply(View *view, Command command);

void view_say(View *view, const char *format, ...) __attribute__((format(printf, 2, 3)));

void view_add_hotspot(View *view, Area area, Action action, int argument);
Command view_click(const View *view, int x, int y);

typedef enum { FLAG_NONE, FLAG_OVER, FLAG_DOWN } Flag;

/* The number that a column shows and sorts by. */
uint64_t entry_value(const Entry *entry, ListColumn column);

/* Whether the list now runs from small to large. */
bool view_ascends(const View *view);

#endif
