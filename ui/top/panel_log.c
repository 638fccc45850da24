/* The event log. */
#include <inttypes.h>
#include <string.h>

#include "ui/top/panels.h"

enum { LOG_ROWS = 500 };

static Formatted format_value(Unit unit, uint64_t value) {
    if (!unit_is_word(unit))
        return unit == UNIT_NS ? format_duration(value) : format_bytes(value);
    Formatted out;
    snprintf(out.text, sizeof out.text, "%s", catalog_word(unit, value)->text);
    return out;
}

static void draw_fields(Table *table, const Record *record) {
    Area area = table_space(table);
    if (record->type == EVENT_NOTICE) {
        const struct notice_event *notice = FIELDS(record, notice);
        draw_text(area, 0, 0, table_style(table, STYLE_WARNING),
                  notice_summary(notice->notice, &notice->value).text);
        return;
    }
    const EventInfo *event = &catalog_events[record->type];
    for (int x = 0, i = 0; i < (int)event->field_count; i++) {
        const FieldInfo *field = &event->fields[i];
        Formatted value;
        if (field->unit == UNIT_COUNT)
            snprintf(value.text, sizeof value.text, "%" PRIu64, record->fields[i]);
        else
            value = format_value(field->unit, record->fields[i]);
        /* The value carries the unit, so "duration_ns" is "duration". */
        const char *suffix = strrchr(field->name, '_');
        int length = suffix && (field->unit == UNIT_NS || field->unit == UNIT_BYTES)
                         ? (int)(suffix - field->name)
                         : (int)strlen(field->name);
        if (x + length + 1 + text_columns(value.text) > area.width)
            return;
        x = draw_format(area, x, 0, table_style(table, STYLE_DIM), "%.*s ", length, field->name);
        x = draw_text(area, x, 0, table_style(table, STYLE_PLAIN), value.text) + 2;
    }
}

/* Merges the traces, newest first. Phases, heap and threads have panels of their own. */
static size_t list_events(const Focus *focus, const Record **records) {
    size_t ages[EVENT_TYPES] = {0}, count = 0;
    for (; count < LOG_ROWS; count++) {
        const Record *newest = NULL;
        for (size_t type = 0; type < EVENT_TYPES; type++) {
            const Trace *trace = &focus->traces[type];
            if (type == EVENT_PHASE || type == EVENT_HEAP || type == EVENT_THREAD ||
                ages[type] == trace_count(trace))
                continue;
            const Record *record = trace_at(trace, ages[type]);
            if (!newest || record->sequence > newest->sequence)
                newest = record;
        }
        if (!newest)
            break;
        ages[newest->type]++;
        records[count] = newest;
    }
    return count;
}

void panel_log(Area area, const Scene *scene) {
    static const Column columns[] = {{"TIME", -12, 0}, {"EVENT", -7, 0}, {"", 0, 0}};
    static const Style styles[EVENT_TYPES] = {
        [EVENT_CYCLE] = STYLE_STRONG,  [EVENT_PAUSE] = STYLE_BAD,     [EVENT_ASSIST] = STYLE_ASSIST,
        [EVENT_DIRTY] = STYLE_MARK,    [EVENT_RESCUE] = STYLE_RESCUE, [EVENT_DELETE] = STYLE_DELETE,
        [EVENT_NOTICE] = STYLE_WARNING};
    const Record *records[LOG_ROWS];
    size_t count = list_events(scene->focus, records);
    Area inside = draw_box(area, "Events", "newest first");
    if (count == 0) {
        draw_placeholder(inside, "Nothing has happened yet.");
        return;
    }
    Table table = table_begin(inside, columns, count, scene->view, scene->scroll);
    while (table_next_row(&table) && (size_t)table.row < count) {
        const Record *record = records[table.row];
        table_cell(&table, STYLE_DIM, time_of_day(record->time_ns, true).text);
        table_cell(&table, styles[record->type], catalog_events[record->type].name);
        draw_fields(&table, record);
    }
}
