/* Fills the report's tables. */
#include "ui/report/tables.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "agent/common/text.h"
#include "ui/report/figures.h"

enum { SHOWN_SITES = 10, SHOWN_PROCESSES = 10 };

static void add_cells(Table *table, const char *const *cells, size_t count) {
    table->cells = reserve(table->cells, &table->capacity, table->count + count, sizeof(char *));
    for (size_t i = 0; i < count; i++)
        table->cells[table->count++] = text_make_safe(checked(strdup(cells[i])));
}

#define ROW(table, ...)                                                                            \
    add_cells(table, (const char *[]){__VA_ARGS__},                                                \
              sizeof((const char *[]){__VA_ARGS__}) / sizeof(char *))

static Table summary_table(const Report *report) {
    Table table = {"Summary", "lr", .headed = false};
    Figure figures[FIGURES];
    figures_of(report, figures);
    for (const Figure *figure = figures; figure < figures + FIGURES; figure++)
        if (!figure->in_own_table)
            ROW(&table, figure->label, format_as(figure->style, figure->value).text);
    return table;
}

#define PERCENTILE_LABEL(name, label, thousandths) , label
#define PERCENTILE_CELL(name, label, thousandths) , format_duration(spread->name).text

static void add_spread(Table *table, const char *kind, const Spread *spread) {
    if (spread->count)
        ROW(table, kind, format_count(spread->count).text PERCENTILES(PERCENTILE_CELL),
            format_duration(spread->total_ns).text);
}

static Table pause_table(const Report *report) {
    Table table = {"Pauses", "lrrrrrrr", .headed = true};
    ROW(&table, "kind", "count" PERCENTILES(PERCENTILE_LABEL), "total");
    size_t kinds = 0;
    for (size_t kind = 0; kind < KINDS; kind++) {
        add_spread(&table, catalog_word(UNIT_PAUSE_KIND, kind)->text,
                   &report->pauses_by_kind[kind]);
        kinds += report->pauses_by_kind[kind].count > 0;
    }
    if (kinds > 1)
        add_spread(&table, "all", &report->pauses);
    return table;
}

static Table mmu_table(const Report *report) {
    Table table = {"Minimum mutator utilisation (MMU), counting assists", "rrl", .headed = true};
    ROW(&table, "window", "MMU", "the worst window began");
    for (size_t i = 0; i < WINDOWS && report->mmu[i].process; i += WINDOWS_IN_DECADE) {
        const Utilisation *at = &report->mmu[i];
        char where[128] = "-";
        if (at->utilisation < 1)
            snprintf(where, sizeof where, "%s.%03u, %s into pid %d", format_time(at->start_ns).text,
                     (unsigned)(at->start_ns % SECOND / MILLISECOND),
                     format_duration(at->start_ns - at->process->started_ns).text,
                     (int)at->process->pid);
        ROW(&table, format_duration(at->length_ns).text, format_share(at->utilisation).text, where);
    }
    return table;
}

static Table trigger_table(const Report *report) {
    Table table = {"Cycles by trigger", "llrrrl", .headed = true};
    ROW(&table, "scope", "trigger", "cycles", "mean time", "reclaimed", "");
    for (size_t scope = 0; scope < SCOPES; scope++)
        for (size_t trigger = 0; trigger < TRIGGERS; trigger++) {
            const CycleSums *sums = &report->cycles[scope][trigger];
            const Word *word = catalog_word(UNIT_TRIGGER, trigger);
            if (sums->cycles)
                ROW(&table, catalog_word(UNIT_SCOPE, scope)->text, word->text,
                    format_count(sums->cycles).text,
                    format_duration(sums->duration_ns / sums->cycles).text,
                    format_bytes(sums->reclaimed_bytes).text, word->meaning);
        }
    return table;
}

static Table leak_table(const Report *report) {
    Table table = {"Leak sites (estimates, over each process's whole life)", "rrrrl",
                   .headed = true, .leading = true};
    ROW(&table, "lost", "rate", "reclaimed", "kept", "allocated in");
    for (size_t i = 0; i < report->leaks.count && i < SHOWN_SITES; i++) {
        const Ranked *site = report->leaks.sites[i];
        const Estimates *of = &site->estimates;
        ROW(&table, format_bytes(of->lost_bytes).text, format_rate(ranked_rate(site)).text,
            format_bytes(of->reclaimed_bytes).text,
            format_bytes(of->lost_bytes - of->reclaimed_bytes).text, ranked_with_caller(site).text);
    }
    return table;
}

static Table publication_table(const Report *report) {
    Table table = {"Why objects became public", "rl", .headed = false};
    for (size_t reason = 0; reason < PUBLISH_WORDS; reason++)
        if (report->published_by_reason[reason])
            ROW(&table, format_bytes(report->published_by_reason[reason]).text,
                catalog_word(UNIT_PUBLISH, reason)->meaning);
    return table;
}

static Table publisher_table(const Report *report) {
    Table table = {"Data that escapes its thread or request (estimates)", "rrl", .headed = true};
    ROW(&table, "published", "allocated", "allocated in");
    for (size_t i = 0; i < report->publishers.count && i < SHOWN_SITES / 2; i++) {
        const Ranked *site = report->publishers.sites[i];
        ROW(&table, format_bytes(site->estimates.published_bytes).text,
            format_bytes(site->estimates.allocated_bytes).text, ranked_with_caller(site).text);
    }
    return table;
}

