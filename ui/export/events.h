/* Reads the selected events of a history in order of time, in constant memory. */
#ifndef ISOGC_UI_EXPORT_EVENTS_H
#define ISOGC_UI_EXPORT_EVENTS_H

#include "ui/export/selection.h"

#define EVENTS_MEMBER(name, constant, view, meaning) struct name##_event name;
typedef struct {
    uint64_t time_ns, sequence, tid;
    const Selected *process;
    size_t index; /* of the process in the selection */
    EventType type;
    union {
        uint64_t fields[EVENT_MAX_FIELDS];
        EVENTS(EVENTS_MEMBER)
    };
} Event;

/* What to read of one type: 0 for no events, or a bit for each column. The time and the process
 * always come; columns left out are zero, and cost nothing. */
typedef uint32_t Columns;
#define COLUMN(event, field) (1U << offsetof(struct event##_event, field) / sizeof(uint64_t))
#define COLUMN_SEQUENCE (1U << EVENT_MAX_FIELDS)
#define COLUMN_TID (2U << EVENT_MAX_FIELDS)
#define ALL_COLUMNS UINT32_MAX

/* Returns false to stop, which is no error. */
typedef bool EventVisitor(void *context, const Event *event);

bool events_read(const Selection *selection, const Columns wanted[EVENT_TYPES], EventVisitor *visit,
                 void *context, Error *error);

/* When the interval of this length that ends with the event began; never before the process. */
static inline uint64_t event_start_ns(const Event *event, uint64_t length_ns) {
    uint64_t started = event->process->started_ns;
    return event->time_ns <= started              ? event->time_ns
           : length_ns < event->time_ns - started ? event->time_ns - length_ns
                                                  : started;
}

#endif
