/* The three forms of a report. `other`, if not NULL, is a run to compare it with. */
#ifndef ISOGC_UI_REPORT_RENDER_H
#define ISOGC_UI_REPORT_RENDER_H

#include "ui/report/analysis.h"

void render_text(FILE *out, const Report *report, const Report *other);
void render_json(FILE *out, const Report *report, const Report *other);
void render_html(FILE *out, const Report *report, const Report *other);

#endif
