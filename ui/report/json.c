/* The report for a script. */
#include <inttypes.h>
#include <math.h>

#include "agent/common/text.h"
#include "ui/report/figures.h"
#include "ui/report/findings.h"
#include "ui/report/render.h"

static void print_figures(FILE *out, const Report *report) {
    Figure figures[FIGURES];
    figures_of(report, figures);
    for (const Figure *figure = figures; figure < figures + FIGURES; figure++) {
        int decimals = figure->style == AS_SHARE || figure->style == AS_RATE ? 6 : 0;
        fprintf(out, ",\n\"%s\":", figure->key);
        if (isnan(figure->value))
            fputs("null", out);
        else
            fprintf(out, "%.*f", decimals, figure->value);
    }
}

static void print_pauses(FILE *out, const Report *report) {
    const char *comma = "";
    fputs(",\n\"pauses_by_kind\":{", out);
    for (size_t kind = 0; kind < KINDS; kind++) {
        const Spread *spread = &report->pauses_by_kind[kind];
        if (!spread->count)
            continue;
        fprintf(out, "%s\"%s\":{\"count\":%" PRIu64, comma,
                catalog_word(UNIT_PAUSE_KIND, kind)->text, spread->count);
#define PRINT_PERCENTILE(name, label, thousandths)                                                 \
    fprintf(out, ",\"" #name "\":%" PRIu64, spread->name);
        PERCENTILES(PRINT_PERCENTILE)
        fprintf(out, ",\"total_ns\":%" PRIu64 "}", spread->total_ns);
        comma = ",";
    }
    fputs("},\n\"mmu\":[", out);
    for (size_t i = 0; i < WINDOWS && report->mmu[i].process; i++) {
        const Utilisation *at = &report->mmu[i];
        fprintf(out,
                "%s{\"window_ns\":%" PRIu64 ",\"utilisation\":%.6f,\"start_ns\":%" PRIu64
                ",\"pid\":%d}",
                i ? "," : "", at->length_ns, at->utilisation, at->start_ns, (int)at->process->pid);
    }
    fputc(']', out);
}

static void print_triggers(FILE *out, const Report *report) {
    const char *comma = "";
    fputs(",\n\"triggers\":[", out);
    for (size_t scope = 0; scope < SCOPES; scope++)
        for (size_t trigger = 0; trigger < TRIGGERS; trigger++) {
            const CycleSums *sums = &report->cycles[scope][trigger];
            if (!sums->cycles)
                continue;
            fprintf(out,
                    "%s{\"scope\":\"%s\",\"trigger\":\"%s\",\"cycles\":%" PRIu64
                    ",\"duration_ns\":%" PRIu64 ",\"reclaimed_bytes\":%" PRIu64 "}",
                    comma, catalog_word(UNIT_SCOPE, scope)->text,
                    catalog_word(UNIT_TRIGGER, trigger)->text, sums->cycles, sums->duration_ns,
                    sums->reclaimed_bytes);
            comma = ",";
        }
    fputc(']', out);
}

static void print_report(FILE *out, const Report *report) {
    fprintf(out, "\"processes\":%zu,\"dropped_events\":%" PRIu64, report->selection.count,
            report->dropped_events);
    print_figures(out, report);
    print_pauses(out, report);
    print_triggers(out, report);
    fputs(",\n\"leaks\":", out);
    leaks_print_json_sites(out, &report->leaks, SIZE_MAX);
    fputs(",\n\"publishers\":", out);
    leaks_print_json_sites(out, &report->publishers, SIZE_MAX);
    fputs(",\n\"findings\":[", out);
    Findings findings = findings_for(report);
    for (size_t i = 0; i < findings.count; i++) {
        fputs(i ? "," : "", out);
        text_write_json(out, findings.texts[i]);
    }
    findings_free(&findings);
    fputc(']', out);
}

void render_json(FILE *out, const Report *report, const Report *other) {
    fputc('{', out);
    print_report(out, report);
    if (other) {
        fputs(",\n\"other\":{", out);
        print_report(out, other);
        fputc('}', out);
    }
    fputs("}\n", out);
}
