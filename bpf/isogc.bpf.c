/* Forwards the library's USDT probes, and explains each pause from the scheduler's side.
 *
 * For the threads of processes that have fired a probe, the scheduler's tracepoints keep the time
 * since when each has been ready to run. The `phase` probe opens a pause and the `pause` probe
 * closes it; the waits that overlap it are its cause. Other tasks pay a few map lookups. */
#include <linux/bpf.h>
#include <linux/ptrace.h>
#include <stdbool.h>
#include <stddef.h>

#define BPF_USDT_MAX_SPEC_CNT 2048
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/usdt.bpf.h>

#include "bpf/kernel_types.h"
#include "bpf/messages.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile bool all_events;
const volatile uint32_t agent_namespace; /* the inode of the agent's pid namespace */
uint64_t losses;

enum { NAMESPACE_DEPTH = 8, LONG_TURN_NS = 200000 };

typedef struct {
    uint64_t instance;
    uint64_t pause_began_ns; /* 0 between pauses */
    uint64_t faults_before;
} ProcessState;

typedef struct {
    uint32_t tgid; /* in the initial namespace */
    uint32_t tid;  /* in the process's own, as events have it */
} ThreadKey;

typedef struct {
    uint64_t from_ns, to_ns; /* to_ns is 0 while the wait lasts */
    Rival rival;
} Wait;

/* A pause's end is known only afterwards, so the latest wait stays out of the sum until the next
 * begins: it may have to be cut short. */
typedef struct {
    Wait latest;
    uint64_t pause_began_ns; /* the pause that the rest is about */
    uint64_t waited_ns, longest_ns;
    Rival rival;
} ThreadState;

/* The task that runs just before a wait ends is often a kernel thread on a brief errand. So each
 * CPU remembers the last task that had a long turn. */
typedef struct {
    uint64_t switched_ns;
    Wait long_turn;
} CpuState;

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, uint32_t);
    __type(value, CpuState);
} cpus SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} messages SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 8192);
    __type(key, uint32_t);
    __type(value, ProcessState);
} processes SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 16384);
    __type(key, ThreadKey);
    __type(value, ThreadState);
} threads SEC(".maps");

static __always_inline struct upid *number_at(struct pid *pid, unsigned level) {
    return (void *)pid + bpf_core_field_offset(pid->numbers) +
           level * bpf_core_type_size(struct upid);
}

/* The task's pid as the agent sees it, or 0. */
static __always_inline uint32_t visible_pid(struct task_struct *task) {
    struct pid *pid = BPF_CORE_READ(task, group_leader, thread_pid);
    unsigned deepest = BPF_CORE_READ(pid, level);
    for (unsigned level = 0; level < NAMESPACE_DEPTH && level <= deepest; level++) {
        struct upid *number = number_at(pid, level);
        if (BPF_CORE_READ(number, ns, ns.inum) == agent_namespace)
            return (uint32_t)BPF_CORE_READ(number, nr);
    }
    return 0;
}

static __always_inline ProcessState *process_of(struct task_struct *task) {
    uint32_t tgid = (uint32_t)BPF_CORE_READ(task, tgid);
    return bpf_map_lookup_elem(&processes, &tgid);
}

static __always_inline ThreadState *thread_of(struct task_struct *task) {
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    struct upid *number = number_at(pid, BPF_CORE_READ(pid, level));
    ThreadKey key = {(uint32_t)BPF_CORE_READ(task, tgid), (uint32_t)BPF_CORE_READ(number, nr)};
    ThreadState *thread = bpf_map_lookup_elem(&threads, &key);
    if (thread)
        return thread;
    static const ThreadState fresh;
    bpf_map_update_elem(&threads, &key, &fresh, BPF_NOEXIST);
    return bpf_map_lookup_elem(&threads, &key);
}

/* Tasks outside the agent's namespace stay nameless. */
static __always_inline void describe(Rival *rival, struct task_struct *task) {
    *rival = (Rival){.pid = visible_pid(task)};
    if (rival->pid)
        BPF_CORE_READ_STR_INTO(&rival->name, task, comm);
    else if (BPF_CORE_READ(task, tgid) == 0)
        __builtin_memcpy(rival->name, "(idle)", sizeof "(idle)");
}

static __always_inline uint64_t overlap(const Wait *wait, uint64_t from_ns, uint64_t to_ns) {
    from_ns = wait->from_ns > from_ns ? wait->from_ns : from_ns;
    to_ns = wait->to_ns && wait->to_ns < to_ns ? wait->to_ns : to_ns;
    return wait->from_ns && to_ns > from_ns ? to_ns - from_ns : 0;
}

/* Adds the part of the latest wait that lies within the pause. */
static __always_inline void settle(ThreadState *thread, uint64_t began_ns, uint64_t ended_ns) {
    if (thread->pause_began_ns != began_ns) {
        thread->pause_began_ns = began_ns;
        thread->waited_ns = thread->longest_ns = 0;
    }
    uint64_t waited_ns = began_ns ? overlap(&thread->latest, began_ns, ended_ns) : 0;
    thread->waited_ns += waited_ns;
    if (waited_ns > thread->longest_ns) {
        thread->longest_ns = waited_ns;
        thread->rival = thread->latest.rival;
    }
}

static __always_inline void begin_wait(struct task_struct *task, struct task_struct *rival) {
    ProcessState *process = process_of(task);
    ThreadState *thread = process ? thread_of(task) : NULL;
    if (!thread || (thread->latest.from_ns && !thread->latest.to_ns))
        return;
    uint64_t now = bpf_ktime_get_ns();
    settle(thread, process->pause_began_ns, now);
    thread->latest = (Wait){.from_ns = now};
    if (rival)
        describe(&thread->latest.rival, rival);
}

