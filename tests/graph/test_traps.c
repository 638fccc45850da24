/* Mistakes that would free a live object, each staged at the point in a cycle where it would. Those
 * of request scopes are in test_requests.c. */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "libisogc/collect/dirty.h"
#include "libisogc/collect/pause.h"
#include "libisogc/os/tracking.h"
#include "tests/graph/handles.h"

/* Reading a dirty bit destroys it. */

static void dirty_bits_outlast_a_fork_childs_cycles(void **unused) {
    Handle holder = make_old(0, 64), young = make(3000);
    set_field(holder, 0, young);
    int status;
    pid_t child = fork();
    if (child == 0) {
        isogc_collect();
        _exit(!lives(young));
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    cycle_run(SCOPE_PRIVATE);
    assert_true(lives(young));
}

static void a_global_cycle_needs_no_dirty_bit_that_a_private_one_has_read(void **unused) {
    Handle holder = make_old(0, 64), young = make(3000);
    set_field(holder, 0, young);
    cycle_run(SCOPE_PRIVATE);
    cycle_run(SCOPE_GLOBAL);
    assert_true(lives(holder) && lives(young));
}

static void arming_for_the_watch_loses_no_write_to_a_long_black_object(void **unused) {
    enum { MOST_STEPS = 64 };
    const size_t bytes = 20 * MIB;
    make_old(0, 64);
    Handle table = make_of_kind(KIND_ROOT, bytes), stored[MOST_STEPS];
    size_t steps = 0;
    cycle_begin(SCOPE_GLOBAL);
    /* Each in a page of its own, so that no later write makes up for a lost one. */
    for (; steps < MOST_STEPS && cycle_run_to(BEFORE_WATCH_STEP); steps++)
        set_field(table, bytes - (steps + 1) * 2 * PAGE_BYTES, stored[steps] = make(64));
    cycle_finish();
    assert_true(steps > 1);
    for (size_t i = 0; i < steps; i++)
        assert_true(lives(stored[i]));
    discard(table);
}

/* The program may change a mapping just as a cycle makes it dirty. */

static Address page_to_replace;

int __real_tracking_disarm(Range pages);
int __wrap_tracking_disarm(Range pages) {
    if (range_holds(pages, page_to_replace)) {
        memory_unmap((void *)page_to_replace, PAGE_BYTES);
        memory_map((Range){page_to_replace, page_to_replace + PAGE_BYTES});
        page_to_replace = 0;
    }
    return __real_tracking_disarm(pages);
}

static void a_root_is_scanned_though_its_neighbour_is_replaced(void **unused) {
    char *pages = memory_map_roots(2 * PAGE_BYTES);
    Handle object = make_old(0, 64);
    set_field(~(Address)pages, PAGE_BYTES, object);
    set_root(0, NOTHING);
    cycle_run(SCOPE_GLOBAL);
    page_to_replace = (Address)pages;
    cycle_run(SCOPE_GLOBAL);
    memory_unmap(pages, 2 * PAGE_BYTES);
    assert_int_equal(page_to_replace, 0);
    assert_true(lives(object));
}

/* A slot that was free at the final pause is unmarked. */

static void objects_made_between_verdict_and_sweep_are_not_swept(void **unused) {
    enum { COUNT = 1000 };
    Handle table = make_old(0, COUNT * sizeof(void *)), garbage = make(96);
    static Handle made[COUNT];
    cycle_begin(SCOPE_GLOBAL);
    assert_true(cycle_run_to(BEFORE_SWEEP));
    /* From the cache, from the garbage's span, and from new spans. */
    for (size_t i = 0; i < COUNT; i++)
        set_field(table, i * sizeof(void *), made[i] = make(96));
    cycle_finish();
    assert_int_equal(colour_of(garbage), STATE_FREE);
    for (size_t i = 0; i < COUNT; i++)
        assert_true(lives(made[i]));
}

static void a_late_sweep_spares_what_the_next_cycle_makes_and_marks(void **unused) {
    Handle holder = make_old(0, 64), garbage = make(64);
    cycle_begin(SCOPE_PRIVATE);
    assert_true(cycle_run_to(BEFORE_SWEEP));
    cycle_overlap_with_global();
    assert_true(is_public(holder));
    assert_true(colour_of(garbage) > STATE_CACHED);
    Handle young = make(64);
    set_field(holder, 0, young);
    cycle_finish();
    assert_true(lives(holder) && lives(young));
    assert_int_equal(colour_of(garbage), STATE_FREE);
}

/* A stop may land inside the allocator. */

/* glibc's own, whose handlers do not pass through the library's. */
int __sigaction(int number, const struct sigaction *action, struct sigaction *old);

static struct {
    Handle page;
    void (*then)(void);
    struct sigaction before;
} fault;

static void on_fault(int number) {
    sys(mprotect, pointer_of(fault.page), PAGE_BYTES, PROT_READ | PROT_WRITE);
    __sigaction(SIGSEGV, &fault.before, NULL);
    fault.then();
}

static void before_fault(Address address, int allowed, void (*then)(void)) {
    fault.page = ~round_down(address, PAGE_BYTES);
    fault.then = then;
    __sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_fault}, &fault.before);
    assert_int_equal(sys(mprotect, pointer_of(fault.page), PAGE_BYTES, allowed), 0);
}

