/* `isogc report`: its command line. */
#include <stdlib.h>

#include "ui/cli/commands.h"
#include "ui/export/output.h"
#include "ui/report/render.h"

enum { OPTION_HTML = FILTER_OPTIONS_END, OPTION_COMPARE, OPTION_JSON };

// clang-format off
static const Usage USAGE = {
    .name = "isogc report",
    .help = "Usage: isogc report [OPTION]...\n"
            "Says what the collector cost the program, what leaked, and what to change: for the\n"
            "file given with --db, or else for the latest 'isogc run'.\n\n"
            "  --html FILE       write one self-contained page, with plots\n"
            "  --json            print one JSON object\n"
            "  --compare OTHER   set the history OTHER beside this one; the filters apply to both\n"
            FILTER_HELP
            "\nExamples:\n"
            "  isogc run -- ./server; isogc report\n"
            "  isogc report --since 1h --command nginx --html report.html\n"
            "  isogc report --db before.db --compare after.db\n",
    .options = (const struct option[]){{"html", required_argument, NULL, OPTION_HTML},
                                       {"compare", required_argument, NULL, OPTION_COMPARE},
                                       {"json", no_argument, NULL, OPTION_JSON},
                                       FILTER_OPTIONS,
                                       STANDARD_OPTIONS},
};
// clang-format on

static bool write_page(const char *path, const Report *report, const Report *other, Error *error) {
    Output output;
    if (!output_open(&output, path, error))
        return false;
    render_html(output.file, report, other);
    return output_close(&output, true, error);
}

int report_command(int argc, char **argv) {
    Filter filter = {0};
    const char *page = NULL, *other_path = NULL;
    bool json = false;
    for (int option; (option = options_next(&USAGE, argc, argv)) != -1;) {
        if (option == OPTION_HTML)
            page = optarg;
        else if (option == OPTION_COMPARE)
            other_path = optarg;
        else if (option == OPTION_JSON)
            json = true;
        else
            filter_option(&filter, &USAGE, option, optarg);
    }
    options_end(&USAGE, argc, argv);
    Filter other_filter = filter;
    other_filter.path = other_path;
    filter_prefer_last_run(&filter);

    Error error;
    Report *report = report_analyse(&filter, page, &error);
    Report *other = report && other_path ? report_analyse(&other_filter, page, &error) : NULL;
    bool done =
        report && (other || !other_path) && (!page || write_page(page, report, other, &error));
    if (done && json)
        render_json(stdout, report, other);
    else if (done && !page)
        render_text(stdout, report, other);
    report_free(report);
    report_free(other);
    free(filter.only.pids);
    return done ? EXIT_SUCCESS : complain("%s", error.text);
}
