/* Prints a ranking of leak sites. */
#include "ui/report/leaks.h"

#include <inttypes.h>

#include "agent/common/text.h"
#include "agent/common/units.h"

LeakTotals leaks_total(const Selection *selection) {
    LeakTotals totals = {0};
    for (size_t i = 0; i < selection->count; i++) {
        const Selected *process = &selection->processes[i];
        totals.lost_bytes += process->lost_bytes;
        totals.kept_bytes += u64_min(process->kept_bytes, process->lost_bytes);
        totals.unchecked += process->global_cycles == 0 && process->allocated_bytes > 0;
    }
    totals.reclaimed_bytes = totals.lost_bytes - totals.kept_bytes;
    return totals;
}

static void print_site(FILE *out, const Ranked *site, size_t rank, bool name_process) {
    const Estimates *of = &site->estimates;
    fprintf(out, "\n#%zu  %s lost in %s object%s", rank, format_bytes(of->lost_bytes).text,
            format_count(of->lost_objects).text, of->lost_objects == 1 ? "" : "s");
    if (site->growth_bytes)
        fprintf(out, ", %s", format_rate(ranked_rate(site)).text);
    else
        fputs(", not growing", out);
    fprintf(out, " (%s reclaimed, %s kept)\n", format_bytes(of->reclaimed_bytes).text,
            format_bytes(of->lost_bytes - of->reclaimed_bytes).text);
    fprintf(out, "    %s", ranked_summary(site).text);
    if (site->culprit)
        fprintf(out, ", through %s", frame_short_name(site->frames).text);
    fputc('\n', out);
    for (size_t i = site->culprit + 1; i < site->depth; i++)
        fprintf(out, "      %s %s\n", site->frames[i - 1].inlined ? "inlined in" : "called from",
                frame_summary(&site->frames[i]).text);
    if (site->processes > 1)
        fprintf(out, "    in %zu processes, such as %s\n", site->processes,
                process_summary(site->process).text);
    else if (name_process)
        fprintf(out, "    in %s\n", process_summary(site->process).text);
}

void leaks_print_text(FILE *out, const Selection *selection, const Ranking *ranking, size_t limit) {
    LeakTotals totals = leaks_total(selection);
    fprintf(out, "%s\n", selection_summary(selection).text);
    if (totals.lost_bytes || ranking->count)
        fprintf(out, "Lost %s: %s reclaimed, %s kept.\n", format_bytes(totals.lost_bytes).text,
                format_bytes(totals.reclaimed_bytes).text, format_bytes(totals.kept_bytes).text);
    else if (totals.unchecked < selection->count)
        fputs("No lost memory was found.\n", out);
    if (totals.unchecked)
        fprintf(out, "%zu process%s ran no collection, so what %s lost is not known.\n",
                totals.unchecked, totals.unchecked == 1 ? "" : "es",
                totals.unchecked == 1 ? "it" : "they");
    if (ranking->count)
        fputs("The figures by site are estimates, from sampled allocations.\n", out);
    else if (totals.lost_bytes)
        fputs("None of the lost objects was sampled, so no site is known. Run for longer.\n", out);
    bool any_line = false;
    for (size_t i = 0; i < ranking->count && i < limit; i++) {
        const Ranked *site = ranking->sites[i];
        print_site(out, site, i + 1, selection->count > 1);
        any_line |= site->depth && site->frames[site->culprit].line;
    }
    if (ranking->count > limit)
        fprintf(out, "\nAnd %zu more; --top 0 shows all.\n", ranking->count - limit);
    if (ranking->count && !any_line)
        fputs("\nFor lines, build with -g or install the program's debug symbols.\n", out);
}

static void print_json_frame(FILE *out, const Frame *frame) {
    fputs("\"function\":", out);
    text_write_json(out, frame->function);
    fputs(",\"file\":", out);
    text_write_json(out, frame->file);
    fprintf(out, ",\"line\":%u,\"module\":", frame->line);
    text_write_json(out, frame->module);
    fprintf(out, ",\"address\":\"0x%" PRIx64 "\"", frame->address);
}

static void print_json_site(FILE *out, const Ranked *site) {
    const Estimates *of = &site->estimates;
    fputc('{', out);
    print_json_frame(out, site->depth ? &site->frames[site->culprit]
                                      : &(Frame){.function = "", .file = "", .module = ""});
    fprintf(out,
            ",\"lost_bytes\":%" PRIu64 ",\"lost_objects\":%" PRIu64 ",\"reclaimed_bytes\":%" PRIu64
            ",\"kept_bytes\":%" PRIu64 ",\"lost_bytes_per_second\":%.3f,\"live_bytes\":%" PRIu64
            ",\"published_bytes\":%" PRIu64 ",\"processes\":%zu,\"pid\":%d,\"command\":",
            of->lost_bytes, of->lost_objects, of->reclaimed_bytes,
            of->lost_bytes - of->reclaimed_bytes, ranked_rate(site), of->live_bytes,
            of->published_bytes, site->processes, (int)site->process->pid);
    text_write_json(out, site->process->command);
    fputs(",\"frames\":[", out);
    for (size_t i = 0; i < site->depth; i++) {
        fputs(i ? ",{" : "{", out);
        print_json_frame(out, &site->frames[i]);
        fprintf(out, ",\"inlined\":%s}", site->frames[i].inlined ? "true" : "false");
    }
    fputs("]}", out);
}

void leaks_print_json_sites(FILE *out, const Ranking *ranking, size_t limit) {
    fputc('[', out);
    for (size_t i = 0; i < ranking->count && i < limit; i++) {
        fputs(i ? ",\n" : "\n", out);
        print_json_site(out, ranking->sites[i]);
    }
    fputc(']', out);
}

static void print_top(FILE *out, const Ranking *ranking, size_t limit) {
    for (size_t i = 0; i < ranking->count && i < limit; i++) {
        const Ranked *site = ranking->sites[i];
        fprintf(out, "isogc: %10s lost in %s\n", format_bytes(site->estimates.lost_bytes).text,
                ranked_with_caller(site).text);
    }
    if (ranking->count > limit)
        fprintf(out, "isogc: and %zu more; 'isogc leaks' has the stacks\n", ranking->count - limit);
}

void leaks_print_top(FILE *out, sqlite3 *db, uint64_t run, size_t limit) {
    char *condition =
        checked(sqlite3_mprintf("run = %llu AND lost_bytes > 0", (unsigned long long)run));
    Selection selection;
    Ranking ranking = {.callers = 2};
    Error error;
    if (selection_load(&selection, db, condition, &error) &&
        ranking_load(&ranking, &selection, BY_LOST, &error))
        print_top(out, &ranking, limit);
    else
        complain("%s", error.text);
    ranking_free(&ranking);
    selection_free(&selection);
    sqlite3_free(condition);
}
