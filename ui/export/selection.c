/* Turns the filter options into a list of processes and a range of time. */
#include "ui/export/selection.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "agent/history.h"
#include "ui/common/text.h"
#include "ui/common/units.h"

static uint64_t take_fraction(const char **text) {
    uint64_t ns = 0, scale = SECOND;
    if (**text == '.')
        for (++*text; isdigit((unsigned char)**text); ++*text)
            ns += (uint64_t)(**text - '0') * (scale /= 10);
    return ns;
}

/* A date, a time of today, or both; local unless a zone follows. */
static bool parse_clock_time(const char *text, uint64_t *ns) {
    static const char *const FORMATS[] = {"%FT%T", "%Ft%T", "%F %T", "%FT%R", "%Ft%R",
                                          "%F %R", "%F",    "%T",    "%R"};
    for (size_t i = 0; i < sizeof FORMATS / sizeof *FORMATS; i++) {
        struct tm when, zone = {0};
        localtime_r(&(time_t){time(NULL)}, &when);
        when.tm_hour = when.tm_min = when.tm_sec = 0;
        when.tm_isdst = -1;
        const char *rest = strptime(text, FORMATS[i], &when);
        if (!rest)
            continue;
        uint64_t fraction = take_fraction(&rest);
        bool zoned = *rest;
        if (zoned && strcasecmp(rest, "z") != 0 && (!(rest = strptime(rest, "%z", &zone)) || *rest))
            return false;
        int day = when.tm_mday;
        time_t seconds = zoned ? timegm(&when) - zone.tm_gmtoff : mktime(&when);
        *ns = (uint64_t)seconds * SECOND + fraction;
        return when.tm_mday == day && seconds >= 0 && seconds < INT64_MAX / (int64_t)SECOND;
    }
    return false;
}

static bool parse_time(const char *text, uint64_t *ns) {
    uint64_t now = now_unix_ns(), ago = 0;
    if (*text == '@')
        return parse_duration(text + 1, ns);
    if (parse_clock_time(text, ns))
        return true;
    char amount[64];
    snprintf(amount, sizeof amount, "%s", text + (*text == '-'));
    size_t length = strlen(amount);
    if (length > 4 && strcasecmp(amount + length - 4, " ago") == 0)
        amount[length - 4] = 0;
    if (strcasecmp(amount, "now") != 0 && !parse_duration(amount, &ago))
        return false;
    *ns = ago < now ? now - ago : 0;
    /* A bare number of ten digits or more is a Unix time to anyone who types one. */
    if (length >= 10 && strspn(amount, "0123456789") >= 10)
        *ns = ago;
    return true;
}

static void add_pids(Filter *filter, const Usage *usage, const char *value) {
    char *list = checked(strdup(value)), *rest = list;
    for (const char *word; (word = strsep(&rest, ","));) {
        uint64_t pid;
        if (!parse_count(word, INT32_MAX, &pid) || pid == 0)
            options_refuse(usage, "'%s' is not a process id", word);
        if (filter->pid_count == MOST_PIDS)
            options_refuse(usage, "at most %d process ids can be given", MOST_PIDS);
        filter->pids[filter->pid_count++] = (pid_t)pid;
    }
    free(list);
}

void filter_option(Filter *filter, const Usage *usage, int option, const char *value) {
    uint64_t ns;
    switch (option) {
    case OPTION_DB:
        filter->path = value;
        break;
    case OPTION_PID:
        add_pids(filter, usage, value);
        break;
    case OPTION_COMMAND:
        filter->command = value;
        break;
    case OPTION_SINCE:
    case OPTION_UNTIL:
        if (!parse_time(value, &ns))
            options_refuse(usage, "'%s' is not a time; try 10m, 14:30 or 2026-05-01T14:30Z", value);
        *(option == OPTION_SINCE ? &filter->since_ns : &filter->until_ns) = ns ? ns : 1;
        if (filter->until_ns && filter->since_ns > filter->until_ns)
            options_refuse(usage, "--since is later than --until");
        break;
    default:
        filter->last_run = option == OPTION_LAST;
        filter->all = option == OPTION_ALL;
    }
}

void filter_prefer_last_run(Filter *filter) {
    if (!filter->path && !filter->all && !filter->command && !filter->pid_count &&
        !filter->since_ns && !filter->until_ns)
        filter->last_run = true;
}

static void cover_processes(Selection *selection) {
    selection->from_ns = selection->count ? UINT64_MAX : 0;
    selection->to_ns = 0;
    for (size_t i = 0; i < selection->count; i++) {
        const Selected *process = &selection->processes[i];
        if (process->from_ns < selection->from_ns)
            selection->from_ns = process->from_ns;
        if (process->to_ns > selection->to_ns)
            selection->to_ns = process->to_ns;
    }
}

static Selected read_process(sqlite3_stmt *row) {
    const char *command = (const char *)sqlite3_column_text(row, 2);
    const char *mode = (const char *)sqlite3_column_text(row, 3);
    Selected process = {.id = sqlite3_column_int64(row, 0),
                        .pid = sqlite3_column_int(row, 1),
                        .command = text_make_safe(checked(strdup(command ? command : ""))),
                        .mode = (uint64_t)catalog_find_word(UNIT_MODE, mode ? mode : "")};
    uint64_t *numbers[] = {
        &process.started_ns,    &process.updated_ns,      &process.dropped_events,
        &process.global_cycles, &process.pauses,          &process.pause_ns,
        &process.assist_ns,     &process.allocated_bytes, &process.published_bytes,
        &process.lost_bytes,    &process.reclaimed_bytes, &process.kept_bytes};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        int64_t number = sqlite3_column_int64(row, 4 + (int)i);
        *numbers[i] = number < 0 ? 0 : (uint64_t)number;
    }
    process.from_ns = process.started_ns;
    process.to_ns = process.updated_ns;
    return process;
}