/* Calls the function when this entry of a table, or one near it, is about to be written. */
static void before_writing(_Atomic uint8_t *entry, void (*then)(void)) {
    before_fault((Address)entry, PROT_READ, then);
}

OPAQUE void before_state_changes(Handle object, void (*then)(void)) {
    before_writing(state_of((Address)pointer_of(object)), then);
}

static volatile bool stop_was_put_off;

static void let_the_pause_try(void) {
    cycle_release(BEFORE_SWEEP);
    while (!cycle_has_arrived() && !local.stop_is_due)
        os_yield();
    stop_was_put_off = local.stop_is_due;
}

static void a_stop_waits_until_the_allocator_has_coloured_the_slot(void **unused) {
    make_old(0, 64);
    cycle_begin(SCOPE_GLOBAL);
    assert_true(cycle_run_to(BEFORE_PAUSE));
    Handle slot = make(64);
    discard(slot);
    before_state_changes(slot, let_the_pause_try);
    Handle made = make(64);
    set_root(1, made);
    assert_true(cycle_await());
    cycle_finish();
    assert_true(made == slot && stop_was_put_off);
    assert_true(lives(made));
}

/* A signal handler may run in a blocked thread. */

static _Atomic enum { WAITING, CARRYING, PUTTING_BACK } handler_is;

static void carry_in_handler(int number) {
    /* Well below where the thread blocked. */
    void *volatile carried = roots[1];
    roots[1] = NULL;
    for (handler_is = CARRYING; handler_is == CARRYING;)
        continue;
    roots[1] = carried;
}

static sem_t blocker;
static Thread *_Atomic blocked;

static void *block(void *unused) {
    blocked = local.thread;
    while (sem_wait(&blocker) != 0)
        continue;
    return NULL;
}

static void a_handler_in_a_blocked_thread_is_stopped_and_scanned(void **unused) {
    Handle object = make_old(1, 64);
    pthread_t thread;
    sem_init(&blocker, false, 0);
    signal(SIGUSR1, carry_in_handler);
    assert_int_equal(pthread_create(&thread, NULL, block, NULL), 0);
    while (!blocked || !thread_is_parked(blocked))
        os_yield();
    pthread_kill(thread, SIGUSR1);
    while (handler_is != CARRYING)
        os_yield();
    cycle_run(SCOPE_GLOBAL);
    bool survived = lives(object);
    handler_is = PUTTING_BACK;
    sem_post(&blocker);
    pthread_join(thread, NULL);
    assert_true(survived);
}

static void (*when_stopped)(void);
static pthread_t receiver;
static Handle sent;

