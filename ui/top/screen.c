/* The frame around every page, and which panels a page has at which size. */
#include "ui/top/screen.h"

#include "ui/top/keys.h"
#include "ui/top/list.h"
#include "ui/top/panels.h"

enum {
    LEAST_WIDTH = 40,
    LEAST_HEIGHT = 10,
    TIMELINE_ROWS = 8, /* the least that shows every lane and the axis */
    GRAPH_ROWS = 5,
    MENU_WIDTH = 11,
};

typedef struct {
    Panel *panel;
    int weight;
    Page page; /* that a click in the overview leads to */
} Tile;

/* Panels side by side. */
typedef struct {
    int weight;
    Tile tiles[3];
} Band;

/* A page uses the first of its layouts that fits. */
typedef struct {
    Page page;
    int width, height;
    Band bands[5];
} Layout;

// clang-format off
#define TIMELINE(weight)   {panel_timeline, weight, PAGE_OVERVIEW}
#define HEAP(weight)       {panel_heap, weight, PAGE_OVERVIEW}
#define HISTOGRAM(weight)  {panel_histogram, weight, PAGE_PAUSES}
#define WORST(weight)      {panel_worst, weight, PAGE_PAUSES}
#define DIRTY(weight)      {panel_dirty, weight, PAGE_CYCLES}
#define FUNNEL(weight)     {panel_funnel, weight, PAGE_CYCLES}
#define CYCLES(weight)     {panel_cycles, weight, PAGE_CYCLES}
#define THREADS(weight)    {panel_threads, weight, PAGE_THREADS}
#define PUBLISHERS(weight) {panel_publishers, weight, PAGE_THREADS}
#define LEAKS(weight)      {panel_leaks, weight, PAGE_LEAKS}
#define LOG(weight)        {panel_log, weight, PAGE_LOG}

static const Layout layouts[] = {
    {PAGE_OVERVIEW, 160, 42, {{10, {TIMELINE(2), HISTOGRAM(1)}},
                              {10, {HEAP(2), WORST(1)}},
                              {8, {DIRTY(1), FUNNEL(1), THREADS(1)}},
                              {7, {LEAKS(1), PUBLISHERS(1)}},
                              {7, {LOG(1)}}}},
    {PAGE_OVERVIEW, 110, 24, {{9, {TIMELINE(1)}}, {8, {HEAP(1)}}, {7, {WORST(1), LEAKS(1)}}}},
    {PAGE_OVERVIEW, 0, 30, {{8, {TIMELINE(1)}}, {8, {HEAP(1)}}, {7, {WORST(1)}}, {7, {LEAKS(1)}}}},
    {PAGE_OVERVIEW, 0, 13, {{8, {TIMELINE(1)}}, {7, {HEAP(1)}}}},
    {PAGE_OVERVIEW, 0, 0, {{1, {TIMELINE(1)}}}},
    {PAGE_PAUSES, 0, 0, {{1, {HISTOGRAM(1)}}, {1, {WORST(1)}}}},
    {PAGE_CYCLES, 0, 0, {{1, {DIRTY(4), FUNNEL(3)}}, {1, {CYCLES(1)}}}},
    {PAGE_THREADS, 140, 0, {{1, {THREADS(1)}},
                            {1, {PUBLISHERS(1), {panel_publisher_stack, 1, PAGE_THREADS}}}}},
    {PAGE_THREADS, 0, 0, {{4, {THREADS(1)}}, {3, {PUBLISHERS(1)}},
                          {3, {{panel_publisher_stack, 1, PAGE_THREADS}}}}},
    {PAGE_LEAKS, 0, 0, {{1, {LEAKS(1)}}, {1, {{panel_leak_stack, 1, PAGE_LEAKS}}}}},
    {PAGE_LOG, 0, 0, {{1, {LOG(1)}}}},
};
// clang-format on

static void draw_band(Area area, const Band *band, const Scene *scene) {
    int weights = band->tiles[0].weight + band->tiles[1].weight + band->tiles[2].weight;
    for (const Tile *tile = band->tiles; weights > 0; weights -= tile++->weight) {
        Area part = area_take_left(&area, area.width * tile->weight / weights);
        if (tile->page != scene->view->page)
            view_add_hotspot(scene->view, part, DO_PAGE, (int)tile->page);
        tile->panel(part, scene);
    }
}

