/* Writing events and totals to the shared memory and the probes. */
#include "libisogc/telemetry/telemetry.h"

#define _SDT_HAS_SEMAPHORES 1
/* libbpf cannot parse every operand that the default constraint allows. */
#define STAP_SDT_ARG_CONSTRAINT nr
#include <sys/sdt.h>

#include "libisogc/os/memory.h"
#include "libisogc/os/sharing.h"
#include "libisogc/os/system.h"
#include "schema/ring.h"

Shared *shared;

static struct {
    uint64_t instance;
    char command[SHM_COMMAND_BYTES];
    char recorders[512];
    _Atomic size_t backed_records;
} own;

static THREAD_LOCAL uint32_t writer_tid;

static void begin_instance(void) {
    if (!sharing_create(shared, sizeof *shared))
        sharing_detach(shared, sizeof *shared);
    shared->version = SHM_VERSION;
    shared->pid = (uint32_t)os_process_id();
    shared->parent_instance = own.instance;
    shared->instance = own.instance = most(os_random() >> 1, 1);
    shared->started_ns = boot_time_ns();
    shared->started_unix_ns = unix_time_ns();
    memcpy(shared->command, own.command, sizeof own.command);
}

void telemetry_start(char *const *arguments, const char *recorders) {
    size_t length = 0;
    for (; *arguments && length < sizeof own.command - 1; arguments++) {
        if (length)
            own.command[length++] = ' ';
        size_t bytes = strnlen(*arguments, sizeof own.command - 1 - length);
        memcpy(own.command + length, *arguments, bytes);
        length += bytes;
    }
    if (recorders)
        memcpy(own.recorders, recorders, strnlen(recorders, sizeof own.recorders - 1));
    shared = (Shared *)arena_region(sizeof *shared).start;
    begin_instance();
}

void telemetry_restart(void) {
    writer_tid = 0;
    poke(own.backed_records, 0);
    begin_instance();
}

void telemetry_publish(void) {
    atomic_store_explicit(&shared->magic, SHM_MAGIC, memory_order_release);
    for (const char *name = own.recorders; *name; name += strspn(name, ":")) {
        size_t length = strcspn(name, ":");
        sharing_announce(name, length);
        name += length;
    }
}

void telemetry_prepare(void) {
    enum { STRETCH = 128 };
    size_t backed = peek(own.backed_records);
    if (backed >= SHM_RING_RECORDS || backed >= peek(shared->ring_head) + STRETCH / 2)
        return;
    poke(own.backed_records, backed + STRETCH);
    Address start = (Address)&shared->ring[backed];
    memory_populate((Range){round_down(start, PAGE_BYTES), start + STRETCH * sizeof(Slot)});
}

INLINE void write_record(Record *record, EventType type, const void *fields, size_t bytes) {
    if (unlikely(!writer_tid))
        writer_tid = (uint32_t)os_thread_id();
    *record = (Record){.time_ns = boot_time_ns(), .type = type, .tid = writer_tid};
    memcpy(record->fields, fields, bytes);
    ring_write(shared, record);
}

#define DEFINE_EMIT(name, constant, view, meaning)                                                 \
    __attribute__((used, section(".probes"))) volatile unsigned short isogc_##name##_semaphore;    \
    void emit_##name(const struct name##_event *event) {                                           \
        Record record;                                                                             \
        write_record(&record, EVENT_##constant, event, sizeof *event);                             \
        if (unlikely(isogc_##name##_semaphore)) {                                                  \
            const uint64_t *field = record.fields;                                                 \
            keep_visible(&record);                                                                 \
            STAP_PROBE8(isogc, name, field[0], field[1], field[2], field[3], field[4], field[5],   \
                        &record, own.instance);                                                    \
        }                                                                                          \
    }
EVENTS(DEFINE_EMIT)

void telemetry_pause(const struct pause_event *pause) {
    emit_pause(pause);
    COUNT(pauses, 1);
    COUNT(abandoned_pauses, pause->outcome != OUTCOME_FINISHED);
    COUNT(overlong_pauses, pause->duration_ns > 2 * pause->budget_ns);
    COUNT(pause_ns, pause->duration_ns);
    tally(shared->pause_histogram[histogram_bucket(pause->duration_ns)], 1);
    GAUGE(longest_pause_ns, most(peek(shared->gauges.longest_pause_ns), pause->duration_ns));
}
