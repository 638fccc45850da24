/* The buffer, numbers and progress line behind every export format. */
#include "ui/export/formats.h"

#include <errno.h>
#include <time.h>
#include <unistd.h>

#include "agent/common/text.h"
#include "agent/common/units.h"

enum { PROGRESS_EVENTS = 1 << 14, PROGRESS_MS = 200, MOST_DIGITS = 20 };

static void write_bytes(Export *job, const char *bytes, size_t length) {
    if (!job->write_error && fwrite(bytes, 1, length, job->file) != length)
        job->write_error = errno;
}

void put_flush(Export *job) {
    write_bytes(job, job->buffer, job->used);
    job->used = 0;
}

void put_overflow(Export *job, const char *bytes, size_t length) {
    put_flush(job);
    write_bytes(job, bytes, length);
}

/* At least `least` digits. */
static void put_digits(Export *job, uint64_t number, size_t least) {
    char digits[2 * MOST_DIGITS], *end = digits + MOST_DIGITS, *at = end;
    for (; number >= 100; number /= 100) {
        unsigned pair = (unsigned)(number % 100);
        *--at = (char)('0' + pair % 10);
        *--at = (char)('0' + pair / 10);
    }
    do
        *--at = (char)('0' + number % 10);
    while ((number /= 10) || (size_t)(end - at) < least);
    if (job->used + MOST_DIGITS > EXPORT_BUFFER_BYTES)
        put_flush(job);
    memcpy(job->buffer + job->used, at, MOST_DIGITS); /* a fixed size is copied without a call */
    job->used += (size_t)(end - at);
}

void put_number(Export *job, uint64_t number) {
    put_digits(job, number, 1);
}

static const uint64_t POWERS[] = {1,      10,      100,      1000,      10000,
                                  100000, 1000000, 10000000, 100000000, SECOND};

void put_decimal(Export *job, uint64_t number, unsigned places) {
    put_number(job, number / POWERS[places]);
    put(job, ".");
    put_digits(job, number % POWERS[places], places);
}

void put_time(Export *job, uint64_t unix_ns, unsigned places) {
    static time_t second = -1;
    static char text[sizeof "2026-05-01T14:30:00."];
    if (second != (time_t)(unix_ns / SECOND)) {
        second = (time_t)(unix_ns / SECOND);
        strftime(text, sizeof text, "%FT%T.", gmtime_r(&second, &(struct tm){0}));
    }
    put_bytes(job, text, sizeof text - 1);
    put_digits(job, unix_ns % SECOND / POWERS[9 - places], places);
}

void put_json_fields(Export *job, const Event *event) {
    const EventInfo *info = &catalog_events[event->type];
    for (size_t i = 0; i < info->field_count; i++) {
        if (i > 0)
            put(job, ",");
        put(job, "\"");
        put(job, info->fields[i].name);
        put(job, "\":");
        if (!unit_is_word(info->fields[i].unit)) {
            put_number(job, event->fields[i]);
            continue;
        }
        put(job, "\"");
        put(job, catalog_word(info->fields[i].unit, event->fields[i])->text);
        put(job, "\"");
    }
}

char *json_string(const char *text) {
    char *quoted;
    size_t length;
    FILE *memory = checked(open_memstream(&quoted, &length));
    text_write_json(memory, text);
    fclose(memory);
    return checked(quoted);
}

typedef struct {
    Export *job;
    void (*visit)(void *context, const Event *event);
    void *context;
    uint64_t events, due_ns; /* due_ns is when progress is next shown */
    bool shown;
} Progress;

static bool visit_with_progress(void *context, const Event *event) {
    Progress *progress = context;
    progress->visit(progress->context, event);
    if (++progress->events % PROGRESS_EVENTS == 0 && now_monotonic_ns() >= progress->due_ns) {
        const Selection *selection = &progress->job->selection;
        double done = ((double)event->time_ns - (double)selection->from_ns) /
                      (double)(selection->to_ns - selection->from_ns + 1);
        fprintf(stderr, "\r%3.0f%%  %s events", done < 1 ? 100 * done : 100,
                format_count(progress->events).text);
        progress->due_ns = now_monotonic_ns() + PROGRESS_MS * MILLISECOND;
        progress->shown = true;
    }
    return !progress->job->write_error;
}

bool export_events(Export *job, void (*visit)(void *context, const Event *event), void *context,
                   Error *error) {
    Columns wanted[EVENT_TYPES];
    for (size_t type = 0; type < EVENT_TYPES; type++)
        wanted[type] = job->types[type] ? ALL_COLUMNS : 0;
    Progress progress = {job, visit, context, .due_ns = UINT64_MAX};
    if (isatty(STDERR_FILENO) && !isatty(fileno(job->file)))
        progress.due_ns = now_monotonic_ns() + PROGRESS_MS * MILLISECOND;
    bool read = events_read(&job->selection, wanted, visit_with_progress, &progress, error);
    if (progress.shown)
        fprintf(stderr, "\r%s  %s events\n", read && !job->write_error ? "100%" : "    ",
                format_count(progress.events).text);
    return read;
}
