/* The formats with a line for each event: CSV and JSON Lines. */
#include <stdlib.h>

#include "ui/export/formats.h"

enum { MOST_COLUMNS = EVENT_TYPES * EVENT_MAX_FIELDS, NO_FIELD = -1 };

typedef struct {
    Export *job;
    char **commands; /* of each selected process, quoted */
    /* CSV has a column for each field name among the chosen types. */
    const char *names[MOST_COLUMNS];
    int field_in_column[EVENT_TYPES][MOST_COLUMNS];
    size_t columns;
} Rows;

static bool begins_formula(const char *text) {
    text += strspn(text, " \"");
    return *text && strchr("=+-@", *text);
}

/* An apostrophe keeps a spreadsheet from evaluating a cell. Where the list separator is a
 * semicolon, a cell begins after each of those too, quoted or not. */
static char *csv_string(const char *text) {
    char *quoted = checked(malloc(3 * strlen(text) + 3)), *to = quoted;
    *to++ = '"';
    for (const char *at = text; *at; at++) {
        if ((at == text || at[-1] == ';') && begins_formula(at))
            *to++ = '\'';
        if (*at == '"')
            *to++ = '"';
        *to++ = *at;
    }
    *to++ = '"';
    *to = 0;
    return quoted;
}

static void choose_columns(Rows *rows) {
    memset(rows->field_in_column, NO_FIELD, sizeof rows->field_in_column);
    for (size_t type = 0; type < EVENT_TYPES; type++)
        for (size_t i = 0; rows->job->types[type] && i < catalog_events[type].field_count; i++) {
            const char *name = catalog_events[type].fields[i].name;
            size_t column = 0;
            while (column < rows->columns && strcmp(rows->names[column], name) != 0)
                column++;
            if (column == rows->columns)
                rows->names[rows->columns++] = name;
            rows->field_in_column[type][column] = (int)i;
        }
}

static void put_csv_row(void *context, const Event *event) {
    const Rows *rows = context;
    Export *job = rows->job;
    const EventInfo *info = &catalog_events[event->type];
    put_time(job, event->time_ns, 9);
    put(job, "Z,");
    put(job, info->name);
    uint64_t keys[] = {event->time_ns, (uint64_t)event->process->id, (uint32_t)event->process->pid,
                       event->tid, event->sequence};
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) {
        put(job, ",");
        put_number(job, keys[i]);
    }
    for (size_t column = 0; column < rows->columns; column++) {
        put(job, ",");
        int field = rows->field_in_column[event->type][column];
        if (field == NO_FIELD)
            continue;
        if (unit_is_word(info->fields[field].unit))
            put(job, catalog_word(info->fields[field].unit, event->fields[field])->text);
        else
            put_number(job, event->fields[field]);
    }
    put(job, ",");
    put(job, rows->commands[event->index]);
    put(job, "\n");
}

static void put_json_row(void *context, const Event *event) {
    const Rows *rows = context;
    Export *job = rows->job;
    put(job, "{\"time\":\"");
    put_time(job, event->time_ns, 9);
    put(job, "Z\",\"type\":\"");
    put(job, catalog_events[event->type].name);
    put(job, "\",\"time_ns\":");
    put_number(job, event->time_ns);
    put(job, ",\"process\":");
    put_number(job, (uint64_t)event->process->id);
    put(job, ",\"pid\":");
    put_number(job, (uint32_t)event->process->pid);
    put(job, ",\"tid\":");
    put_number(job, event->tid);
    put(job, ",\"sequence\":");
    put_number(job, event->sequence);
    put(job, ",");
    put_json_fields(job, event);
    put(job, ",\"command\":");
    put(job, rows->commands[event->index]);
    put(job, "}\n");
}

static bool put_rows(Rows *rows, char *(*quote)(const char *),
                     void (*put_row)(void *, const Event *), Error *error) {
    const Selection *selection = &rows->job->selection;
    size_t count = selection->count;
    rows->commands = checked(calloc(count + 1, sizeof *rows->commands));
    for (size_t i = 0; i < count; i++)
        rows->commands[i] = quote(selection->processes[i].command);
    bool read = export_events(rows->job, put_row, rows, error);
    for (size_t i = 0; i < count; i++)
        free(rows->commands[i]);
    free(rows->commands);
    return read;
}

bool export_csv(Export *job, Error *error) {
    Rows rows = {.job = job};
    choose_columns(&rows);
    put(job, "time,type,time_ns,process,pid,tid,sequence,");
    for (size_t column = 0; column < rows.columns; column++) {
        put(job, rows.names[column]);
        put(job, ",");
    }
    put(job, "command\n");
    return put_rows(&rows, csv_string, put_csv_row, error);
}

bool export_jsonl(Export *job, Error *error) {
    return put_rows(&(Rows){.job = job}, json_string, put_json_row, error);
}
