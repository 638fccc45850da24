/* The options that say which part of a history a command is about. */
#ifndef ISOGC_UI_EXPORT_FILTER_H
#define ISOGC_UI_EXPORT_FILTER_H

#include <stdbool.h>

#include "agent/common/options.h"

/* Starts zeroed, which selects everything in the default history. Free `only.pids`. */
typedef struct {
    const char *path, *command;
    PidSet only;
    uint64_t since_ns, until_ns; /* 0 for no limit */
    bool last_run, all;
} Filter;

/* A command numbers its own long options from FILTER_OPTIONS_END. */
enum {
    OPTION_DB = 256,
    OPTION_PID,
    OPTION_COMMAND,
    OPTION_SINCE,
    OPTION_UNTIL,
    OPTION_LAST,
    OPTION_ALL,
    FILTER_OPTIONS_END
};

// clang-format off
#define FILTER_OPTIONS \
    {"db", required_argument, NULL, OPTION_DB}, \
    {"pid", required_argument, NULL, OPTION_PID}, \
    {"command", required_argument, NULL, OPTION_COMMAND}, \
    {"since", required_argument, NULL, OPTION_SINCE}, \
    {"until", required_argument, NULL, OPTION_UNTIL}, \
    {"last", no_argument, NULL, OPTION_LAST}, \
    {"all", no_argument, NULL, OPTION_ALL}

#define FILTER_HELP \
    "  --db FILE         the history; by default $XDG_STATE_HOME/isogc/history.db\n" \
    "  --pid PID,...     only these processes\n" \
    "  --command TEXT    only processes whose command line contains TEXT\n" \
    "  --since TIME      from this time: 10m (ago), 14:30, 2026-05-01T14:30:00Z, @UNIX_SECONDS\n" \
    "  --until TIME      up to this time\n" \
    "  --last, --all     only the latest 'isogc run', or every run\n"
// clang-format on

/* Takes one of FILTER_OPTIONS; a bad value ends the program. */
void filter_option(Filter *filter, const Usage *usage, int option, char *value);

/* The default history gathers every run, so a summary of it means the latest unless told more. */
void filter_prefer_last_run(Filter *filter);

#endif
