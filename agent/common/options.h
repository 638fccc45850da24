/* What every command line shares: --help, --version, and one way to refuse. */
#ifndef ISOGC_AGENT_COMMON_OPTIONS_H
#define ISOGC_AGENT_COMMON_OPTIONS_H

#include <getopt.h>
#include <stdint.h>
#include <sys/types.h>

/* Ends each table of long options. */
// clang-format off
#define STANDARD_OPTIONS {"help", no_argument, NULL, 'h'}, {"version", no_argument, NULL, 'V'}, {0}
// clang-format on

typedef struct {
    const char *name;    /* "isogc export" */
    const char *help;    /* all that --help prints */
    const char *letters; /* getopt's, without h and V; a leading + stops at an operand */
    const struct option *options;
} Usage;

/* getopt_long, but --help, --version and a wrong option end the program. Returns -1 at the end. */
int options_next(const Usage *usage, int argc, char **argv);

/* Says what is wrong with the command line and exits with EXIT_USAGE. */
_Noreturn void options_refuse(const Usage *usage, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* The current option's value as a size of at least `least`, or as a duration; else refuses. */
uint64_t options_bytes(const Usage *usage, const char *option, uint64_t least);
uint64_t options_duration(const Usage *usage, const char *option);

/* Starts zeroed; free `pids` afterwards. */
typedef struct {
    pid_t *pids;
    size_t count, capacity;
} PidSet;

/* Adds a list of process ids, as typed with commas or printed by pidof or pgrep; else refuses. */
void options_pids(const Usage *usage, char *list, PidSet *set);

/* Refuses any operand from optind on. */
void options_end(const Usage *usage, int argc, char **argv);

#endif
