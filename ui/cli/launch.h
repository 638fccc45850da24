/* Starts the command of `isogc run`, and stands in for it towards whoever started us. */
#ifndef ISOGC_UI_CLI_LAUNCH_H
#define ISOGC_UI_CLI_LAUNCH_H

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

/* As in env(1) and timeout(1). */
enum { EXIT_RUN_FAILED = 125, EXIT_CANNOT_EXECUTE = 126, EXIT_NOT_FOUND = 127 };

typedef struct {
    pid_t pid;
    int signals;   /* readable when launch_poll has work */
    siginfo_t end; /* how it ended, once launch_poll has said that it did */
} Launch;

/* Call before opening any file, so that none takes the number of a closed standard stream. */
void launch_reserve_streams(void);

/* Returns 0, or an exit code after saying why. Call it before starting any thread. */
int launch_start(Launch *launch, char **command);

/* Passes on the signals that have come. Returns whether the command has ended. It is left a
 * zombie, so that its pid stays its own. */
bool launch_poll(Launch *launch);

/* Reaps the command. Returns its exit code, or dies of the signal that it died of. */
int launch_finish(const Launch *launch);

#endif
