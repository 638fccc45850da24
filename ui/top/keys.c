/* The keys are htop's where htop has one. */
#include "ui/top/keys.h"

#include <curses.h>
#include <limits.h>

enum { ESCAPE = 27, DELETE = 127, ALL_ROWS = 1 << 28 };

static const struct {
    int keys[4];
    Command command;
} bindings[] = {
    {{'q', 'Q', KEY_F(10)}, {DO_QUIT, 0}},
    {{'?', 'h', KEY_F(1)}, {DO_OVERLAY, OVERLAY_HELP}},
    {{'/', '\\', KEY_F(3), KEY_F(4)}, {DO_OVERLAY, OVERLAY_FILTER}},
    {{'>', '<', '.', KEY_F(6)}, {DO_OVERLAY, OVERLAY_SORT}},
    {{'I', 'i'}, {DO_INVERT, 0}},
    {{'N'}, {DO_SORT, COLUMN_PID}},
    {{'M'}, {DO_SORT, COLUMN_HEAP}},
    {{'P'}, {DO_SORT, COLUMN_SHARE}},
    {{'L'}, {DO_SORT, COLUMN_LOST}},
    {{'\n', '\r', KEY_ENTER}, {DO_ENTER, 0}},
    {{ESCAPE, DELETE, '\b', KEY_BACKSPACE}, {DO_BACK, 0}},
    {{'\t'}, {DO_TURN_PAGE, 1}},
    {{KEY_BTAB}, {DO_TURN_PAGE, -1}},
    {{KEY_UP, 'k'}, {DO_MOVE, -1}},
    {{KEY_DOWN, 'j'}, {DO_MOVE, 1}},
    {{KEY_PPAGE}, {DO_MOVE_SCREEN, -1}},
    {{KEY_NPAGE}, {DO_MOVE_SCREEN, 1}},
    {{KEY_HOME}, {DO_MOVE, -ALL_ROWS}},
    {{KEY_END}, {DO_MOVE, ALL_ROWS}},
    {{'['}, {DO_ZOOM, 1}},
    {{']'}, {DO_ZOOM, -1}},
    {{' ', 'f', 'F', 'Z'}, {DO_FREEZE, 0}},
    {{'c', 'C'}, {DO_COLLECT, 0}},
    {{KEY_LEFT}, {DO_SEEK, -1}},
    {{KEY_RIGHT}, {DO_SEEK, 1}},
    {{KEY_SLEFT}, {DO_SEEK, -10}},
    {{KEY_SRIGHT}, {DO_SEEK, 10}},
    {{'g'}, {DO_SEEK_TO, 0}},
    {{'G'}, {DO_SEEK_TO, 1000}},
    {{'+', '='}, {DO_SPEED, 1}},
    {{'-', '_'}, {DO_SPEED, -1}},
    {{'w', 'W'}, {DO_WORST, 0}},
};

static Command bound_command(int key) {
    if (key >= '0' && key <= '9')
        return (Command){DO_SEEK_TO, (key - '0') * 100};
    for (size_t i = 0; key && i < sizeof bindings / sizeof bindings[0]; i++)
        for (size_t k = 0; k < 4; k++)
            if (bindings[i].keys[k] == key)
                return bindings[i].command;
    return (Command){DO_NOTHING, 0};
}

Command key_command(const View *view, int key) {
    Command command = bound_command(key);
    bool moves = command.action == DO_MOVE || command.action == DO_MOVE_SCREEN;
    if (view->overlay == OVERLAY_HELP)
        return moves ? command : (Command){DO_BACK, 0};
    if (view->overlay == OVERLAY_FILTER && command.action == DO_BACK && key != ESCAPE)
        return (Command){DO_ERASE, 0};
    if (view->overlay == OVERLAY_FILTER && key >= ' ' && key <= UCHAR_MAX)
        return (Command){DO_TYPE, key};
    /* With no tape to seek in, left and right turn pages. */
    if (command.action == DO_SEEK && !view->player)
        return (Command){DO_TURN_PAGE, command.argument < 0 ? -1 : 1};
    return command;
}

