/* The dashboard's behaviour, without a terminal: order, selection, pages, zoom and seeking. */
#include "ui/top/view.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "agent/common/error.h"

// clang-format off
static const uint64_t spans_ns[] = {
    10 * MILLISECOND, 25 * MILLISECOND, 50 * MILLISECOND, 100 * MILLISECOND, 250 * MILLISECOND,
    500 * MILLISECOND, SECOND, 2 * SECOND, 5 * SECOND, 10 * SECOND, 20 * SECOND, 30 * SECOND,
    MINUTE, 2 * MINUTE, 5 * MINUTE, 10 * MINUTE,
};
// clang-format on
enum { SPANS = sizeof spans_ns / sizeof spans_ns[0] };

/* Unless the user zooms, the timeline fits the process's life within these. */
#define SHORTEST_RUNNING_SPAN_NS (10 * SECOND)
#define LONGEST_FITTED_SPAN_NS (30 * SECOND)

static Flag entry_flag(const Entry *entry) {
    return entry->totals.stood_down        ? FLAG_DOWN
           : entry->totals.overlong_pauses ? FLAG_OVER
                                           : FLAG_NONE;
}

uint64_t entry_value(const Entry *entry, ListColumn column) {
    const Totals *totals = &entry->totals;
    const uint64_t values[LIST_COLUMNS] = {
        [COLUMN_PID] = (uint64_t)entry->pid,
        [COLUMN_STARTED] = entry->started_ns,
        [COLUMN_ENDED] = entry->state == ENTRY_RUNNING ? 0 : entry->seen_ns,
        [COLUMN_MODE] = totals->mode,
        [COLUMN_PHASE] = totals->phase,
        [COLUMN_HEAP] = totals->used_bytes,
        [COLUMN_LIVE] = totals->live_bytes,
        [COLUMN_ALLOCATION] = entry->allocation_rate,
        [COLUMN_CYCLES] = entry->cycles,
        [COLUMN_PAUSES] = totals->pauses,
        [COLUMN_P50] = entry->p50_ns,
        [COLUMN_P99] = entry->p99_ns,
        [COLUMN_MAX] = totals->longest_pause_ns,
        [COLUMN_SHARE] = entry->taken_share,
        [COLUMN_LOST] = totals->lost_bytes,
        [COLUMN_RECLAIMED] = totals->reclaimed_bytes,
        [COLUMN_FLAG] = entry_flag(entry),
    };
    return values[column];
}

bool view_ascends(const View *view) {
    return (view->sort == COLUMN_PID || view->sort == COLUMN_COMMAND) != view->inverted;
}

/* Running processes come first in any order. */
static int compare_rows(const void *left, const void *right, void *context) {
    const View *view = context;
    const Entry *a = *(const Entry *const *)left, *b = *(const Entry *const *)right;
    int order = (b->state == ENTRY_RUNNING) - (a->state == ENTRY_RUNNING);
    if (order)
        return order;
    order = view->sort == COLUMN_COMMAND
                ? strcasecmp(a->command, b->command)
                : u64_compare(entry_value(a, view->sort), entry_value(b, view->sort));
    if (order)
        return view_ascends(view) ? order : -order;
    return u64_compare(a->id, b->id);
}

static bool matches(const Entry *entry, const char *filter) {
    if (!*filter || strcasestr(entry->command, filter))
        return true;
    char pid[16];
    snprintf(pid, sizeof pid, "%d", entry->pid);
    return strncmp(pid, filter, strlen(filter)) == 0;
}

static void order_rows(View *view, const Model *model) {
    Scroll *list = &view->list;
    view->rows = reserve(view->rows, &view->row_capacity, model->count + 1, sizeof(Entry *));
    list->count = 0;
    for (size_t i = 0; i < model->count; i++)
        if (model->entries[i].state != ENTRY_HIDDEN && matches(&model->entries[i], view->filter))
            view->rows[list->count++] = &model->entries[i];
    qsort_r(view->rows, (size_t)list->count, sizeof(Entry *), compare_rows, view);
    for (int row = 0; row < list->count; row++) {
        if (view->rows[row]->id == view->selected) {
            list->cursor = row;
            return;
        }
    }
    /* Another process must not take the place of the one being looked at. */
    view->page = PAGE_PROCESSES;
    list->cursor = int_clamp(list->cursor, 0, list->count - 1);
    view->selected = list->count ? view->rows[list->cursor]->id : 0;
}

void view_arrange(View *view, const Model *model) {
    order_rows(view, model);
    /* On the pages of one process, the tape is that process's life. */
    const Entry *entry = view->page == PAGE_PROCESSES ? NULL : view_entry(view);
    if (view->player)
        player_confine(view->player, entry ? entry->started_ns : 0,
                       entry ? u64_max(entry->recorded_ns, entry->started_ns) : UINT64_MAX);
}

void view_free(View *view) {
    free(view->rows);
    free(view->hotspots);
}

const Entry *view_entry(const View *view) {
    return view->list.count ? view->rows[view->list.cursor] : NULL;
}

static int span_step(const View *view) {
    const Entry *entry = view_entry(view);
    uint64_t span_ns = view->span_ns;
    if (!span_ns && entry) {
        span_ns = u64_min(u64_less(entry->seen_ns, entry->started_ns), LONGEST_FITTED_SPAN_NS);
        if (!view->player && entry->state == ENTRY_RUNNING)
            span_ns = u64_max(span_ns, SHORTEST_RUNNING_SPAN_NS);
    }
    int step = 0;
    while (step < SPANS - 1 && spans_ns[step] < span_ns)
        step++;
    return step;
}

Wanted view_wanted(const View *view) {
    return (Wanted){view->selected, spans_ns[span_step(view)], view->page != PAGE_PROCESSES};
}

