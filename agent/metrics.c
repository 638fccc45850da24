/* The series are expanded from the totals in schema/shm.h: each counter, and each gauge of bytes.
 */
#include "agent/metrics.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/common/error.h"
#include "agent/common/units.h"

/* A program with no process keeps its series this long before another may take its place. */
#define LINGER_NS HOUR

enum {
    NAME_BYTES = 48,
    BUCKET_STEP = 1 << HISTOGRAM_STEP_BITS, /* one exported bucket to each doubling */
    FIRST_BUCKET = 5 * BUCKET_STEP - 1,     /* up to 32.768 us */
    LAST_BUCKET = 21 * BUCKET_STEP - 1,     /* up to 2.147 s */
};

struct Program {
    char name[NAME_BYTES]; /* empty in a free slot */
    Totals totals;
    uint64_t processes, stood_down, dropped_events, left_ns;
};

typedef struct {
    Program programs[METRICS_PROGRAMS + 1];
    Health health;
} Table;

struct Metrics {
    pthread_mutex_t lock;
    Table table;
};

Metrics *metrics_open(void) {
    Metrics *metrics = checked(calloc(1, sizeof *metrics));
    pthread_mutex_init(&metrics->lock, NULL);
    return metrics;
}

void metrics_close(Metrics *metrics) {
    free(metrics);
}

/* The executable's name comes from the kernel, so no argument can end up in it. */
static void program_name(pid_t pid, char name[NAME_BYTES]) {
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/%d/exe", pid);
    bool known = readlink(link, path, sizeof path - 1) > 0;
    char *deleted = strstr(path, " (deleted)");
    if (deleted)
        *deleted = '\0';
    snprintf(name, NAME_BYTES, "%.*s", NAME_BYTES - 1, known ? basename(path) : "");
    for (char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("._+-", *at))
            *at = '_';
}

static Program *find_program(Table *table, const char *name) {
    Program *spare = NULL, *other = &table->programs[METRICS_PROGRAMS];
    bool has_name = *name && strcmp(name, "other") != 0;
    for (Program *program = table->programs; has_name && program < other; program++) {
        if (strcmp(program->name, name) == 0)
            return program;
        bool stale = program->processes == 0 && now_monotonic_ns() - program->left_ns > LINGER_NS;
        if (!spare && (!program->name[0] || stale))
            spare = program;
    }
    if (spare)
        *spare = (Program){0};
    snprintf((spare ? spare : other)->name, NAME_BYTES, "%s", spare ? name : "other");
    return spare ? spare : other;
}

Program *metrics_enter(Metrics *metrics, const Identity *identity) {
    char name[NAME_BYTES];
    program_name(identity->pid, name);
    pthread_mutex_lock(&metrics->lock);
    Program *program = find_program(&metrics->table, name);
    program->processes++;
    pthread_mutex_unlock(&metrics->lock);
    return program;
}

static void count_up(uint64_t *sum, uint64_t before, uint64_t after) {
    if (after > before && __builtin_add_overflow(*sum, after - before, sum))
        *sum = UINT64_MAX;
}

void metrics_advance(Metrics *metrics, Program *program, const Totals *before, const Totals *after,
                     uint64_t newly_dropped_events) {
    Totals *sum = &program->totals;
    pthread_mutex_lock(&metrics->lock);
    for (size_t i = 0; i < TOTAL_COUNT; i++)
        if (i < COUNTER_COUNT)
            count_up(&sum->values[i], before->values[i], after->values[i]);
        else
            sum->values[i] += after->values[i] - before->values[i];
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        count_up(&sum->pause_histogram[i], before->pause_histogram[i], after->pause_histogram[i]);
    count_up(&program->dropped_events, 0, newly_dropped_events);
    program->stood_down += after->stood_down != NOTICE_NONE;
    program->stood_down -= before->stood_down != NOTICE_NONE;
    pthread_mutex_unlock(&metrics->lock);
}

void metrics_leave(Metrics *metrics, Program *program, const Totals *last) {
    metrics_advance(metrics, program, last, &(Totals){0}, 0);
    pthread_mutex_lock(&metrics->lock);
    program->processes--;
    program->left_ns = now_monotonic_ns();
    pthread_mutex_unlock(&metrics->lock);
}

void metrics_set_health(Metrics *metrics, Health health) {
    pthread_mutex_lock(&metrics->lock);
    metrics->table.health = health;
    pthread_mutex_unlock(&metrics->lock);
}

#define EACH_PROGRAM(program, table)                                                               \
    for (const Program *program = (table)->programs;                                               \
         program <= (table)->programs + METRICS_PROGRAMS; program++)                               \
        if (program->name[0])

static void write_header(FILE *out, const char *name, const char *type, const char *help) {
    fprintf(out, "# HELP isogc_%s %c%s.\n# TYPE isogc_%s %s\n", name, toupper(*help), help + 1,
            name, type);
}

