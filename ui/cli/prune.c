/* `isogc prune`: applies a retention once, and gives the space back. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent/common/options.h"
#include "agent/common/units.h"
#include "agent/retention.h"
#include "ui/cli/commands.h"

static const Usage usage = {
    .name = "isogc prune",
    .help = "Usage: isogc prune [--db FILE] [--keep TIME] [--forget TIME] [--max-size SIZE]\n"
            "Makes a history smaller. It can be in use meanwhile. Give at least one limit.\n"
            "\n"
            "  --db FILE        the history (default: $XDG_STATE_HOME/isogc/history.db)\n"
            "  --keep TIME      roll older events into per-minute summaries\n"
            "  --forget TIME    delete all that is older: summaries, processes and sites too\n"
            "  --max-size SIZE  roll up, then delete, the oldest data until the rest fits\n"
            "\n"
            "Examples:\n"
            "  isogc prune --keep 1d\n"
            "  isogc prune --db service.db --keep 7d --forget 90d\n",
    .options = (const struct option[]){{"db", required_argument, NULL, 'd'},
                                       {"keep", required_argument, NULL, 'k'},
                                       {"forget", required_argument, NULL, 'f'},
                                       {"max-size", required_argument, NULL, 'm'},
                                       STANDARD_OPTIONS},
};

static Formatted size_of(sqlite3 *db) {
    return format_bytes((uint64_t)history_number(
        db, "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size", 0));
}

static bool prune(sqlite3 *db, const Retention *retention, Error *error) {
    Formatted before = size_of(db);
    uint64_t now = now_unix_ns();
    RetentionResult result;
    history_tune_for_writing(db);
    /* The gaps, a tenth of the time, let a recorder have the lock. */
    for (uint64_t began = now_monotonic_ns();
         (result = retention_step(db, retention, now, error)) == RETENTION_MORE;
         began = now_monotonic_ns())
        usleep((useconds_t)((now_monotonic_ns() - began) / 1000 / 10));
    if (result == RETENTION_FAILED)
        return false;
    if (history_number(db, "PRAGMA freelist_count", 0) > 0 &&
        sqlite3_exec(db, "VACUUM", NULL, NULL, NULL) != SQLITE_OK)
        return history_explain(db, error);
    printf("pruned from %s to %s\n", before.text, size_of(db).text);
    return true;
}

int prune_command(int argc, char **argv) {
    const char *path = NULL;
    Retention retention = {UINT64_MAX, UINT64_MAX, UINT64_MAX};
    bool limited = false;
    for (int option; (option = options_next(&usage, argc, argv)) != -1;) {
        if (option == 'd')
            path = optarg;
        else if (option == 'k')
            retention.event_age_ns = options_duration(&usage, "--keep");
        else if (option == 'f')
            retention.summary_age_ns = options_duration(&usage, "--forget");
        else
            retention.bytes = options_bytes(&usage, "--max-size", MEBIBYTE);
        limited |= option != 'd';
    }
    options_end(&usage, argc, argv);
    if (!limited)
        options_refuse(&usage, "give --keep, --forget or --max-size");

    Error error;
    sqlite3 *db = history_open(path, HISTORY_READ, &error);
    bool pruned = db && prune(db, &retention, &error);
    sqlite3_close(db);
    return pruned ? EXIT_SUCCESS : complain("%s", error.text);
}
