/* The panels about one process. Each draws its own frame, and works at any size. */
#ifndef ISOGC_UI_TOP_PANELS_H
#define ISOGC_UI_TOP_PANELS_H

#include "ui/top/widgets.h"

typedef struct {
    const Entry *entry;
    const Focus *focus;
    View *view;
    uint64_t span_ns;
    Scroll *scroll; /* the page's cursor, or NULL where several tables share the screen */
} Scene;

typedef void Panel(Area area, const Scene *scene);

/* panel_time.c */
Panel panel_timeline, panel_heap;
/* panel_pauses.c */
Panel panel_histogram, panel_worst;
/* panel_cycles.c */
Panel panel_dirty, panel_funnel, panel_cycles;
/* panel_memory.c */
Panel panel_threads, panel_publishers, panel_publisher_stack, panel_leaks, panel_leak_stack;
/* panel_log.c */
Panel panel_log;

/* summary.c: the figures above the panels. Takes the rows that it uses off the area. */
void draw_summary(Area *area, const Scene *scene);

/* Where most of a pause went, as a phrase. */
void describe_pause(const struct pause_event *pause, char *text, size_t size);

#endif
