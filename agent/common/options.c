/* The options that every command has, around getopt_long. */
#include "agent/common/options.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/common/error.h"
#include "agent/common/units.h"

int options_next(const Usage *usage, int argc, char **argv) {
    const char *own = usage->letters ? usage->letters : "";
    bool in_order = *own == '+';
    char letters[64];
    snprintf(letters, sizeof letters, "%s:hV%s", in_order ? "+" : "", own + in_order);
    int option = getopt_long(argc, argv, letters, usage->options, NULL);
    switch (option) {
    case 'h':
        fputs(usage->help, stdout);
        exit(EXIT_SUCCESS);
    case 'V':
        puts("isogc " ISOGC_VERSION);
        exit(EXIT_SUCCESS);
    case ':':
        options_refuse(usage, "%s needs a value", argv[optind - 1]);
    case '?':
        if (optopt && strncmp(argv[optind - 1], "--", 2) != 0)
            options_refuse(usage, "unknown option -%c", optopt);
        options_refuse(usage, "unknown option %s", argv[optind - 1]);
    default:
        return option;
    }
}

void options_refuse(const Usage *usage, const char *format, ...) {
    char reason[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    complain("%s (see '%s --help')", reason, usage->name);
    exit(EXIT_USAGE);
}

uint64_t options_bytes(const Usage *usage, const char *option, uint64_t least) {
    uint64_t bytes;
    if (!parse_bytes(optarg, &bytes))
        options_refuse(usage, "%s takes a size such as 512M or 2GiB, not '%s'", option, optarg);
    if (bytes < least)
        options_refuse(usage, "%s must be at least %s", option, format_bytes(least).text);
    return bytes;
}

uint64_t options_duration(const Usage *usage, const char *option) {
    uint64_t ns;
    if (!parse_duration(optarg, &ns))
        options_refuse(usage, "%s takes a time such as 30s, 12h or 7d, not '%s'", option, optarg);
    return ns;
}

void options_pids(const Usage *usage, char *list, PidSet *set) {
    const char *word = strtok(list, ", \n");
    do {
        uint64_t pid;
        if (!word || !parse_count(word, INT32_MAX, &pid) || pid == 0)
            options_refuse(usage, "'%s' is not a process id", word ? word : "");
        set->pids = reserve(set->pids, &set->capacity, set->count + 1, sizeof(pid_t));
        set->pids[set->count++] = (pid_t)pid;
    } while ((word = strtok(NULL, ", \n")));
}

void options_end(const Usage *usage, int argc, char **argv) {
    if (optind < argc)
        options_refuse(usage, "unexpected argument '%s'", argv[optind]);
}
