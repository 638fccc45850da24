/* Times the library's own writer on the largest event: clock, record, ring and idle probe. */
#include <stdio.h>

#include "libisogc/os/system.h"
#include "libisogc/telemetry/telemetry.h"

enum { ROUNDS = 21, EVENTS_PER_ROUND = 1000000 };

int main(int argc, char **argv) {
    telemetry_start(argv, NULL);
    telemetry_publish();
    double sum = 0, worst = 0;
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t began = now_ns();
        for (uint64_t i = 0; i < EVENTS_PER_ROUND; i++)
            EMIT(pause, .cycle = i, .duration_ns = i);
        double each = (double)(now_ns() - began) / EVENTS_PER_ROUND;
        sum += each;
        worst = each > worst ? each : worst;
    }
    printf("writing an event: %.1f ns (mean of %d million; %.1f ns in the slowest million)\n",
           sum / ROUNDS, ROUNDS, worst);
    return 0;
}
