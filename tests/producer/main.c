/* A process that looks to the tools like one that uses libisogc. Its arguments are a script:
 *
 *   cycles=N    write N cycles, each PRODUCER_CYCLE_EVENTS events     lose=SIZE  lost in each cycle
 *   rate=N      from now on write N events a second (default 200,000)
 *   notice=WORD stand down for that reason       sleep=TIME    idle, but serve `isogc collect`
 *   fork        a child runs the rest, and is waited for       exec  run the rest in a new image
 *   say         print the pid                    wait          until stdin has a line or ends
 *   exit=N      exit with that code              kill          die of SIGKILL
 *   descriptor=N  move the memfd                 name=TEXT     as the first argument: the command
 *   slow_pause=N  a real pause, which faults in N pages and waits for a second thread
 *
 * For a dashboard to look at: producer lose=1M rate=50 cycles=100000 */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/common/units.h"
#include "schema/catalog.h"
#include "tests/producer/producer.h"

static Producer producer;
static Site *leak, *cache;
static uint64_t rate = 200000, lost_bytes;

static __attribute__((noinline)) void parse_request(void) {
    leak = producer_site(&producer);
}

static __attribute__((noinline)) void fill_cache(void) {
    cache = producer_site(&producer);
    cache->allocated_bytes = cache->live_bytes = cache->published_bytes = 40 * MEBIBYTE;
}

static void write_cycles(uint64_t count) {
    if (lost_bytes && !leak) {
        parse_request();
        fill_cache();
    }
    uint64_t began = now_monotonic_ns();
    for (uint64_t i = 0; i < count; i++) {
        uint64_t due = began + i * PRODUCER_CYCLE_EVENTS * SECOND / rate, now = now_monotonic_ns();
        if (due > now + MILLISECOND / 4)
            usleep((unsigned)((due - now) / 1000));
        else if (now > due + MILLISECOND) /* no burst to make up for lost time */
            began += now - due - MILLISECOND;
        producer_cycle(&producer, lost_bytes);
        if (leak) {
            leak->allocated_bytes += lost_bytes;
            leak->lost_bytes += lost_bytes;
            leak->reclaimed_bytes += lost_bytes;
            leak->lost_objects += lost_bytes / 64;
        }
    }
}

/* Waits for the CPU, if another task wants it. */
static void *work_a_while(void *thread_id) {
    for (int turn = 0; turn < 8; turn++)
        sched_yield();
    *(uint64_t *)thread_id = (uint64_t)gettid();
    return NULL;
}

static void slow_pause(size_t pages) {
    uint64_t last, own;
    pthread_t thread;
    size_t bytes = pages * (size_t)getpagesize();
    void *fresh = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    EMIT(&producer, phase, PHASE, .phase = PHASE_PAUSE);
    uint64_t began = now_monotonic_ns();
    pthread_create(&thread, NULL, work_a_while, &last);
    pthread_join(thread, NULL);
    uint64_t stopped = now_monotonic_ns();
    memset(fresh, 1, bytes);
    work_a_while(&own);
    EMIT(&producer, pause, PAUSE, .duration_ns = now_monotonic_ns() - began,
         .stop_ns = stopped - began, .last_thread = last);
}

/* Until the time has passed, or the descriptor is readable. */
static void idle(uint64_t ns, int descriptor) {
    struct pollfd input = {descriptor, POLLIN};
    for (uint64_t began = now_monotonic_ns(); now_monotonic_ns() - began < ns;) {
        if (poll(&input, 1, ns < SECOND ? 5 : 200) > 0)
            return;
        if (producer.shared->control.collect_requests != producer.shared->collect_served)
            write_cycles(1);
    }
}

static void start(const char *command, uint64_t parent_instance) {
    producer = producer_open(command, SHM_USUAL_FD, parent_instance);
    leak = NULL;
    producer_announce(&producer);
}

static void continue_in_child(const char *command) {
    pid_t child = fork();
    if (child > 0) {
        waitpid(child, NULL, 0);
        exit(0);
    }
    uint64_t parent_instance = producer.shared->instance;
    producer_close(&producer);
    start(command, parent_instance);
}

static bool run_counted(const char *name, uint64_t number) {
    if (strcmp(name, "cycles") == 0) {
        write_cycles(number);
    } else if (strcmp(name, "descriptor") == 0) {
        dup3(producer.memfd, (int)number, O_CLOEXEC);
        close(producer.memfd);
        producer.memfd = (int)number;
    } else if (strcmp(name, "slow_pause") == 0) {
        slow_pause(number);
    } else if (strcmp(name, "exit") == 0) {
        exit((int)number);
    } else {
        return false;
    }
    return true;
}

static bool run_setting(const char *name, const char *value) {
    uint64_t number;
    if (strcmp(name, "name") == 0)
        return true;
    if (strcmp(name, "lose") == 0)
        return parse_bytes(value, &lost_bytes);
    if (strcmp(name, "rate") == 0)
        return parse_count(value, INT64_MAX, &rate) && rate;
    if (strcmp(name, "sleep") == 0 && parse_duration(value, &number)) {
        idle(number, -1);
    } else if (strcmp(name, "notice") == 0) {
        producer.shared->gauges.mode = MODE_OBSERVE;
        producer.shared->gauges.stood_down = catalog_find_word(UNIT_NOTICE, value);
        EMIT(&producer, notice, NOTICE, producer.shared->gauges.stood_down);
    } else {
        return parse_count(value, INT32_MAX, &number) && run_counted(name, number);
    }
    return true;
}

int main(int argc, char **argv) {
    const char *command = argc > 1 && strncmp(argv[1], "name=", 5) == 0 ? argv[1] + 5 : "producer";
    start(command, 0);
    for (int i = 1; i < argc; i++) {
        char *word = argv[i], *value = strchr(word, '=');
        if (value)
            *value++ = '\0';
        if (strcmp(word, "fork") == 0) {
            continue_in_child(command);
        } else if (strcmp(word, "exec") == 0) {
            argv[i] = argv[0];
            execv("/proc/self/exe", argv + i);
        } else if (strcmp(word, "say") == 0) {
            dprintf(STDOUT_FILENO, "%d\n", getpid());
        } else if (strcmp(word, "wait") == 0) {
            idle(UINT64_MAX, STDIN_FILENO);
            for (char byte = 0; byte != '\n' && read(STDIN_FILENO, &byte, 1) == 1;)
                continue;
        } else if (strcmp(word, "kill") == 0) {
            raise(SIGKILL);
        } else if (!value || !run_setting(word, value)) {
            fprintf(stderr, "producer: bad step '%s'\n", word);
            return 2;
        }
    }
    return 0;
}
