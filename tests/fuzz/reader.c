/* libFuzzer's entry: scribbles on an instance, and takes what a recorder reads from it all the way
 * into a history and the metrics. Nothing may crash, and no write may fail, since one process must
 * not spoil a batch for the others.
 *
 * The input is a list of steps. Each writes eight bytes somewhere, or a whole record, or has the
 * recorder look; so the memory also changes between one look and the next. */
#include <stdlib.h>

#include "agent/common/text.h"
#include "agent/common/units.h"
#include "agent/metrics.h"
#include "agent/store.h"
#include "agent/track.h"
#include "schema/history.h"
#include "schema/ring.h"
#include "tests/producer/producer.h"

#define REQUIRE(condition) ((condition) ? (void)0 : abort())

typedef struct __attribute__((packed)) {
    uint8_t action;
    uint16_t place;
    uint64_t value;
} Step;

typedef struct {
    Producer producer;
    Track *track;
    Program *program;
} Subject;

static sqlite3 *db;
static Metrics *metrics;

static void check_update(const Update *update) {
    char command[SHM_COMMAND_BYTES];
    REQUIRE(strcmp(text_copy_safe(command, sizeof command, update->identity.command),
                   update->identity.command) == 0);
    for (const Record *record = update->records;
         record && record < update->records + update->record_count; record++)
        REQUIRE(record->type < EVENT_TYPES && record->time_ns >= update->identity.started_ns &&
                record->time_ns <= update->time_ns);
    for (size_t i = 0; i < update->site_count; i++)
        REQUIRE(update->sites[i].site.depth <= SHM_SITE_FRAMES);
    for (size_t i = 0; i < update->module_count; i++)
        REQUIRE(strlen(update->modules[i].path) < SHM_PATH_BYTES &&
                update->modules[i].build_id_bytes <= SHM_BUILD_ID_BYTES);
    REQUIRE(update->site_count <= SHM_SITES && update->time_ns <= INT64_MAX);
}

static void look(Subject *subject, Store *store, bool ended) {
    if (!subject->track) {
        Process *process = process_map(subject->producer.memfd, 1);
        if (!process)
            return;
        subject->track = track_open(process);
        subject->program = metrics_enter(metrics, &process->identity);
    }
    Track *track = subject->track;
    Totals before = track->totals, sum = before;
    track->process->ended = ended;
    track_read(track, SHM_RING_RECORDS);
    track_sample(track, true);
    totals_add(&sum, &track->totals);
    REQUIRE(totals_pause_percentile(&sum, 0.99) <= sum.longest_pause_ns);
    metrics_advance(metrics, subject->program, &before, &track->totals, 0);
    Update *update = track_take(track);
    if (!update)
        return;
    check_update(update);
    Error error;
    store_begin(store);
    store_update(store, update);
    REQUIRE(store_commit(store, &error));
    updates_free(update);
}

static void scribble(void *area, size_t bytes, const Step *step) {
    uint64_t value = step->value;
    memcpy((char *)area + step->place * (size_t)4 % (bytes - 4), &value, sizeof value);
}

static void take_step(Subject *subject, Store *store, const Step *step) {
    Shared *shared = subject->producer.shared;
    Message message = {.record = {step->value,
                                  shared->started_ns + (step->value >> 16),
                                  step->place % (EVENT_TYPES + 1),
                                  step->place,
                                  {step->value, ~step->value, step->value >> 32}},
                       .has_cause = step->place & 16};
    switch (step->action % 9) {
    case 0:
        return scribble(shared, offsetof(Shared, command) + 16, step);
    case 1:
        return scribble(shared, offsetof(Shared, ring), step);
    case 2:
        return scribble(shared->ring, sizeof shared->ring, step);
    case 3:
        return scribble(shared->sites, sizeof shared->sites, step);
    case 4:
        memset(&shared->modules[step->place % SHM_MODULES], (uint8_t)step->value, sizeof(Module));
        return;
    case 5:
        shared->site_count = (uint32_t)step->value;
        shared->module_count = step->place;
        return;
    case 6:
        return ring_write(shared, &message.record);
    case 7:
        memset(message.cause.rival.name, (uint8_t)step->value, TASK_NAME_BYTES);
        if (subject->track)
            track_add_message(subject->track, &message, true);
        return;
    default:
        return look(subject, store, false);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static Store *store;
    static FILE *nowhere;
    static unsigned runs;
    if (runs++ % 1000 == 0) {
        if (store)
            store_close(store);
        sqlite3_close(db);
        REQUIRE(sqlite3_open(":memory:", &db) == SQLITE_OK && schema_upgrade(db, 0) == SQLITE_OK);
        store = store_open(db, 0);
        nowhere = nowhere ? nowhere : fopen("/dev/null", "w");
    }
    metrics = metrics_open();
    Subject subject = {.producer = producer_open("fuzz", -1, 0)};
    for (size_t at = 0; at + sizeof(Step) <= size; at += sizeof(Step))
        take_step(&subject, store, (const Step *)(data + at));
    look(&subject, store, true);
    metrics_write(metrics, nowhere);
    metrics_close(metrics);
    if (subject.track) {
        process_close(subject.track->process);
        track_close(subject.track);
    }
    producer_close(&subject.producer);
    return 0;
}