static void receive(int number, siginfo_t *info, void *frame) {
    roots[1] = info->si_ptr;
}

static void send_to_receiver(void) {
    pthread_sigqueue(receiver, SIGUSR1, (union sigval){.sival_ptr = pointer_of(sent)});
    /* Time for the handler to start. If it has not, the test only proves less. */
    os_sleep(20 * MILLISECOND);
}

static void a_signals_value_is_pinned_until_its_thread_runs(void **unused) {
    make_old(0, 64);
    blocked = NULL;
    sem_init(&blocker, false, 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = receive, .sa_flags = SA_SIGINFO}, NULL);
    assert_int_equal(pthread_create(&receiver, NULL, block, NULL), 0);
    while (!blocked || !thread_is_parked(blocked))
        os_yield();
    sent = make(3000);
    when_stopped = send_to_receiver;
    cycle_run(SCOPE_GLOBAL);
    sem_post(&blocker);
    pthread_join(receiver, NULL);
    assert_true(roots[1] == pointer_of(sent) && lives(sent));
}

/* A slot that is freed and reused must not inherit a mark. */

static void a_reused_slot_starts_unmarked(void **unused) {
    Handle old = make_old(0, 64);
    cycle_begin(SCOPE_GLOBAL);
    assert_true(cycle_run_to(AFTER_ROUND));
    assert_true(is_public(old));
    set_root(0, NOTHING);
    discard(old);
    Handle reused = make(64), child = make(3000);
    assert_true(reused == old);
    assert_false(is_public(reused));
    set_field(reused, 0, child);
    set_root(0, reused);
    cycle_finish();
    assert_true(lives(reused) && lives(child));
}

/* An object that stayed private under a clean page would be invisible to the next cycle. */

static void what_a_cycle_sees_is_public_before_its_page_is_clean(void **unused) {
    Handle holder = make_old(0, 64), early = make(3000);
    set_field(holder, 0, early);
    cycle_begin(SCOPE_PRIVATE);
    /* This one is no candidate, and the round that cleans the page must mark it all the same. */
    Handle late = make(3000);
    set_field(holder, 8, late);
    assert_true(cycle_run_to(AFTER_ROUND));
    assert_true(is_public(early) && is_public(late));
    cycle_finish();
    for (int i = 0; i < 2; i++)
        cycle_run(SCOPE_PRIVATE);
    assert_true(lives(early) && lives(late));
}

/* A block may change its size class under a marker. */

static void wait_at_fault(void) {
    stepper_reach(AT_FAULT);
}

OPAQUE void flush_cache(void) {
    heap_enter(local.thread);
    cache_flush(&local.thread->cache);
    heap_leave(local.thread);
}

static void ignore(Range pages, void *unused) {}

/* As a round does when it passes over a span with nothing black. */
OPAQUE void arm_block(Handle start) {
    Range pages = {(Address)pointer_of(start), (Address)pointer_of(start) + BLOCK_BYTES};
    assert_int_equal(pages_find(&pages, (PageScan){FIND_DIRTY, true, 0}, ignore, NULL), 0);
}

static void a_marker_scans_the_object_that_it_marked_not_the_one_it_found(void **unused) {
    make_old(0, 64);
    Handle child = make(64);
    cycle_begin(SCOPE_PRIVATE);
    flush_cache();
    Handle small = make(1000);
    set_root(1, small);
    before_state_changes(small, wait_at_fault);
    assert_true(cycle_run_to(AT_FAULT));
    discard(small);
    flush_cache();
    Handle big = make(8000);
    assert_true(big == small);
    set_field(big, 7000, child);
    arm_block(big);
    cycle_finish();
    assert_true(lives(big) && lives(child));
}

OPAQUE void before_it_is_read(Handle object, void (*then)(void)) {
    before_fault((Address)pointer_of(object), PROT_NONE, then);
}

