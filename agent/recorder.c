/* The reading thread. Each step:
 *
 *   1. notes the processes that have ended, and takes in new ones;
 *   2. drains the probes' buffer, then each ring;
 *   3. retires the ended processes, whose last records step 2 has therefore seen;
 *   4. every so often, hands all updates to the writer, if it is free.
 *
 * Nothing here waits for the history. While the writer is behind, updates grow up to a budget;
 * past it the rings are left to overflow, which the sequence numbers reveal. */
#include "agent/recorder.h"

#include <poll.h>
#include <search.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "agent/common/units.h"
#include "agent/discovery.h"
#include "agent/track.h"
#include "agent/writer.h"

#define SCAN_PERIOD_NS (500 * MILLISECOND)
#define FLUSH_PERIOD_NS (200 * MILLISECOND)
#define PENDING_BUDGET (20 * MEBIBYTE)
#define EARLY_FLUSH_BYTES (2 * MEBIBYTE)

enum {
    SHORTEST_WAIT_MS = 1,
    LONGEST_WAIT_MS = 25,
    BUSY_RING = SHM_RING_RECORDS / 64, /* records in one step that call for shorter waits */
    FAIR_SHARE = 32, /* records that a process may have pending whatever the others have */
    EXITS_PER_STEP = 256,
    CALLS_PER_STEP = 256,
    MISSES_PER_SCAN = 32, /* fruitless searches for an instance that a probe named */
};

struct Recorder {
    RecorderSettings settings;
    Discovery discovery; /* each process's `user` is its Track */
    void *by_instance;   /* a search tree of the processes, for the probes' messages */
    int exits;           /* an epoll set of the pidfds */
    Writer *writer;
    Update *retired, **retired_end;
    size_t retired_bytes, pending_bytes; /* the second includes the first */
    uint64_t scan_at_ns, flush_at_ns;
    uint64_t last_unknown_instance, unidentified_events;
    unsigned misses;
    int wait_ms;
    bool said_refused;
    Summary summary;
};

static int compare_instances(const void *left, const void *right) {
    const Identity *a = &((const Process *)left)->identity,
                   *b = &((const Process *)right)->identity;
    return a->pid != b->pid ? a->pid - b->pid : u64_compare(a->instance, b->instance);
}

static void attach_probes(Recorder *recorder, Track *track) {
    const Identity *identity = &track->process->identity;
    track->copy = kernel_attach_process(recorder->settings.kernel, identity->pid);
    if (!track->copy || recorder->settings.source != SOURCE_BPF)
        return;
    /* What was written before the probes were there can only come from the ring. */
    bool from_start = copy_attached_ns(track->copy) < identity->started_ns;
    track->read_until = from_start ? 0 : process_head(track->process);
}

static void follow(Recorder *recorder, Process *process) {
    Track *track = process->user = track_open(process);
    checked(tsearch(process, &recorder->by_instance, compare_instances));
    epoll_ctl(recorder->exits, EPOLL_CTL_ADD, process->pidfd,
              &(struct epoll_event){EPOLLIN | EPOLLONESHOT, {.ptr = process}});
    process_mark_watched(process);
    if (recorder->settings.kernel)
        attach_probes(recorder, track);
    if (recorder->settings.metrics)
        track->program = metrics_enter(recorder->settings.metrics, &process->identity);
    recorder->summary.saw_main |= process->identity.pid == recorder->settings.main_pid;
    recorder->pending_bytes += sizeof(Update);
    recorder->wait_ms = SHORTEST_WAIT_MS;
}

/* Returns whether more may be waiting. */
static bool take_calls(Recorder *recorder) {
    Discovery *discovery = &recorder->discovery;
    for (int calls = 0; calls < CALLS_PER_STEP; calls++) {
        pid_t pid;
        int memfd = inbox_take(recorder->settings.inbox, &pid);
        if (memfd < 0)
            return false;
        Process *process = discovery_adopt(discovery, memfd, pid);
        close(memfd);
        if (!process)
            continue;
        /* An older instance with this pid ended by exec, and the exit status is not its own. */
        for (Process **older = discovery->processes; *older != process; older++) {
            if ((*older)->identity.pid == pid) {
                (*older)->ended = true;
                (*older)->wait_status = STATUS_UNKNOWN;
            }
        }
        follow(recorder, process);
    }
    return true;
}

static void note_exits(Recorder *recorder) {
    struct epoll_event exits[EXITS_PER_STEP];
    for (int i = 0, count = epoll_wait(recorder->exits, exits, EXITS_PER_STEP, 0); i < count; i++)
        discovery_has_ended(exits[i].data.ptr);
}

