/* The report for a terminal. */
#include <stdlib.h>
#include <string.h>

#include "agent/common/text.h"
#include "ui/report/findings.h"
#include "ui/report/render.h"
#include "ui/report/tables.h"

enum { LINE_COLUMNS = 80, MOST_COLUMNS = 16 };

static void print_table(FILE *out, const Table *table) {
    size_t columns = strlen(table->alignment), widths[MOST_COLUMNS] = {0};
    for (size_t i = 0; i < table->count; i++)
        if (strlen(table->cells[i]) > widths[i % columns])
            widths[i % columns] = strlen(table->cells[i]);
    fprintf(out, "\n%s\n", table->title);
    for (size_t i = 0; i < table->count; i++) {
        size_t column = i % columns;
        bool last = column + 1 == columns, left = table->alignment[column] == 'l';
        int width = last && left ? 0 : (int)widths[column];
        if (!last || *table->cells[i])
            fprintf(out, "  %*s", left ? -width : width, table->cells[i]);
        if (last)
            fputc('\n', out);
    }
}

static void print_wrapped(FILE *out, const char *text) {
    size_t column = (size_t)fprintf(out, "  -");
    while (*text) {
        size_t length = strcspn(text, " ");
        if (column > 3 && column + 1 + length > LINE_COLUMNS)
            column = (size_t)fprintf(out, "\n   ") - 1;
        column += (size_t)fprintf(out, " %.*s", (int)length, text);
        text += length + strspn(text + length, " ");
    }
    fputc('\n', out);
}

static void print_heading(FILE *out, const Report *report, bool named) {
    FrameText name;
    if (named)
        fprintf(out, "%s: ", text_copy_safe(name.text, sizeof name.text, report->name));
    fprintf(out, "%s\n", selection_summary(&report->selection).text);
}

void render_text(FILE *out, const Report *report, const Report *other) {
    print_heading(out, report, other);
    if (other) {
        print_heading(out, other, true);
    } else {
        fputs("\nFindings\n", out);
        Findings findings = findings_for(report);
        for (size_t i = 0; i < findings.count; i++)
            print_wrapped(out, findings.texts[i]);
        findings_free(&findings);
    }
    Tables tables = tables_for(report, other);
    for (size_t i = 0; i < tables.count; i++)
        print_table(out, &tables.tables[i]);
    tables_free(&tables);
}
