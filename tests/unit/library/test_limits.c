/* The limits on memory and processors. */
#include "libisogc/os/limits.h"

#include <ftw.h>
#include <sched.h>
#include <sys/stat.h>

#include "tests/unit/library/support.h"

static char mount[] = "/tmp/isogc-cgroup-XXXXXX";

static void put(const char *group, const char *file, const char *text) {
    char path[256];
    size_t length = snprintf(path, sizeof path, "%s%s", mount, group);
    mkdir(path, 0700);
    snprintf(path + length, sizeof path - length, "/%s", file);
    FILE *stream = fopen(path, "w");
    assert_non_null(stream);
    fputs(text, stream);
    fclose(stream);
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *walk) {
    return remove(path);
}

static void the_least_limit_above_the_group_counts(void **unused) {
    assert_non_null(mkdtemp(mount));
    put("/a", "memory.max", "3000\n");
    put("/a/b", "memory.max", "max\n");
    put("/a/c", "memory.high", "2000\n");
    put("/memory", "memory.limit_in_bytes", "9223372036854771712\n");
    put("/memory/old", "memory.limit_in_bytes", "5000\n");
    assert_int_equal(cgroup_memory_limit("0::/a/b\n", mount), 3000);
    assert_int_equal(cgroup_memory_limit("0::/a/c\n", mount), 2000);
    assert_int_equal(cgroup_memory_limit("0::/\n", mount), SIZE_MAX);
    assert_int_equal(cgroup_memory_limit("5:cpu:/\n4:memory:/old\n0::/a\n", mount), 5000);
    assert_int_equal(cgroup_memory_limit("4:memory:/\n", mount), SIZE_MAX);
    assert_int_equal(cgroup_memory_limit("", mount), SIZE_MAX);
    /* A container sees its own group as the top, under the host's name for it. */
    put("", "memory.max", "4000\n");
    assert_int_equal(cgroup_memory_limit("0::/host/container\n", mount), 4000);
    char too_long[4096] = "0::/";
    memset(too_long + 4, 'a', sizeof too_long - 5);
    assert_int_equal(cgroup_memory_limit(too_long, mount), SIZE_MAX);
    nftw(mount, remove_one, 8, FTW_DEPTH);
}

static void processors_are_counted_by_affinity(void **unused) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    assert_int_equal(os_cpu_count(), 1);
}

static void touched_memory_counts_as_resident(void **unused) {
    size_t before = os_anonymous_resident();
    memset(memory_map_roots(32 * MIB), 1, 32 * MIB);
    assert_in_range(os_anonymous_resident() - before, 16 * MIB, 64 * MIB);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(the_least_limit_above_the_group_counts),
        TEST(processors_are_counted_by_affinity),
        TEST(touched_memory_counts_as_resident),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
