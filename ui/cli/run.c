/* `isogc run`: runs a command under the library, and records it and its children. */
#include <stdlib.h>
#include <string.h>

#include "agent/common/options.h"
#include "agent/common/units.h"
#include "agent/recorder.h"
#include "ui/cli/commands.h"
#include "ui/cli/launch.h"
#include "ui/cli/preload.h"
#include "ui/report/leaks.h"

enum { TOP_LEAKS = 3 };

/* How long the command has to load the library before we say that it did not. */
#define LOAD_WAIT_NS (2 * SECOND)

static const Usage usage = {
    .name = "isogc run",
    .help = "Usage: isogc run [OPTION]... [--] COMMAND [ARGUMENT]...\n"
            "Runs a command under the collector, and records it and its children.\n"
            "\n"
            "  --db FILE         the history (default: $XDG_STATE_HOME/isogc/history.db)\n"
            "  --mode MODE       collect: reclaim lost memory (the default)\n"
            "                    observe: only report it\n"
            "                    guard:   report it, and reuse freed memory only once nothing\n"
            "                             points to it\n"
            "  --libgc           stand in for libgc.so.1 instead of replacing malloc\n"
            "  --fail-over SIZE  fail if more than SIZE was lost, such as 0 or 10M\n"
            "  -q, --quiet       print no summary\n"
            "\n"
            "The exit status is the command's. If that is 0, it is 23 for a loss over\n"
            "--fail-over. It is 125 if isogc fails, 126 if the command cannot be run, and\n"
            "127 if it is not found.\n"
            "\n"
            "Examples:\n"
            "  isogc run -- python3 server.py\n"
            "  isogc run --mode observe --fail-over 1M --db tests.db -- make check\n",
    .letters = "+q",
    .options = (const struct option[]){{"db", required_argument, NULL, 'd'},
                                       {"mode", required_argument, NULL, 'm'},
                                       {"libgc", no_argument, NULL, 'g'},
                                       {"fail-over", required_argument, NULL, 'f'},
                                       {"quiet", no_argument, NULL, 'q'},
                                       STANDARD_OPTIONS},
};

typedef struct {
    const char *db, *mode;
    bool libgc, quiet;
    uint64_t loss_limit; /* UINT64_MAX for none */
    char **command;
} Options;

static Options parse_options(int argc, char **argv) {
    Options options = {.loss_limit = UINT64_MAX};
    for (int option; (option = options_next(&usage, argc, argv)) != -1;) {
        if (option == 'd') {
            options.db = optarg;
        } else if (option == 'm') {
            int mode = catalog_find_word(UNIT_MODE, optarg);
            if (mode < 0)
                options_refuse(&usage, "--mode is collect, observe or guard, not '%s'", optarg);
            options.mode = catalog_word(UNIT_MODE, (uint64_t)mode)->text;
        } else if (option == 'f') {
            options.loss_limit = options_bytes(&usage, "--fail-over", 0);
        }
        options.libgc |= option == 'g';
        options.quiet |= option == 'q';
    }
    if (optind == argc)
        options_refuse(&usage, "which command should run?");
    if (options.libgc && options.loss_limit != UINT64_MAX)
        options_refuse(&usage, "--fail-over does not apply to --libgc, where garbage is no leak");
    options.command = argv + optind;
    return options;
}

static void say_not_loaded(const Options *options) {
    const char *obstacle = preload_obstacle(options->command[0]);
    if (obstacle)
        complain("cannot preload %s: %s, so it runs without the collector", options->command[0],
                 obstacle);
    else if (options->libgc)
        complain("nothing was recorded: %s did not use libgc.so.1", options->command[0]);
    else
        complain("%s did not load libisogc, and was not recorded", options->command[0]);
}

static const char *plural(uint64_t count, const char *ending) {
    return count == 1 ? "" : ending;
}

static void print_collections(const Summary *summary) {
    const Totals *totals = &summary->totals;
    uint64_t cycles = totals_cycles(totals);
    char pauses[160] = "no pauses";
    if (totals->pauses)
        snprintf(pauses, sizeof pauses, "%s pause%s: p50 %s, p99 %s, max %s",
                 format_count(totals->pauses).text, plural(totals->pauses, "s"),
                 format_duration(totals_pause_percentile(totals, 0.5)).text,
                 format_duration(totals_pause_percentile(totals, 0.99)).text,
                 format_duration(totals->longest_pause_ns).text);
    complain("%s cycle%s in %s process%s; %s", format_count(cycles).text, plural(cycles, "s"),
             format_count(summary->processes).text, plural(summary->processes, "es"), pauses);
    char kept[96] = "";
    if (totals->kept_bytes)
        snprintf(kept, sizeof kept, ", %s kept", format_bytes(totals->kept_bytes).text);
    complain("%s allocated, %s lost, %s reclaimed%s", format_bytes(totals->allocated_bytes).text,
             format_bytes(totals->lost_bytes).text, format_bytes(totals->reclaimed_bytes).text,
             kept);
}

