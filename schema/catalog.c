/* Expands the tables of events.h and shm.h into arrays. */
#include "schema/catalog.h"

#include <strings.h>

#define LENGTH(array) (sizeof(array) / sizeof(array)[0])

#define FIELD(name, unit, meaning) {#name, UNIT_##unit, meaning},
#define FIELD_ARRAY(name, constant, view, meaning)                                                 \
    static const FieldInfo name##_fields[] = {FIELDS_##name(FIELD)};
EVENTS(FIELD_ARRAY)

#define EVENT(name, constant, view, meaning)                                                       \
    {#name, #view, "event_" #name, meaning, name##_fields, LENGTH(name##_fields)},
const EventInfo catalog_events[EVENT_TYPES] = {EVENTS(EVENT)};

const FieldInfo catalog_totals[TOTAL_COUNT] = {SHM_COUNTERS(FIELD) SHM_GAUGES(FIELD)};

#define WORD(list, constant, text, meaning) {text, meaning},
#define WORD_ARRAY(list) static const Word list##_words[] = {WORDS_##list(WORD, list)};
WORD_LISTS(WORD_ARRAY)

#define WORD_LIST(list) [UNIT_##list] = {list##_words, list##_WORDS},
const WordList catalog_words[UNITS] = {WORD_LISTS(WORD_LIST)};

const Word *catalog_word(Unit unit, uint64_t value) {
    static const Word unknown = {"unknown", "not known to this version of isogc"};
    return value < catalog_words[unit].count ? &catalog_words[unit].words[value] : &unknown;
}

int catalog_find_word(Unit unit, const char *text) {
    for (size_t i = 0; i < catalog_words[unit].count; i++)
        if (strcasecmp(catalog_words[unit].words[i].text, text) == 0)
            return (int)i;
    return -1;
}
