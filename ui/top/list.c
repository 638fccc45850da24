/* The process list, on the screen and for --batch. No cell before the command is empty or holds a
 * space, so that awk can split a line. */
#include "ui/top/list.h"

#include <string.h>

#include "ui/top/widgets.h"

enum { ALL_COLUMNS_WIDTH = 180 };

static const Column columns[LIST_COLUMNS] = {
    [COLUMN_PID] = {"PID", 7, 0},
    [COLUMN_STARTED] = {"STARTED", -14, 150},
    [COLUMN_ENDED] = {"ENDED", -14, ALL_COLUMNS_WIDTH},
    [COLUMN_MODE] = {"MODE", -7, 160},
    [COLUMN_PHASE] = {"PHASE", -6, 0},
    [COLUMN_HEAP] = {"HEAP", 5, 0},
    [COLUMN_LIVE] = {"LIVE", 5, 110},
    [COLUMN_ALLOCATION] = {"ALLOC/s", 7, 66},
    [COLUMN_CYCLES] = {"CYCLES", 6, 100},
    [COLUMN_PAUSES] = {"PAUSES", 6, 120},
    [COLUMN_P50] = {"P50", 6, 72},
    [COLUMN_P99] = {"P99", 6, 52},
    [COLUMN_MAX] = {"MAX", 6, 0},
    [COLUMN_SHARE] = {"GC%", 4, 58},
    [COLUMN_LOST] = {"LOST", 5, 0},
    [COLUMN_RECLAIMED] = {"RECLAIMED", 9, 130},
    [COLUMN_FLAG] = {"FLAG", -4, 0},
    [COLUMN_COMMAND] = {"COMMAND", 0, 0},
};

static Formatted word(const char *text) {
    Formatted out;
    snprintf(out.text, sizeof out.text, "%s", text);
    return out;
}

static Formatted cell_text(const Entry *entry, ListColumn column) {
    uint64_t value = entry_value(entry, column);
    Formatted out;
    switch (column) {
    case COLUMN_STARTED:
    case COLUMN_ENDED:
        if (!value)
            return word("-");
        out = word(format_time(value).text + strlen("YYYY-"));
        *strchr(out.text, ' ') = 'T';
        return out;
    case COLUMN_MODE:
        return word(catalog_word(UNIT_MODE, value)->text);
    case COLUMN_PHASE:
        return word(entry_phase(entry));
    case COLUMN_CYCLES:
    case COLUMN_PAUSES:
        return short_count(value);
    case COLUMN_P50:
    case COLUMN_P99:
    case COLUMN_MAX:
        out = value ? short_duration(value) : word("-");
        /* "3m 20s" is too wide, and its seconds do not matter. */
        out.text[strcspn(out.text, " ")] = '\0';
        return out;
    case COLUMN_SHARE:
        return short_share(value);
    case COLUMN_FLAG:
        return word(value == FLAG_DOWN ? "down" : value == FLAG_OVER ? "over" : "-");
    case COLUMN_PID:
        snprintf(out.text, sizeof out.text, "%d", entry->pid);
        return out;
    default:
        return short_bytes(value);
    }
}

static Style cell_style(const Entry *entry, ListColumn column) {
    uint64_t value = entry_value(entry, column);
    if (column == COLUMN_PHASE)
        return entry_phase_style(entry);
    if (value == 0 || column == COLUMN_STARTED || column == COLUMN_ENDED || column == COLUMN_MODE)
        return STYLE_DIM;
    if (column == COLUMN_P50 || column == COLUMN_P99 || column == COLUMN_MAX)
        return pause_style(value, entry->totals.budget_ns, STYLE_PLAIN);
    if (column == COLUMN_FLAG)
        return value == FLAG_DOWN ? STYLE_BAD : STYLE_WARNING;
    return column == COLUMN_LOST ? STYLE_WARNING : STYLE_PLAIN;
}

/* The program's name stands out, and its folder goes first where space is short. */
static void draw_command(Table *table, const Entry *entry) {
    Area area = table_space(table);
    const char *command = entry->command, *arguments = command + strcspn(command, " ");
    const char *slash = memrchr(command, '/', (size_t)(arguments - command));
    const char *name = slash ? slash + 1 : command;
    int x = 0;
    if (text_columns(command) <= area.width)
        x = draw_format(area, x, 0, table_style(table, STYLE_DIM), "%.*s", (int)(name - command),
                        command);
    x = draw_format(area, x, 0,
                    table_style(table, entry->state == ENTRY_RUNNING ? STYLE_STRONG : STYLE_PLAIN),
                    "%.*s", (int)(arguments - name), name);
    draw_text(area, x, 0, table_style(table, STYLE_PLAIN), arguments);
}

static void draw_row(Table *table, const Entry *entry) {
    for (ListColumn column = 0; column < COLUMN_COMMAND; column++)
        table_cell(table, cell_style(entry, column), cell_text(entry, column).text);
}

/* Paints over the plain titles of a table that has just begun. */
static void draw_titles(Table table, View *view) {
    Area line = area_part(table.area, 0, 0, table.area.width, 1);
    draw_fill(line, STYLE_HEADING, L' ');
    table.column = table.x = 0;
    table.scroll = NULL;
    int arrow_x = -1;
    for (ListColumn column = 0; column < LIST_COLUMNS; column++) {
        Table probe = table;
        Area cell = table_space(&probe);
        view_add_hotspot(view, cell, DO_SORT, (int)column);
        table_cell(&table, column == view->sort ? STYLE_SELECTED : STYLE_HEADING,
                   columns[column].title);
        if (column == view->sort && cell.width)
            arrow_x =
                cell.x - line.x +
                (columns[column].width > 0 ? cell.width : text_columns(columns[column].title));
    }
    draw_glyph(line, arrow_x, 0, STYLE_SELECTED, view_ascends(view) ? L'▲' : L'▼');
}

void draw_list(Area area, View *view) {
    Table table = table_begin(area, columns, (size_t)view->list.count, view, &view->list);
    table.tight = area.width < columns[COLUMN_CYCLES].needs;
    draw_titles(table, view);
    while (table_next_row(&table)) {
        draw_row(&table, view->rows[table.row]);
        draw_command(&table, view->rows[table.row]);
    }
}

void draw_sort_menu(Area area, View *view) {
    static const Column menu[] = {{"Sort by", 0, 0}};
    Table table = table_begin(area, menu, LIST_COLUMNS, view, &view->menu);
    while (table_next_row(&table))
        table_cell(&table, STYLE_PLAIN, columns[table.row].title);
}

void print_list(View *view, bool unicode, FILE *out) {
    Canvas canvas = {.unicode = unicode};
    /* A line at a time, because a history may hold very many. */
    for (int row = -1; row < view->list.count; row++) {
        const Entry *entry = row < 0 ? NULL : view->rows[row];
        int width = ALL_COLUMNS_WIDTH + (entry ? text_columns(entry->command) : 0);
        Table table = table_begin(canvas_reset(&canvas, width, 1), columns, 0, view, NULL);
        if (entry) {
            draw_fill(table.area, STYLE_PLAIN, L' ');
            table.column = table.x = 0;
            draw_row(&table, entry);
            table_cell(&table, STYLE_PLAIN, entry->command);
        }
        canvas_print(&canvas, out);
    }
    canvas_free(&canvas);
}
