/* What the dashboard knows at one moment. live.c and replay.c fill it in; drawing only reads it.
 *
 * Every process has an Entry. One of them at a time also has a Focus: its latest events and its
 * sites. All times are Unix time. */
#ifndef ISOGC_UI_TOP_MODEL_H
#define ISOGC_UI_TOP_MODEL_H

#include "agent/process.h"
#include "ui/report/ranking.h"

/* Rates are measured over about this long. */
#define RATE_WINDOW_NS (3 * SECOND)

typedef enum {
    ENTRY_RUNNING,
    ENTRY_ENDED,
    ENTRY_UNFINISHED, /* the recording stops, and does not say that the process did */
    ENTRY_HIDDEN,     /* not started yet in a replay, or left out by -p */
} EntryState;

typedef struct {
    uint64_t time_ns, allocated_bytes, taken_ns, background_ns;
} Sample;

enum { RATE_SAMPLES = 6 };

typedef struct {
    uint64_t id; /* never 0, and never reused */
    pid_t pid;
    char *command;
    uint64_t started_ns;
    uint64_t recorded_ns; /* in a replay, where its recording ends */
    uint64_t seen_ns;     /* the moment that the rest describes */
    EntryState state;
    Totals totals;

    /* Derived by entry_observe. Once a process has ended, rates are over its whole life. */
    uint64_t p50_ns, p99_ns, cycles;
    uint64_t allocation_rate;  /* bytes a second */
    uint64_t taken_share;      /* pauses and assists, in millionths of the time */
    uint64_t background_share; /* the collector's own thread, likewise */
    Sample samples[RATE_SAMPLES];
    size_t sample_count;
} Entry;

/* The newest events of one type, in the order written. */
enum { TRACE_RECORDS = 16384 };
typedef struct {
    Record *records;
    size_t added;
} Trace;

enum { WORST_PAUSES = 32 };
typedef struct {
    Record pauses[WORST_PAUSES]; /* the longest is first */
    size_t count;
} Worst;

/* The most sites that are named for each ranking. */
enum { RANKED_SITES = 64 };

enum { THREAD_ROWS = 256 };
typedef struct {
    struct thread_event blocks;
    char name[32]; /* empty if not known */
} ThreadRow;

typedef struct {
    uint64_t id; /* of the entry, or 0 */
    Trace traces[EVENT_TYPES];
    uint64_t known_from_ns; /* events before this may be missing from the timeline */
    Worst worst;
    Ranking leaks, publishers;
    Selected owner;                 /* of the ranked sites */
    ThreadRow threads[THREAD_ROWS]; /* by id */
    size_t thread_count;
} Focus;

/* What the screen needs of the focus. */
typedef struct {
    uint64_t id;
    uint64_t span_ns; /* of the timeline */
    bool details;     /* more than the timeline and the heap */
} Wanted;

/* Starts zeroed. */
typedef struct {
    uint64_t now_ns;
    Entry *entries;
    size_t count, capacity;
    size_t refused; /* running processes that could not be read */
    Focus focus;
} Model;

/* Copies the command. Entries may move. */
Entry *model_add(Model *model, uint64_t id, pid_t pid, const char *command, uint64_t started_ns);
void model_remove(Model *model, size_t index);
Entry *model_find(const Model *model, uint64_t id);
void model_free(Model *model);

/* Call after setting the totals and the state, with the moment that they describe. */
void entry_observe(Entry *entry, uint64_t time_ns);

bool pids_contain(const PidSet *set, pid_t pid);

/* Forgets the events and sites, and turns to another entry. */
void focus_reset(Focus *focus, uint64_t id);
void focus_add(Focus *focus, const Record *record);

/* Rebuilds the thread rows from the latest thread events. */
void focus_list_threads(Focus *focus);

/* Empties both rankings, ready for the sites of this entry. */
void focus_clear_sites(Focus *focus, const Entry *entry);

/* Offering a pause twice does no harm. */
void worst_offer(Worst *worst, const Record *pause);

static inline size_t trace_count(const Trace *trace) {
    return trace->added < TRACE_RECORDS ? trace->added : TRACE_RECORDS;
}

/* Age 0 is the newest. */
static inline const Record *trace_at(const Trace *trace, size_t age) {
    return &trace->records[(trace->added - 1 - age) % TRACE_RECORDS];
}

/* FIELDS(record, pause)->duration_ns */
#define FIELDS(record, name) ((const struct name##_event *)(record)->fields)

#endif
