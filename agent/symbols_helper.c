/* The helper process: gives up its rights, then answers questions until the socket closes.
 *
 * It is the calling program run afresh rather than forked, so whoever subverts it with a crafted
 * file finds nothing of other users' processes in its memory. Its environment is empty. */
#include "agent/symbols_helper.h"

#include <grp.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Using this is what pulls the file, and so its constructor, out of an archive. */
const char HELPER_NAME[] = "isogc-symbols";

static bool give_up_rights(uid_t uid, gid_t gid) {
    if (fchdir(HELPER_ROOT) != 0)
        return false;
    if (getuid() == 0) {
        /* libdw opens split and shared debug files by itself, so only this keeps those inside a
         * container. A root without the capability has no other root directory to look into. */
        int ignored = chroot(".");
        (void)ignored;
        if (uid != 0 && (setgroups(0, NULL) != 0 || setgid(gid) != 0 || setuid(uid) != 0))
            return false;
    }
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capset, &header, none) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_DUMPABLE, 0) == 0;
}

static void answer_questions(void) {
    static char answer[ANSWER_BYTES];
    Question question;
    while (recv(HELPER_SOCKET, &question, sizeof question, 0) == sizeof question)
        if (send(HELPER_SOCKET, answer, symbols_answer(&question, answer), MSG_NOSIGNAL) < 0)
            return;
}

/* glibc passes constructors the arguments of main. */
__attribute__((constructor)) static void become_helper(int argc, char **argv) {
    if (argc != 3 || strcmp(argv[0], HELPER_NAME) != 0)
        return;
    closefrom(HELPER_ROOT + 1);
    prctl(PR_SET_NAME, HELPER_NAME);
#ifndef __SANITIZE_ADDRESS__
    /* Debug information of a few gigabytes fits; a compressed section that claims more does not. */
    setrlimit(RLIMIT_DATA, &(struct rlimit){8ULL << 30, 8ULL << 30});
#endif
    if (!give_up_rights((uid_t)strtoul(argv[1], NULL, 10), (gid_t)strtoul(argv[2], NULL, 10)))
        _exit(1);
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* last, because a change of user clears it */
    answer_questions();
    _exit(0);
}
