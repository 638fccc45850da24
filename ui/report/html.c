/* The report as one page that needs nothing else. Its policy forbids scripts and requests, so even
 * a slip in escaping could run nothing. */
#include <string.h>

#include "ui/report/findings.h"
#include "ui/report/plots.h"
#include "ui/report/render.h"
#include "ui/report/svg.h"
#include "ui/report/tables.h"

enum { SHOWN_STACKS = 10 };

/* The colours stay apart for the common kinds of colour blindness. */
static const char HEAD[] =
    "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
    "<meta http-equiv=\"Content-Security-Policy\""
    " content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<title>isogc report</title><style>\n"
    ":root { color-scheme: light dark; --faint: #8883; --dim: #666 }\n"
    "@media (prefers-color-scheme: dark) { :root { --dim: #aaa } }\n"
    "body { font: 15px/1.45 system-ui, sans-serif; max-width: 960px; margin: 2em auto;"
    " padding: 0 1em; overflow-wrap: break-word }\n"
    "h1 { margin-bottom: .1em } h2 { font-size: 1.15em; margin: 1.6em 0 .4em }\n"
    "header p { margin: 0; color: var(--dim) } li { margin: .3em 0 }\n"
    "section { overflow-x: auto }\n"
    "table { border-collapse: collapse; font-variant-numeric: tabular-nums }\n"
    "td, th { padding: .2em .8em; border-bottom: 1px solid var(--faint); text-align: left }\n"
    ".r { text-align: right; white-space: nowrap }\n"
    ".plots { display: flex; flex-wrap: wrap; gap: 1em 20px; margin-top: 2em }\n"
    "figure { margin: 0; flex: 1 1 100%; min-width: 0 } .half { flex: 1 1 380px; max-width: 470px "
    "}\n"
    "figcaption span { margin-left: 1em; white-space: nowrap }\n"
    "figcaption i { display: inline-block; width: .8em; height: .8em; margin-right: .35em;"
    " background: currentColor }\n"
    "svg text { font-size: 12px; fill: var(--dim) } .grid { stroke: var(--faint) }\n"
    ".line, .dots { fill: none; stroke: currentColor; stroke-width: 2; stroke-linecap: round;"
    " stroke-linejoin: round }\n"
    ".dots { stroke-width: 4 } .area, .bars { fill: currentColor } .bars { opacity: .75 }\n"
    ".c0 { color: #2b83c6 } .c1 { color: #dd6410 } .c2 { color: #12a37c } .c3 { color: #c77fb0 }\n"
    "summary { cursor: pointer } pre { margin: .3em 0 .8em 1.2em; white-space: pre-wrap }\n"
    "</style></head><body>\n<header><h1>isogc report</h1>\n";

static void write_element(FILE *out, const char *tag, const char *attributes, const char *text) {
    fprintf(out, "<%s%s>", tag, attributes);
    html_write_text(out, text);
    fprintf(out, "</%s>", tag);
}

static void write_table(FILE *out, const Table *table) {
    size_t columns = strlen(table->alignment);
    fputs("<section>", out);
    write_element(out, "h2", "", table->title);
    fputs("<table>\n", out);
    for (size_t row = 0; row < table->count; row += columns) {
        fputs("<tr>", out);
        for (size_t column = 0; column < columns; column++)
            write_element(out, row == 0 && table->headed ? "th" : "td",
                          table->alignment[column] == 'r' ? " class=\"r\"" : "",
                          table->cells[row + column]);
        fputs("</tr>\n", out);
    }
    fputs("</table></section>\n", out);
}

static void write_findings(FILE *out, const Report *report) {
    Findings findings = findings_for(report);
    fputs("<h2>Findings</h2><ul>\n", out);
    for (size_t i = 0; i < findings.count; i++)
        write_element(out, "li", "", findings.texts[i]);
    fputs("</ul>\n", out);
    findings_free(&findings);
}

static void write_stacks(FILE *out, const Ranking *leaks) {
    fputs(leaks->count ? "<h2>Stacks of the leak sites</h2>\n" : "", out);
    for (size_t i = 0; i < leaks->count && i < SHOWN_STACKS; i++) {
        const Ranked *site = leaks->sites[i];
        fprintf(out, "<details%s><summary>%s in ", i ? "" : " open",
                format_bytes(site->estimates.lost_bytes).text);
        html_write_text(out, ranked_summary(site).text);
        fputs("</summary><pre>", out);
        for (const Frame *frame = site->frames; frame < site->frames + site->depth; frame++) {
            html_write_text(out, frame_summary(frame).text);
            fputs(frame->inlined ? " (inlined)\n" : "\n", out);
        }
        fputs("</pre></details>\n", out);
    }
}

static void write_heading(FILE *out, const Report *report, bool named) {
    fputs("<p>", out);
    if (named)
        write_element(out, "b", "", report->name);
    fputs(named ? ": " : "", out);
    html_write_text(out, selection_summary(&report->selection).text);
    fputs("</p>\n", out);
}

void render_html(FILE *out, const Report *report, const Report *other) {
    fputs(HEAD, out);
    write_heading(out, report, other);
    if (other)
        write_heading(out, other, true);
    fputs("</header>\n", out);
    if (!other)
        write_findings(out, report);
    Tables tables = tables_for(report, other);
    for (size_t i = 0; i < tables.count; i++)
        if (tables.tables[i].leading)
            write_table(out, &tables.tables[i]);
    fputs("<div class=\"plots\">\n", out);
    plots_write(out, report, other);
    fputs("</div>\n", out);
    for (size_t i = 0; i < tables.count; i++)
        if (!tables.tables[i].leading)
            write_table(out, &tables.tables[i]);
    tables_free(&tables);
    if (!other)
        write_stacks(out, &report->leaks);
    fputs("</body></html>\n", out);
}
