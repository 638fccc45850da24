/* isogc-top's command line. */
#include <langinfo.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/common/options.h"
#include "agent/procfs.h"
#include "ui/top/dashboard.h"

static const Usage usage = {
    "isogc-top",
    "Usage: isogc-top [OPTION]...\n"
    "Watch the processes that use isogc: phases, pauses, heap and leaks. Press ? for the keys.\n"
    "\n"
    "  -p, --pid PID[,PID]...  show only these processes and their children; may be repeated\n"
    "      --db FILE           replay this history instead of watching\n"
    "  -r, --replay            replay the default history\n"
    "  -b, --batch             print the list as plain text; the default without a terminal\n"
    "  -n, --count N           print it N times (default 1); implies --batch\n"
    "  -d, --delay TIME        between updates, from 50ms to 1h (default 500ms)\n"
    "  -h, --help              print this help\n"
    "  -V, --version           print the version\n"
    "\n"
    "Examples:\n"
    "  isogc-top                        every process of yours that uses isogc\n"
    "  isogc-top -p \"$(pidof server)\"   one service and its children\n"
    "  isogc-top --db run.db            replay what 'isogc run --db run.db' recorded\n"
    "  isogc-top -n 60 -d 1m >top.log   a list every minute, for an hour\n"
    "\n"
    "NO_COLOR turns colours off. Exit status: 0, 1 on a failure, 2 on a wrong command line.\n",
    "p:rbn:d:",
    (const struct option[]){{"pid", required_argument, NULL, 'p'},
                            {"db", required_argument, NULL, OPTION_DB},
                            {"replay", no_argument, NULL, 'r'},
                            {"batch", no_argument, NULL, 'b'},
                            {"count", required_argument, NULL, 'n'},
                            {"delay", required_argument, NULL, 'd'},
                            STANDARD_OPTIONS},
};

typedef struct {
    bool replay, batch;
    const char *path;
    uint64_t times;
} Request;

static Request read_options(int argc, char **argv, Dashboard *dashboard) {
    Request request = {.times = 1};
    for (int option; (option = options_next(&usage, argc, argv)) != -1;) {
        request.replay |= option == 'r' || option == OPTION_DB;
        request.batch |= option == 'b' || option == 'n';
        if (option == OPTION_DB)
            request.path = optarg;
        if (option == 'p')
            options_pids(&usage, optarg, &dashboard->only);
        if (option == 'n' && (!parse_count(optarg, INT64_MAX, &request.times) || !request.times))
            options_refuse(&usage, "--count takes a number from 1, not '%s'", optarg);
        if (option == 'd' && (!parse_duration(optarg, &dashboard->delay_ns) ||
                              dashboard->delay_ns < 50 * MILLISECOND || dashboard->delay_ns > HOUR))
            options_refuse(&usage, "--delay takes a time from 50ms to 1h, not '%s'", optarg);
    }
    options_end(&usage, argc, argv);
    return request;
}

static bool open_source(Dashboard *dashboard, const Request *request, Error *error) {
    const PidSet *only = &dashboard->only;
    if (request->replay)
        return dashboard_replay(dashboard, request->path, error) &&
               (dashboard->model.count || !only->count ||
                error_set(error, "the history has no process %d", only->pids[0]));
    for (size_t i = 0; i < only->count; i++) {
        ProcStatus status;
        if (!procfs_status(only->pids[i], &status))
            return error_set(error, "there is no process %d", only->pids[i]);
        only->pids[i] = status.tgid;
    }
    dashboard_watch(dashboard);
    return true;
}

int main(int argc, char **argv) {
    static Dashboard dashboard;
    dashboard.delay_ns = 500 * MILLISECOND;
    setlocale(LC_CTYPE, "");
    dashboard.unicode = strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
    Request request = read_options(argc, argv, &dashboard);
    bool batch = request.batch || !isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO);
    Error error;
    bool done = open_source(&dashboard, &request, &error) &&
                (batch ? dashboard_print(&dashboard, request.times, &error)
                       : dashboard_run(&dashboard, &error));
    dashboard_close(&dashboard);
    return done ? EXIT_SUCCESS : complain("%s", error.text);
}
