/* Joins the views `sites` and `frames`. */
#include "ui/export/sites.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "agent/common/text.h"
#include "agent/history.h"

static char *copy_at(sqlite3_stmt *row, int column) {
    return checked(strdup(history_text_at(row, column)));
}

Estimates estimates_of(const Site *site) {
    uint64_t leaks = !site->collected;
    return (Estimates){.allocated_bytes = site->allocated_bytes,
                       .live_bytes = site->live_bytes,
                       .published_bytes = site->published_bytes,
                       .lost_bytes = leaks * site->lost_bytes,
                       .lost_objects = leaks * site->lost_objects,
                       .reclaimed_bytes = leaks * site->reclaimed_bytes};
}

static bool visit_site(sqlite3_stmt *row, sqlite3_stmt *frames, const Selected *process,
                       SiteVisitor *visit, void *context) {
    Site figures = {.collected = history_number_at(row, 1),
                    .allocated_bytes = history_number_at(row, 2),
                    .live_bytes = history_number_at(row, 3),
                    .published_bytes = history_number_at(row, 4),
                    .lost_bytes = history_number_at(row, 5),
                    .lost_objects = history_number_at(row, 6),
                    .reclaimed_bytes = history_number_at(row, 7)};
    SiteRow site = {.process = process,
                    .estimates = estimates_of(&figures),
                    .first_lost_ns = history_number_at(row, 8),
                    .first_lost_bytes = history_number_at(row, 9)};
    sqlite3_reset(frames);
    sqlite3_bind_int64(frames, 1, process->id);
    sqlite3_bind_int64(frames, 2, sqlite3_column_int64(row, 0));
    sqlite3_bind_int(frames, 3, STACK_FRAMES);
    int result;
    while ((result = sqlite3_step(frames)) == SQLITE_ROW)
        site.stack.frames[site.stack.depth++] =
            (Frame){.function = copy_at(frames, 0),
                    .file = copy_at(frames, 1),
                    .module = copy_at(frames, 2),
                    .address = (uint64_t)sqlite3_column_int64(frames, 3),
                    .line = (uint32_t)history_number_at(frames, 4),
                    .inlined = history_number_at(frames, 5)};
    if (result == SQLITE_DONE)
        visit(context, &site);
    for (const Frame *frame = site.stack.frames; site.stack.depth--; frame++) {
        free((char *)frame->function);
        free((char *)frame->file);
        free((char *)frame->module);
    }
    return result == SQLITE_DONE;
}

bool sites_read(const Selection *selection, const char *condition, SiteVisitor *visit,
                void *context, Error *error) {
    char *sql = checked(sqlite3_mprintf(
        "SELECT site, collected, allocated_bytes, live_bytes, published_bytes, lost_bytes,"
        " lost_objects, reclaimed_bytes, first_lost_ns, first_lost_bytes"
        " FROM sites WHERE process = ?1 AND %s",
        condition));
    sqlite3_stmt *sites = NULL, *frames = NULL;
    bool read = sqlite3_prepare_v2(selection->db, sql, -1, &sites, NULL) == SQLITE_OK &&
                sqlite3_prepare_v2(selection->db,
                                   "SELECT function, file, module, address, line, inlined FROM"
                                   " frames WHERE process = ? AND site = ? ORDER BY depth LIMIT ?",
                                   -1, &frames, NULL) == SQLITE_OK;
    sqlite3_free(sql);
    for (size_t i = 0; read && i < selection->count; i++) {
        sqlite3_reset(sites);
        sqlite3_bind_int64(sites, 1, selection->processes[i].id);
        int result = SQLITE_ROW;
        while (read && (result = sqlite3_step(sites)) == SQLITE_ROW)
            read = visit_site(sites, frames, &selection->processes[i], visit, context);
        read = result == SQLITE_DONE;
    }
    if (!read)
        history_explain(selection->db, error);
    sqlite3_finalize(sites);
    sqlite3_finalize(frames);
    return read;
}

FrameText frame_name(const Frame *frame) {
    FrameText name;
    if (*frame->function)
        snprintf(name.text, sizeof name.text, "%s", frame->function);
    else
        snprintf(name.text, sizeof name.text, "%.256s%s0x%" PRIx64, basename(frame->module),
                 *frame->module ? "+" : "", frame->address);
    text_make_safe(name.text);
    return name;
}