static void write_value(FILE *out, uint64_t value, Unit unit) {
    if (unit == UNIT_NS)
        fprintf(out, " %" PRIu64 ".%09" PRIu64 "\n", value / SECOND, value % SECOND);
    else
        fprintf(out, " %" PRIu64 "\n", value);
}

/* One series for each program, from the number at this offset in it. */
static void write_series(FILE *out, const Table *table, const char *name, const char *labels,
                         size_t offset, Unit unit) {
    EACH_PROGRAM(program, table) {
        fprintf(out, "isogc_%s{program=\"%s\"%s}", name, program->name, labels);
        write_value(out, *(const uint64_t *)((const char *)program + offset), unit);
    }
}

static void write_family(FILE *out, const Table *table, const char *name, const char *help,
                         size_t offset, Unit unit) {
    write_header(out, name, strstr(name, "_total") ? "counter" : "gauge", help);
    write_series(out, table, name, "", offset, unit);
}

static void write_totals(FILE *out, const Table *table) {
    for (size_t i = 0; i < TOTAL_COUNT; i++) {
        const FieldInfo *field = &catalog_totals[i];
        char name[64];
        if (i >= COUNTER_COUNT && field->unit == UNIT_BYTES)
            snprintf(name, sizeof name, "heap_%s", field->name);
        else if (i >= COUNTER_COUNT || strstr(field->name, "_cycles"))
            continue;
        else if (field->unit == UNIT_NS)
            snprintf(name, sizeof name, "%.*s_seconds_total", (int)strlen(field->name) - 3,
                     field->name);
        else
            snprintf(name, sizeof name, "%s_total", field->name);
        write_family(out, table, name, field->meaning,
                     offsetof(Program, totals.values) + i * sizeof(uint64_t), field->unit);
    }
    write_header(out, "cycles_total", "counter", "cycles ended");
#define WRITE_CYCLES(scope)                                                                        \
    write_series(out, table, "cycles_total", ",scope=\"" #scope "\"",                              \
                 offsetof(Program, totals.scope##_cycles), UNIT_COUNT)
    WRITE_CYCLES(global);
    WRITE_CYCLES(private);
    WRITE_CYCLES(request);
}

static void write_histogram(FILE *out, const Program *program) {
    const char *name = "isogc_pause_duration_seconds";
    uint64_t count = 0;
    for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++) {
        count_up(&count, 0, program->totals.pause_histogram[i]);
        if (i >= FIRST_BUCKET && i <= LAST_BUCKET && (i + 1) % BUCKET_STEP == 0)
            fprintf(out, "%s_bucket{program=\"%s\",le=\"%.10g\"} %" PRIu64 "\n", name,
                    program->name, (double)histogram_limit_ns(i) / 1e9, count);
    }
    fprintf(out, "%s_bucket{program=\"%s\",le=\"+Inf\"} %" PRIu64 "\n", name, program->name, count);
    fprintf(out, "%s_count{program=\"%s\"} %" PRIu64 "\n", name, program->name, count);
    fprintf(out, "%s_sum{program=\"%s\"}", name, program->name);
    write_value(out, program->totals.pause_ns, UNIT_NS);
}

static void write_single(FILE *out, const char *name, const char *help, uint64_t value) {
    write_header(out, name, strstr(name, "_total") ? "counter" : "gauge", help);
    fprintf(out, "isogc_%s %" PRIu64 "\n", name, value);
}

void metrics_write(Metrics *metrics, FILE *out) {
    Table *table = checked(malloc(sizeof *table));
    pthread_mutex_lock(&metrics->lock);
    *table = metrics->table;
    pthread_mutex_unlock(&metrics->lock);

    write_family(out, table, "processes", "running processes", offsetof(Program, processes),
                 UNIT_COUNT);
    write_family(out, table, "stood_down_processes",
                 "running processes that no longer reclaim, because they may hide pointers",
                 offsetof(Program, stood_down), UNIT_COUNT);
    write_totals(out, table);
    write_header(out, "pause_duration_seconds", "histogram", "the length of each pause");
    EACH_PROGRAM(program, table) {
        write_histogram(out, program);
    }
    write_family(out, table, "dropped_events_total", "events that the agent missed",
                 offsetof(Program, dropped_events), UNIT_COUNT);
    write_single(out, "agent_history_failing", "1 while the history cannot be written",
                 table->health.history_failing);
    write_single(out, "agent_bpf_lost_events_total", "events that found the BPF ring buffer full",
                 table->health.probe_losses);
    write_single(out, "agent_bpf_unidentified_events_total",
                 "events of processes that ended before the agent could look at them",
                 table->health.unidentified_events);
    free(table);
}
