/* Merges and orders sites. */
#include "ui/report/ranking.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "agent/common/text.h"
#include "agent/common/units.h"

enum { SETTLING_SECONDS = 10 };

/* By what a reader sees, so that unrolled calls and rebuilt programs merge. */
static int compare_frames(const Frame *a, const Frame *b) {
    int order = u64_compare(a->line, b->line);
    order = order ? order : strcmp(a->function, b->function);
    order = order ? order : strcmp(a->file, b->file);
    if (order || a->line)
        return order;
    return !*a->function && a->address != b->address ? u64_compare(a->address, b->address)
                                                     : strcmp(a->module, b->module);
}

static int compare_stacks(const void *left, const void *right) {
    const Ranked *a = left, *b = right;
    int order = 0;
    for (size_t i = 0; !order && i < a->depth && i < b->depth; i++)
        order = compare_frames(&a->frames[i], &b->frames[i]);
    return order ? order : u64_compare(a->depth, b->depth);
}

static Ranked trim(const Stack *stack, size_t callers) {
    size_t culprit = frames_culprit(stack->frames, stack->depth);
    size_t first = culprit ? culprit - 1 : 0, end = culprit;
    while (end < stack->depth && end - culprit < callers) {
        const char *function = stack->frames[end].function;
        if (end > culprit && strcmp(function, "start_thread") == 0)
            break;
        end++;
        if (strcmp(function, "main") == 0)
            break;
    }
    return (Ranked){(Frame *)stack->frames + first, end - first, .culprit = culprit - first};
}

static char *copy_safe(const char *text) {
    return text_make_safe(checked(strdup(text)));
}

static void free_site(void *allocation) {
    Ranked *site = allocation;
    for (size_t i = 0; i < site->depth; i++) {
        free((char *)site->frames[i].function);
        free((char *)site->frames[i].file);
        free((char *)site->frames[i].module);
    }
    free(site);
}

static Ranked *find_or_add(Ranking *ranking, const Stack *stack) {
    Frame frames[STACK_FRAMES];
    Ranked key = trim(stack, ranking->callers);
    for (size_t i = 0; i < key.depth; i++) {
        frames[i] = key.frames[i];
        frames[i].function = copy_safe(frames[i].function);
        frames[i].file = copy_safe(frames[i].file);
        frames[i].module = copy_safe(frames[i].module);
    }
    Ranked *site = checked(malloc(sizeof *site + key.depth * sizeof(Frame)));
    *site = key;
    site->frames = memcpy(site + 1, frames, key.depth * sizeof(Frame));
    Ranked *found = *(Ranked **)checked(tsearch(site, &ranking->index, compare_stacks));
    if (found != site) {
        free_site(site);
        return found;
    }
    ranking->sites =
        reserve(ranking->sites, &ranking->capacity, ranking->count + 1, sizeof(void *));
    return ranking->sites[ranking->count++] = site;
}

static void add_capped(uint64_t *sum, uint64_t more) {
    *sum = more < INT64_MAX - *sum ? *sum + more : INT64_MAX;
}

static void add_estimates(Estimates *sum, const Estimates *more) {
    add_capped(&sum->allocated_bytes, more->allocated_bytes);
    add_capped(&sum->live_bytes, more->live_bytes);
    add_capped(&sum->published_bytes, more->published_bytes);
    add_capped(&sum->lost_bytes, more->lost_bytes);
    add_capped(&sum->lost_objects, more->lost_objects);
    add_capped(&sum->reclaimed_bytes, u64_min(more->reclaimed_bytes, more->lost_bytes));
}

/* What a site lost when it was first seen may have taken any time, or have been lost once, at the
 * start. So the rate is that since, if the process went on for long enough to tell. */
static void add_growth(Ranked *ranked, const SiteRow *site) {
    uint64_t from_ns = site->process->started_ns, to_ns = site->process->updated_ns;
    uint64_t bytes = site->estimates.lost_bytes;
    if (site->first_lost_ns > from_ns && site->first_lost_ns + SETTLING_SECONDS * SECOND < to_ns &&
        site->first_lost_bytes <= bytes) {
        from_ns = site->first_lost_ns;
        bytes -= site->first_lost_bytes;
    }
    add_capped(&ranked->growth_bytes, bytes);
    if (!ranked->processes || from_ns < ranked->from_ns)
        ranked->from_ns = from_ns;
    u64_raise(&ranked->to_ns, to_ns);
}

void ranking_add(void *context, const SiteRow *site) {
    Ranking *ranking = context;
    Ranked *ranked = find_or_add(ranking, &site->stack);
    add_estimates(&ranked->estimates, &site->estimates);
    add_estimates(&ranking->sum, &site->estimates);
    add_growth(ranked, site);
    ranked->processes += ranked->process != site->process;
    ranked->process = site->process;
}

double ranked_rate(const Ranked *site) {
    return site->to_ns > site->from_ns
               ? (double)site->growth_bytes * SECOND / (double)(site->to_ns - site->from_ns)
               : 0;
}

static double weight(const Ranked *site, Order order) {
    const Estimates *of = &site->estimates;
    return order == BY_RATE ? ranked_rate(site)
                            : (double)(order == BY_LOST        ? of->lost_bytes
                                       : order == BY_LIVE      ? of->live_bytes
                                       : order == BY_PUBLISHED ? of->published_bytes
                                                               : of->allocated_bytes);
}

static int compare_weights(const void *left, const void *right, void *order) {
    const Ranked *a = *(Ranked *const *)left, *b = *(Ranked *const *)right;
    double first = weight(a, *(Order *)order), second = weight(b, *(Order *)order);
    if (first != second)
        return first < second ? 1 : -1;
    int by_loss = u64_compare(b->estimates.lost_bytes, a->estimates.lost_bytes);
    return by_loss ? by_loss : compare_stacks(a, b);
}

void ranking_sort(Ranking *ranking, Order order) {
    if (ranking->count)
        qsort_r(ranking->sites, ranking->count, sizeof(void *), compare_weights, &order);
}

/* Small sites have no frames, and merged they could pass for a large one. */
#define LARGEST(column)                                                                            \
    column " > 0 AND EXISTS (SELECT 1 FROM frame WHERE process = ?1 AND site = sites.site) ORDER " \
           "BY " column " DESC LIMIT 32"

bool ranking_load(Ranking *ranking, const Selection *selection, Order order, Error *error) {
    const char *condition = order == BY_LIVE        ? LARGEST("live_bytes")
                            : order == BY_PUBLISHED ? LARGEST("published_bytes")
                            : order == BY_ALLOCATED ? LARGEST("allocated_bytes")
                                                    : "lost_bytes > 0 AND NOT collected";
    bool read = sites_read(selection, condition, ranking_add, ranking, error);
    ranking_sort(ranking, order);
    return read;
}

void ranking_free(Ranking *ranking) {
    tdestroy(ranking->index, free_site);
    free(ranking->sites);
    *ranking = (Ranking){0};
}

FrameText ranked_summary(const Ranked *site) {
    return site->depth ? frame_summary(&site->frames[site->culprit])
                       : (FrameText){"(no stack was recorded)"};
}

FrameText ranked_with_caller(const Ranked *site) {
    FrameText cell = ranked_summary(site);
    size_t length = strlen(cell.text);
    if (site->culprit + 1 < site->depth)
        snprintf(cell.text + length, sizeof cell.text - length, ", from %.300s",
                 frame_short_name(&site->frames[site->culprit + 1]).text);
    text_make_safe(cell.text);
    return cell;
}