/* A short process that is killed, or calls _exit, ends with no collection. */
static bool is_unchecked(const Summary *summary) {
    return summary->totals.global_cycles == 0 && summary->totals.allocated_bytes > 0;
}

static void print_caveats(const Options *options, const Summary *summary) {
    if (is_unchecked(summary) && !options->libgc)
        complain("no global cycle ran, so what was lost is not known");
    if (summary->stood_down)
        complain("%s process%s %s", format_count(summary->stood_down).text,
                 plural(summary->stood_down, "es"),
                 notice_summary(summary->stood_reason, NULL).text);
    if (summary->dropped_events)
        complain("%s event%s dropped; the totals are exact",
                 format_count(summary->dropped_events).text, plural(summary->dropped_events, "s"));
    if (summary->still_running)
        complain("%s process%s still running, and no longer recorded; isogc-agent can follow",
                 format_count(summary->still_running).text, plural(summary->still_running, "es"));
}

/* Returns the exit code for a command that itself succeeded. */
static int judge(const Options *options, const Summary *summary) {
    if (options->loss_limit == UINT64_MAX)
        return EXIT_SUCCESS;
    if (summary->totals.lost_bytes <= options->loss_limit) {
        if (summary->processes && !is_unchecked(summary))
            return EXIT_SUCCESS;
        complain("--fail-over cannot be checked, since no process ran a collection");
        return EXIT_RUN_FAILED;
    }
    complain("failed: %s was lost, and --fail-over allows %s",
             format_bytes(summary->totals.lost_bytes).text, format_bytes(options->loss_limit).text);
    return EXIT_LEAKED;
}

/* Records until the command ends. Returns whether the history has it all. */
static bool record(const Options *options, const RecorderSettings *settings, Launch *launch,
                   Summary *summary) {
    Recorder *recorder = recorder_open(settings);
    uint64_t warn_at_ns = options->libgc ? UINT64_MAX : now_monotonic_ns() + LOAD_WAIT_NS;
    bool warned = false;
    while (!recorder_step(recorder, launch->signals) || !launch_poll(launch)) {
        if (now_monotonic_ns() < warn_at_ns)
            continue;
        warn_at_ns = UINT64_MAX;
        warned = !recorder_summary(recorder)->saw_main && preload_obstacle(options->command[0]);
        if (warned)
            say_not_loaded(options);
    }
    bool stored = recorder_close(recorder, summary);
    if (!warned && (options->libgc ? summary->processes == 0 : !summary->saw_main))
        say_not_loaded(options);
    return stored;
}

int run_command(int argc, char **argv) {
    Options options = parse_options(argc, argv);
    launch_reserve_streams();
    Inbox inbox;
    RecorderSettings settings = {.run = now_unix_ns(), .inbox = &inbox};
    Error error;
    Launch launch;
    if (!preload_library(options.libgc, &error) || !inbox_open(&inbox, &error) ||
        !(settings.db = history_open(options.db, HISTORY_WRITE, &error))) {
        complain("%s", error.text);
        return EXIT_RUN_FAILED;
    }
    if (options.mode)
        setenv("ISOGC_MODE", options.mode, true);
    environment_prepend(SHM_SOCKET_VARIABLE, inbox.name);
    int code = launch_start(&launch, options.command);
    if (code) {
        sqlite3_close(settings.db);
        return code;
    }
    settings.main_pid = launch.pid;

    Summary summary;
    bool stored = record(&options, &settings, &launch, &summary);
    inbox_close(&inbox);
    if (!options.quiet && summary.processes) {
        print_collections(&summary);
        if (summary.totals.lost_bytes)
            leaks_print_top(stderr, settings.db, settings.run, TOP_LEAKS);
        print_caveats(&options, &summary);
    }
    if (!stored || (!options.quiet && summary.processes))
        complain("history: %s%s", sqlite3_db_filename(settings.db, "main"),
                 stored ? "" : " (it lacks some of this run)");
    sqlite3_close(settings.db);
    int verdict = judge(&options, &summary);
    code = launch_finish(&launch);
    return code ? code : verdict;
}
