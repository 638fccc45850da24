/* `deny WHAT[,WHAT...] COMMAND...` runs a command under a seccomp filter, as a container would.
 *
 *   userfaultfd   what Docker's default profile denies
 *   new-calls     what Linux 5.4 lacks, and process_vm_readv, which such profiles then denied
 *   hidden-child  a clone that sends no signal when it ends and is no thread */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct sock_filter rules[64];
static unsigned short rule_count;

static void add(unsigned short code, unsigned value, unsigned char skip_if_false) {
    rules[rule_count++] = (struct sock_filter)BPF_JUMP(code, value, 0, skip_if_false);
}

/* Fails the call where the masked argument has this value. */
static void deny(unsigned call, unsigned argument, unsigned mask, unsigned value, unsigned error) {
    add(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr), 0);
    add(BPF_JMP | BPF_JEQ | BPF_K, call, 4);
    add(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args) + 8 * argument, 0);
    add(BPF_ALU | BPF_AND | BPF_K, mask, 0);
    add(BPF_JMP | BPF_JEQ | BPF_K, value, 1);
    add(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error, 0);
}

int main(int argc, char **argv) {
    if (argc < 3) {
        fputs("usage: deny WHAT[,WHAT...] COMMAND...\n", stderr);
        return 2;
    }
    if (strstr(argv[1], "userfaultfd"))
        deny(SYS_userfaultfd, 0, 0, 0, EPERM);
    if (strstr(argv[1], "new-calls")) {
        /* PAGEMAP_SCAN and PROCMAP_QUERY are 16 and 17 of the family 'f'. */
        deny(SYS_ioctl, 1, 0xfffe, 'f' << 8 | 16, ENOTTY);
        deny(SYS_close_range, 0, 0, 0, ENOSYS);
        deny(SYS_process_vm_readv, 0, 0, 0, EPERM);
    }
    if (strstr(argv[1], "hidden-child"))
        deny(SYS_clone, 0, CSIGNAL | CLONE_VM, 0, EPERM);
    add(BPF_RET | BPF_K, SECCOMP_RET_ALLOW, 0);
    struct sock_fprog filter = {rule_count, rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0)
        execvp(argv[2], argv + 2);
    perror(argv[2]);
    return 127;
}