static void draw_process(Area area, const Scene *scene) {
    draw_summary(&area, scene);
    const Layout *layout = layouts;
    while (layout->page != scene->view->page || layout->width > area.width ||
           layout->height > area.height)
        layout++;
    int weights = 0;
    for (size_t i = 0; i < sizeof layout->bands / sizeof(Band); i++)
        weights += layout->bands[i].weight;
    for (const Band *band = layout->bands; weights > 0; weights -= band++->weight)
        draw_band(area_take_top(&area, (area.height * band->weight + weights / 2) / weights), band,
                  scene);
}

static void draw_welcome(Area area, const View *view, const PidSet *only) {
    static const char *const live[] = {"No process of yours is using isogc.",
                                       "",
                                       "Start one in another terminal, and it appears here:",
                                       "    isogc run -- YOUR_PROGRAM",
                                       "",
                                       "Replay the runs recorded so far:",
                                       "    isogc-top --replay",
                                       "",
                                       "Other users' processes show under sudo.",
                                       NULL};
    static const char *const replay[] = {"This history holds no process.", "",
                                         "Record one:", "    isogc run --db FILE -- YOUR_PROGRAM",
                                         NULL};
    if (*view->filter || only->count) {
        draw_placeholder(area, *view->filter ? "No process matches the filter. Esc clears it."
                                             : "No process chosen with -p is using isogc.");
        return;
    }
    const char *const *lines = view->player ? replay : live;
    int x = int_max((area.width - 52) / 2, 0), y = int_max((area.height - 9) / 2, 0);
    for (int i = 0; lines[i]; i++)
        draw_text(area, x, y + i,
                  i == 0               ? STYLE_STRONG
                  : lines[i][0] == ' ' ? STYLE_TITLE
                                       : STYLE_PLAIN,
                  lines[i]);
}

/* Space that the list leaves shows the selected process. */
static void draw_processes(Area area, const Scene *scene, const PidSet *only) {
    View *view = scene->view;
    if (view->overlay == OVERLAY_SORT) {
        Area menu = area_take_left(&area, MENU_WIDTH);
        draw_sort_menu(area_take_left(&menu, MENU_WIDTH - 1), view);
    }
    if (!scene->entry) {
        draw_list(area_take_top(&area, 1), view);
        draw_welcome(area, view, only);
        return;
    }
    int spare = area.height - int_max(view->list.count, 3) - 2;
    int rows = int_max(spare, area.height >= 40 ? area.height / 3 : 0);
    Area preview = area_take_bottom(&area, rows >= TIMELINE_ROWS ? rows : 0);
    size_t hotspots = view->hotspot_count;
    draw_list(area, view);
    view_add_hotspot(view, preview, DO_PAGE, PAGE_OVERVIEW);
    /* Under the sort menu a picked row is one of the menu's. */
    if (view->overlay == OVERLAY_SORT)
        view->hotspot_count = hotspots;
    if (preview.height >= TIMELINE_ROWS + GRAPH_ROWS)
        panel_heap(area_take_bottom(&preview, int_min(rows / 2, rows - TIMELINE_ROWS)), scene);
    if (preview.height)
        panel_timeline(preview, scene);
}

void describe_model(const Model *model, char *text, size_t size) {
    size_t running = 0, ended = 0, unfinished = 0;
    uint64_t heap = 0, lost = 0;
    for (size_t i = 0; i < model->count; i++) {
        const Entry *entry = &model->entries[i];
        if (entry->state == ENTRY_HIDDEN)
            continue;
        running += entry->state == ENTRY_RUNNING;
        ended += entry->state == ENTRY_ENDED;
        unfinished += entry->state == ENTRY_UNFINISHED;
        heap = u64_min(heap + (entry->state == ENTRY_RUNNING ? entry->totals.used_bytes : 0),
                       INT64_MAX);
        lost = u64_min(lost + entry->totals.lost_bytes, INT64_MAX);
    }
    char others[2][48] = {"", ""};
    if (ended)
        snprintf(others[0], sizeof others[0], ", %zu ended", ended);
    if (unfinished)
        snprintf(others[1], sizeof others[1], ", %zu unfinished", unfinished);
    else if (model->refused)
        snprintf(others[1], sizeof others[1], ", %zu unreadable", model->refused);
    snprintf(text, size, "%zu running%s%s  heap %s  lost %s", running, others[0], others[1],
             short_bytes(heap).text, short_bytes(lost).text);
}

