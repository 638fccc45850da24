/* Prints the counters in the shared memory that is its input, as JSON. It shares no code with the
 * agent, whose history is checked against it. */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "schema/shm.h"

int main(void) {
    static Shared shared;
    if (pread(STDIN_FILENO, &shared, sizeof shared, 0) != sizeof shared ||
        shared.magic != SHM_MAGIC) {
        fputs("totals: the input is not isogc's shared memory\n", stderr);
        return 1;
    }
    printf("{\"events\": %" PRIu64, (uint64_t)shared.ring_head);
#define PRINT(name, unit, meaning)                                                                 \
    printf(", \"" #name "\": %" PRIu64, (uint64_t)shared.counters.name);
    SHM_COUNTERS(PRINT)
    puts("}");
    return 0;
}
