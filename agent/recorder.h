/* Follows processes and stores what they do. Both isogc-agent and `isogc run` are a loop around
 * recorder_step. */
#ifndef ISOGC_AGENT_RECORDER_H
#define ISOGC_AGENT_RECORDER_H

#include "agent/inbox.h"
#include "agent/kernel.h"
#include "agent/metrics.h"
#include "agent/retention.h"

typedef enum { SOURCE_SHM, SOURCE_BPF, SOURCE_BOTH } Source;

/* The caller keeps what these point to. Any but `db` may be zero. */
typedef struct {
    sqlite3 *db;
    uint64_t run;
    const Retention *retention;
    Inbox *inbox; /* record those that call here; without one, search the whole host */
    Kernel *kernel;
    Source source;
    Metrics *metrics;
    pid_t main_pid; /* the process that the summary tells apart */
} RecorderSettings;

/* The sum over processes that have ended, and after recorder_close over all. */
typedef struct {
    Totals totals;
    uint64_t processes, still_running, dropped_events;
    uint64_t unrecorded;   /* processes given up because the history could not be written */
    uint64_t stood_down;   /* processes that did */
    uint64_t stood_reason; /* the last one's NOTICE */
    bool saw_main;         /* set at once */
} Summary;

typedef struct Recorder Recorder;

/* Starts a thread: block signals first. */
Recorder *recorder_open(const RecorderSettings *settings);

/* Waits a few milliseconds at most, and does what is due. Returns whether `descriptor` is
 * readable. */
bool recorder_step(Recorder *recorder, int descriptor);

const Summary *recorder_summary(const Recorder *recorder);

/* Reads every process a last time. Returns whether all that was read is in the history. */
bool recorder_close(Recorder *recorder, Summary *summary);

#endif