SEC("raw_tp/sched_wakeup")
int BPF_PROG(on_wakeup, struct task_struct *task) {
    /* A task can be woken before it has left its CPU. */
    if (!task_is_on_cpu(task))
        begin_wait(task, NULL);
    return 0;
}

static __always_inline void end_wait(Wait *wait, const CpuState *cpu, struct task_struct *previous,
                                     uint64_t now) {
    wait->to_ns = now;
    uint64_t previous_share = overlap(wait, cpu->switched_ns, now);
    /* After a move to an idle CPU, the task that took the old one is the better answer. */
    if (wait->rival.name[0] && BPF_CORE_READ(previous, tgid) == 0)
        return;
    if (overlap(wait, cpu->long_turn.from_ns, cpu->long_turn.to_ns) > previous_share)
        wait->rival = cpu->long_turn.rival;
    else
        describe(&wait->rival, previous);
}

SEC("raw_tp/sched_switch")
int BPF_PROG(on_switch, bool preempted, struct task_struct *previous, struct task_struct *next) {
    CpuState *cpu = bpf_map_lookup_elem(&cpus, &(uint32_t){0});
    if (!cpu)
        return 0;
    if (preempted || task_is_runnable(previous))
        begin_wait(previous, next);
    uint64_t now = bpf_ktime_get_ns();
    ThreadState *thread = process_of(next) ? thread_of(next) : NULL;
    if (thread && thread->latest.from_ns && !thread->latest.to_ns)
        end_wait(&thread->latest, cpu, previous, now);
    if (now - cpu->switched_ns >= LONG_TURN_NS && BPF_CORE_READ(previous, tgid) != 0) {
        cpu->long_turn.from_ns = cpu->switched_ns;
        cpu->long_turn.to_ns = now;
        describe(&cpu->long_turn.rival, previous);
    }
    cpu->switched_ns = now;
    return 0;
}

static __always_inline uint64_t faults_of(struct task_struct *task) {
    return BPF_CORE_READ(task, min_flt) + BPF_CORE_READ(task, maj_flt);
}

static __always_inline void explain(Message *message, struct task_struct *task,
                                    ProcessState *process) {
    const struct pause_event *pause = (const void *)message->record.fields;
    uint64_t began = process->pause_began_ns, ended = bpf_ktime_get_ns(), longest = 0;
    if (pause->duration_ns < ended - began)
        ended = began + pause->duration_ns;
    process->pause_began_ns = 0;
    message->has_cause = true;
    message->cause.page_faults = faults_of(task) - process->faults_before;

    ThreadState *own = thread_of(task);
    if (own) {
        settle(own, began, ended);
        message->cause.cpu_wait_ns = own->waited_ns;
        longest = own->longest_ns;
        if (longest)
            message->cause.rival = own->rival;
    }
    ThreadKey key = {(uint32_t)BPF_CORE_READ(task, tgid), (uint32_t)pause->last_thread};
    ThreadState *last = bpf_map_lookup_elem(&threads, &key);
    if (!last || last == own)
        return;
    /* Once stopped, that thread holds nothing up. */
    settle(last, began, pause->stop_ns < ended - began ? began + pause->stop_ns : ended);
    message->cause.last_thread_wait_ns = last->waited_ns;
    if (last->longest_ns > longest)
        message->cause.rival = last->rival;
}

SEC("usdt")
int on_event(struct pt_regs *context) {
    struct task_struct *task = (void *)bpf_get_current_task();
    Message message = {.pid = visible_pid(task)};
    long address, instance;
    if (!message.pid || bpf_usdt_arg(context, PROBE_RECORD_ARGUMENT, &address) ||
        bpf_usdt_arg(context, PROBE_INSTANCE_ARGUMENT, &instance))
        return 0;
    message.instance = (uint64_t)instance;

    ProcessState *process = process_of(task);
    bool is_new = !process || process->instance != message.instance;
    if (is_new) {
        uint32_t tgid = (uint32_t)BPF_CORE_READ(task, tgid);
        bpf_map_update_elem(&processes, &tgid, &(ProcessState){.instance = message.instance},
                            BPF_ANY);
        process = process_of(task);
    }
    if (!process || bpf_probe_read_user(&message.record, sizeof(Record), (void *)address)) {
        __sync_fetch_and_add(&losses, 1);
        return 0;
    }
    const struct phase_event *phase = (const void *)message.record.fields;
    if (message.record.type == EVENT_PHASE && phase->phase == PHASE_PAUSE) {
        process->faults_before = faults_of(task);
        process->pause_began_ns = bpf_ktime_get_ns();
    } else if (message.record.type == EVENT_PAUSE && process->pause_began_ns) {
        explain(&message, task, process);
    }
    if (!all_events && !message.has_cause && !is_new)
        return 0;
    /* The agent comes by every few milliseconds. Only a new process, which may be gone by then, is
     * worth waking it for. */
    if (bpf_ringbuf_output(&messages, &message, sizeof message,
                           is_new ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP))
        __sync_fetch_and_add(&losses, 1);
    return 0;
}

/* Without this, a stranger that reuses the pid would be followed too. */
SEC("raw_tp/sched_process_exit")
int BPF_PROG(on_exit_of, struct task_struct *task) {
    uint32_t tgid = (uint32_t)BPF_CORE_READ(task, tgid);
    if (BPF_CORE_READ(task, signal, live.counter) == 0)
        bpf_map_delete_elem(&processes, &tgid);
    return 0;
}
