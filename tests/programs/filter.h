/* Building a seccomp filter, rule by rule. */
#ifndef ISOGC_TESTS_PROGRAMS_FILTER_H
#define ISOGC_TESTS_PROGRAMS_FILTER_H

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/prctl.h>

typedef struct {
    struct sock_filter code[256];
    unsigned short count;
} Filter;

static inline void filter_add(Filter *filter, unsigned short code, unsigned value,
                              unsigned char skip_if_false) {
    filter->code[filter->count++] = (struct sock_filter)BPF_JUMP(code, value, 0, skip_if_false);
}

/* Takes the action where the call's masked argument has this value. */
static inline void filter_match(Filter *filter, unsigned call, unsigned argument, unsigned mask,
                                unsigned value, unsigned action) {
    unsigned at = offsetof(struct seccomp_data, args) + 8 * argument;
    filter_add(filter, BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr), 0);
    filter_add(filter, BPF_JMP | BPF_JEQ | BPF_K, call, 4);
    filter_add(filter, BPF_LD | BPF_W | BPF_ABS, at, 0);
    filter_add(filter, BPF_ALU | BPF_AND | BPF_K, mask, 0);
    filter_add(filter, BPF_JMP | BPF_JEQ | BPF_K, value, 1);
    filter_add(filter, BPF_RET | BPF_K, action, 0);
}

static inline void filter_call(Filter *filter, unsigned call, unsigned action) {
    filter_match(filter, call, 0, 0, 0, action);
}

static inline bool filter_install(Filter *filter, unsigned otherwise) {
    filter_add(filter, BPF_RET | BPF_K, otherwise, 0);
    struct sock_fprog program = {filter->count, filter->code};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

#endif
