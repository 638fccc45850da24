/* What the export formats share: the job, and quick ways to put text into its buffer. printf
 * alone would take longer than reading the history does. */
#ifndef ISOGC_UI_EXPORT_FORMATS_H
#define ISOGC_UI_EXPORT_FORMATS_H

#include <stdio.h>
#include <string.h>

#include "ui/export/events.h"

enum { EXPORT_BUFFER_BYTES = 1 << 16 };

typedef struct {
    Selection selection;
    bool types[EVENT_TYPES];
    FILE *file;
    int write_error; /* the errno of the first failed write */
    size_t used;
    char buffer[EXPORT_BUFFER_BYTES];
} Export;

bool export_csv(Export *job, Error *error);
bool export_jsonl(Export *job, Error *error);
bool export_perfetto(Export *job, Error *error);
bool export_gclog(Export *job, Error *error);
bool export_pprof(Export *job, Error *error);

/* Visits every event of job->types, showing progress, until the output fails. */
bool export_events(Export *job, void (*visit)(void *context, const Event *event), void *context,
                   Error *error);

void put_flush(Export *job);
void put_overflow(Export *job, const char *bytes, size_t length);

static inline void put_bytes(Export *job, const char *bytes, size_t length) {
    if (length > EXPORT_BUFFER_BYTES - job->used) {
        put_overflow(job, bytes, length);
        return;
    }
    memcpy(job->buffer + job->used, bytes, length);
    job->used += length;
}

static inline void put(Export *job, const char *text) {
    put_bytes(job, text, strlen(text));
}

void put_number(Export *job, uint64_t number);

/* The number divided by ten to the power of `places`, with that many decimals. */
void put_decimal(Export *job, uint64_t number, unsigned places);

/* "2026-05-01T14:30:00.123" in UTC, with `places` decimals. */
void put_time(Export *job, uint64_t unix_ns, unsigned places);

/* Each field of the event as `,"name":value`, the first without its comma. */
void put_json_fields(Export *job, const Event *event);

/* The text as a JSON string, to be freed. */
char *json_string(const char *text);

#endif
