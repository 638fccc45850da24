/* Words frames, processes and figures for people. All of it is safe text, for one line. */
#ifndef ISOGC_UI_REPORT_WORDING_H
#define ISOGC_UI_REPORT_WORDING_H

#include "agent/common/units.h"
#include "ui/export/sites.h"

/* As frame_name, without the templates and parameters of a long C++ name. */
FrameText frame_short_name(const Frame *frame);

/* "FUNCTION at FILE:LINE". A file under the working directory is named from there. */
FrameText frame_summary(const Frame *frame);

FrameText process_summary(const Selected *process);
FrameText selection_summary(const Selection *selection);

/* What a notice means, with its value if one is given. */
FrameText notice_summary(uint64_t notice, const uint64_t *value);

Formatted format_rate(double bytes_per_second); /* "1.50 MiB/s", "300 B/h" */
Formatted format_share(double share);           /* "12.5%" */

#endif
