/* The command gets our streams, signal mask and dispositions as we got them. */
#include "ui/cli/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/common/error.h"

void launch_reserve_streams(void) {
    int filler;
    do
        filler = open("/dev/null", O_RDWR | O_CLOEXEC);
    while (filler >= 0 && filler <= STDERR_FILENO);
    close(filler);
}

/* All but those of job control, which stop us along with the command. A real fault still kills. */
static sigset_t signals_to_take(void) {
    sigset_t set;
    sigfillset(&set);
    sigdelset(&set, SIGTSTP);
    sigdelset(&set, SIGTTIN);
    sigdelset(&set, SIGTTOU);
    return set;
}

/* So that the other end of a pipe sees it close when the command closes it. */
static void let_go_of_streams(void) {
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    dup2(null, STDIN_FILENO);
    dup2(null, STDOUT_FILENO);
    close(null);
}

int launch_start(Launch *launch, char **command) {
    sigset_t taken = signals_to_take(), original;
    sigprocmask(SIG_BLOCK, &taken, &original);
    sighandler_t on_child = signal(SIGCHLD, SIG_DFL);
    int verdict[2];
    launch->signals = signalfd(-1, &taken, SFD_NONBLOCK | SFD_CLOEXEC);
    if (launch->signals < 0 || pipe2(verdict, O_CLOEXEC) != 0 || (launch->pid = fork()) < 0) {
        complain("cannot start %s: %s", command[0], strerror(errno));
        return EXIT_RUN_FAILED;
    }
    int problem = 0;
    if (launch->pid == 0) {
        signal(SIGCHLD, on_child);
        sigprocmask(SIG_SETMASK, &original, NULL);
        execvp(command[0], command);
        problem = errno;
        _exit(write(verdict[1], &problem, sizeof problem) < 0 ? EXIT_RUN_FAILED : EXIT_NOT_FOUND);
    }
    close(verdict[1]);
    bool failed = read(verdict[0], &problem, sizeof problem) > 0;
    close(verdict[0]);
    if (!failed) {
        let_go_of_streams();
        return 0;
    }
    waitpid(launch->pid, NULL, 0);
    complain("cannot run %s: %s", command[0], strerror(problem));
    return problem == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
}

static bool should_pass_on(const Launch *launch, const struct signalfd_siginfo *signal) {
    /* A terminal signals the whole foreground group, but its hangup only the session's leader. */
    if (signal->ssi_code == SI_KERNEL)
        return signal->ssi_signo == SIGALRM ||
               (signal->ssi_signo == SIGHUP && getsid(0) == getpid());
    pid_t sender = (pid_t)signal->ssi_pid;
    return signal->ssi_code <= 0 && sender != launch->pid && sender != getpid();
}

bool launch_poll(Launch *launch) {
    struct signalfd_siginfo signal;
    while (read(launch->signals, &signal, sizeof signal) == sizeof signal)
        if (should_pass_on(launch, &signal))
            kill(launch->pid, (int)signal.ssi_signo);
    launch->end.si_pid = 0;
    waitid(P_PID, (id_t)launch->pid, &launch->end, WEXITED | WNOHANG | WNOWAIT);
    return launch->end.si_pid != 0;
}

int launch_finish(const Launch *launch) {
    waitpid(launch->pid, NULL, 0);
    int status = launch->end.si_status;
    if (launch->end.si_code == CLD_EXITED)
        return status;
    prctl(PR_SET_DUMPABLE, 0); /* our core would replace the command's */
    sigset_t fatal;
    sigemptyset(&fatal);
    sigaddset(&fatal, status);
    signal(status, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &fatal, NULL);
    raise(status);
    return 128 + status;
}
