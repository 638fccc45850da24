/* Whose memory it is: blocks by thread, and the sites whose objects are published or lost. */
#include <inttypes.h>
#include <string.h>

#include "ui/top/panels.h"

static uint64_t all_blocks(const struct thread_event *blocks) {
    return u64_min(u64_min(blocks->private_blocks + blocks->mixed_blocks, INT64_MAX) +
                       blocks->public_blocks,
                   INT64_MAX);
}

static void draw_blocks(Area bar, const struct thread_event *blocks, uint64_t most) {
    const struct {
        uint64_t up_to;
        Style style;
        wchar_t glyph;
    } parts[] = {{all_blocks(blocks), STYLE_MARK, L'░'},
                 {blocks->private_blocks + blocks->mixed_blocks, STYLE_WARNING, L'▒'},
                 {blocks->private_blocks, STYLE_GOOD, L'█'}};
    for (size_t i = 0; i < sizeof parts / sizeof parts[0]; i++)
        draw_fill(area_part(bar, 0, 0, (int)(fraction(parts[i].up_to, most) * bar.width + 0.5), 1),
                  parts[i].style, parts[i].glyph);
}

void panel_threads(Area area, const Scene *scene) {
    static const Column columns[] = {{"THREAD", 7, 0}, {"NAME", -15, 56}, {"PRIVATE", 7, 0},
                                     {"MIXED", 6, 0},  {"PUBLIC", 6, 0},  {"", 0, 0}};
    const Focus *focus = scene->focus;
    char note[64] = "█ private  ▒ mixed  ░ public";
    Area inside = draw_box(area, "Blocks by thread", note);
    if (focus->thread_count == 0) {
        draw_placeholder(inside, "No thread has reported its blocks.");
        return;
    }
    /* The page's cursor is in the sites, so where threads do not fit the largest are shown. */
    size_t order[THREAD_ROWS], rows = (size_t)int_max(inside.height - 1, 1);
    for (size_t i = 0, at; i < focus->thread_count; order[at] = i++)
        for (at = i; at > 0 && focus->thread_count > rows &&
                     all_blocks(&focus->threads[order[at - 1]].blocks) <
                         all_blocks(&focus->threads[i].blocks);
             at--)
            order[at] = order[at - 1];
    uint64_t most = 0;
    for (size_t i = 0; i < focus->thread_count; i++)
        most = u64_max(most, all_blocks(&focus->threads[i].blocks));
    if (focus->thread_count > rows)
        draw_format(area, 2, area.height - 1, STYLE_DIM, " and %zu smaller ",
                    focus->thread_count - rows);
    Table table = table_begin(inside, columns, focus->thread_count, scene->view, NULL);
    while (table_next_row(&table) && (size_t)table.row < focus->thread_count) {
        const ThreadRow *row = &focus->threads[order[table.row]];
        snprintf(note, sizeof note, "%" PRIu64, row->blocks.owner);
        table_cell(&table, STYLE_PLAIN, note);
        table_cell(&table, STYLE_PLAIN, row->name);
        table_cell(&table, STYLE_GOOD, short_count(row->blocks.private_blocks).text);
        table_cell(&table, STYLE_WARNING, short_count(row->blocks.mixed_blocks).text);
        table_cell(&table, STYLE_MARK, short_count(row->blocks.public_blocks).text);
        draw_blocks(table_space(&table), &row->blocks, most);
    }
}

static void draw_frame(Area area, int y, const Frame *frame, Style name_style, Style place_style) {
    char place[256] = "";
    if (frame->line)
        snprintf(place, sizeof place, "%s:%" PRIu32, basename(frame->file), frame->line);
    else if (*frame->function)
        snprintf(place, sizeof place, "%s", basename(frame->module));
    /* A long C++ name gives way to the file and line. */
    int room = int_max(area.width - text_columns(place) - 1, area.width / 3);
    int x =
        draw_text(area_part(area, 0, y, room, 1), 0, 0, name_style, frame_short_name(frame).text);
    draw_text(area, x + 1, y, place_style, place);
}

