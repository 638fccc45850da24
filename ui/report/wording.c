/* Words frames, processes and figures for people. */
#include "ui/report/wording.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "agent/common/text.h"

enum { LONG_NAME = 60, LONG_COMMAND = 70 };

/* Empties the brackets of a long C++ name: its templates first, and then its parameters. */
static void shorten(char *name, char open, char close) {
    if (strlen(name) <= LONG_NAME)
        return;
    char *to = name;
    size_t depth = 0;
    for (const char *at = name; *at; at++) {
        if (depth == 0 && strncmp(at, "operator", strlen("operator")) == 0) {
            size_t length = strlen("operator") + strspn(at + strlen("operator"), "<>=-");
            to = (char *)memmove(to, at, length) + length;
            at += length - 1;
            continue;
        }
        depth -= *at == close && depth > 0;
        if (depth == 0)
            *to++ = *at;
        depth += *at == open;
    }
    *to = 0;
}

static const char *short_path(const char *path) {
    char here[PATH_MAX];
    size_t length = getcwd(here, sizeof here) ? strlen(here) : 0;
    return length && strncmp(path, here, length) == 0 && path[length] == '/' ? path + length + 1
                                                                             : path;
}

FrameText frame_short_name(const Frame *frame) {
    FrameText name = frame_name(frame);
    shorten(name.text, '<', '>');
    shorten(name.text, '(', ')');
    return name;
}

FrameText frame_summary(const Frame *frame) {
    FrameText name = frame_short_name(frame), summary;
    if (frame->line)
        snprintf(summary.text, sizeof summary.text, "%.300s at %.800s:%u", name.text,
                 short_path(frame->file), frame->line);
    else
        snprintf(summary.text, sizeof summary.text, "%.300s%s%.300s", name.text,
                 *frame->function ? " in " : "", *frame->function ? basename(frame->module) : "");
    text_make_safe(summary.text); /* a cut may have split a character */
    return summary;
}

FrameText process_summary(const Selected *process) {
    size_t length = strnlen(process->command, LONG_COMMAND);
    while ((process->command[length] & 0xc0) == 0x80) /* not inside a character */
        length--;
    FrameText summary;
    snprintf(summary.text, sizeof summary.text, "%.*s%s (pid %d)", (int)length, process->command,
             process->command[length] ? "..." : "", (int)process->pid);
    return summary;
}

FrameText selection_summary(const Selection *selection) {
    if (selection->count == 0)
        return (FrameText){"No process was recorded."};
    char others[48] = "";
    if (selection->count > 1)
        snprintf(others, sizeof others, " and %zu more", selection->count - 1);
    FrameText summary;
    snprintf(summary.text, sizeof summary.text, "%.200s%s, for %s from %s%s",
             process_summary(selection->processes).text, others,
             format_duration(selection->to_ns - selection->from_ns).text,
             format_time(selection->from_ns).text,
             selection->last_run && selection->left_out ? " (the latest run; --all for every one)"
                                                        : "");
    return summary;
}

/* A meaning may end in "; value is WHAT", which tells how to show the value. */
FrameText notice_summary(uint64_t notice, const uint64_t *value) {
    const char *meaning = catalog_word(UNIT_NOTICE, notice)->meaning,
               *clause = strchrnul(meaning, ';');
    FrameText summary;
    int length =
        snprintf(summary.text, sizeof summary.text, "%.*s", (int)(clause - meaning), meaning);
    if (!value || !*clause)
        return summary;
    Formatted number;
    if (strstr(clause, " in ns"))
        number = format_duration(*value);
    else if (strstr(clause, "size"))
        number = format_bytes(*value);
    else
        snprintf(number.text, sizeof number.text, "%" PRIu64, *value);
    snprintf(summary.text + length, sizeof summary.text - (size_t)length, " (%s)",
             strstr(clause, "errno") ? strerror((int)*value) : number.text);
    return summary;
}

Formatted format_rate(double bytes_per_second) {
    bool slow = bytes_per_second > 0 && bytes_per_second < 10;
    double bytes = bytes_per_second * (slow ? 3600 : 1) + 0.5;
    Formatted rate;
    snprintf(rate.text, sizeof rate.text, "%.20s/%s",
             format_bytes(bytes < 0x1p63 ? (uint64_t)bytes : INT64_MAX).text, slow ? "h" : "s");
    return rate;
}

Formatted format_share(double share) {
    Formatted text;
    snprintf(text.text, sizeof text.text, "%.*f%%", share > 0 && share < 0.01 ? 2 : 1, 100 * share);
    return text;
}
