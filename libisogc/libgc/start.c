/* Starting, the GC_* environment, the heap's bounds, and the default callbacks. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "libisogc/collect/allocate.h"
#include "libisogc/collect/lifecycle.h"
#include "libisogc/collect/schedule.h"
#include "libisogc/collect/settings.h"
#include "libisogc/libgc/layer.h"
#include "libisogc/os/descriptors.h"
#include "libisogc/os/mappings.h"

Layer layer;

/* Under the client lock. */
static struct {
    size_t max_heap; /* the host's; ISOGC_MAX_HEAP holds as well */
    size_t own_max_heap;
} bounds = {SIZE_MAX, SIZE_MAX};

size_t gc_nothing(void) {
    return 0;
}

void *gc_first_argument(void *argument) {
    return argument;
}

void gc_ptr_store_and_dirty(void **slot, void *value) {
    *slot = value;
}

static void print_warning(char *format, size_t argument) {
    fprintf(stderr, format, argument);
}

void gc_attach(const Variables *variables, bool alone) {
    layer.variables = *variables;
    layer.alone = alone;
    GC(oom_fn) = GC(push_other_roots) = GC(abort_func) = GC(stop_func) = (Callback *)gc_nothing;
    GC(current_warn_proc) = (Callback *)print_warning;
    GC(least_plausible_heap_addr) = HEAP_BASE;
    GC(greatest_plausible_heap_addr) = HEAP_BASE + TIB;
}

void gc_set_find_leak(int wanted) {
    if (wanted)
        die("libgc's leak-finding mode is not supported: `isogc run` finds leaks");
}

void gc_set_pages_executable(int wanted) {
    if (wanted)
        die("GC_set_pages_executable: an executable heap is not supported");
}

static void set_bounds(void *unused) {
    (void)unused;
    plan_set_bounds(peek(layer.least_heap), least(bounds.max_heap, bounds.own_max_heap));
}

static size_t size_from_environment(const char *name, size_t otherwise) {
    const char *text = secure_getenv(name);
    size_t bytes = 0;
    if (text && *text && !parse_size(text, &bytes))
        warn("%s=\"%s\" is not a size, such as 512M; ignoring it", name, text);
    return bytes ? bytes : otherwise;
}

static void read_environment(void) {
    gc_set_find_leak(GC(find_leak) || secure_getenv("GC_FIND_LEAK"));
    GC(dont_gc) += secure_getenv("GC_DONT_GC") != NULL;
    GC(all_interior_pointers) |= secure_getenv("GC_ALL_INTERIOR_POINTERS") != NULL;
    layer.prints_statistics = secure_getenv("GC_PRINT_STATS");
    poke(layer.least_heap, size_from_environment("GC_INITIAL_HEAP_SIZE", 0));
    bounds.max_heap = size_from_environment("GC_MAXIMUM_HEAP_SIZE", bounds.max_heap);
}

/* A copy that is linked into the program exports nothing that we could find it by. */
static void refuse_second_collector(void) {
    char byte;
    Address table = (Address)chunk_marked(HEAP_BASE);
    for (size_t at = 0; at <= ZONE_BYTES / 8 / CHUNK_BYTES + PAGE_BYTES; at += PAGE_BYTES)
        if (memory_peek(&byte, (Range){table + at, table + at + 1}))
            die("libgc.so.1 cannot share a process with a libisogc that is linked statically or "
                "loaded later: link libisogc.so instead");
}

static void take_over(void *unused) {
    /* Now, in case the program gives up the right to. */
    descriptors_open_proc();
    /* With libisogc, a cycle that knows nothing of the host may be under way. */
    if (cycle_is_active())
        cycle_drop(false);
    collecting_start();
    set_bounds(unused);
}

static void start(void) {
    if (layer.alone)
        refuse_second_collector();
    Thread *thread = layer.first_thread = current_thread();
    if (!thread)
        die("GC_init: out of memory");
    bounds.own_max_heap = settings.max_heap;
    read_environment();
    layer.first_bottom = own_stack_end(thread);
    if (!GC(stackbottom))
        GC(stackbottom) = layer.first_bottom;
    schedule_expect_garbage();
    lifecycle_exclusively(take_over, NULL);
    if (!peek(client.host))
        die("GC_init: called in a vfork child, or in a signal handler that interrupted malloc");
    /* The later ones run first, and the client lock comes before the heap's gate. */
    if (layer.alone)
        pthread_atfork(lifecycle_before_fork, lifecycle_in_parent, lifecycle_in_child);
    pthread_atfork(gc_alloc_lock, gc_alloc_unlock, gc_alloc_unlock);
    atomic_store(&layer.started, true);
}

void gc_init(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (atomic_load(&layer.started))
        return;
    pthread_once(&once, start);
    enlisted_thread();
}

int gc_is_init_called(void) {
    return atomic_load(&layer.started);
}

int gc_expand_hp(size_t bytes) {
    gc_init();
    gc_alloc_lock();
    size_t size = gc_get_heap_size();
    bool fits = bytes <= excess(least(settings.max_heap, ZONE_BYTES), size);
    if (fits) {
        poke(layer.least_heap, size + bytes);
        lifecycle_exclusively(set_bounds, NULL);
    }
    gc_alloc_unlock();
    return fits;
}

void gc_set_max_heap_size(size_t bytes) {
    gc_alloc_lock();
    bounds.max_heap = bytes ? bytes : SIZE_MAX;
    if (gc_is_init_called())
        lifecycle_exclusively(set_bounds, NULL);
    gc_alloc_unlock();
}

unsigned gc_get_version(void) {
    return 8 << 16 | 2 << 8 | 2;
}

void gc_abort_on_oom(void) {
    warn("out of memory");
    exit(1);
}

/* Hosts ask only so as to leave these alone. Ours is one that they cannot block. */
int gc_get_suspend_signal(void) {
    return SIGPWR;
}

int gc_get_thr_restart_signal(void) {
    return SIGXCPU;
}
