/* observe and guard. The driver sets the mode that each case is named for. */
#include "tests/programs/harness.h"

static void *volatile slots[TREASURES];

static void check_only_reported(void) {
    FOR_EACH_TREASURE(i) {
        treasure();
    }
    leak(64 * MIB);
    collect();
    collect();
    CHECK(take_lost_treasures() == 0 && telemetry()->counters.lost_bytes > 130 * MIB);
}

CASE(observe_reports_and_keeps) {
    check_only_reported();
    CHECK(telemetry()->gauges.mode == MODE_OBSERVE && telemetry()->counters.reclaimed_bytes == 0);
}

static void allocate_early(int count, char **arguments) {
    if (count > 1 && strstr(arguments[1], "before_libc"))
        free(malloc(1));
}

__attribute__((used, section(".preinit_array"))) static void (*early)(int,
                                                                      char **) = allocate_early;

FRESH_CASE(observe_holds_from_before_libc_is_ready) {
    CHECK(telemetry()->gauges.mode == MODE_OBSERVE && getenv("ISOGC_MODE"));
}

static void churn(size_t bytes) {
    for (size_t done = 0; done < bytes; done += OBJECT_BYTES)
        free(memset(malloc(OBJECT_BYTES), 1, OBJECT_BYTES));
}

CASE(observe_lets_free_act_at_once) {
    size_t before = resident_bytes();
    churn(200 * MIB);
    CHECK(resident_bytes() < before + 8 * MIB);
}

CASE(guard_reports_and_keeps) {
    check_only_reported();
    CHECK(telemetry()->gauges.mode == MODE_GUARD);
}

static uint64_t guarded_objects(void) {
    const Shared *shared = telemetry();
    uint64_t objects = 0;
    for (size_t i = 0; i < SHM_RING_RECORDS; i++) {
        Record record;
        struct rescue_event event;
        memcpy(&record, (const void *)&shared->ring[i], sizeof record);
        memcpy(&event, record.fields, sizeof event);
        if (record.type == EVENT_RESCUE && event.stage == STAGE_GUARD)
            objects += event.objects;
    }
    return objects;
}

FRESH_CASE(guard_keeps_a_freed_object_that_is_pointed_to) {
    FOR_EACH_TREASURE(i) {
        slots[i] = treasure_of(i % 8 ? OBJECT_BYTES : MIB);
        /* Moving frees too. */
        free(i % 2 ? slots[i] : realloc(slots[i], 3 * MIB));
    }
    collect();
    CHECK(guarded_objects() >= TREASURES - TREASURES / 8);
    prove_reclaimed(churn, 300 * MIB, 100 * MIB);
    CHECK(count_overwritten_treasures() == 0);
}

FRESH_CASE(guard_reuses_a_freed_object_once_let_go) {
    for (size_t i = 0; i < TREASURES; i++)
        free(slots[i] = treasure());
    churn(50 * MIB);
    memset((void *)slots, 0, sizeof slots);
    collect();
    collect();
    /* Enough to fill every free slot. */
    leak(150 * MIB);
    CHECK(count_overwritten_treasures() >= TREASURES - 4);
}

FRESH_CASE(print_settings) {
    Gauges *gauges = &telemetry()->gauges;
    printf("%d %d %d %d\n", (int)gauges->mode, (int)gauges->collector, (int)gauges->budget_ns,
           (int)gauges->stood_down);
}
