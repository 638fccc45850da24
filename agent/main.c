/* The `isogc-agent` program: records every process that its user may see, until it is told to stop.
 */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/signalfd.h>

#include "agent/common/options.h"
#include "agent/common/paths.h"
#include "agent/common/units.h"
#include "agent/recorder.h"
#include "agent/server.h"

static const Usage usage = {
    .name = "isogc-agent",
    .help = "Usage: isogc-agent [--db FILE] [--source shm|bpf|both] [--listen [ADDR:]PORT]\n"
            "Records every process that uses isogc: your own, or as root everyone's.\n"
            "It stays in the foreground, and ends on SIGINT or SIGTERM.\n"
            "\n"
            "  --db FILE        the history (default: $XDG_STATE_HOME/isogc/history.db)\n"
            "  --source SOURCE  where events come from: shm (shared memory), bpf (USDT probes)\n"
            "                   or both. By default from shared memory, and where eBPF is\n"
            "                   permitted it adds why each pause took as long as it did\n"
            "  --listen ADDRESS serve Prometheus metrics at /metrics; a bare port means loopback\n"
            "  --keep TIME      roll older events into per-minute summaries\n"
            "  --max-size SIZE  do so sooner if the history would outgrow this\n"
            "\n"
            "The default history is kept to 7d and 1GiB. One named with --db is pruned only if\n"
            "--keep or --max-size says so.\n"
            "\n"
            "Examples:\n"
            "  isogc-agent --listen 9477\n"
            "  isogc-agent --db /var/lib/isogc/history.db --keep 30d --max-size 10G\n",
    .options = (const struct option[]){{"db", required_argument, NULL, 'd'},
                                       {"source", required_argument, NULL, 's'},
                                       {"listen", required_argument, NULL, 'l'},
                                       {"keep", required_argument, NULL, 'k'},
                                       {"max-size", required_argument, NULL, 'm'},
                                       STANDARD_OPTIONS},
};

typedef struct {
    const char *db, *listen;
    Source source;
    bool source_given, prunes;
    Retention retention;
} Options;

static Source parse_source(const char *text) {
    static const char *const names[] = {
        [SOURCE_SHM] = "shm", [SOURCE_BPF] = "bpf", [SOURCE_BOTH] = "both"};
    for (Source source = SOURCE_SHM; source <= SOURCE_BOTH; source++)
        if (strcasecmp(text, names[source]) == 0)
            return source;
    options_refuse(&usage, "--source is shm, bpf or both, not '%s'", text);
}

static Options parse_options(int argc, char **argv) {
    Options options = {.retention = {UINT64_MAX, UINT64_MAX, UINT64_MAX}};
    Retention *retention = &options.retention;
    for (int option; (option = options_next(&usage, argc, argv)) != -1;) {
        if (option == 'd')
            options.db = optarg;
        else if (option == 'l')
            options.listen = optarg;
        else if (option == 's')
            options.source = parse_source(optarg);
        else if (option == 'k')
            retention->event_age_ns = options_duration(&usage, "--keep");
        else
            retention->bytes = options_bytes(&usage, "--max-size", MEBIBYTE);
        options.source_given |= option == 's';
        options.prunes |= option == 'k' || option == 'm';
    }
    options_end(&usage, argc, argv);
    if (!options.db) {
        options.prunes = true;
        if (retention->event_age_ns == UINT64_MAX)
            retention->event_age_ns = 7 * DAY;
        if (retention->bytes == UINT64_MAX)
            retention->bytes = 1024 * MEBIBYTE;
        retention->summary_age_ns = retention->event_age_ns + 90 * DAY;
    }
    return options;
}

/* Returns false if the source asked for cannot be had. */
static bool open_kernel(const Options *options, Kernel **kernel) {
    if (options->source_given && options->source == SOURCE_SHM)
        return true;
    Error error;
    *kernel = kernel_open(options->source_given, &error);
    if (!*kernel) {
        complain(options->source_given ? "cannot use eBPF: %s"
                                       : "pause causes are not recorded, for want of eBPF: %s",
                 error.text);
        return !options->source_given;
    }
    static const char *const copies[] = {"libisogc.so", "isogc/libgc.so.1"};
    char path[PATH_MAX];
    for (size_t i = 0; i < sizeof copies / sizeof copies[0]; i++)
        if (library_path(copies[i], path))
            kernel_attach_path(*kernel, path);
    return true;
}

static int record(const RecorderSettings *settings, int signals) {
    Recorder *recorder = recorder_open(settings);
    while (!recorder_step(recorder, signals))
        continue;
    Summary summary;
    bool stored = recorder_close(recorder, &summary);
    if (summary.dropped_events)
        complain("%s events were dropped; the totals are exact",
                 format_count(summary.dropped_events).text);
    if (settings->kernel && kernel_losses(settings->kernel))
        complain("the BPF ring buffer lost %s events",
                 format_count(kernel_losses(settings->kernel)).text);
    return stored ? EXIT_SUCCESS : complain("the history is whole, but lacks the latest events");
}

int main(int argc, char **argv) {
    Options options = parse_options(argc, argv);
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN) { /* unless under nohup */
        sigaddset(&stops, SIGHUP);
        signal(SIGHUP, SIG_DFL);
    }
    sigprocmask(SIG_BLOCK, &stops, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    RecorderSettings settings = {.source = options.source,
                                 .retention = options.prunes ? &options.retention : NULL,
                                 .metrics = options.listen ? metrics_open() : NULL};
    Server server = {0};
    Error error;
    int code = EXIT_FAILURE;
    if ((options.listen && !server_start(&server, options.listen, settings.metrics, &error)) ||
        !(settings.db = history_open(options.db, HISTORY_WRITE, &error))) {
        complain("%s", error.text);
    } else if (open_kernel(&options, &settings.kernel)) {
        complain("recording to %s%s%s", sqlite3_db_filename(settings.db, "main"),
                 options.listen ? "; metrics at " : "", server.url);
        code = record(&settings, signalfd(-1, &stops, SFD_CLOEXEC));
    }
    server_stop(&server);
    sqlite3_close(settings.db);
    if (settings.kernel)
        kernel_close(settings.kernel);
    metrics_close(settings.metrics);
    return code;
}
