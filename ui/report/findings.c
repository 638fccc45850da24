/* Each rule looks at the report and may add one finding, with the setting or line to change. */
#include "ui/report/findings.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "agent/common/text.h"

#define HEAVY_SHARE 0.1     /* of the time, taken by the collector */
#define MANY_ABANDONED 0.25 /* of the pauses */
#define MUCH_PUBLISHED 0.5  /* of the bytes allocated */
#define MUCH_GROWTH (32 * MEBIBYTE)

__attribute__((format(printf, 2, 3))) static void say(Findings *findings, const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    findings->texts[findings->count++] = text_make_safe(checked(length < 0 ? NULL : text));
}

/* " LEAD SITE.", or nothing if no site is known. */
static FrameText point_at(const char *lead, const Ranking *ranking) {
    FrameText text = {""};
    if (ranking->count && ranking->sites[0]->depth)
        snprintf(text.text, sizeof text.text, " %.80s %.1100s.", lead,
                 ranked_summary(ranking->sites[0]).text);
    return text;
}

static void find_leak(const Report *report, Findings *findings) {
    if (!report->sum.lost_bytes)
        return;
    bool observing = false;
    for (size_t i = 0; i < report->selection.count; i++)
        observing |=
            report->selection.processes[i].mode == MODE_OBSERVE && report->accounts[i].lost_bytes;
    say(findings, "The program leaks: it lost %s, at %s.%s%s",
        format_bytes(report->sum.lost_bytes).text, format_rate(report_leak_rate(report)).text,
        point_at("First free what is allocated in", &report->leaks).text,
        observing ? " In observe mode nothing is reclaimed; ISOGC_MODE=collect reclaims it." : "");
}

static void find_growth(const Report *report, Findings *findings) {
    for (size_t i = 0; i < report->selection.count; i++) {
        uint64_t early = report->accounts[i].early_live_bytes;
        uint64_t last = report->accounts[i].last_live_bytes;
        if (!early || last < early + MUCH_GROWTH || last < early + early / 2)
            continue;
        say(findings,
            "Reachable memory grew from %s to %s in the second half of %s. No collector can free"
            " that: look for a cache or queue with no bound.%s",
            format_bytes(early).text, format_bytes(last).text,
            process_summary(&report->selection.processes[i]).text,
            point_at("Most live memory comes from", &report->holders).text);
        return;
    }
}

static FrameText explain_pause(const struct pause_event *pause, bool bounded) {
    uint64_t known = pause->stop_ns + pause->scan_ns + pause->roots_ns + pause->mark_ns;
    const struct {
        uint64_t ns;
        const char *cause;
    } parts[] = {
        {pause->mark_ns,
         bounded ? "marking, which stops at the budget, so its thread probably lost its core: "
                   "check the host's load"
                 : "marking from dirty pages; the default ISOGC_COLLECTOR=bdr bounds that"},
        {pause->stop_ns, "waiting for a thread to stop, which usually lacked a core: run fewer"
                         " busy threads, or give the process more cores"},
        {pause->scan_ns, "the kernel's work on the page tables, which grows with the process's"
                         " memory: set ISOGC_PAUSE_MS to fit it"},
        {pause->roots_ns, "scanning stacks and untracked memory: use fewer threads or mappings, or"
                          " set ISOGC_PAUSE_MS to fit it"},
        {u64_less(pause->duration_ns, known),
         "no work of the collector's, so its thread probably lost its core: check the host's load"},
    };
    size_t largest = 0;
    for (size_t i = 1; i < sizeof parts / sizeof *parts; i++)
        largest = parts[i].ns > parts[largest].ns ? i : largest;
    FrameText text;
    int length = snprintf(text.text, sizeof text.text, "%s of it went to %s.",
                          format_duration(parts[largest].ns).text, parts[largest].cause);
    if (largest == 1 && pause->last_thread)
        snprintf(text.text + length, sizeof text.text - (size_t)length,
                 " The last was thread %" PRIu64 ".", pause->last_thread);
    return text;
}

static void find_long_pauses(const Report *report, Findings *findings) {
    const Event *longest = &report->worst_overrun;
    bool bounded =
        !report->cycles_by_collector[COLLECTOR_BASIC] && !report->cycles_by_collector[COLLECTOR_BD];
    const Spread *full = &report->pauses_by_kind[PAUSE_KIND_FULL];
    if (report->overlong && longest->pause.kind == PAUSE_KIND_FULL)
        say(findings, "Marking stopped the program %s times, for up to %s. %s",
            format_count(full->count).text, format_duration(full->max_ns).text,
            report->notices[NOTICE_NO_TRACKING].count
                ? "The kernel gives no dirty pages here; 'isogc doctor' says why."
                : "The default, ISOGC_COLLECTOR=bdr, marks beside the program.");
    else if (report->overlong)
        say(findings,
            "%s of %s pauses ran over twice the budget. The worst took %s against %s, at %s in"
            " %s. %s",
            format_count(report->overlong).text, format_count(report->pauses.count).text,
            format_duration(longest->pause.duration_ns).text,
            format_duration(longest->pause.budget_ns).text, format_time(longest->time_ns).text,
            process_summary(longest->process).text, explain_pause(&longest->pause, bounded).text);
}

