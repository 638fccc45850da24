/* What a reader of the report should do something about, in plain words. */
#ifndef ISOGC_UI_REPORT_FINDINGS_H
#define ISOGC_UI_REPORT_FINDINGS_H

#include "ui/report/analysis.h"

enum { MOST_FINDINGS = 16 + NOTICE_WORDS };

typedef struct {
    size_t count;
    char *texts[MOST_FINDINGS]; /* safe text, the most pressing first */
} Findings;

Findings findings_for(const Report *report);
void findings_free(Findings *findings);

#endif
