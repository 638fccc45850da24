/* Everything that a report says about a selection of a history, as numbers. */
#ifndef ISOGC_UI_REPORT_ANALYSIS_H
#define ISOGC_UI_REPORT_ANALYSIS_H

#include "ui/export/events.h"
#include "ui/report/leaks.h"
#include "ui/report/mmu.h"
#include "ui/report/percentiles.h"

enum { PLOT_COLUMNS = 420, PLOTTED_PROCESSES = 3 };

/* The last of each takes the words that a newer library may write. */
enum { KINDS = PAUSE_KIND_WORDS + 1, TRIGGERS = TRIGGER_WORDS + 1, SCOPES = SCOPE_WORDS + 1 };

typedef struct {
    uint64_t length_ns, start_ns;
    double utilisation;
    const Selected *process; /* NULL if no process was recorded for that long */
} Utilisation;

typedef struct {
    uint64_t cycles, duration_ns, reclaimed_bytes, lost_bytes;
} CycleSums;

/* What is known of one process. */
typedef struct {
    uint64_t cycles, pauses, pause_ns, longest_pause_ns;
    uint64_t assist_ns, busiest_thread_assist_ns, longest_slice_ns;
    uint64_t exiting_ns; /* when the collections at its exit began, or 0 */
    uint64_t peak_used_bytes, peak_committed_bytes;
    uint64_t early_live_bytes, last_live_bytes; /* at half time, and at the end */
    uint64_t allocated_bytes, published_bytes, lost_bytes, reclaimed_bytes;
} Account;

/* A process over time, in columns of equal length. */
typedef struct {
    const Selected *process;
    bool sampled[PLOT_COLUMNS];
    uint64_t least_used_bytes[PLOT_COLUMNS]; /* the others are the greatest in the column */
    uint64_t used_bytes[PLOT_COLUMNS], live_bytes[PLOT_COLUMNS], committed_bytes[PLOT_COLUMNS];
    double phase_share[PLOT_COLUMNS][PHASE_WORDS];
} Series;

enum { DOT_FINISHED = 1, DOT_ABANDONED = 2 };

typedef struct {
    uint64_t count, value; /* the value is the latest */
    const Selected *process;
} NoticeSum;

typedef struct {
    Selection selection;
    const char *name;  /* the history's file */
    Account *accounts; /* of each selected process */
    Account sum;       /* with the greatest of each longest, busiest and peak */
    uint64_t dropped_events, missing_pauses;

    Spread pauses, pauses_by_kind[KINDS];
    uint64_t pause_histogram[HISTOGRAM_BUCKETS];
    uint8_t pause_dots[PLOT_COLUMNS][HISTOGRAM_BUCKETS];
    uint64_t abandoned, unanswered, overlong; /* overlong is over twice the budget */
    Event worst_overrun;                      /* the longest of those */
    uint64_t budget_ns[PLOT_COLUMNS];         /* the greatest in force at a pause, or 0 */
    uint64_t assist_ns_by_reason[ASSIST_WORDS];
    Utilisation mmu[WINDOWS];

    CycleSums cycles[SCOPES][TRIGGERS], cycles_by_scope[SCOPES];
    uint64_t cycles_by_collector[COLLECTOR_WORDS];
    uint64_t published_by_reason[PUBLISH_WORDS];
    NoticeSum notices[NOTICE_WORDS];

    Ranking leaks, publishers, holders, allocators;
    Series series[PLOTTED_PROCESSES]; /* of those that allocated most, if plots were asked for */
} Report;

Report *report_analyse(const Filter *filter, bool plots, Error *error);
void report_free(Report *report);

/* Pauses and the busiest thread's assists, as a share of the time recorded. */
double report_collector_share(const Report *report);

/* The share of the reclaimed bytes that private cycles and request scopes freed. */
double report_private_share(const Report *report);

double report_leak_rate(const Report *report);

#endif
