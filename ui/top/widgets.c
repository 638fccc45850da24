/* Tables, bars and short numbers. */
#include "ui/top/widgets.h"

#include <stdlib.h>
#include <string.h>

static void cut(char *text, const char *part) {
    char *at = strstr(text, part);
    if (at)
        memmove(at, at + strlen(part), strlen(at + strlen(part)) + 1);
}

Formatted short_bytes(uint64_t bytes) {
    Formatted out = bytes ? format_bytes(bytes) : (Formatted){"0"};
    cut(out.text, " ");
    cut(out.text, "iB");
    return out;
}

Formatted short_duration(uint64_t ns) {
    Formatted out = format_duration(ns);
    cut(out.text, " ");
    return out;
}

Formatted axis_duration(uint64_t ns) {
    return without_zeros(short_duration(ns));
}

Formatted short_count(uint64_t count) {
    if (count < 10000)
        return format_count(count);
    const char *prefix = "kMGTPE";
    double value = (double)count / 1000;
    for (; value >= 999.5; prefix++)
        value /= 1000;
    Formatted out;
    snprintf(out.text, sizeof out.text, "%.3g%c", value, *prefix);
    return out;
}

Formatted short_share(uint64_t millionths) {
    Formatted out;
    double percent = (double)u64_min(millionths, 99990000) / 1e4;
    snprintf(out.text, sizeof out.text, "%.*f", percent < 99.95, percent);
    return out;
}

Formatted time_of_day(uint64_t unix_ns, bool milliseconds) {
    Formatted out, whole = format_time(unix_ns);
    snprintf(out.text, sizeof out.text, "%.8s.%03u", strchr(whole.text, ' ') + 1,
             (unsigned)(unix_ns / MILLISECOND % 1000));
    if (!milliseconds)
        out.text[8] = '\0';
    return out;
}

const char *entry_phase(const Entry *entry) {
    return entry->state == ENTRY_ENDED ? "ended"
                                       : catalog_word(UNIT_PHASE, entry->totals.phase)->text;
}

Style phase_style(uint64_t phase) {
    static const Style styles[PHASE_WORDS] = {[PHASE_IDLE] = STYLE_GOOD,
                                              [PHASE_MARK] = STYLE_MARK,
                                              [PHASE_RESCUE] = STYLE_RESCUE,
                                              [PHASE_PAUSE] = STYLE_BAD,
                                              [PHASE_DELETE] = STYLE_DELETE};
    return phase < PHASE_WORDS ? styles[phase] : STYLE_PLAIN;
}

Style entry_phase_style(const Entry *entry) {
    return entry->state == ENTRY_RUNNING ? phase_style(entry->totals.phase) : STYLE_DIM;
}

Style pause_style(uint64_t duration_ns, uint64_t budget_ns, Style calm) {
    return duration_ns > 2 * budget_ns ? STYLE_BAD : duration_ns > budget_ns ? STYLE_WARNING : calm;
}

double fraction(uint64_t part, uint64_t whole) {
    return whole ? (double)u64_min(part, whole) / (double)whole : 0;
}

static int eighths(double share, int cells) {
    return share > 0 ? int_clamp((int)((share < 1 ? share : 1) * cells * 8 + 0.5), 1, cells * 8)
                     : 0;
}

void draw_rising_bar(Area area, int x, double share, Style style) {
    for (int left = eighths(share, area.height), y = area.height - 1; left > 0; left -= 8, y--)
        draw_glyph(area, x, y, style, L" ▁▂▃▄▅▆▇█"[int_min(left, 8)]);
}

void draw_level_bar(Area area, int y, double share, Style style) {
    for (int left = eighths(share, area.width), x = 0; left > 0; left -= 8, x++)
        draw_glyph(area, x, y, style, L" ▏▎▍▌▋▊▉█"[int_min(left, 8)]);
}

void draw_placeholder(Area area, const char *text) {
    draw_text(area, int_max((area.width - text_columns(text)) / 2, 0), (area.height - 1) / 2,
              STYLE_DIM, text);
}

/* Sets the scroll's count and height, and brings its cursor into sight. */
static void scroll_fit(Scroll *scroll, int count, int height) {
    scroll->count = count;
    scroll->height = height;
    scroll->cursor = int_clamp(scroll->cursor, 0, count - 1);
    scroll->first = int_clamp(scroll->first, scroll->cursor - height + 1, scroll->cursor);
    scroll->first = int_clamp(scroll->first, 0, count - height);
}

Table table_begin(Area area, const Column *columns, size_t rows, View *view, Scroll *scroll) {
    int height = int_max(area.height - 1, 0);
    if (scroll)
        scroll_fit(scroll, (int)rows, height);
    int first = scroll ? scroll->first : 0;
    Table table = {area,
                   columns,
                   view,
                   scroll,
                   .row = first - 1,
                   .first = first,
                   .end = int_min((int)rows, first + height)};
    for (const Column *column = columns;; column++) {
        table_cell(&table, STYLE_DIM, column->title);
        if (column->width == 0)
            return table;
    }
}

Style table_style(const Table *table, Style style) {
    return table->scroll && table->row == table->scroll->cursor ? STYLE_SELECTED : style;
}

static Area row_area(const Table *table) {
    return area_part(table->area, 0, table->row - table->first + 1, table->area.width, 1);
}

bool table_next_row(Table *table) {
    if (++table->row >= table->end)
        return false;
    table->column = table->x = 0;
    if (table->scroll) {
        draw_fill(row_area(table), table_style(table, STYLE_PLAIN), L' ');
        view_add_hotspot(table->view, row_area(table), DO_PICK, table->row);
    }
    return true;
}

Area table_space(Table *table) {
    const Column *column = &table->columns[table->column++];
    if (column->needs > table->area.width)
        return area_part(table->area, 0, 0, 0, 0);
    int x = table->x + (table->x && table->after_number && column->width <= 0 && !table->tight);
    int width = column->width ? abs(column->width) : table->area.width - x;
    table->x = x + width + 1;
    table->after_number = column->width > 0;
    return area_part(row_area(table), x, 0, width, 1);
}

void table_cell(Table *table, Style style, const char *text) {
    int width = table->columns[table->column].width;
    int x = width > 0 ? int_max(width - text_columns(text), 0) : 0;
    draw_text(table_space(table), x, 0, table_style(table, style), text);
}
