/* Stores batches, then names, then prunes; says once when that fails, and once when it recovers. */
#include "agent/writer.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "agent/common/units.h"
#include "agent/naming.h"

#define RETRY_NS (250 * MILLISECOND)
#define NAMING_POLL_NS (50 * MILLISECOND)
#define PRUNE_PERIOD_NS (2 * SECOND)
#define PRUNE_TURN_NS (100 * MILLISECOND)

struct Writer {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    Update *queue, **queue_end; /* under the lock */
    bool stopping;              /* under the lock */
    atomic_bool busy, failing;  /* for the reading thread to look at */

    /* The writing thread's own. */
    sqlite3 *db;
    Store *store;
    Naming naming;
    const Retention *retention;
    uint64_t prune_at_ns;
    Error reported;
};

static void report(Writer *writer, bool succeeded, const Error *error) {
    if (!succeeded && (!writer->failing || strcmp(error->text, writer->reported.text) != 0)) {
        writer->reported = *error;
        complain("%s", error->text);
    } else if (succeeded && writer->failing) {
        complain("%s can be written again", sqlite3_db_filename(writer->db, "main"));
    }
    writer->failing = !succeeded;
}

static bool store_batch(Writer *writer, const Update *batch, Error *error) {
    store_begin(writer->store);
    for (const Update *update = batch; update; update = update->next)
        store_update(writer->store, update);
    if (store_commit(writer->store, error))
        return true;
    /* On a full disk, emptying the log lets its space be used again. */
    sqlite3_wal_checkpoint(writer->db, NULL);
    return false;
}

static bool prune(Writer *writer, Error *error) {
    uint64_t began = now_monotonic_ns();
    if (!writer->retention || began < writer->prune_at_ns)
        return true;
    RetentionResult result;
    do
        result = retention_step(writer->db, writer->retention, now_unix_ns(), error);
    while (result == RETENTION_MORE && now_monotonic_ns() - began < PRUNE_TURN_NS);
    writer->prune_at_ns =
        now_monotonic_ns() + (result == RETENTION_MORE ? PRUNE_TURN_NS / 2 : PRUNE_PERIOD_NS);
    return result != RETENTION_FAILED;
}

/* Appends the queue to the batch, after waiting for a reason to go on. Returns `stopping`. */
static bool take_work(Writer *writer, Update **batch) {
    uint64_t until = now_monotonic_ns() + (writer->failing          ? RETRY_NS
                                           : writer->naming.waiting ? NAMING_POLL_NS
                                                                    : MINUTE);
    if (writer->retention && writer->prune_at_ns < until)
        until = writer->prune_at_ns;
    struct timespec deadline = {(time_t)(until / SECOND), (long)(until % SECOND)};
    pthread_mutex_lock(&writer->lock);
    writer->busy = *batch || writer->queue;
    if (!writer->queue && !writer->stopping)
        pthread_cond_clockwait(&writer->wake, &writer->lock, CLOCK_MONOTONIC, &deadline);
    while (*batch)
        batch = &(*batch)->next;
    *batch = writer->queue;
    writer->queue = NULL;
    writer->queue_end = &writer->queue;
    bool stopping = writer->stopping;
    pthread_mutex_unlock(&writer->lock);
    return stopping;
}

static void *write_until_stopped(void *argument) {
    Writer *writer = argument;
    Update *batch = NULL;
    for (bool stopping = false; !stopping;) {
        stopping = take_work(writer, &batch);
        Error error, later_error;
        bool has_work = batch || writer->naming.waiting;
        bool stored = !batch || store_batch(writer, batch, &error);
        if (stored) {
            naming_add(&writer->naming, batch);
            batch = NULL;
            stored = naming_step(&writer->naming, writer->store, stopping, &error);
        }
        if (!stopping && !prune(writer, &later_error) && stored)
            report(writer, false, &later_error);
        else if (has_work)
            report(writer, stored, &error);
    }
    writer->failing = batch || writer->naming.waiting;
    updates_free(batch);
    naming_close(&writer->naming);
    return NULL;
}

Writer *writer_start(sqlite3 *db, uint64_t run, const Retention *retention) {
    Writer *writer = checked(malloc(sizeof *writer));
    *writer = (Writer){.lock = PTHREAD_MUTEX_INITIALIZER,
                       .wake = PTHREAD_COND_INITIALIZER,
                       .queue_end = &writer->queue,
                       .db = db,
                       .store = store_open(db, run),
                       .retention = retention};
    history_tune_for_writing(db);
    int problem = pthread_create(&writer->thread, NULL, write_until_stopped, writer);
    if (problem)
        exit(complain("cannot start a thread: %s", strerror(problem)));
    return writer;
}

bool writer_is_free(Writer *writer) {
    return !writer->busy;
}

bool writer_is_failing(Writer *writer) {
    return writer->failing;
}

void writer_submit(Writer *writer, Update *updates) {
    pthread_mutex_lock(&writer->lock);
    *writer->queue_end = updates;
    while (*writer->queue_end)
        writer->queue_end = &(*writer->queue_end)->next;
    writer->busy = true;
    pthread_mutex_unlock(&writer->lock);
    pthread_cond_signal(&writer->wake);
}

bool writer_stop(Writer *writer) {
    pthread_mutex_lock(&writer->lock);
    writer->stopping = true;
    pthread_mutex_unlock(&writer->lock);
    pthread_cond_signal(&writer->wake);
    pthread_join(writer->thread, NULL);
    bool stored = !writer->failing;
    store_close(writer->store);
    free(writer);
    return stored;
}
