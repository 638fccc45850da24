/* Programs with one habit each, to see when the collector runs: `habits NAME`. */
#include <dirent.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

typedef struct Link {
    struct Link *next;
    char payload[56];
} Link;

enum { LINKS_PER_MIB = 16384 };

static Link *volatile kept;

// NOLINTBEGIN(clang-analyzer-unix.Malloc)
static __attribute__((noinline)) Link *chain(Link *tail, long links) {
    while (links--) {
        Link *link = malloc(sizeof *link);
        if (!link)
            abort();
        link->next = tail;
        tail = link;
    }
    return tail;
}

/* Each request is lost whole. Then it says how many threads there are. */
static void serve(int waits) {
    static Link *volatile request;
    for (int i = 0; i < 8000; i++) {
        request = chain(NULL, 500);
        request = NULL;
        if (waits)
            poll(NULL, 0, 0);
    }
    int entries = 0;
    DIR *tasks = opendir("/proc/self/task");
    while (tasks && readdir(tasks))
        entries++;
    printf("%d\n", entries - 2 + (request != NULL));
}

static void stay_level(void) {
    for (time_t end = time(NULL) + 7; time(NULL) < end; poll(NULL, 0, 10)) {
        kept = chain(NULL, 1);
        free(kept);
    }
}

int main(int count, char **arguments) {
    const char *habit = count == 2 ? arguments[1] : "";
    if (!strcmp(habit, "serve") || !strcmp(habit, "compute"))
        serve(*habit == 's');
    else if (!strcmp(habit, "grow"))
        kept = chain(NULL, 200L * LINKS_PER_MIB);
    else if (!strcmp(habit, "level"))
        stay_level();
    else
        return 2;
    return 0;
}
// NOLINTEND(clang-analyzer-unix.Malloc)
