/* `isogc leaks`: its command line, and the reading of a running process. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "agent/discovery.h"
#include "ui/cli/commands.h"
#include "ui/report/leaks.h"

enum { OPTION_FAIL_OVER = FILTER_OPTIONS_END, OPTION_JSON, OPTION_SORT, OPTION_TOP, OPTION_DEPTH };
enum { DEFAULT_TOP = 20, DEFAULT_DEPTH = 8 };

// clang-format off
static const Usage USAGE = {
    .name = "isogc leaks",
    .help = "Usage: isogc leaks [PID] [OPTION]...\n"
            "Shows where lost memory was allocated: in a running process, in the file given with\n"
            "--db, or else in the latest 'isogc run'.\n\n"
            "  --fail-over SIZE  exit with 23 if more than SIZE was lost\n"
            "  --sort bytes|rate the order of the sites; by default bytes\n"
            "  --top N           show N sites, or all for 0; by default 20, and all in JSON\n"
            "  --depth N         show N frames, and merge sites that agree in them; by default 8\n"
            "  --json            print one JSON object\n"
            FILTER_HELP
            "\nExamples:\n"
            "  isogc run -- ./server; isogc leaks\n"
            "  isogc leaks $(pidof -s server) --sort rate\n"
            "  isogc run --db ci.db -- ./tests && isogc leaks --db ci.db --fail-over 64K\n",
    .options = (const struct option[]){{"fail-over", required_argument, NULL, OPTION_FAIL_OVER},
                                       {"json", no_argument, NULL, OPTION_JSON},
                                       {"sort", required_argument, NULL, OPTION_SORT},
                                       {"top", required_argument, NULL, OPTION_TOP},
                                       {"depth", required_argument, NULL, OPTION_DEPTH},
                                       FILTER_OPTIONS,
                                       STANDARD_OPTIONS},
};
// clang-format on

typedef struct {
    Filter filter;
    Order order;
    uint64_t top, depth, most_bytes;
    bool json, limited;
} Request;

static Request parse_request(int argc, char **argv) {
    Request request = {.top = UINT64_MAX, .depth = DEFAULT_DEPTH};
    for (int option; (option = options_next(&USAGE, argc, argv)) != -1;) {
        switch (option) {
        case OPTION_FAIL_OVER:
            request.limited = true;
            request.most_bytes = options_bytes(&USAGE, "--fail-over", 0);
            break;
        case OPTION_JSON:
            request.json = true;
            break;
        case OPTION_SORT:
            request.order = strcasecmp(optarg, "rate") == 0 ? BY_RATE : BY_LOST;
            if (request.order == BY_LOST && strcasecmp(optarg, "bytes") != 0)
                options_refuse(&USAGE, "--sort takes bytes or rate, not '%s'", optarg);
            break;
        case OPTION_TOP:
            if (!parse_count(optarg, INT32_MAX, &request.top))
                options_refuse(&USAGE, "--top takes a number, not '%s'", optarg);
            break;
        case OPTION_DEPTH:
            if (!parse_count(optarg, STACK_FRAMES, &request.depth) || request.depth == 0)
                options_refuse(&USAGE, "--depth takes 1 to %d, not '%s'", STACK_FRAMES, optarg);
            break;
        default:
            filter_option(&request.filter, &USAGE, option, optarg);
        }
    }
    if (optind < argc)
        filter_option(&request.filter, &USAGE, OPTION_PID, argv[optind++]);
    options_end(&USAGE, argc, argv);
    if (request.top == UINT64_MAX && !request.json)
        request.top = DEFAULT_TOP;
    request.top = request.top ? request.top : UINT64_MAX;
    filter_prefer_last_run(&request.filter);
    return request;
}

static void add_running_sites(Ranking *ranking, const Process *process, const Selected *selected) {
    static Module modules[SHM_MODULES];
    size_t sites = process_site_count(process), module_count = process_module_count(process);
    process_modules(process, modules, module_count);
    SymbolOwner owner = {process->identity.pid, process->identity.uid, process->identity.gid};
    Symbols *symbols = symbols_open();
    for (size_t i = 0; i < sites; i++) {
        Site site;
        process_site(process, i, &site);
        SiteRow row = {selected, .estimates = estimates_of(&site)};
        if (row.estimates.lost_bytes == 0)
            continue;
        symbols_resolve(symbols, owner, modules, module_count, &site, i, SYMBOLS_WAIT_FOREVER,
                        &row.stack);
        ranking_add(ranking, &row);
    }
    symbols_close(symbols);
}

static void read_running(Process *process, Selection *selection, Ranking *ranking) {
    /* An object is lost only when two cycles in a row have missed it. */
    bool fresh = true;
    for (int i = 0; i < 2 && fresh; i++)
        fresh = discovery_await_cycle(process, DISCOVERY_USUAL_WAIT);
    if (!fresh)
        complain("process %d did not collect when asked, as an idle one may not; these figures are"
                 " from its earlier cycles",
                 (int)process->identity.pid);
    Totals totals;
    process_totals(process, &totals);
    uint64_t started = process->identity.started_ns, now = u64_max(now_unix_ns(), started);
    Selected *selected = checked(malloc(sizeof *selected));
    *selected = (Selected){.pid = process->identity.pid,
                           .command = checked(strdup(process->identity.command)),
                           .started_ns = started,
                           .updated_ns = now,
                           .global_cycles = totals.global_cycles,
                           .allocated_bytes = totals.allocated_bytes,
                           .lost_bytes = totals.lost_bytes,
                           .reclaimed_bytes = totals.reclaimed_bytes,
                           .kept_bytes = totals.kept_bytes};
    *selection = (Selection){.processes = selected, .count = 1, .from_ns = started, .to_ns = now};
    add_running_sites(ranking, process, selected);
}

