/* Parses the filter options, and times as people type them. */
#include "ui/export/filter.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "agent/common/numbers.h"
#include "agent/common/units.h"

static uint64_t take_fraction(const char **text) {
    uint64_t ns = 0, scale = SECOND;
    if (**text == '.')
        for (++*text; isdigit((unsigned char)**text); ++*text)
            ns += (uint64_t)(**text - '0') * (scale /= 10);
    return ns;
}

/* A date, a time of today, or both; local unless a zone follows. */
static bool parse_clock_time(const char *text, uint64_t *ns) {
    static const char *const FORMATS[] = {"%FT%T", "%Ft%T", "%F %T", "%FT%R", "%Ft%R",
                                          "%F %R", "%F",    "%T",    "%R"};
    for (size_t i = 0; i < sizeof FORMATS / sizeof *FORMATS; i++) {
        struct tm when, zone = {0};
        localtime_r(&(time_t){time(NULL)}, &when);
        when.tm_hour = when.tm_min = when.tm_sec = 0;
        when.tm_isdst = -1;
        const char *rest = strptime(text, FORMATS[i], &when);
        if (!rest)
            continue;
        uint64_t fraction = take_fraction(&rest);
        bool zoned = *rest;
        if (zoned && strcasecmp(rest, "z") != 0 && (!(rest = strptime(rest, "%z", &zone)) || *rest))
            return false;
        int day = when.tm_mday;
        time_t seconds = zoned ? timegm(&when) - zone.tm_gmtoff : mktime(&when);
        *ns = (uint64_t)seconds * SECOND + fraction;
        return when.tm_mday == day && seconds >= 0 && seconds < INT64_MAX / (int64_t)SECOND;
    }
    return false;
}

static bool parse_time(const char *text, uint64_t *ns) {
    uint64_t now = now_unix_ns(), ago = 0;
    if (*text == '@')
        return parse_duration(text + 1, ns);
    if (parse_clock_time(text, ns))
        return true;
    char amount[64];
    snprintf(amount, sizeof amount, "%s", text + (*text == '-'));
    size_t length = strlen(amount);
    if (length > 4 && strcasecmp(amount + length - 4, " ago") == 0)
        amount[length - 4] = 0;
    if (strcasecmp(amount, "now") != 0 && !parse_duration(amount, &ago))
        return false;
    *ns = u64_less(now, ago);
    /* A bare number of ten digits or more is a Unix time to anyone who types one. */
    if (length >= 10 && strspn(amount, "0123456789") >= 10)
        *ns = ago;
    return true;
}

void filter_option(Filter *filter, const Usage *usage, int option, char *value) {
    uint64_t ns;
    switch (option) {
    case OPTION_DB:
        filter->path = value;
        break;
    case OPTION_PID:
        options_pids(usage, value, &filter->only);
        break;
    case OPTION_COMMAND:
        filter->command = value;
        break;
    case OPTION_SINCE:
    case OPTION_UNTIL:
        if (!parse_time(value, &ns))
            options_refuse(usage, "'%s' is not a time; try 10m, 14:30 or 2026-05-01T14:30Z", value);
        *(option == OPTION_SINCE ? &filter->since_ns : &filter->until_ns) = ns ? ns : 1;
        if (filter->until_ns && filter->since_ns > filter->until_ns)
            options_refuse(usage, "--since is later than --until");
        break;
    default:
        filter->last_run = option == OPTION_LAST;
        filter->all = option == OPTION_ALL;
    }
}

void filter_prefer_last_run(Filter *filter) {
    if (!filter->path && !filter->all && !filter->command && !filter->only.count &&
        !filter->since_ns && !filter->until_ns)
        filter->last_run = true;
}
