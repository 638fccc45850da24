/* How much of the machine the process may use. */
#include "libisogc/os/limits.h"

#include <fcntl.h>
#include <sched.h>

#include "libisogc/os/descriptors.h"
#include "libisogc/os/system.h"

unsigned os_cpu_count(void) {
    uint64_t mask[64] = {0};
    unsigned count = 0;
    sys(sched_getaffinity, 0, sizeof mask, mask);
    for (size_t i = 0; i < COUNT_OF(mask); i++)
        count += (unsigned)__builtin_popcountll(mask[i]);
    return count ? count : 1;
}

unsigned os_current_cpu(void) {
    return (unsigned)sched_getcpu();
}

void os_leave_cpu(void) {
    uint64_t allowed[64] = {0}, others[64];
    unsigned cpu = os_current_cpu() % (64 * 64);
    if (sys(sched_getaffinity, 0, sizeof allowed, allowed) < 0)
        return;
    memcpy(others, allowed, sizeof others);
    others[cpu / 64] &= ~((uint64_t)1 << cpu % 64);
    if (sys(sched_setaffinity, 0, sizeof others, others) == 0)
        sys(sched_setaffinity, 0, sizeof allowed, allowed);
}

void os_become_background(void) {
    sys(sched_setscheduler, 0, SCHED_BATCH, &(struct sched_param){0});
}

static size_t next_number(const char **text) {
    size_t number = 0;
    for (*text += strspn(*text, " "); **text >= '0' && **text <= '9'; ++*text)
        number = number * 10 + (size_t)(**text - '0');
    return number;
}

/* Walks from the group up to the top of its hierarchy. A container sees only the top. */
static size_t least_limit(const char *mount, const char *hierarchy, const char *group,
                          const char *file) {
    char path[1024], text[32];
    size_t limit = SIZE_MAX, length = strcspn(group, "\n");
    if (strlen(mount) + strlen(hierarchy) + length + strlen(file) >= sizeof path)
        return limit;
    char *top = stpcpy(stpcpy(path, mount), hierarchy);
    for (char *end = mempcpy(top, group, length); end;
         end = memrchr(top, '/', (size_t)(end - top))) {
        const char *digits = text;
        memcpy(end, file, strlen(file) + 1);
        read_small_file(AT_FDCWD, path, text, sizeof text);
        size_t bytes = next_number(&digits);
        /* Version 2 says "max" for no limit, and version 1 a number near 2^63. */
        if (bytes && bytes < (size_t)1 << 60)
            limit = least(limit, bytes);
    }
    return limit;
}

size_t cgroup_memory_limit(const char *membership, const char *mount) {
    const char *group = strstr(membership, ":memory:");
    if (group)
        return least_limit(mount, "/memory", group + strlen(":memory:"), "/memory.limit_in_bytes");
    group = strstr(membership, "0::");
    if (!group)
        return SIZE_MAX;
    group += strlen("0::");
    return least(least_limit(mount, "", group, "/memory.max"),
                 least_limit(mount, "", group, "/memory.high"));
}

size_t os_memory_limit(void) {
    char membership[4096];
    read_small_file(AT_FDCWD, "/proc/self/cgroup", membership, sizeof membership);
    return cgroup_memory_limit(membership, "/sys/fs/cgroup");
}

size_t os_anonymous_resident(void) {
    char text[128];
    const char *at = text;
    read_small_file(AT_FDCWD, "/proc/thread-self/statm", text, sizeof text);
    next_number(&at);
    size_t resident = next_number(&at);
    return excess(resident, next_number(&at)) * PAGE_BYTES;
}