static void draw_header(Area line, const Model *model, const View *view) {
    char text[192];
    if (model->now_ns)
        draw_text(area_take_right(&line, 9), 0, 0, STYLE_DIM,
                  time_of_day(model->now_ns, false).text);
    int x = draw_text(line, 1, 0, STYLE_TITLE, "isogc-top");
    x = draw_text(line, x + 2, 0, view->frozen ? STYLE_WARNING : STYLE_GOOD,
                  view->player   ? "replay"
                  : view->frozen ? "frozen"
                                 : "live");
    describe_model(model, text, sizeof text);
    x = draw_text(line, x + 2, 0, STYLE_PLAIN, text);
    if (*view->filter)
        draw_format(line, x + 2, 0, STYLE_WARNING, "/%s", view->filter);
}

static void draw_tabs(Area line, View *view) {
    static const char *const names[PAGES] = {"Processes", "Overview", "Pauses", "Cycles",
                                             "Threads",   "Leaks",    "Log"};
    for (int page = 0, x = 0; page < PAGES; page++) {
        bool current = page == (int)view->page;
        int end = draw_format(line, x, 0, current ? STYLE_HEADING : STYLE_DIM,
                              current ? "[%s]" : " %s ", names[page]);
        view_add_hotspot(view, area_part(line, x, 0, end - x, 1), DO_PAGE, page);
        x = end;
    }
}

static void draw_tape(Area line, const Model *model, View *view) {
    const Player *player = view->player;
    char speed[16];
    snprintf(speed, sizeof speed, player->speed < 0 ? "1/%dx" : "%dx",
             1 << int_max(player->speed, -player->speed));
    Area left = area_take_left(&line, 15), right = area_take_right(&line, 25);
    view_add_hotspot(view, left, DO_FREEZE, 0);
    draw_format(left, 1, 0, STYLE_STRONG, "%s %s",
                player->playing         ? "playing"
                : player_at_end(player) ? "the end"
                                        : "paused",
                speed);
    draw_format(right, 1, 0, STYLE_PLAIN, "%.10s %s", format_time(model->now_ns).text,
                time_of_day(model->now_ns, true).text);
    int last = int_max(line.width - 1, 1);
    double played = fraction(u64_less(player->position_ns, player->first_ns),
                             player->last_ns - player->first_ns);
    int knob = (int)(played * last + 0.5);
    for (int x = 0; x < line.width; x++) {
        draw_glyph(line, x, 0, x <= knob ? STYLE_MARK : STYLE_DIM,
                   x < knob    ? L'━'
                   : x == knob ? L'●'
                               : L'─');
        view_add_hotspot(view, area_part(line, x, 0, 1, 1), DO_SEEK_TO, x * 1000 / last);
    }
}

void draw_screen(Area area, const Model *model, View *view, const PidSet *only) {
    view->hotspot_count = 0;
    if (area.width < LEAST_WIDTH || area.height < LEAST_HEIGHT) {
        draw_format(area, 0, 0, STYLE_PLAIN, "Needs %dx%d; q quits", LEAST_WIDTH, LEAST_HEIGHT);
        return;
    }
    draw_header(area_take_top(&area, 1), model, view);
    draw_key_bar(area_take_bottom(&area, 1), view);
    if (view->overlay == OVERLAY_HELP) {
        draw_help(area, view);
        return;
    }
    draw_tabs(area_take_top(&area, 1), view);
    if (view->player && view->player->count)
        draw_tape(area_take_bottom(&area, 1), model, view);
    Scene scene = {view_entry(view), &model->focus, view, view_wanted(view).span_ns,
                   view->page > PAGE_OVERVIEW ? &view->table : NULL};
    if (view->page == PAGE_PROCESSES)
        draw_processes(area, &scene, only);
    else
        draw_process(area, &scene);
}
