/* What a cycle tells the tools. For the driver, but for report_gauges. */
#ifndef ISOGC_COLLECT_REPORT_H
#define ISOGC_COLLECT_REPORT_H

#include "libisogc/collect/delete.h"

void report_gauges(void);
void report_start(const Cycle *cycle);
void report_phase(unsigned phase, const Cycle *cycle);
/* Counts what has been marked since cycle->at_round as rescued, if there are candidates. */
void report_round(Cycle *cycle, unsigned stage, size_t pages, size_t root_pages, size_t limit);
void report_end(const Cycle *cycle, const Deletion *deletion);

#endif