/* A line with no key is a heading. */
static const struct {
    const char *key, *meaning;
} help[] = {
    {NULL, "Keys"},
    {"↑ ↓ PgUp PgDn", "move; in the overview, go to another process"},
    {"Enter  Esc", "open the process; go back"},
    {"Tab  ← →", "next or previous page"},
    {"/", "filter by command or pid"},
    {"F6  >  I", "choose the sort column; invert (N M P L: pid, heap, GC%, lost)"},
    {"[  ]", "zoom the timeline out, in"},
    {"Space  f", "freeze the screen; in a replay, play or pause"},
    {"c", "collect now"},
    {"q  F10", "quit"},
    {"mouse", "click rows, headings, tabs, panels and keys; the wheel scrolls"},
    {NULL, "In a replay"},
    {"← →  0-9  g G", "seek (further with Shift); go to 0-90%; to the start, the end"},
    {"+  -  w", "faster, slower; go to this process's worst pause"},
    {NULL, "Columns"},
    {"HEAP  LIVE", "in allocated objects; found reachable by the last cycle"},
    {"P50 P99 MAX", "pauses since the start: yellow past the budget, red past twice"},
    {"GC%", "time that pauses and assists took from the program, lately"},
    {"LOST", "memory that nothing points to and the program never freed"},
    {"FLAG", "over: a pause took over twice its budget"},
    {"", "down: the collector stood down, and only reports lost memory"},
};

void draw_help(Area area, View *view) {
    int lines = sizeof help / sizeof help[0];
    view_add_hotspot(view, area, DO_BACK, 0);
    Scroll *scroll = &view->menu;
    scroll->height = area.height;
    scroll->count = int_max(lines - area.height + 1, 1);
    scroll->cursor = int_clamp(scroll->cursor, 0, scroll->count - 1);
    for (int line = scroll->cursor, y = 0; line < lines; line++, y++) {
        if (!help[line].key) {
            draw_text(area, 1, y, STYLE_TITLE, help[line].meaning);
            continue;
        }
        draw_text(area, 2, y, STYLE_STRONG, help[line].key);
        draw_text(area, 17, y, STYLE_PLAIN, help[line].meaning);
    }
}

static int draw_key(Area area, View *view, int x, const char *key, const char *label,
                    Command command) {
    int width = text_columns(key) + text_columns(label) + 2;
    if (x + width > area.width)
        return x;
    view_add_hotspot(view, area_part(area, x, 0, width, 1), command.action, command.argument);
    x = draw_format(area, x, 0, STYLE_STRONG, " %s ", key);
    return draw_text(area, x, 0, STYLE_SELECTED, label);
}

#define KEY(key, label, action, argument)                                                          \
    (x = draw_key(area, view, x, key, label, (Command){action, argument}))

static void draw_overlay_keys(Area area, View *view) {
    int x = 0;
    if (view->overlay != OVERLAY_HELP)
        KEY("Enter", view->overlay == OVERLAY_SORT ? "Sort" : "Done", DO_ENTER, 0);
    KEY("Esc", view->overlay == OVERLAY_FILTER ? "Clear" : "Close", DO_BACK, 0);
    if (view->overlay == OVERLAY_FILTER) {
        x = draw_format(area, x, 0, STYLE_STRONG, "  Filter: %s", view->filter);
        draw_glyph(area, x, 0, STYLE_SELECTED, L' ');
    }
}

void draw_key_bar(Area area, View *view) {
    if (*view->message) {
        draw_text(area, 0, 0, STYLE_WARNING, view->message);
        return;
    }
    if (view->overlay) {
        draw_overlay_keys(area, view);
        return;
    }
    int x = 0;
    KEY("q", "Quit", DO_QUIT, 0);
    KEY("?", "Help", DO_OVERLAY, OVERLAY_HELP);
    if (view->page == PAGE_PROCESSES) {
        KEY("Enter", "Open", DO_ENTER, 0);
        KEY("/", "Filter", DO_OVERLAY, OVERLAY_FILTER);
        KEY("F6", "Sort", DO_OVERLAY, OVERLAY_SORT);
    } else {
        KEY("Esc", "Back", DO_BACK, 0);
        KEY("Tab", "Next", DO_TURN_PAGE, 1);
    }
    if (view->player) {
        KEY("Space", view->player->playing ? "Pause" : "Play", DO_FREEZE, 0);
        KEY("←→", "Seek", DO_SEEK, 1);
        KEY("+-", "Speed", DO_SPEED, 1);
        KEY("w", "Worst", DO_WORST, 0);
    } else {
        KEY("f", view->frozen ? "Resume" : "Freeze", DO_FREEZE, 0);
        KEY("c", "Collect", DO_COLLECT, 0);
    }
    KEY("[]", "Zoom", DO_ZOOM, 1);
}
