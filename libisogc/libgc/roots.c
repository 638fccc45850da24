/* libgc's rules for roots: the static data of every loaded file, the ranges that the host adds, and
 * what its callbacks push. */
#include <link.h>

#include "libisogc/collect/gather.h"
#include "libisogc/collect/host_roots.h"
#include "libisogc/libgc/layer.h"

static const Range EVERYWHERE = {0, ADDRESS_SPACE_END};

/* What the static roots were last found from. Under the client lock. */
static struct {
    uint64_t loads, unloads;
    bool wanted;
} found;

static Range segment_range(const struct dl_phdr_info *file, const ElfW(Phdr) * segment) {
    Address start = file->dlpi_addr + segment->p_vaddr;
    return (Range){start, start + segment->p_memsz};
}

static int add_static_data(struct dl_phdr_info *file, size_t size, void *unused) {
    (void)size, (void)unused;
    const ElfW(Phdr) *segments = file->dlpi_phdr, *end = segments + file->dlpi_phnum;
    Range constant = {0, 0}; /* once relocated */
    for (const ElfW(Phdr) *segment = segments; segment < end; segment++)
        if (segment->p_type == PT_GNU_RELRO)
            constant = segment_range(file, segment);
    for (const ElfW(Phdr) *segment = segments; segment < end; segment++) {
        Range data = segment_range(file, segment);
        if (range_holds(constant, data.start))
            data.start = constant.end;
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W &&
            !range_holds(data, (Address)&found))
            host_roots_add(ROOTS_STATIC, data);
    }
    return 0;
}

typedef struct {
    void (*function)(void *);
    void *argument;
} Call;

/* The loader holds its lock around this, and takes it to list a file or to unmap one. */
static int refresh_and_call(struct dl_phdr_info *first, size_t size, void *context) {
    (void)size;
    bool wanted = !GC(no_dls);
    if (first->dlpi_subs != found.unloads || wanted != found.wanted)
        host_roots_remove(ROOTS_STATIC, EVERYWHERE);
    if (wanted &&
        (first->dlpi_adds != found.loads || first->dlpi_subs != found.unloads || !found.wanted))
        dl_iterate_phdr(add_static_data, NULL);
    found.loads = first->dlpi_adds;
    found.unloads = first->dlpi_subs;
    found.wanted = wanted;
    const Call *call = context;
    call->function(call->argument);
    return 1;
}

void with_static_roots(void (*function)(void *), void *argument) {
    if (layer.alone)
        dl_iterate_phdr(refresh_and_call, &(Call){function, argument});
    else
        function(argument);
}

void roots_gather(void) {
    host_roots_gather();
    /* Some hosts assign to the variable when they switch stacks. */
    static Address last_bottom;
    if (GC(stackbottom) != last_bottom)
        poke(layer.first_thread->host_stack_end, last_bottom = GC(stackbottom));
    host_stacks_gather();
}

void gc_add_roots(Address start, Address end) {
    gc_init();
    host_roots_add(ROOTS_ADDED, (Range){start, end});
}

void gc_remove_roots(Address start, Address end) {
    gc_init();
    host_roots_remove(ROOTS_ADDED, (Range){start, end});
}

/* Static data is found afresh for each of libgc's collections, so it stays. */
void gc_clear_roots(void) {
    gc_remove_roots(EVERYWHERE.start, EVERYWHERE.end);
}

void gc_exclude_static_roots(Address start, Address end) {
    gc_init();
    host_roots_add(ROOTS_EXCLUDED, (Range){start, end});
}

void gc_clear_exclusion_table(void) {
    gc_init();
    host_roots_remove(ROOTS_EXCLUDED, EVERYWHERE);
}

static void require_callback(const char *function) {
    if (!gather_is_open())
        die("%s: only a mark procedure or a root callback may call this", function);
}

void gc_push_all(Address start, Address end) {
    require_callback("GC_push_all");
    gather_range((Range){start, end}, NULL);
}

/* Its contents are marked too, which keeps more but loses nothing. */
void gc_set_mark_bit(Address object) {
    require_callback("GC_set_mark_bit");
    gather_word(object);
}

void *gc_mark_and_push(Address pointer, void *stack) {
    require_callback("GC_mark_and_push");
    gather_word(pointer);
    return stack;
}
