/* Lists the cases, or runs one. */
#include "tests/libgc/cases.h"

#include <stdio.h>

extern Case __start_cases[], __stop_cases[];

void fail(const char *file, int line, const char *condition) {
    fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
    _Exit(1);
}

NOINLINE void scrub_stack(void) {
    char area[16384];
    explicit_bzero(area, sizeof area);
}

int main(int argc, char **argv) {
    for (const Case *one = __start_cases; one < __stop_cases; one++) {
        if (argc < 2) {
            puts(one->name);
        } else if (strcmp(argv[1], one->name) == 0) {
            one->run();
            return 0;
        }
    }
    return argc > 1;
}