static void a_marker_does_not_take_a_new_spans_object_for_kin(void **unused) {
    enum { SMALL = 112, BIG = 2048, COUNT = 40, LAST = (COUNT - 1) * SMALL };
    make_old(0, 64);
    Handle child = make(64), small[COUNT], big[4];
    cycle_begin(SCOPE_PRIVATE);
    flush_cache();
    for (size_t i = 0; i < COUNT; i++)
        small[i] = make(SMALL - 1);
    set_root(1, small[0]);
    set_field(small[0], 0, small[COUNT - 1]);
    before_it_is_read(small[COUNT - 1], wait_at_fault);
    assert_true(cycle_run_to(AT_FAULT));
    for (size_t i = 0; i < COUNT; i++)
        discard(small[i]);
    flush_cache();
    for (size_t i = 0; i < COUNT_OF(big); i++)
        big[i] = make(BIG - 1);
    assert_true(big[0] == small[0]);
    set_field(big[0], LAST, big[3]);
    set_field(big[3], 1000, child);
    set_root(1, big[3]);
    arm_block(big[0]);
    cycle_finish();
    assert_true(lives(big[3]) && lives(child));
}

OPAQUE void before_chunk_is_noted(Handle object, void (*then)(void)) {
    before_writing(chunk_marked((Address)pointer_of(object)), then);
}

OPAQUE Handle resize(Handle object, size_t bytes) {
    return ~(Address)realloc(pointer_of(object), bytes);
}

/* As a round does that arms the block for its neighbours' sake. */
OPAQUE void harvest_block(Handle object, size_t offset) {
    if (peek(block_at(block_index((Address)pointer_of(object)))->marked) != peek(palette.marked))
        arm_block(object - offset);
}

static void a_marker_that_has_an_objects_old_size_misses_nothing(void **unused) {
    const size_t last_block = 3 * BLOCK_BYTES;
    make_old(0, 64);
    Handle child = make(64), table = make(last_block + 100);
    set_root(1, table);
    cycle_begin(SCOPE_PRIVATE);
    before_chunk_is_noted(table, wait_at_fault);
    assert_true(cycle_run_to(AT_FAULT));
    assert_true(is_public(table) && resize(table, last_block + 8000) == table);
    set_field(table, last_block + 7000, child);
    harvest_block(table, last_block);
    cycle_finish();
    assert_true(lives(child));
}

/* A cycle may leave the heap unarmed while it marks. */

static unsigned late_armings;

unsigned __wrap_pacer_late_armings(size_t pages, size_t faults) {
    return late_armings;
}

/* No other object's state lies in the same page as its own. */
OPAQUE Handle make_apart(void) {
    const size_t bytes = PAGE_BYTES * GRANULE_BYTES;
    return ~(Address)allocate_slowly(demand_aligned(KIND_COLLECTED, bytes, bytes), 0);
}

OPAQUE bool is_dirty(Handle object) {
    Range page = {(Address)pointer_of(object), (Address)pointer_of(object) + PAGE_BYTES};
    bool found = false;
    return !pages_find(&page, (PageScan){FIND_DIRTY}, range_note_found, &found) && found;
}

static void a_cycle_that_arms_late_rescues_what_moved_behind_the_marker(void **unused) {
    late_armings = 1;
    make_old(0, 64);
    late_armings = 0;
    Handle scanned = make_apart(), unscanned = make_apart(), child = make(3000);
    set_root(1, scanned);
    set_field(scanned, 0, unscanned);
    set_field(unscanned, 0, child);
    cycle_begin(SCOPE_GLOBAL);
    before_state_changes(unscanned, wait_at_fault);
    assert_true(cycle_run_to(AT_FAULT));
    assert_true(is_public(scanned) && is_dirty(scanned));
    set_field(scanned, 8, child);
    set_field(unscanned, 0, NOTHING);
    assert_true(cycle_run_to(AFTER_ROUND));
    assert_false(is_public(child));
    cycle_finish();
    assert_true(lives(child));
}

/* Other threads help with a pause's scan, and may be slow. */

static _Atomic enum { NO_HELP, HELP_WANTED, HELP_UNDER_WAY } help;
static THREAD_LOCAL bool is_helper;

