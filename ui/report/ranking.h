/* Sites from any number of processes, merged where their stacks read the same, and ranked. */
#ifndef ISOGC_UI_REPORT_RANKING_H
#define ISOGC_UI_REPORT_RANKING_H

#include "ui/report/wording.h"

typedef struct {
    /* From the runtime's entry point, if the allocation went through one such as strdup, to main.
     */
    Frame *frames;
    size_t depth, culprit;
    Estimates estimates;
    uint64_t growth_bytes, from_ns, to_ns; /* behind the rate */
    const Selected *process;               /* the latest of them */
    size_t processes;
} Ranked;

/* Starts zeroed but for `callers`. */
typedef struct {
    size_t callers; /* the frames kept, from the culprit on */
    Ranked **sites;
    size_t count, capacity;
    Estimates sum;
    void *index;
} Ranking;

typedef enum { BY_LOST, BY_RATE, BY_LIVE, BY_PUBLISHED, BY_ALLOCATED } Order;

/* A SiteVisitor. One process's sites must come together. */
void ranking_add(void *ranking, const SiteRow *site);
void ranking_sort(Ranking *ranking, Order order);
void ranking_free(Ranking *ranking);

/* Adds the sites that matter to that order, and sorts. */
bool ranking_load(Ranking *ranking, const Selection *selection, Order order, Error *error);

/* Bytes lost each second. It is 0 for a site that lost memory once and then stopped. */
double ranked_rate(const Ranked *site);

/* The frame_summary of the site's culprit. */
FrameText ranked_summary(const Ranked *site);

/* The same with its caller's name, for the culprit may be only a wrapper of malloc. */
FrameText ranked_with_caller(const Ranked *site);

#endif