/* A pid means the running process if there is one, and otherwise its record. */
static bool gather(const Request *request, Selection *selection, Ranking *ranking, Error *error) {
    const Filter *filter = &request->filter;
    bool maybe_running = filter->only.count == 1 && !filter->path && !filter->all;
    Error not_running;
    Process *process = maybe_running ? discovery_open(filter->only.pids[0], &not_running) : NULL;
    if (process) {
        read_running(process, selection, ranking);
        ranking_sort(ranking, request->order);
        process_close(process);
        return true;
    }
    if (selection_open(selection, filter, error))
        return ranking_load(ranking, selection, request->order, error);
    Error not_recorded = *error;
    return maybe_running && error_set(error, "%s, and %s", not_running.text, not_recorded.text);
}

static void print_json(const Request *request, const Selection *selection, const Ranking *ranking) {
    LeakTotals totals = leaks_total(selection);
    printf("{\"processes\":%zu,\"unchecked_processes\":%zu,\"lost_bytes\":%" PRIu64
           ",\"reclaimed_bytes\":%" PRIu64 ",\"kept_bytes\":%" PRIu64 ",\"sites\":",
           selection->count, totals.unchecked, totals.lost_bytes, totals.reclaimed_bytes,
           totals.kept_bytes);
    leaks_print_json_sites(stdout, ranking, request->top);
    puts("}");
}

/* A check that measured nothing must not pass. */
static int judge(const Request *request, const Selection *selection) {
    LeakTotals totals = leaks_total(selection);
    fflush(stdout);
    if (totals.lost_bytes > request->most_bytes) {
        complain("%s bytes were lost, which is over the limit of %s",
                 format_count(totals.lost_bytes).text, format_count(request->most_bytes).text);
        return EXIT_LEAKED;
    }
    for (size_t i = 0; i < selection->count; i++)
        if (selection->processes[i].global_cycles)
            return EXIT_SUCCESS;
    return complain("no process ran a collection, so the limit cannot be checked");
}

int leaks_command(int argc, char **argv) {
    Request request = parse_request(argc, argv);
    Selection selection = {0};
    Ranking ranking = {.callers = request.depth};
    Error error;
    int code = EXIT_SUCCESS;
    if (!gather(&request, &selection, &ranking, &error)) {
        code = complain("%s", error.text);
    } else {
        if (request.json)
            print_json(&request, &selection, &ranking);
        else
            leaks_print_text(stdout, &selection, &ranking, request.top);
        if (request.limited)
            code = judge(&request, &selection);
    }
    ranking_free(&ranking);
    selection_close(&selection);
    free(request.filter.only.pids);
    return code;
}
