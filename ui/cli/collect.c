/* `isogc collect`: asks a process for a global cycle, and waits to say what came of it. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "agent/common/options.h"
#include "agent/common/units.h"
#include "agent/discovery.h"
#include "ui/cli/commands.h"

static const Usage usage = {
    .name = "isogc collect",
    .help = "Usage: isogc collect [--timeout TIME] [--json] PID\n"
            "Asks a process for a global cycle, and waits until it has ended.\n"
            "\n"
            "  --timeout TIME  how long to wait (default: 5s, or for as long as a cycle runs)\n"
            "  --json          print the outcome as an object\n"
            "\n"
            "Memory from malloc counts as lost once two cycles in a row find it unreachable.\n"
            "A process too small to have a collector thread runs the cycle when it next\n"
            "allocates; if the time runs out first, the request stands and the exit status\n"
            "is still 0. It is 1 if the process cannot be asked, or ends meanwhile.\n"
            "\n"
            "Examples:\n"
            "  isogc collect 4242\n"
            "  isogc collect --timeout 0 4242    ask without waiting\n",
    .options = (const struct option[]){{"timeout", required_argument, NULL, 't'},
                                       {"json", no_argument, NULL, 'j'},
                                       STANDARD_OPTIONS},
};

static int collect(Process *process, uint64_t timeout_ns, bool json) {
    pid_t pid = process->identity.pid;
    Totals before, after;
    process_totals(process, &before);
    bool served = discovery_await_cycle(process, timeout_ns);
    if (!served && process->ended)
        return complain("process %d ended before it collected", pid);
    process_totals(process, &after);
    uint64_t lost = after.lost_bytes - before.lost_bytes;
    uint64_t reclaimed = after.reclaimed_bytes - before.reclaimed_bytes;
    if (json)
        printf("{\"pid\": %d, \"collected\": %s, \"live_bytes\": %" PRIu64
               ", \"lost_bytes\": %" PRIu64 ", \"reclaimed_bytes\": %" PRIu64 "}\n",
               pid, served ? "true" : "false", after.live_bytes, lost, reclaimed);
    else if (served)
        printf("process %d collected: %s live, %s newly lost, %s reclaimed\n", pid,
               format_bytes(after.live_bytes).text, format_bytes(lost).text,
               format_bytes(reclaimed).text);
    else
        printf("process %d has been asked, and has not finished a cycle yet; an idle one starts "
               "when it next allocates\n",
               pid);
    return EXIT_SUCCESS;
}

int collect_command(int argc, char **argv) {
    uint64_t timeout_ns = DISCOVERY_USUAL_WAIT, pid;
    bool json = false;
    for (int option; (option = options_next(&usage, argc, argv)) != -1;) {
        if (option == 't')
            timeout_ns = options_duration(&usage, "--timeout");
        json |= option == 'j';
    }
    if (optind == argc)
        options_refuse(&usage, "which process? 'isogc ps' lists them");
    if (!parse_count(argv[optind], INT32_MAX, &pid) || pid == 0)
        options_refuse(&usage, "'%s' is not a process id", argv[optind]);
    optind++;
    options_end(&usage, argc, argv);

    Error error;
    Process *process = discovery_open((pid_t)pid, &error);
    if (!process)
        return complain("%s", error.text);
    int code = collect(process, timeout_ns, json);
    process_close(process);
    return code;
}