int __real_pages_find(Range *remaining, PageScan scan, RangeVisitor *visit, void *context);
int __wrap_pages_find(Range *remaining, PageScan scan, RangeVisitor *visit, void *context) {
    if (is_helper) {
        help = HELP_UNDER_WAY;
        os_sleep(50 * MILLISECOND);
    }
    while (help == HELP_WANTED && scan.query == FIND_DIRTY && world_is_stopped())
        os_yield();
    return __real_pages_find(remaining, scan, visit, context);
}

static void *help_slowly(void *unused) {
    Context context = {0};
    thread_becomes_collector(local.thread);
    context_capture(&context);
    thread_park(local.thread, &context);
    is_helper = true;
    for (help = HELP_WANTED; help == HELP_WANTED; os_yield())
        dirty_help_pause();
    thread_unpark(local.thread);
    return NULL;
}

static void a_pause_waits_for_a_helpers_part_of_the_scan(void **unused) {
    enum { PARTS = 16 };
    const size_t part = 8 * MIB;
    Handle table = make_old(0, PARTS * part), stored[PARTS];
    pthread_t helper;
    assert_int_equal(pthread_create(&helper, NULL, help_slowly, NULL), 0);
    while (help != HELP_WANTED)
        os_yield();
    cycle_begin(SCOPE_PRIVATE);
    assert_true(cycle_run_to(BEFORE_PAUSE));
    for (size_t i = 0; i < PARTS; i++)
        set_field(table, i * part, stored[i] = make(3000));
    cycle_finish();
    assert_int_equal(pthread_join(helper, NULL), 0);
    for (size_t i = 0; i < PARTS; i++)
        assert_true(lives(stored[i]));
}

/* A thread that has not run since the last verdict holds up the next. */

static uint64_t starved_until_ns;

bool __real_world_has_moved(void);
bool __wrap_world_has_moved(void) {
    if (when_stopped)
        when_stopped();
    when_stopped = NULL;
    return now_ns() > starved_until_ns && __real_world_has_moved();
}

static void a_cycle_outwaits_a_thread_that_has_no_processor(void **unused) {
    make_old(0, 64);
    Handle garbage = make(64);
    settings.pause_ns = MILLISECOND;
    starved_until_ns = now_ns() + 50 * MILLISECOND;
    cycle_run(SCOPE_GLOBAL);
    assert_int_equal(colour_of(garbage), STATE_FREE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STEPPED(dirty_bits_outlast_a_fork_childs_cycles),
        STEPPED(a_global_cycle_needs_no_dirty_bit_that_a_private_one_has_read),
        STEPPED(arming_for_the_watch_loses_no_write_to_a_long_black_object),
        STEPPED(a_root_is_scanned_though_its_neighbour_is_replaced),
        STEPPED(objects_made_between_verdict_and_sweep_are_not_swept),
        STEPPED(a_late_sweep_spares_what_the_next_cycle_makes_and_marks),
        STEPPED(a_stop_waits_until_the_allocator_has_coloured_the_slot),
        STEPPED(a_handler_in_a_blocked_thread_is_stopped_and_scanned),
        STEPPED(a_signals_value_is_pinned_until_its_thread_runs),
        STEPPED(a_reused_slot_starts_unmarked),
        STEPPED(what_a_cycle_sees_is_public_before_its_page_is_clean),
        STEPPED(a_marker_scans_the_object_that_it_marked_not_the_one_it_found),
        STEPPED(a_marker_does_not_take_a_new_spans_object_for_kin),
        STEPPED(a_marker_that_has_an_objects_old_size_misses_nothing),
        STEPPED(a_cycle_that_arms_late_rescues_what_moved_behind_the_marker),
        STEPPED(a_pause_waits_for_a_helpers_part_of_the_scan),
        STEPPED(a_cycle_outwaits_a_thread_that_has_no_processor),
    };
    alarm(120);
    return cmocka_run_group_tests(tests, start_stepping, NULL);
}
