/* What the dashboard's unit tests share: cmocka, seeded randomness, and events on demand. */
#ifndef ISOGC_TESTS_UNIT_TOP_SUPPORT_H
#define ISOGC_TESTS_UNIT_TOP_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>

#include "ui/top/canvas.h"
#include "ui/top/model.h"

#define EPOCH (UINT64_C(1800000000) * SECOND)

static inline void seed_random(void) {
    const char *chosen = getenv("TEST_SEED");
    long seed = chosen ? strtol(chosen, NULL, 10) : 1;
    print_message("TEST_SEED=%ld\n", seed);
    srand48(seed);
}

static inline uint64_t below(uint64_t limit) {
    return ((uint64_t)lrand48() << 31 | (uint64_t)lrand48()) % limit;
}

static inline Record make_record(EventType type, uint64_t time_ns, const void *event, size_t size) {
    static uint64_t sequence;
    Record record = {.sequence = ++sequence, .time_ns = time_ns, .type = type};
    memcpy(record.fields, event, size);
    return record;
}

/* RECORD(pause, PAUSE, time_ns, .duration_ns = 5) */
#define RECORD(name, constant, time_ns, ...)                                                       \
    make_record(EVENT_##constant, time_ns, &(struct name##_event){__VA_ARGS__},                    \
                sizeof(struct name##_event))

/* Lasts until the next call. */
static inline const char *printed(const Canvas *canvas) {
    static char text[1 << 17];
    FILE *out = fmemopen(text, sizeof text, "w");
    canvas_print(canvas, out);
    fclose(out);
    return text;
}

#endif