static void draw_site(Table *table, const Ranked *site) {
    if (site->depth == 0)
        table_cell(table, STYLE_DIM, "(no stack)");
    else
        draw_frame(table_space(table), 0, &site->frames[site->culprit],
                   table_style(table, STYLE_STRONG), table_style(table, STYLE_MARK));
}

static Formatted percent(uint64_t part, uint64_t whole) {
    Formatted out;
    snprintf(out.text, sizeof out.text, "%.0f%%", 100 * fraction(part, whole));
    return out;
}

static const char *sites_note(const Scene *scene) {
    return scene->view->player && scene->entry->state == ENTRY_RUNNING ? "sampled, as at the end"
                                                                       : "sampled";
}

void panel_leaks(Area area, const Scene *scene) {
    static const Column columns[] = {{"LOST", 6, 0},        {"SHARE", 5, 0},      {"RATE", 10, 60},
                                     {"OBJECTS", 7, 90},    {"RECLAIMED", 9, 70}, {"KEPT", 6, 90},
                                     {"ALLOCATED AT", 0, 0}};
    const Ranking *list = &scene->focus->leaks;
    Area inside = draw_box(area, "Leak sites", sites_note(scene));
    if (list->count == 0) {
        draw_placeholder(inside, scene->entry->totals.lost_bytes
                                     ? "No sampled allocation from malloc has been lost."
                                     : "Nothing has been lost.");
        return;
    }
    Table table = table_begin(inside, columns, list->count, scene->view, scene->scroll);
    while (table_next_row(&table)) {
        const Ranked *row = list->sites[table.row];
        const Estimates *site = &row->estimates;
        table_cell(&table, STYLE_WARNING, short_bytes(site->lost_bytes).text);
        table_cell(&table, STYLE_PLAIN, percent(site->lost_bytes, list->sum.lost_bytes).text);
        table_cell(&table, STYLE_PLAIN, format_rate(ranked_rate(row)).text);
        table_cell(&table, STYLE_PLAIN, short_count(site->lost_objects).text);
        table_cell(&table, STYLE_PLAIN, short_bytes(site->reclaimed_bytes).text);
        table_cell(&table, STYLE_PLAIN,
                   short_bytes(u64_less(site->lost_bytes, site->reclaimed_bytes)).text);
        draw_site(&table, row);
    }
}

void panel_publishers(Area area, const Scene *scene) {
    static const Column columns[] = {
        {"PUBLISHED", 9, 0}, {"ESCAPED", 7, 0}, {"LIVE", 6, 70}, {"ALLOCATED AT", 0, 0}};
    const Ranking *list = &scene->focus->publishers;
    Area inside = draw_box(area, "Publish sites", sites_note(scene));
    if (list->count == 0) {
        draw_placeholder(inside, "No sampled allocation has been published.");
        return;
    }
    Table table = table_begin(inside, columns, list->count, scene->view, scene->scroll);
    while (table_next_row(&table)) {
        const Ranked *row = list->sites[table.row];
        uint64_t published = row->estimates.published_bytes;
        table_cell(&table, STYLE_PLAIN, short_bytes(published).text);
        table_cell(&table, STYLE_PLAIN, percent(published, row->estimates.allocated_bytes).text);
        table_cell(&table, STYLE_PLAIN, short_bytes(row->estimates.live_bytes).text);
        draw_site(&table, row);
    }
}

static void draw_stack(Area area, const Scene *scene, const Ranking *list) {
    Area inside = draw_box(area, "Stack", "innermost first");
    if (list->count == 0)
        return;
    const Ranked *site = list->sites[u64_min((size_t)scene->scroll->cursor, list->count - 1)];
    for (size_t i = 0; i < site->depth; i++)
        draw_frame(inside, (int)i, &site->frames[i],
                   i == site->culprit ? STYLE_STRONG : STYLE_PLAIN, STYLE_MARK);
}

void panel_leak_stack(Area area, const Scene *scene) {
    draw_stack(area, scene, &scene->focus->leaks);
}

void panel_publisher_stack(Area area, const Scene *scene) {
    draw_stack(area, scene, &scene->focus->publishers);
}
