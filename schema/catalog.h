/* The tables of events.h and shm.h as data, for tools that loop over them. */
#ifndef ISOGC_SCHEMA_CATALOG_H
#define ISOGC_SCHEMA_CATALOG_H

#include <stdbool.h>
#include <stddef.h>

#include "schema/shm.h"

#define CATALOG_UNIT(list) UNIT_##list,
typedef enum { UNIT_COUNT, UNIT_NS, UNIT_BYTES, WORD_LISTS(CATALOG_UNIT) UNITS } Unit;

typedef struct {
    const char *name;
    Unit unit;
    const char *meaning;
} FieldInfo;

typedef struct {
    const char *name;  /* "pause" */
    const char *view;  /* "pauses": words as text */
    const char *table; /* "event_pause": words as numbers */
    const char *meaning;
    const FieldInfo *fields;
    size_t field_count;
} EventInfo;

typedef struct {
    const char *text, *meaning;
} Word;

typedef struct {
    const Word *words;
    size_t count; /* 0 for a unit that is a quantity */
} WordList;

enum {
    COUNTER_COUNT = sizeof(Counters) / sizeof(uint64_t),
    TOTAL_COUNT = COUNTER_COUNT + sizeof(Gauges) / sizeof(uint64_t),
};

extern const EventInfo catalog_events[EVENT_TYPES];
extern const FieldInfo catalog_totals[TOTAL_COUNT]; /* the counters, then the gauges */
extern const WordList catalog_words[UNITS];

static inline bool unit_is_word(Unit unit) {
    return unit > UNIT_BYTES;
}

/* Any value is safe: one past the list, as a newer library may write, is the word "unknown". */
const Word *catalog_word(Unit unit, uint64_t value);

/* The value of a word in any letter case, or -1. */
int catalog_find_word(Unit unit, const char *text);

#endif
