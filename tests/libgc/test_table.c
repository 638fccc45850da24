/* The table behind finalizers, links and roots, against a plain array. */
#include "libisogc/collect/table.h"
#include "tests/unit/library/support.h"

enum { KEYS = 40000 };

typedef enum { ABSENT, UNSETTLED, SETTLED } Expected;

static Table table;
static Expected expected[KEYS];
static unsigned visits[KEYS];

/* Half are neighbours, and half are a page apart. */
static Address key_for(size_t index) {
    return index % 2 ? index * sizeof(Address) : (index + KEYS) * PAGE_BYTES;
}

static void count_visit(Table *visited, Entry *entry) {
    (void)visited;
    visits[entry->value]++;
}

static void check_pass(void) {
    memset(visits, 0, sizeof visits);
    Row cursor = 0;
    do
        table_visit_some(&table, &cursor, count_visit);
    while (cursor);
    size_t present = 0;
    for (size_t i = 0; i < KEYS; i++) {
        assert_int_equal(visits[i], expected[i] == UNSETTLED);
        present += expected[i] != ABSENT;
    }
    assert_int_equal(peek(table.count), present);
}

static void change_one(void) {
    size_t index = below(KEYS);
    Entry *entry = table_find(&table, key_for(index));
    assert_int_equal(entry != NULL, expected[index] != ABSENT);
    if (!entry) {
        table_add(&table, key_for(index))->value = index;
        expected[index] = UNSETTLED;
        return;
    }
    assert_int_equal(entry->value, index);
    expected[index] = (Expected)below(3);
    if (expected[index] == ABSENT)
        table_remove(&table, entry);
    else
        table_set_settled(&table, entry, expected[index] == SETTLED);
}

static void a_pass_visits_exactly_the_unsettled_entries(void **unused) {
    for (size_t round = 0; round < 60; round++) {
        check_pass();
        for (size_t changes = below(round * round * 4 + 2); changes--;)
            change_one();
        if (below(4))
            continue;
        table_unsettle_all(&table);
        for (size_t i = 0; i < KEYS; i++)
            expected[i] = expected[i] == ABSENT ? ABSENT : UNSETTLED;
    }
    assert_true(table.last_row <= KEYS);
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(a_pass_visits_exactly_the_unsettled_entries)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