static int compare_accounts(const void *left, const void *right) {
    const Account *a = *(const Account *const *)left, *b = *(const Account *const *)right;
    if (a->allocated_bytes != b->allocated_bytes)
        return u64_compare(b->allocated_bytes, a->allocated_bytes);
    return (a > b) - (a < b);
}

static Table process_table(const Report *report) {
    size_t count = report->selection.count;
    Table table = {count > SHOWN_PROCESSES ? "The processes that allocated most" : "Processes",
                   "rrrrrl", .headed = true};
    ROW(&table, "cycles", "longest pause", "allocated", "peak heap", "lost", "command");
    if (count < 2)
        return table;
    const Account **order = checked(calloc(count, sizeof(void *)));
    for (size_t i = 0; i < count; i++)
        order[i] = &report->accounts[i];
    qsort(order, count, sizeof(void *), compare_accounts);
    for (size_t i = 0; i < count && i < SHOWN_PROCESSES; i++) {
        const Account *of = order[i];
        ROW(&table, format_count(of->cycles).text,
            of->pauses ? format_duration(of->longest_pause_ns).text : "-",
            format_bytes(of->allocated_bytes).text, format_bytes(of->peak_used_bytes).text,
            format_bytes(of->lost_bytes).text,
            process_summary(&report->selection.processes[of - report->accounts]).text);
    }
    free(order);
    return table;
}

static Formatted format_change(Style style, double from, double to) {
    Formatted change = {""};
    if (isnan(from) || isnan(to) || from == to)
        return change;
    if (style == AS_SHARE)
        snprintf(change.text, sizeof change.text, "%+.1f points", 100 * (to - from));
    else if (from == 0)
        snprintf(change.text, sizeof change.text, "new");
    else if (to >= 2 * from)
        snprintf(change.text, sizeof change.text, "%.1fx", to / from);
    else
        snprintf(change.text, sizeof change.text, "%+.1f%%", 100 * (to - from) / from);
    return change;
}

static Table figure_comparison(const Report *report, const Report *other) {
    Table table = {"Side by side", "lrrr", .headed = true, .leading = true};
    Figure first[FIGURES], second[FIGURES];
    figures_of(report, first);
    figures_of(other, second);
    ROW(&table, "", report->name, other->name, "change");
    for (size_t i = 0; i < FIGURES; i++)
        ROW(&table, first[i].label, format_as(first[i].style, first[i].value).text,
            format_as(first[i].style, second[i].value).text,
            format_change(first[i].style, first[i].value, second[i].value).text);
    return table;
}

/* Runs are compared by function, since a fix moves the lines around it. */
static bool same_function(const Ranked *a, const Ranked *b) {
    if (!a->depth || !b->depth)
        return a->depth == b->depth;
    const Frame *first = &a->frames[a->culprit], *second = &b->frames[b->culprit];
    return strcmp(first->function, second->function) == 0 &&
           strcmp(basename(first->file), basename(second->file)) == 0 &&
           (*first->function || first->address == second->address);
}

static uint64_t lost_in_function(const Ranking *ranking, size_t count, const Ranked *site) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < count && i < ranking->count; i++)
        if (same_function(ranking->sites[i], site))
            bytes += ranking->sites[i]->estimates.lost_bytes;
    return bytes;
}

static Table leak_comparison(const Report *report, const Report *other) {
    Table table = {"Bytes lost, by function (estimates)", "rrrl", .headed = true, .leading = true};
    ROW(&table, report->name, other->name, "change", "allocated in");
    for (int side = 0; side < 2; side++) {
        const Ranking *ranking = side ? &other->leaks : &report->leaks;
        for (size_t i = 0; i < ranking->count && i < SHOWN_SITES; i++) {
            const Ranked *site = ranking->sites[i];
            if (lost_in_function(ranking, i, site) ||
                (side && lost_in_function(&report->leaks, SHOWN_SITES, site)))
                continue; /* it has a row already */
            uint64_t first = lost_in_function(&report->leaks, SIZE_MAX, site);
            uint64_t second = lost_in_function(&other->leaks, SIZE_MAX, site);
            ROW(&table, format_bytes(first).text, format_bytes(second).text,
                format_change(AS_BYTES, (double)first, (double)second).text,
                ranked_summary(site).text);
        }
    }
    return table;
}

static void free_table(Table *table) {
    for (size_t i = 0; i < table->count; i++)
        free(table->cells[i]);
    free(table->cells);
}

static void keep(Tables *tables, Table table) {
    if (table.count > (table.headed ? strlen(table.alignment) : 0))
        tables->tables[tables->count++] = table;
    else
        free_table(&table);
}

Tables tables_for(const Report *report, const Report *other) {
    static Table (*const MAKERS[])(const Report *) = {
        summary_table, pause_table,       mmu_table,       trigger_table,
        leak_table,    publication_table, publisher_table, process_table};
    _Static_assert(sizeof MAKERS / sizeof *MAKERS <= MOST_TABLES, "all fit");
    Tables tables = {.count = 0};
    if (other) {
        keep(&tables, figure_comparison(report, other));
        keep(&tables, leak_comparison(report, other));
    }
    for (size_t i = 0; !other && i < sizeof MAKERS / sizeof *MAKERS; i++)
        keep(&tables, MAKERS[i](report));
    return tables;
}

void tables_free(Tables *tables) {
    while (tables->count)
        free_table(&tables->tables[--tables->count]);
}
