/* `isogc export`: its command line. */
#include <errno.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "ui/cli/commands.h"
#include "ui/export/formats.h"
#include "ui/export/output.h"

enum { OPTION_FORMAT = 'f', OPTION_TYPE = 't', OPTION_OUTPUT = 'o' };

#define TYPE_NAME(name, constant, view, meaning) " " #name

// clang-format off
static const Usage USAGE = {
    .name = "isogc export",
    .help = "Usage: isogc export [--format FORMAT] [--type TYPE,...] [-o FILE] [OPTION]...\n"
            "Writes a history's events for other tools.\n\n"
            "  -f, --format F    csv       a header, and a row for each event (the default)\n"
            "                    jsonl     a JSON object for each event\n"
            "                    perfetto  a timeline for ui.perfetto.dev\n"
            "                    gclog     OpenJDK's unified log, of one process\n"
            "                    pprof     live, lost and published bytes by stack\n"
            "  -t, --type T,...  only events of these types:\n"
            "                   " EVENTS(TYPE_NAME) "\n"
            "  -o, --output FILE write here; without --format, its extension tells the format\n"
            FILTER_HELP
            "\nExamples:\n"
            "  isogc export --format csv --type pause > pauses.csv\n"
            "  isogc export --format jsonl --since 10m | jq .type\n"
            "  isogc export --last --format perfetto -o trace.json\n"
            "  isogc export --last -o heap.pprof && go tool pprof -top heap.pprof\n",
    .letters = "f:t:o:",
    .options = (const struct option[]){{"format", required_argument, NULL, OPTION_FORMAT},
                                       {"type", required_argument, NULL, OPTION_TYPE},
                                       {"output", required_argument, NULL, OPTION_OUTPUT},
                                       FILTER_OPTIONS,
                                       STANDARD_OPTIONS},
};
// clang-format on

typedef struct {
    const char *name, *extension;
    bool (*write)(Export *job, Error *error);
} Format;

static const Format FORMATS[] = {{"csv", "csv", export_csv},
                                 {"jsonl", "ndjson", export_jsonl},
                                 {"perfetto", "json", export_perfetto},
                                 {"gclog", "log", export_gclog},
                                 {"pprof", "pb.gz", export_pprof}};
enum { FORMAT_COUNT = sizeof FORMATS / sizeof *FORMATS };

static const Format *format_named(const char *name) {
    for (size_t i = 0; i < FORMAT_COUNT; i++)
        if (strcasecmp(name, FORMATS[i].name) == 0)
            return &FORMATS[i];
    options_refuse(&USAGE, "unknown format '%s'; there are csv, jsonl, perfetto, gclog and pprof",
                   name);
}

static const Format *format_of_file(const char *path) {
    for (const char *dot = path; dot && (dot = strchr(dot, '.'));) {
        dot++;
        for (size_t i = 0; i < FORMAT_COUNT; i++)
            if (!strcasecmp(dot, FORMATS[i].name) || !strcasecmp(dot, FORMATS[i].extension))
                return &FORMATS[i];
    }
    return FORMATS;
}

static void choose_types(Export *job, char *list) {
    for (const char *word; (word = strsep(&list, ","));) {
        size_t type = 0;
        word += strspn(word, " ");
        while (type < EVENT_TYPES && strcasecmp(word, catalog_events[type].name) != 0 &&
               strcasecmp(word, catalog_events[type].view) != 0)
            type++;
        if (type == EVENT_TYPES)
            options_refuse(&USAGE, "unknown event type '%s'; there are" EVENTS(TYPE_NAME), word);
        job->types[type] = true;
    }
}

static bool write_export(Export *job, const Format *format, const char *path, Error *error) {
    Output output;
    if (!output_open(&output, path, error))
        return false;
    job->file = output.file;
    setvbuf(job->file, NULL, _IONBF, 0);
    bool whole = format->write == export_pprof && isatty(fileno(job->file))
                     ? error_set(error, "a pprof profile is binary; name a file with -o")
                     : format->write(job, error);
    put_flush(job);
    errno = job->write_error;
    return output_close(&output, whole, error);
}

int export_command(int argc, char **argv) {
    static Export job;
    Filter filter = {0};
    const Format *format = NULL;
    const char *path = NULL;
    bool typed = false;
    for (int option; (option = options_next(&USAGE, argc, argv)) != -1;) {
        if (option == OPTION_FORMAT) {
            format = format_named(optarg);
        } else if (option == OPTION_TYPE) {
            choose_types(&job, optarg);
            typed = true;
        } else if (option == OPTION_OUTPUT) {
            path = optarg;
        } else {
            filter_option(&filter, &USAGE, option, optarg);
        }
    }
    options_end(&USAGE, argc, argv);
    format = format ? format : format_of_file(path);
    if (typed && format->write == export_pprof)
        options_refuse(&USAGE, "a pprof profile holds sites, not events, so --type does not apply");
    for (size_t type = 0; type < EVENT_TYPES && !typed; type++)
        job.types[type] = true;

    Error error;
    bool done =
        selection_open(&job.selection, &filter, &error) && write_export(&job, format, path, &error);
    selection_close(&job.selection);
    free(filter.only.pids);
    return done ? EXIT_SUCCESS : complain("%s", error.text);
}