void view_say(View *view, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(view->message, sizeof view->message, format, arguments);
    va_end(arguments);
}

void view_add_hotspot(View *view, Area area, Action action, int argument) {
    view->hotspots =
        reserve(view->hotspots, &view->hotspot_capacity, view->hotspot_count + 1, sizeof(Hotspot));
    view->hotspots[view->hotspot_count++] = (Hotspot){area, {action, argument}};
}

Command view_click(const View *view, int x, int y) {
    for (size_t i = view->hotspot_count; i-- > 0;)
        if (area_contains(view->hotspots[i].area, x, y))
            return view->hotspots[i].command;
    return (Command){DO_NOTHING, 0};
}

static Scroll *active_scroll(View *view) {
    if (view->overlay == OVERLAY_SORT || view->overlay == OVERLAY_HELP)
        return &view->menu;
    /* The overview has nothing to scroll, so there the arrows go from process to process. */
    return view->page <= PAGE_OVERVIEW ? &view->list : &view->table;
}

static void move_cursor(View *view, int rows) {
    Scroll *scroll = active_scroll(view);
    scroll->cursor = int_clamp(scroll->cursor + rows, 0, scroll->count - 1);
    if (scroll == &view->list && scroll->count)
        view->selected = view->rows[scroll->cursor]->id;
}

static void show_page(View *view, int page) {
    view->overlay = OVERLAY_NONE;
    view->page = view->list.count ? (Page)((page + PAGES) % PAGES) : PAGE_PROCESSES;
    view->table = (Scroll){0};
}

static void show_overlay(View *view, Overlay overlay) {
    view->overlay = overlay;
    view->menu =
        (Scroll){.cursor = overlay == OVERLAY_SORT ? (int)view->sort : 0, .count = LIST_COLUMNS};
    if (overlay != OVERLAY_HELP)
        view->page = PAGE_PROCESSES;
}

static void sort_by(View *view, int column) {
    view->inverted = view->overlay != OVERLAY_SORT && (int)view->sort == column && !view->inverted;
    view->sort = (ListColumn)column;
    view->overlay = OVERLAY_NONE;
}

static void enter(View *view) {
    if (view->overlay == OVERLAY_SORT)
        sort_by(view, view->menu.cursor);
    else if (view->overlay != OVERLAY_NONE)
        view->overlay = OVERLAY_NONE;
    else if (view->page == PAGE_PROCESSES)
        show_page(view, PAGE_OVERVIEW);
}

static void go_back(View *view) {
    if (view->overlay == OVERLAY_FILTER || (!view->overlay && view->page == PAGE_PROCESSES))
        view->filter[0] = '\0';
    if (view->overlay == OVERLAY_NONE)
        view->page = PAGE_PROCESSES;
    view->overlay = OVERLAY_NONE;
}

static void pick(View *view, int row) {
    int rows = row - active_scroll(view)->cursor;
    move_cursor(view, rows);
    if (rows == 0 || view->overlay == OVERLAY_SORT)
        enter(view);
}

static void edit_filter(View *view, Command command) {
    size_t length = strlen(view->filter);
    if (command.action == DO_TYPE && length + 1 < sizeof view->filter)
        view->filter[length++] = (char)command.argument;
    /* Erases a whole UTF-8 character. */
    while (command.action == DO_ERASE && length > 0 && (view->filter[--length] & 0xc0) == 0x80)
        continue;
    view->filter[length] = '\0';
}

/* At the end of the tape, playing starts over with the selected process. */
static void play_or_pause(View *view) {
    Player *player = view->player;
    player->playing = !player->playing;
    if (player->playing && player_at_end(player))
        player_go_to(player, view_entry(view) ? view_entry(view)->started_ns : 0);
}

static void move_tape(View *view, Command command) {
    Player *player = view->player;
    if (!player) {
        view_say(view, "That key is for a replay: isogc-top --db FILE");
    } else if (command.action == DO_SPEED) {
        player_change_speed(player, command.argument);
    } else if (command.action == DO_SEEK) {
        /* A fitted span would shrink on the way back, and the steps with it. */
        view->span_ns = spans_ns[span_step(view)];
        player_skip(player, (int64_t)(view->span_ns / 10) * command.argument);
    } else {
        player_wind(player, (unsigned)command.argument);
    }
}

void view_apply(View *view, Command command) {
    int argument = command.argument;
    switch (command.action) {
    case DO_OVERLAY:
        show_overlay(view, (Overlay)argument);
        break;
    case DO_ENTER:
        enter(view);
        break;
    case DO_BACK:
        go_back(view);
        break;
    case DO_PAGE:
        show_page(view, argument);
        break;
    case DO_TURN_PAGE:
        show_page(view, (int)view->page + argument);
        break;
    case DO_MOVE:
        move_cursor(view, argument);
        break;
    case DO_MOVE_SCREEN:
        move_cursor(view, argument * int_max(active_scroll(view)->height, 1));
        break;
    case DO_PICK:
        pick(view, argument);
        break;
    case DO_SORT:
        sort_by(view, argument);
        break;
    case DO_INVERT:
        view->inverted = !view->inverted;
        break;
    case DO_TYPE:
    case DO_ERASE:
        edit_filter(view, command);
        break;
    case DO_ZOOM:
        view->span_ns = spans_ns[int_clamp(span_step(view) + argument, 0, SPANS - 1)];
        break;
    case DO_FREEZE:
        if (view->player)
            play_or_pause(view);
        else
            view->frozen = !view->frozen;
        break;
    case DO_SEEK:
    case DO_SEEK_TO:
    case DO_SPEED:
        move_tape(view, command);
        break;
    default:
        break;
    }
}
