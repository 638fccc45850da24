/* Reads the allocation sites of the selected processes, with their stored frames. */
#ifndef ISOGC_UI_EXPORT_SITES_H
#define ISOGC_UI_EXPORT_SITES_H

#include "agent/symbols.h"
#include "ui/export/selection.h"

/* Garbage from a collected API is no leak, so none of it counts as lost here. */
typedef struct {
    uint64_t allocated_bytes, live_bytes, published_bytes, lost_bytes, lost_objects,
        reclaimed_bytes;
} Estimates;

Estimates estimates_of(const Site *site);

typedef struct {
    const Selected *process;
    Estimates estimates;
    uint64_t first_lost_ns, first_lost_bytes; /* when the recorder first saw a loss here, or 0 */
    Stack stack;                              /* its strings last for the visit */
} SiteRow;

typedef void SiteVisitor(void *context, const SiteRow *site);

/* `condition` is SQL on the view `sites`, run for each process with its id as ?1. It may end in
 * ORDER BY and LIMIT. */
bool sites_read(const Selection *selection, const char *condition, SiteVisitor *visit,
                void *context, Error *error);

typedef struct {
    char text[1200];
} FrameText;

/* The function, or else MODULE+0xADDRESS, as safe text. */
FrameText frame_name(const Frame *frame);

#endif
