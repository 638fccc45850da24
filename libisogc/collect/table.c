/* A table of entries about objects: chains under linear hashing, and a bit for each entry. */
#include "libisogc/collect/table.h"

#include "libisogc/collect/allocate.h"

enum {
    MOST_ROWS = 1 << 27,
    /* Either takes some microseconds. */
    VISITS_PER_STEP = 512,
    WORDS_PER_STEP = 4096,
};

#define GROWTH_BYTES (64 * KIB)

Thread *table_enter(Table *table) {
    Thread *thread = current_thread();
    if (!thread)
        die("out of memory for a thread's record");
    heap_enter(thread);
    lock_take(&table->lock);
    return thread;
}

void table_leave(Table *table, Thread *thread) {
    lock_drop(&table->lock);
    heap_leave(thread);
}

static uint64_t *word_of(const Table *table, size_t row) {
    return (uint64_t *)table->unsettled.start + row / WORD_BITS;
}

bool table_is_settled(const Table *table, const Entry *entry) {
    Row row = table_row(table, entry);
    return !(*word_of(table, row) >> row % WORD_BITS & 1);
}

void table_set_settled(Table *table, const Entry *entry, bool settled) {
    Row row = table_row(table, entry);
    uint64_t *word = word_of(table, row), bit = (uint64_t)1 << row % WORD_BITS;
    *word = settled ? *word & ~bit : *word | bit;
}

static Row *bucket_at(const Table *table, size_t index) {
    return (Row *)table->buckets.start + index;
}

/* Neighbours in a page stay neighbours, since they are mostly added and removed together. */
static Row *bucket_for(const Table *table, Address key) {
    uint64_t hash = key / sizeof key + (key / PAGE_BYTES * UINT64_C(0x9e3779b97f4a7c15) >> 32);
    uint64_t mask = UINT64_MAX >> __builtin_clzll(table->bucket_count);
    return bucket_at(table, (hash & mask) < table->bucket_count ? hash & mask : hash & mask / 2);
}

static void chain(Table *table, Row row) {
    Entry *entry = table_entry(table, row);
    Row *bucket = bucket_for(table, entry->key);
    entry->next = *bucket;
    *bucket = row;
}

static void add_bucket(Table *table) {
    uint32_t added = table->bucket_count++;
    if (!added)
        return;
    Row *split = bucket_at(table, added - (1U << (31 - __builtin_clz(added)))), row = *split;
    *split = 0;
    for (Row next; row; row = next) {
        next = table_entry(table, row)->next;
        chain(table, row);
    }
}

Entry *table_find(const Table *table, Address key) {
    Row row = table->bucket_count ? *bucket_for(table, key) : 0;
    while (row && table_entry(table, row)->key != key)
        row = table_entry(table, row)->next;
    return row ? table_entry(table, row) : NULL;
}

static bool reach(Region *region, size_t bytes, size_t most_bytes) {
    if (!region->start)
        *region = arena_region(most_bytes + GROWTH_BYTES);
    return region_reach(region, region->start + round_up(bytes, GROWTH_BYTES));
}

static Row new_row(Table *table) {
    size_t rows = table->last_row + 2U;
    if (rows > MOST_ROWS ||
        !reach(&table->entries, rows * sizeof(Entry), MOST_ROWS * sizeof(Entry)) ||
        !reach(&table->buckets, rows * sizeof(Row), MOST_ROWS * sizeof(Row)) ||
        !reach(&table->unsettled, rows / 8 + sizeof(uint64_t), MOST_ROWS / 8))
        return 0;
    add_bucket(table);
    return ++table->last_row;
}

Entry *table_add(Table *table, Address key) {
    Row row = table->free_rows ? table->free_rows : new_row(table);
    if (!row)
        return NULL;
    Entry *entry = table_entry(table, row);
    table->free_rows = entry->next;
    *entry = (Entry){.key = key};
    chain(table, row);
    table_set_settled(table, entry, false);
    poke(table->count, peek(table->count) + 1);
    return entry;
}

void table_detach(Table *table, Entry *entry) {
    Row *link = bucket_for(table, entry->key);
    while (*link != table_row(table, entry))
        link = &table_entry(table, *link)->next;
    *link = entry->next;
    entry->key = entry->next = 0;
    table_set_settled(table, entry, true);
    poke(table->count, peek(table->count) - 1);
}

void table_recycle(Table *table, Entry *entry) {
    entry->next = table->free_rows;
    table->free_rows = table_row(table, entry);
}

void table_remove(Table *table, Entry *entry) {
    table_detach(table, entry);
    table_recycle(table, entry);
}

void table_unsettle_all(Table *table) {
    lock_take(&table->lock);
    if (peek(table->count)) {
        memset(word_of(table, 0), 0xff, table->last_row / WORD_BITS * sizeof(uint64_t));
        *word_of(table, table->last_row) =
            UINT64_MAX >> (WORD_BITS - 1 - table->last_row % WORD_BITS);
    }
    lock_drop(&table->lock);
}

void table_visit_some(Table *table, Row *cursor, EntryVisitor *visit) {
    lock_take(&table->lock);
    size_t at = *cursor, end = peek(table->count) ? table->last_row + 1U : 0;
    size_t limit = least(end, at + WORDS_PER_STEP * WORD_BITS);
    for (size_t visits = 0; at < limit && visits < VISITS_PER_STEP; at += WORD_BITS) {
        for (uint64_t bits = *word_of(table, at); bits; bits &= bits - 1, visits++) {
            Entry *entry = table_entry(table, (Row)at + (Row)__builtin_ctzll(bits));
            if (entry->key)
                visit(table, entry);
            else
                table_set_settled(table, entry, true);
        }
    }
    *cursor = at < end ? (Row)at : 0;
    lock_drop(&table->lock);
}

void table_settle_if_marked(Table *table, Entry *entry) {
    if (fate_of(entry->key) == FATE_SETTLED && fate_of(entry->value) == FATE_SETTLED)
        table_set_settled(table, entry, true);
}
