/* The ISOGC_* settings. They are read before libc is ready, so without its locale or its heap. */
#include "libisogc/collect/settings.h"

#include "libisogc/os/system.h"
#include "schema/shm.h"

Settings settings;

static const char *skip_spaces(const char *text) {
    return text + strspn(text, " \t\r\n");
}

static bool is_word(const char *text, const char *word) {
    for (text = skip_spaces(text); *word; text++, word++)
        if ((*text >= 'A' && *text <= 'Z' ? *text - 'A' + 'a' : *text) != *word)
            return false;
    return !*skip_spaces(text);
}

static bool parse_word(const char *text, const char *const *words, unsigned count,
                       unsigned *index) {
    for (unsigned i = 0; i < count; i++) {
        if (is_word(text, words[i])) {
            *index = i;
            return true;
        }
    }
    return false;
}

static bool parse_switch(const char *text, bool *value) {
    static const char *const words[] = {"0", "1", "no", "yes", "off", "on", "false", "true"};
    unsigned index = 0;
    bool known = parse_word(text, words, COUNT_OF(words), &index);
    *value = index % 2;
    return known;
}

/* Returns what follows the number, or NULL if there is none. */
static const char *parse_decimal(const char *text, double *number) {
    double place = 0;
    bool any_digit = false;
    *number = 0;
    for (text = skip_spaces(text);; text++) {
        if (*text == '.' && place == 0) {
            place = 1;
        } else if (*text >= '0' && *text <= '9') {
            any_digit = true;
            place /= 10;
            *number = place > 0 ? *number + place * (*text - '0') : *number * 10 + (*text - '0');
        } else {
            return any_digit ? text : NULL;
        }
    }
}

bool parse_size(const char *text, size_t *bytes) {
    static const char *const units[] = {"",    "b", "bytes", "k",   "kb", "kib", "m",  "mb",
                                        "mib", "g", "gb",    "gib", "t",  "tb",  "tib"};
    double number;
    unsigned unit;
    text = parse_decimal(text, &number);
    if (!text || !parse_word(text, units, COUNT_OF(units), &unit))
        return false;
    number *= (double)((size_t)1 << unit / 3 * 10);
    if (number >= 0x1p62)
        return false;
    *bytes = (size_t)number;
    return true;
}

static bool parse_max_heap(const char *text, size_t *bytes) {
    size_t parsed;
    if (!parse_size(text, &parsed) || parsed < 4 * MIB)
        return false;
    *bytes = parsed;
    return true;
}

static bool parse_pause(const char *text, uint64_t *ns) {
    static const char *const units[] = {"", "ms", "us", "s"};
    static const double unit_ns[] = {1e6, 1e6, 1e3, 1e9};
    double number;
    unsigned unit;
    text = parse_decimal(text, &number);
    if (!text || !parse_word(text, units, COUNT_OF(units), &unit))
        return false;
    number = number * unit_ns[unit] + 0.5;
    if (number < 5e4 || number > 6e10 + 1)
        return false;
    *ns = (uint64_t)number;
    return true;
}

#define WORD_ONLY(list, constant, word, meaning) word,

Settings settings_read(char *(*lookup)(const char *name)) {
    static const char *const modes[] = {WORDS_MODE(WORD_ONLY, )};
    static const char *const collectors[] = {WORDS_COLLECTOR(WORD_ONLY, )};
    Settings read = {.mode = MODE_COLLECT,
                     .collector = COLLECTOR_BDR,
                     .pause_ns = MILLISECOND / 2,
                     .max_heap = SIZE_MAX};
    const char *text;
#define READ(name, parsed, expected)                                                               \
    text = lookup(name);                                                                           \
    if (text && *text && !(parsed) && !read.invalid) {                                             \
        read.invalid = true;                                                                       \
        warn(name "=\"%s\" is not " expected "; running in observe mode", text);                   \
    }
    READ("ISOGC_MODE", parse_word(text, modes, MODE_WORDS, &read.mode), "collect, observe or guard")
    READ("ISOGC_COLLECTOR", parse_word(text, collectors, COLLECTOR_WORDS, &read.collector),
         "stop, basic, bd or bdr")
    READ("ISOGC_PAUSE_MS", parse_pause(text, &read.pause_ns),
         "a number of milliseconds from 0.05 to 60000")
    READ("ISOGC_MAX_HEAP", parse_max_heap(text, &read.max_heap),
         "a size of 4M or more, such as 512M")
    READ("ISOGC_STRESS", parse_switch(text, &read.stress), "0 or 1")
    READ("ISOGC_VERIFY", parse_switch(text, &read.verify), "0 or 1")
    text = lookup(SHM_SOCKET_VARIABLE);
    read.recorded = text && *text;
    if (read.invalid)
        read.mode = MODE_OBSERVE;
    return read;
}
