/* The few kernel fields that the programs read. libbpf finds their real offsets at load time, so
 * the build needs no headers from the kernel that will run them. */
#ifndef ISOGC_BPF_KERNEL_TYPES_H
#define ISOGC_BPF_KERNEL_TYPES_H

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct ns_common {
    unsigned inum;
};

struct pid_namespace {
    struct ns_common ns;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned level;
    struct upid numbers[1];
};

typedef struct {
    int counter;
} atomic_t;

struct signal_struct {
    atomic_t live;
};

struct task_struct {
    unsigned __state;
    int on_cpu;
    int tgid;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    struct signal_struct *signal;
    unsigned long min_flt, maj_flt;
    char comm[16];
};

#pragma clang attribute pop

static __always_inline bool task_is_runnable(struct task_struct *task) {
    return BPF_CORE_READ(task, __state) == 0;
}

/* The field's width differs between kernels. */
static __always_inline bool task_is_on_cpu(struct task_struct *task) {
    return BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu) != 0;
}

#endif