/* A copy that is about to be overwritten loses its probes, and its users go over to their rings. */
static void drop_stale_copies(Recorder *recorder) {
    if (!kernel_detach_stale(recorder->settings.kernel))
        return;
    for (size_t i = 0; i < recorder->discovery.count; i++) {
        Track *track = recorder->discovery.processes[i]->user;
        if (track->copy && !copy_attached_ns(track->copy))
            track->read_until = UINT64_MAX;
    }
}

static void scan(Recorder *recorder) {
    Discovery *discovery = &recorder->discovery;
    size_t known = discovery->count;
    recorder->misses = 0;
    if (recorder->settings.inbox)
        discovery_check(discovery);
    else
        discovery_scan(discovery);
    for (size_t i = 0; i < discovery->count; i++)
        if (i < known)
            process_mark_watched(discovery->processes[i]);
        else
            follow(recorder, discovery->processes[i]);
    if (recorder->settings.kernel)
        drop_stale_copies(recorder);
    if (discovery->refused && !recorder->said_refused)
        complain("some processes are not recorded: they use another version of libisogc, or their "
                 "user has more than %d",
                 DISCOVERY_USER_LIMIT);
    recorder->said_refused |= discovery->refused > 0;
}

static size_t room_for(const Recorder *recorder, const Track *track) {
    size_t budget = track->process->ended ? 2 * PENDING_BUDGET : PENDING_BUDGET;
    size_t has = track->pending ? track->pending->record_count : 0;
    return recorder->pending_bytes < budget ? SHM_RING_RECORDS : u64_less(FAIR_SHARE, has);
}

static Track *track_of(Recorder *recorder, const Message *message) {
    Process key;
    key.identity.pid = (pid_t)message->pid;
    key.identity.instance = message->instance;
    Process **found = tfind(&key, &recorder->by_instance, compare_instances);
    if (found)
        return (*found)->user;
    if (message->instance == recorder->last_unknown_instance || recorder->misses >= MISSES_PER_SCAN)
        return NULL;
    recorder->last_unknown_instance = message->instance;
    Process *process = discovery_look_at(&recorder->discovery, key.identity.pid);
    recorder->misses += !process;
    if (!process)
        return NULL;
    follow(recorder, process);
    return compare_instances(process, &key) == 0 ? process->user : NULL;
}

static void take_message(void *context, const Message *message) {
    Recorder *recorder = context;
    Track *track = track_of(recorder, message);
    if (!track) {
        recorder->unidentified_events++;
        return;
    }
    size_t before = update_bytes(track->pending);
    track_add_message(track, message,
                      recorder->settings.source != SOURCE_SHM && room_for(recorder, track) > 0);
    recorder->pending_bytes += update_bytes(track->pending) - before;
}

/* Returns the most that one ring held. */
static size_t read_rings(Recorder *recorder) {
    size_t most = 0;
    for (size_t i = 0; i < recorder->discovery.count; i++) {
        Track *track = recorder->discovery.processes[i]->user;
        size_t count = track_read(track, room_for(recorder, track));
        recorder->pending_bytes += count * sizeof(Record);
        most = u64_max(most, count);
    }
    return most;
}

static void sample(Recorder *recorder, Track *track, bool with_sites) {
    Totals before = track->totals;
    uint64_t dropped = track->dropped_events;
    track_sample(track, with_sites);
    if (track->program && track->pending)
        metrics_advance(recorder->settings.metrics, track->program, &before, &track->totals,
                        u64_less(track->dropped_events, dropped));
}

static void retire(Recorder *recorder, size_t index) {
    Process *process = recorder->discovery.processes[index];
    Track *track = process->user;
    Summary *summary = &recorder->summary;
    sample(recorder, track, true);
    totals_add(&summary->totals, &track->totals);
    summary->processes++;
    summary->still_running += !process->ended;
    summary->dropped_events += track->dropped_events;
    if (track->totals.stood_down != NOTICE_NONE) {
        summary->stood_down++;
        summary->stood_reason = track->totals.stood_down;
    }
    if (recorder->retired_bytes > 3 * PENDING_BUDGET) {
        summary->unrecorded++;
    } else if (track->pending) {
        recorder->retired_bytes += update_bytes(track->pending);
        *recorder->retired_end = track_take(track);
        recorder->retired_end = &(*recorder->retired_end)->next;
    }
    if (track->program)
        metrics_leave(recorder->settings.metrics, track->program, &track->totals);
    if (track->copy)
        copy_release(track->copy);
    /* A child being spawned may hold the pidfd too, so closing it would not be enough. */
    epoll_ctl(recorder->exits, EPOLL_CTL_DEL, process->pidfd, NULL);
    tdelete(process, &recorder->by_instance, compare_instances);
    track_close(track);
    discovery_remove(&recorder->discovery, index);
}

