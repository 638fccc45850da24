/* The commands of `isogc`. Each gets the arguments from its own name on, parses them with
 * agent/common/options.h, and returns the exit code. main checks that stdout was written. */
#ifndef ISOGC_UI_CLI_COMMANDS_H
#define ISOGC_UI_CLI_COMMANDS_H

enum { EXIT_LEAKED = 23 }; /* for --fail-over; it is LeakSanitizer's code too */

// clang-format off
#define COMMANDS(C) \
    C(run,     "run a command under the collector, and record it") \
    C(ps,      "list the processes that use isogc") \
    C(collect, "ask a process for a collection") \
    C(leaks,   "show where lost memory was allocated") \
    C(report,  "summarize a history, as text or HTML") \
    C(export,  "write a history's events for other tools") \
    C(prune,   "roll a history's old events into summaries") \
    C(doctor,  "say what this host gives the collector")
// clang-format on

#define COMMAND_DECLARATION(name, summary) int name##_command(int argc, char **argv);
COMMANDS(COMMAND_DECLARATION)

#endif