bool selection_load(Selection *selection, sqlite3 *db, const char *condition, Error *error) {
    *selection = (Selection){.db = db, .until_ns = INT64_MAX};
    char *sql = checked(sqlite3_mprintf(
        "SELECT process, pid, command, mode, started_ns, max(updated_ns, started_ns),"
        " dropped_events, global_cycles, pauses, pause_ns, assist_ns, allocated_bytes,"
        " published_bytes, lost_bytes, reclaimed_bytes, kept_bytes"
        " FROM processes WHERE %s ORDER BY process",
        condition));
    sqlite3_stmt *query = NULL;
    int result = sqlite3_prepare_v2(db, sql, -1, &query, NULL);
    sqlite3_free(sql);
    for (size_t capacity = 0; query && (result = sqlite3_step(query)) == SQLITE_ROW;) {
        selection->processes =
            reserve(selection->processes, &capacity, selection->count + 1, sizeof(Selected));
        selection->processes[selection->count++] = read_process(query);
    }
    bool loaded = result == SQLITE_DONE || history_explain(db, error);
    sqlite3_finalize(query);
    cover_processes(selection);
    return loaded;
}

static char *condition_for(const Filter *filter, int64_t run) {
    sqlite3_str *sql = sqlite3_str_new(NULL);
    sqlite3_str_appendf(sql, "updated_ns >= %lld", (long long)filter->since_ns);
    if (filter->until_ns)
        sqlite3_str_appendf(sql, " AND started_ns <= %lld", (long long)filter->until_ns);
    if (filter->command)
        sqlite3_str_appendf(sql, " AND instr(lower(command), lower(%Q))", filter->command);
    for (size_t i = 0; i < filter->pid_count; i++)
        sqlite3_str_appendf(sql, "%s%d%s", i ? "," : " AND pid IN (", (int)filter->pids[i],
                            i + 1 < filter->pid_count ? "" : ")");
    if (run >= 0)
        sqlite3_str_appendf(sql, " AND run = %lld", (long long)run);
    return checked(sqlite3_str_finish(sql));
}

static void limit_time(Selection *selection, const Filter *filter) {
    selection->since_ns = filter->since_ns;
    selection->until_ns = filter->until_ns ? filter->until_ns : INT64_MAX;
    selection->cut =
        selection->from_ns < selection->since_ns || selection->to_ns > selection->until_ns;
    for (size_t i = 0; i < selection->count; i++) {
        Selected *process = &selection->processes[i];
        if (process->from_ns < selection->since_ns)
            process->from_ns = selection->since_ns;
        if (process->to_ns > selection->until_ns)
            process->to_ns = selection->until_ns;
    }
    cover_processes(selection);
}

bool selection_open(Selection *selection, const Filter *filter, Error *error) {
    *selection = (Selection){0};
    sqlite3 *db = history_open(filter->path, HISTORY_READ, error);
    if (!db)
        return false;
    sqlite3_exec(db, "BEGIN", NULL, NULL, NULL);
    /* A history that only the agent wrote has no runs, and is taken whole. */
    int64_t run = !filter->last_run ? -1
                                    : history_number(db,
                                                     "SELECT run FROM processes WHERE run NOT NULL"
                                                     " ORDER BY started_ns DESC LIMIT 1",
                                                     -1);
    char *condition = condition_for(filter, run);
    bool opened = selection_load(selection, db, condition, error);
    sqlite3_free(condition);
    selection->left_out =
        (size_t)history_number(db, "SELECT count(*) FROM processes", 0) - selection->count;
    selection->last_run = run >= 0;
    limit_time(selection, filter);
    if (opened && selection->count == 0 && (filter->pid_count || filter->command))
        opened = error_set(error, "no process in %s matches", sqlite3_db_filename(db, "main"));
    if (!opened)
        selection_close(selection);
    return opened;
}

void selection_free(Selection *selection) {
    for (size_t i = 0; i < selection->count; i++)
        free(selection->processes[i].command);
    free(selection->processes);
    *selection = (Selection){0};
}

void selection_close(Selection *selection) {
    sqlite3_close(selection->db);
    selection_free(selection);
}

void selection_narrow(Selection *selection, size_t index) {
    for (size_t i = 0; i < selection->count; i++)
        if (i != index)
            free(selection->processes[i].command);
    selection->processes[0] = selection->processes[index];
    selection->left_out += selection->count - 1;
    selection->count = 1;
    cover_processes(selection);
}

const Selected *selection_find(const Selection *selection, int64_t id) {
    if (selection->count == 0)
        return NULL;
    /* This runs for every event, and ids are mostly consecutive. */
    uint64_t guess = (uint64_t)id - (uint64_t)selection->processes[0].id;
    if (guess < selection->count && selection->processes[guess].id == id)
        return &selection->processes[guess];
    for (size_t low = 0, high = selection->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (selection->processes[middle].id == id)
            return &selection->processes[middle];
        if (selection->processes[middle].id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}