static void retire_ended(Recorder *recorder) {
    for (size_t i = 0; i < recorder->discovery.count;)
        if (recorder->discovery.processes[i]->ended)
            retire(recorder, i);
        else
            i++;
}

static void flush(Recorder *recorder) {
    Update **end = recorder->retired_end;
    for (size_t i = 0; i < recorder->discovery.count; i++) {
        Track *track = recorder->discovery.processes[i]->user;
        if (!track->pending)
            continue;
        sample(recorder, track, false);
        *end = track_take(track);
        end = &(*end)->next;
    }
    if (recorder->retired)
        writer_submit(recorder->writer, updates_sort(recorder->retired));
    recorder->retired = NULL;
    recorder->retired_end = &recorder->retired;
    recorder->retired_bytes = recorder->pending_bytes = 0;
}

static void sample_all(Recorder *recorder) {
    for (size_t i = 0; i < recorder->discovery.count; i++)
        sample(recorder, recorder->discovery.processes[i]->user, true);
    if (!recorder->settings.metrics)
        return;
    const Kernel *kernel = recorder->settings.kernel;
    metrics_set_health(recorder->settings.metrics,
                       (Health){.history_failing = writer_is_failing(recorder->writer),
                                .probe_losses = kernel ? kernel_losses(kernel) : 0,
                                .unidentified_events = recorder->unidentified_events});
}

static void drain(Recorder *recorder) {
    size_t messages = 0;
    if (recorder->settings.kernel)
        messages = kernel_drain(recorder->settings.kernel, take_message, recorder);
    size_t fullest = read_rings(recorder);
    if (fullest >= BUSY_RING || messages >= SHM_RING_RECORDS)
        recorder->wait_ms = SHORTEST_WAIT_MS;
    else if (fullest < BUSY_RING / 2 && recorder->wait_ms < LONGEST_WAIT_MS)
        recorder->wait_ms++;
    retire_ended(recorder);
}

Recorder *recorder_open(const RecorderSettings *settings) {
    Recorder *recorder = checked(malloc(sizeof *recorder));
    *recorder = (Recorder){.settings = *settings,
                           .exits = epoll_create1(EPOLL_CLOEXEC),
                           .writer = writer_start(settings->db, settings->run, settings->retention),
                           .retired_end = &recorder->retired,
                           .flush_at_ns = now_monotonic_ns() + FLUSH_PERIOD_NS};
    return recorder;
}

bool recorder_step(Recorder *recorder, int descriptor) {
    const RecorderSettings *settings = &recorder->settings;
    bool heeds_probes = settings->kernel && recorder->misses < MISSES_PER_SCAN;
    enum { CALLER, INBOX, EXITS, KERNEL, SOURCES };
    struct pollfd sources[SOURCES] = {
        [CALLER] = {descriptor, POLLIN, 0},
        [INBOX] = {settings->inbox ? settings->inbox->ready : -1, POLLIN, 0},
        [EXITS] = {recorder->exits, POLLIN, 0},
        [KERNEL] = {heeds_probes ? kernel_descriptor(settings->kernel) : -1, POLLIN, 0}};
    poll(sources, SOURCES, recorder->wait_ms);

    uint64_t now = now_monotonic_ns();
    bool scanning = now >= recorder->scan_at_ns;
    if (sources[EXITS].revents)
        note_exits(recorder);
    if (scanning) {
        scan(recorder);
        recorder->scan_at_ns = now + SCAN_PERIOD_NS;
    }
    /* After the exits, so that an exec that came before one is always known. */
    if (settings->inbox && (sources[INBOX].revents || sources[EXITS].revents || scanning))
        take_calls(recorder);
    drain(recorder);
    if (scanning)
        sample_all(recorder);
    bool due = now >= recorder->flush_at_ns || recorder->pending_bytes >= EARLY_FLUSH_BYTES;
    if (due && writer_is_free(recorder->writer)) {
        flush(recorder);
        recorder->flush_at_ns = now + FLUSH_PERIOD_NS;
    }
    return sources[CALLER].revents != 0;
}

const Summary *recorder_summary(const Recorder *recorder) {
    return &recorder->summary;
}

bool recorder_close(Recorder *recorder, Summary *summary) {
    /* Bounded, since processes that outlive the command may go on calling. */
    for (int round = 0; recorder->settings.inbox && round < SOMAXCONN / CALLS_PER_STEP; round++)
        if (!take_calls(recorder))
            break;
    discovery_check(&recorder->discovery);
    flush(recorder);
    drain(recorder);
    while (recorder->discovery.count)
        retire(recorder, 0);
    flush(recorder);
    bool stored = writer_stop(recorder->writer) && recorder->summary.unrecorded == 0;
    *summary = recorder->summary;
    discovery_close(&recorder->discovery);
    close(recorder->exits);
    free(recorder);
    return stored;
}