static void find_retries(const Report *report, Findings *findings) {
    if (report->abandoned < 4 ||
        (double)report->abandoned < MANY_ABANDONED * (double)report->pauses.count)
        return;
    say(findings, "%s of %s pauses were abandoned and tried again, %s. Raise ISOGC_PAUSE_MS%s.",
        format_count(report->abandoned).text, format_count(report->pauses.count).text,
        2 * report->unanswered > report->abandoned ? "mostly because a thread did not stop in time"
                                                   : "mostly because the work outran the budget",
        2 * report->unanswered > report->abandoned ? ", or give the process more cores"
                                                   : " for fewer, longer pauses");
}

static void find_assists(const Report *report, Findings *findings) {
    double share = report_collector_share(report);
    const uint64_t *by = report->assist_ns_by_reason;
    if (share < HEAVY_SHARE || report->sum.assist_ns <= report->sum.pause_ns)
        return;
    if (by[ASSIST_DIRTYING] > by[ASSIST_ALLOCATION])
        say(findings,
            "The collector took %s of a thread's time, because the program dirties pages faster"
            " than they are cleaned. Raise ISOGC_PAUSE_MS, which allows more dirty pages.",
            format_share(share).text);
    else
        say(findings,
            "The collector took %s of a thread's time, because the program allocates faster than"
            " the collector marks. Leave it a free core, or allocate less.%s",
            format_share(share).text, point_at("Most is allocated in", &report->allocators).text);
}

static void find_escapes(const Report *report, Findings *findings) {
    const Account *sum = &report->sum;
    if (!sum->allocated_bytes ||
        (double)sum->published_bytes < MUCH_PUBLISHED * (double)sum->allocated_bytes)
        return;
    say(findings,
        "%s of the %s allocated escaped its thread or request, so only global cycles can free "
        "it.%s",
        format_bytes(sum->published_bytes).text, format_bytes(sum->allocated_bytes).text,
        point_at("Most comes from", &report->publishers).text);
}

static void find_stress(const Report *report, Findings *findings) {
    for (size_t scope = 0; scope < SCOPES; scope++)
        if (report->cycles[scope][TRIGGER_STRESS].cycles) {
            say(findings, "ISOGC_STRESS was set, so cycles ran far more often than they need to."
                          " Unset it before judging speed.");
            return;
        }
}

static const char *notice_advice(size_t notice) {
    switch (notice) {
    case NOTICE_NO_TRACKING:
    case NOTICE_NO_SNAPSHOT:
        return " Run 'isogc doctor'.";
    case NOTICE_BUDGET_THREADS:
    case NOTICE_BUDGET_SCAN:
    case NOTICE_BUDGET_ROOTS:
    case NOTICE_BUDGET_RETRIES:
        return " Setting ISOGC_PAUSE_MS to that saves the retries.";
    case NOTICE_HIDDEN_POINTER:
        return " The program hides pointers, so keep it on ISOGC_MODE=observe, and doubt its "
               "leaks.";
    case NOTICE_BAD_SETTING:
        return " Correct the setting.";
    default:
        return "";
    }
}

static void find_notices(const Report *report, Findings *findings) {
    for (size_t notice = 0; notice < NOTICE_WORDS; notice++) {
        const NoticeSum *sum = &report->notices[notice];
        if (!sum->count || notice == NOTICE_NONE || notice == NOTICE_PRIVATE_ON ||
            notice == NOTICE_PRIVATE_OFF)
            continue;
        char times[64] = "In";
        if (sum->count > 1)
            snprintf(times, sizeof times, "%s times, last in", format_count(sum->count).text);
        say(findings, "%s %s: %s.%s", times, process_summary(sum->process).text,
            notice_summary(notice, &sum->value).text, notice_advice(notice));
    }
}

static void find_gaps(const Report *report, Findings *findings) {
    if (report->missing_pauses || report->dropped_events)
        say(findings,
            "The history is not whole: %s events were dropped while recording, and %s pauses are"
            " missing, dropped or pruned. Totals count them; percentiles and plots do not.",
            format_count(report->dropped_events).text, format_count(report->missing_pauses).text);
}

Findings findings_for(const Report *report) {
    static void (*const RULES[])(const Report *, Findings *) = {
        find_leak,    find_long_pauses, find_notices, find_growth, find_assists,
        find_retries, find_escapes,     find_stress,  find_gaps};
    _Static_assert(sizeof RULES / sizeof *RULES + NOTICE_WORDS <= MOST_FINDINGS, "all fit");
    Findings findings = {0};
    for (size_t i = 0; i < sizeof RULES / sizeof *RULES; i++)
        RULES[i](report, &findings);
    if (findings.count == 0)
        say(&findings, "%s",
            report->sum.cycles
                ? "Nothing to change: no pause ran over twice its budget, and no leak was found."
                : "No cycle ran in this time, so there is nothing to judge.");
    return findings;
}

void findings_free(Findings *findings) {
    while (findings->count)
        free(findings->texts[--findings->count]);
}
