/* The `isogc` program: picks a command from the table. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "agent/common/error.h"
#include "agent/common/options.h"
#include "ui/cli/commands.h"

#define COMMAND_ENTRY(name, summary) {#name, summary, name##_command},
static const struct {
    const char *name, *summary;
    int (*run)(int argc, char **argv);
} commands[] = {COMMANDS(COMMAND_ENTRY)};

enum { COMMAND_COUNT = sizeof commands / sizeof commands[0] };

static void print_help(FILE *out) {
    fputs("Usage: isogc COMMAND [OPTION]...\n"
          "Runs programs under a garbage collector with bounded pauses, and shows what it did.\n"
          "\nCommands:\n",
          out);
    for (size_t i = 0; i < COMMAND_COUNT; i++)
        fprintf(out, "  %-9s %s\n", commands[i].name, commands[i].summary);
    fputs("\nExamples:\n"
          "  isogc run -- python3 server.py\n"
          "  isogc leaks\n"
          "  isogc export --format csv --type pause\n"
          "\n'isogc COMMAND --help' describes one. See also isogc-top and isogc-agent.\n",
          out);
}

static int dispatch(int argc, char **argv) {
    static const Usage usage = {.name = "isogc"};
    if (argc == 0) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    if (strcasecmp(argv[0], "help") == 0 && argc > 1) {
        argv[0] = argv[1];
        argv[1] = "--help";
    }
    const char *name = argv[0];
    for (size_t i = 0; i < COMMAND_COUNT; i++)
        if (strcasecmp(name, commands[i].name) == 0)
            return commands[i].run(argc, argv);
    if (strcasecmp(name, "help") == 0 || strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0)
        print_help(stdout);
    else if (strcmp(name, "--version") == 0 || strcmp(name, "-V") == 0)
        puts("isogc " ISOGC_VERSION);
    else
        options_refuse(&usage, "unknown command '%s'", name);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv) {
    int code = dispatch(argc - 1, argv + 1);
    if ((fflush(stdout) != 0 || ferror(stdout)) && code == EXIT_SUCCESS)
        return complain("cannot write the output: %s", strerror(errno));
    return code;
}
