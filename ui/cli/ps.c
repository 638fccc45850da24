/* `isogc ps`: lists the processes that use isogc, without affecting them. */
#include <inttypes.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>

#include "agent/common/options.h"
#include "agent/common/text.h"
#include "agent/common/units.h"
#include "agent/discovery.h"
#include "ui/cli/commands.h"

static const Usage usage = {
    .name = "isogc ps",
    .help = "Usage: isogc ps [--json]\n"
            "Lists the running processes that use isogc: your own, or as root everyone's.\n"
            "A * after the mode marks a process that has stood down from reclaiming.\n"
            "\n"
            "  --json  print an array of objects, with every total in bytes and nanoseconds\n"
            "\n"
            "Examples:\n"
            "  isogc ps\n"
            "  isogc ps --json | jq '.[] | select(.lost_bytes > 0) | .pid'\n",
    .options = (const struct option[]){{"json", no_argument, NULL, 'j'}, STANDARD_OPTIONS},
};

#define ROW(pid_format) pid_format " %-8.8s %-8s %-6s %9s %9s %9s %7s %7s %9s  %s\n"

static void print_row(const Identity *identity, const Totals *totals) {
    char user[32], mode[32];
    const struct passwd *account = getpwuid(identity->uid);
    if (account)
        text_copy_safe(user, sizeof user, account->pw_name);
    else
        snprintf(user, sizeof user, "%u", identity->uid);
    snprintf(mode, sizeof mode, "%s%s", catalog_word(UNIT_MODE, totals->mode)->text,
             totals->stood_down == NOTICE_NONE ? "" : "*");
    printf(ROW("%7d"), identity->pid, user, mode, catalog_word(UNIT_PHASE, totals->phase)->text,
           format_bytes(totals->used_bytes).text, format_bytes(totals->lost_bytes).text,
           format_bytes(totals->reclaimed_bytes).text, format_count(totals_cycles(totals)).text,
           format_count(totals->pauses).text,
           totals->pauses ? format_duration(totals->longest_pause_ns).text : "-",
           identity->command);
}

static void print_object(const Identity *identity, const Totals *totals) {
    printf("{\"pid\": %d, \"uid\": %u, \"started_ns\": %" PRIu64 ", \"command\": ", identity->pid,
           identity->uid, identity->started_ns);
    text_write_json(stdout, identity->command);
    for (size_t i = 0; i < TOTAL_COUNT; i++) {
        const FieldInfo *field = &catalog_totals[i];
        if (unit_is_word(field->unit))
            printf(", \"%s\": \"%s\"", field->name,
                   catalog_word(field->unit, totals->values[i])->text);
        else
            printf(", \"%s\": %" PRIu64, field->name, totals->values[i]);
    }
    putchar('}');
}

int ps_command(int argc, char **argv) {
    bool json = false;
    while (options_next(&usage, argc, argv) != -1)
        json = true;
    options_end(&usage, argc, argv);

    Discovery discovery = {0};
    discovery_scan(&discovery);
    if (json)
        putchar('[');
    else
        printf(ROW("%7s"), "PID", "USER", "MODE", "PHASE", "HEAP", "LOST", "RECLAIMED", "CYCLES",
               "PAUSES", "LONGEST", "COMMAND");
    for (size_t i = 0; i < discovery.count; i++) {
        Totals totals;
        process_totals(discovery.processes[i], &totals);
        if (json)
            fputs(i ? ",\n" : "\n", stdout);
        (json ? print_object : print_row)(&discovery.processes[i]->identity, &totals);
    }
    if (json)
        puts(discovery.count ? "\n]" : "]");
    if (discovery.refused)
        complain("%zu more use another version of libisogc, or are past the limit of %d for a user",
                 discovery.refused, DISCOVERY_USER_LIMIT);
    discovery_close(&discovery);
    return EXIT_SUCCESS;
}
