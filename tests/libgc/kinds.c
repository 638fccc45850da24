/* Typed objects, and a program's own kinds and mark procedures. */
#include <stdatomic.h>

#include "tests/libgc/support.h"

/* Pairs of a word that is declared and one that is not. */
static void check_only_even_words_keep(void **pairs) {
    for (int round = 0; round < 2; round++) {
        Watch *strong = fill(pairs, 2), *weak = fill(pairs + 1, 2);
        check_kept(strong, pairs, 2);
        CHECK(deaths(weak) >= NEARLY_ALL);
    }
}

static GC_descr even_words(size_t words) {
    GC_word bits[2 * BATCH / 64 + 1];
    memset(bits, 0x55, sizeof bits);
    return GC_make_descriptor(bits, words);
}

CASE(a_long_bitmap_is_exact) {
    GC_INIT();
    check_only_even_words_keep(GC_malloc_explicitly_typed(16UL * BATCH, even_words(2UL * BATCH)));
}

CASE(a_typed_array_is_exact) {
    GC_INIT();
    check_only_even_words_keep(GC_calloc_explicitly_typed(BATCH, 16, even_words(2)));
    check_only_even_words_keep(GC_calloc_explicitly_typed(100UL * BATCH, 16, even_words(2)));
}

static NOINLINE void **make_pairs(void *(*make)(GC_word), GC_word how, Watch *kept, Watch *lost) {
    void **list = NULL;
    for (GC_word i = 0; i < BATCH; i++) {
        void **pair = make(how);
        pair[0] = watch(kept, cell_new(i, (Cell *)list));
        pair[1] = watch(lost, cell_new(i, NULL));
        list = pair;
    }
    return list;
}

static void check_only_first_word_keeps(void *(*make)(GC_word), GC_word how) {
    Watch *kept = watch_new(), *lost = watch_new();
    void **list = make_pairs(make, how, kept, lost);
    CHECK(deaths_after_collecting(kept) == 0 && deaths(lost) >= NEARLY_ALL);
    GC_reachable_here(list);
}

static void *make_typed(GC_word descriptor) {
    return GC_malloc_explicitly_typed(16, descriptor);
}

static void *make_of_kind(GC_word kind) {
    return GC_generic_malloc(16, (int)kind);
}

static unsigned kind_with(GC_word descriptor) {
    return GC_new_kind(GC_new_free_list(), descriptor, 0, 1);
}

CASE(short_descriptors_are_exact) {
    GC_INIT();
    check_only_first_word_keeps(make_typed, even_words(2));
    check_only_first_word_keeps(make_of_kind, kind_with(sizeof(void *) | GC_DS_LENGTH));
    check_only_first_word_keeps(make_of_kind, kind_with((GC_word)1 << 63 | GC_DS_BITMAP));
}

/* Its pointer is disguised, and lies where no collector sees it change. */
typedef struct {
    void *free_list_link;
    GC_word *hidden;
} Box;

enum { BOX_ARGUMENT = 42 };

static atomic_ulong spins;

static struct GC_ms_entry *mark_box(GC_word *object, struct GC_ms_entry *top,
                                    struct GC_ms_entry *limit, GC_word argument) {
    const Box *box = (const Box *)object;
    CHECK(argument == BOX_ARGUMENT);
    if (!box->hidden)
        return top;
    unsigned long before = spins;
    top = GC_MARK_AND_PUSH(GC_REVEAL_POINTER(*box->hidden), top, limit, NULL);
    CHECK(spins == before);
    return top;
}

static Box *box_new(void *contents) {
    static unsigned kind;
    if (!kind)
        kind = kind_with(GC_MAKE_PROC(GC_new_proc(mark_box), BOX_ARGUMENT));
    Box *box = GC_generic_malloc(sizeof *box, (int)kind);
    GC_word *hidden = GC_malloc_atomic_uncollectable(sizeof *hidden);
    *hidden = GC_HIDE_POINTER(contents);
    box->hidden = hidden;
    GC_reachable_here(contents);
    return box;
}

static void *unbox(const Box *box) {
    return GC_REVEAL_POINTER(*box->hidden);
}

static NOINLINE Watch *refill_boxes(Box **boxes) {
    Watch *watched = watch_new();
    for (GC_word i = 0; i < BATCH; i++) {
        Cell *cell = watch(watched, cell_new(i, NULL));
        *boxes[i]->hidden = GC_HIDE_POINTER(box_new(cell));
    }
    return watched;
}

CASE(a_mark_procedure_is_asked_afresh_in_each_cycle) {
    GC_INIT();
    Box **boxes = GC_malloc(BATCH * sizeof(void *));
    for (size_t i = 0; i < BATCH; i++)
        boxes[i] = box_new(NULL);
    collect();
    Watch *first = refill_boxes(boxes);
    CHECK(deaths_after_collecting(first) == 0);
    Watch *second = refill_boxes(boxes);
    CHECK(deaths_after_collecting(second) == 0 && deaths(first) >= NEARLY_ALL);
    for (GC_word i = 0; i < BATCH; i++)
        CHECK(cell_is(unbox(unbox(boxes[i])), i));
}

CASE(a_long_chain_of_mark_procedures_is_followed) {
    GC_INIT();
    void *chain = cell_new(9, NULL);
    for (int i = 0; i < 20000; i++)
        chain = box_new(chain);
    collect();
    churn(10);
    for (int i = 0; i < 20000; i++)
        chain = unbox(chain);
    CHECK(cell_is(chain, 9));
}

static size_t boxes_finalized;

static void finalize_box(void *box, void *number) {
    CHECK(cell_is(unbox(unbox(box)), (GC_word)number));
    boxes_finalized++;
}

static NOINLINE void make_finalized_boxes(void) {
    for (GC_word i = 0; i < BATCH; i++)
        (i % 2 ? GC_register_finalizer : GC_register_finalizer_no_order)(
            box_new(box_new(cell_new(i, NULL))), finalize_box, (void *)i, NULL, NULL);
}

CASE(a_finalizer_finds_what_a_mark_procedure_keeps) {
    GC_set_finalize_on_demand(1);
    GC_INIT();
    make_finalized_boxes();
    collect();
    churn(20);
    GC_invoke_finalizers();
    CHECK(boxes_finalized >= NEARLY_ALL);
}

static void *spin(void *stop) {
    while (!*(atomic_bool *)stop)
        spins++;
    return NULL;
}

/* libgc itself calls them for finalizable objects while other threads run. */
CASE(ours_calls_mark_procedures_only_in_a_stopped_world) {
    GC_INIT();
    atomic_bool stop = false;
    pthread_t spinner;
    CHECK(pthread_create(&spinner, NULL, spin, &stop) == 0);
    a_mark_procedure_is_asked_afresh_in_each_cycle();
    a_finalizer_finds_what_a_mark_procedure_keeps();
    stop = true;
    pthread_join(spinner, NULL);
}
