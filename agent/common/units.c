/* Formats and parses quantities. Nothing here depends on the locale. */
#include "agent/common/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <time.h>

/* Three significant digits. */
static Formatted format_scaled(double value, const char *unit) {
    Formatted out;
    unsigned hundredths = (unsigned)(value * 100 + 0.5), tenths = (unsigned)(value * 10 + 0.5);
    if (hundredths < 1000)
        snprintf(out.text, sizeof out.text, "%u.%02u %s", hundredths / 100, hundredths % 100, unit);
    else if (tenths < 1000)
        snprintf(out.text, sizeof out.text, "%u.%u %s", tenths / 10, tenths % 10, unit);
    else
        snprintf(out.text, sizeof out.text, "%.0f %s", value, unit);
    return out;
}

Formatted format_bytes(uint64_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    if (bytes < 1024) {
        Formatted out;
        snprintf(out.text, sizeof out.text, "%u B", (unsigned)bytes);
        return out;
    }
    double value = (double)bytes;
    size_t unit = 0;
    for (; value >= 1023.5; unit++)
        value /= 1024;
    return format_scaled(value, units[unit]);
}

Formatted format_duration(uint64_t ns) {
    Formatted out;
    unsigned long long seconds = ns / SECOND;
    if (ns < 1000)
        snprintf(out.text, sizeof out.text, "%u ns", (unsigned)ns);
    else if (ns < MILLISECOND - 500)
        return format_scaled((double)ns / 1e3, "us");
    else if (ns < SECOND - MILLISECOND / 2)
        return format_scaled((double)ns / 1e6, "ms");
    else if (ns < MINUTE)
        return format_scaled((double)ns / 1e9, "s");
    else if (ns < HOUR)
        snprintf(out.text, sizeof out.text, "%llum %llus", seconds / 60, seconds % 60);
    else if (ns < DAY)
        snprintf(out.text, sizeof out.text, "%lluh %llum", seconds / 3600, seconds / 60 % 60);
    else
        snprintf(out.text, sizeof out.text, "%llud %lluh", seconds / 86400, seconds / 3600 % 24);
    return out;
}

Formatted format_count(uint64_t count) {
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
    Formatted out = {{0}};
    for (int from = 0, to = 0; from < length; from++) {
        if (from > 0 && (length - from) % 3 == 0)
            out.text[to++] = ',';
        out.text[to++] = digits[from];
    }
    return out;
}

Formatted format_time(uint64_t unix_ns) {
    Formatted out;
    time_t seconds = (time_t)(unix_ns / SECOND);
    struct tm local;
    strftime(out.text, sizeof out.text, "%F %T", localtime_r(&seconds, &local));
    return out;
}

Formatted without_zeros(Formatted number) {
    char *point = strchr(number.text, '.');
    if (point) {
        char *unit = point + 1 + strspn(point + 1, "0123456789"), *end = unit;
        while (end[-1] == '0')
            end--;
        memmove(end - 1 == point ? point : end, unit, strlen(unit) + 1);
    }
    return number;
}

typedef struct {
    const char *spellings; /* each between spaces */
    uint64_t scale;
} Suffix;

static bool take_number(const char **text, long double *value) {
    long double divisor = 0;
    bool any = false;
    *value = 0;
    for (; isdigit((unsigned char)**text) || (**text == '.' && divisor == 0); ++*text) {
        if (**text == '.') {
            divisor = 1;
            continue;
        }
        *value = *value * 10 + (**text - '0');
        divisor *= 10;
        any = true;
    }
    if (divisor > 0)
        *value /= divisor;
    return any;
}

/* Consumes one number and its suffix, and adds it to *sum. */
static bool take_term(const char **text, const Suffix *suffixes, uint64_t *sum) {
    long double value;
    *text += strspn(*text, " ");
    if (!take_number(text, &value))
        return false;
    *text += strspn(*text, " ");
    char word[16];
    size_t length = strcspn(*text, "0123456789. ");
    if (length > sizeof word - 3)
        return false;
    snprintf(word, sizeof word, " %.*s ", (int)length, *text);
    *text += length + strspn(*text + length, " ");
    for (; suffixes->spellings; suffixes++) {
        if (!strcasestr(suffixes->spellings, word))
            continue;
        value = value * (long double)suffixes->scale + (long double)*sum + 0.5L;
        if (!(value < 0x1p63L))
            return false;
        *sum = (uint64_t)value;
        return true;
    }
    return false;
}

bool parse_bytes(const char *text, uint64_t *bytes) {
    static const Suffix suffixes[] = {{"  b byte bytes ", 1},
                                      {" k kb ki kib ", 1024},
                                      {" m mb mi mib ", MEBIBYTE},
                                      {" g gb gi gib ", MEBIBYTE << 10},
                                      {" t tb ti tib ", MEBIBYTE << 20},
                                      {NULL, 0}};
    *bytes = 0;
    return take_term(&text, suffixes, bytes) && !*text;
}

bool parse_duration(const char *text, uint64_t *ns) {
    static const Suffix suffixes[] = {{" ns ", 1},
                                      {" us \u00b5s \u03bcs ", 1000},
                                      {" ms ", MILLISECOND},
                                      {"  s sec secs second seconds ", SECOND},
                                      {" m min mins minute minutes ", MINUTE},
                                      {" h hr hrs hour hours ", HOUR},
                                      {" d day days ", DAY},
                                      {" w week weeks ", 7 * DAY},
                                      {NULL, 0}};
    *ns = 0;
    do {
        if (!take_term(&text, suffixes, ns))
            return false;
    } while (*text && *text != '.');
    return !*text;
}

bool parse_count(const char *text, uint64_t most, uint64_t *count) {
    *count = 0;
    for (const char *at = text; *at; at++)
        if (!isdigit((unsigned char)*at) || __builtin_mul_overflow(*count, 10, count) ||
            __builtin_add_overflow(*count, *at - '0', count))
            return false;
    return *text && *count <= most;
}

static uint64_t read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

uint64_t now_monotonic_ns(void) {
    return read_clock(CLOCK_MONOTONIC);
}

uint64_t now_unix_ns(void) {
    return read_clock(CLOCK_REALTIME);
}
