/* `deny WHAT[,WHAT...] COMMAND...` runs a command under a seccomp filter, as a container would.
 *
 *   userfaultfd    what Docker's default profile denies
 *   new-calls      what Linux 5.4 lacks, and process_vm_readv, which such profiles then denied
 *   hidden-child   a clone that sends no signal when it ends and is no thread
 *   as-systemd     kills for the calls of isogc's that the unit of Debian's Redis kills for */
#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/programs/filter.h"

int main(int argc, char **argv) {
    static Filter filter;
    if (argc < 3) {
        fputs("usage: deny WHAT[,WHAT...] COMMAND...\n", stderr);
        return 2;
    }
    if (strstr(argv[1], "userfaultfd"))
        filter_call(&filter, SYS_userfaultfd, SECCOMP_RET_ERRNO | EPERM);
    if (strstr(argv[1], "new-calls")) {
        /* PAGEMAP_SCAN and PROCMAP_QUERY are 16 and 17 of the family 'f'. */
        filter_match(&filter, SYS_ioctl, 1, 0xfffe, 'f' << 8 | 16, SECCOMP_RET_ERRNO | ENOTTY);
        filter_call(&filter, SYS_close_range, SECCOMP_RET_ERRNO | ENOSYS);
        filter_call(&filter, SYS_process_vm_readv, SECCOMP_RET_ERRNO | EPERM);
    }
    if (strstr(argv[1], "hidden-child"))
        filter_match(&filter, SYS_clone, 0, CSIGNAL | CLONE_VM, 0, SECCOMP_RET_ERRNO | EPERM);
    if (strstr(argv[1], "as-systemd")) {
        filter_call(&filter, SYS_mincore, SECCOMP_RET_KILL_PROCESS);
        filter_call(&filter, SYS_sched_setaffinity, SECCOMP_RET_KILL_PROCESS);
        filter_call(&filter, SYS_sched_setscheduler, SECCOMP_RET_KILL_PROCESS);
    }
    if (filter_install(&filter, SECCOMP_RET_ALLOW))
        execvp(argv[2], argv + 2);
    perror(argv[2]);
    return 127;
}
