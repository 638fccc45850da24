/* Keeps one movable object in 16 of a GiB, and shows what two global cycles make of the RSS.
 *
 *   [MIB=1024] defragment list|table
 *
 * The survivors are linked in order of allocation, or else a table holds them in random order, so
 * that each pointer to be updated lies in another page. */
#include "tests/api/support.h"

typedef struct Item {
    struct Item *next;
    size_t serial;
    char payload[40];
} Item;

enum { SLOT_BYTES = 64, ONE_IN = 16 };

static Item *list, **table;

static NOINLINE void fill(size_t count) {
    const isogc_layout *layout = ISOGC_LAYOUT(Item, offsetof(Item, next));
    for (size_t i = 0; i < count; i++) {
        Item *item = isogc_alloc_movable(layout);
        *item = (Item){.next = list, .serial = i};
        list = item;
    }
}

static NOINLINE void thin_out(void) {
    for (Item *kept = list; kept; kept = kept->next)
        for (int i = 1; i < ONE_IN && kept->next; i++)
            kept->next = kept->next->next;
}

static NOINLINE void shuffle_into_table(size_t count) {
    uint64_t seed = 1;
    table = isogc_alloc_movable_array(ISOGC_LAYOUT(Item *, 0), count);
    for (size_t i = 0; list; i++) {
        size_t j = next_random(&seed) % (i + 1);
        table[i] = table[j];
        table[j] = list;
        list = list->next;
        table[j]->next = NULL;
    }
}

static NOINLINE size_t sum_of_serials(size_t count) {
    size_t sum = 0;
    for (const Item *item = list; item; item = item->next)
        sum += item->serial;
    for (size_t i = 0; table && i < count; i++)
        sum += table[i]->serial;
    return sum;
}

static void collect_and_show(const char *what) {
    const Shared *shared = telemetry();
    uint64_t before[HISTOGRAM_BUCKETS], pauses = shared->counters.pauses, start = clock_ns();
    memcpy(before, shared->pause_histogram, sizeof before);
    scrub_stack();
    isogc_collect();
    pauses = shared->counters.pauses - pauses;
    double seconds = (double)(clock_ns() - start) / 1e9, p99 = 0, longest = 0;
    for (uint64_t seen = 0, i = 0; seen < pauses; i++) {
        longest = (double)histogram_limit_ns(i) / 1e6;
        p99 = seen < pauses - pauses / 100 ? longest : p99;
        seen += shared->pause_histogram[i] - before[i];
    }
    printf("%-13s RSS %4zu MiB, %.2f s, moved %2zu MiB, %lu pauses: p99 < %.2f ms, all < %.2f ms\n",
           what, resident_bytes() / MIB, seconds, shared->counters.moved_bytes / MIB, pauses, p99,
           longest);
}

static void run(bool in_table) {
    const char *mib = getenv("MIB");
    size_t count = (mib ? strtoul(mib, NULL, 10) : 1024) * MIB / SLOT_BYTES, kept = count / ONE_IN;
    fill(count);
    isogc_collect();
    thin_out();
    if (in_table)
        shuffle_into_table(kept);
    size_t sum = sum_of_serials(kept);
    printf("live          %zu MiB\n", kept * (SLOT_BYTES + in_table * sizeof(void *)) / MIB);
    collect_and_show("first cycle");
    collect_and_show("second cycle");
    sleep(2);
    printf("2 s later     RSS %4zu MiB\n", resident_bytes() / MIB);
    CHECK(sum_of_serials(kept) == sum);
}

FRESH_CASE(list) {
    run(false);
}

FRESH_CASE(table) {
    run(true);
}
