/* libgc's interface, as tables. A function GC_name is ours called gc_name. What is not here cannot
 * be linked or loaded, which is how a program that needs it fails. */
#ifndef ISOGC_LIBGC_INTERFACE_H
#define ISOGC_LIBGC_INTERFACE_H

#include "libisogc/os/base.h"

// clang-format off

/* F(name) is implemented. A(name, other) is the other, which ignores any further arguments. */
#define LIBGC_FUNCTIONS(F, A) F(malloc) F(malloc_atomic) LIBGC_OTHER_FUNCTIONS(F, A)
#define LIBGC_OTHER_FUNCTIONS(F, A) \
    /* allocation.c */ \
    F(malloc_uncollectable) F(malloc_atomic_uncollectable) \
    F(malloc_many) F(generic_malloc) F(generic_malloc_many) F(malloc_explicitly_typed) \
    F(calloc_explicitly_typed) F(make_descriptor) F(memalign) F(posix_memalign) F(strdup) \
    F(strndup) F(realloc) F(free) F(base) F(size) F(is_heap_ptr) F(new_free_list) F(new_kind) \
    F(new_proc) F(pre_incr) F(post_incr) \
    A(malloc_ignore_off_page, malloc) A(malloc_stubborn, malloc) \
    A(malloc_atomic_ignore_off_page, malloc_atomic) \
    A(generic_malloc_ignore_off_page, generic_malloc) A(generic_or_special_malloc, generic_malloc) \
    A(malloc_kind, generic_malloc) A(malloc_kind_global, generic_malloc) \
    A(malloc_explicitly_typed_ignore_off_page, malloc_explicitly_typed) \
    A(new_free_list_inner, new_free_list) A(new_kind_inner, new_kind) A(new_proc_inner, new_proc) \
    A(debug_malloc, malloc) A(debug_malloc_ignore_off_page, malloc) \
    A(debug_malloc_replacement, malloc) A(debug_malloc_stubborn, malloc) \
    A(debug_malloc_atomic, malloc_atomic) A(debug_malloc_atomic_ignore_off_page, malloc_atomic) \
    A(debug_malloc_uncollectable, malloc_uncollectable) \
    A(debug_malloc_atomic_uncollectable, malloc_atomic_uncollectable) \
    A(debug_generic_or_special_malloc, generic_malloc) A(debug_strdup, strdup) \
    A(debug_strndup, strndup) A(debug_realloc, realloc) A(debug_realloc_replacement, realloc) \
    A(debug_free, free) \
    /* collecting.c */ \
    F(gcollect) F(gcollect_and_unmap) F(try_to_collect) F(collect_a_little) F(disable) F(enable) \
    F(is_disabled) F(call_with_alloc_lock) F(alloc_lock) F(alloc_unlock) \
    /* finalization.c */ \
    F(register_finalizer) F(register_finalizer_ignore_self) F(register_finalizer_no_order) \
    F(register_finalizer_unreachable) F(invoke_finalizers) F(should_invoke_finalizers) \
    F(register_disappearing_link) F(general_register_disappearing_link) F(move_disappearing_link) \
    F(unregister_disappearing_link) F(register_long_link) F(move_long_link) \
    F(unregister_long_link) \
    A(debug_register_finalizer, register_finalizer) \
    A(debug_register_finalizer_ignore_self, register_finalizer_ignore_self) \
    A(debug_register_finalizer_no_order, register_finalizer_no_order) \
    A(debug_register_finalizer_unreachable, register_finalizer_unreachable) \
    /* roots.c */ \
    F(add_roots) F(remove_roots) F(clear_roots) F(exclude_static_roots) F(clear_exclusion_table) \
    F(push_all) F(set_mark_bit) F(mark_and_push) \
    A(push_all_eager, push_all) A(push_conditional, push_all) \
    /* start.c */ \
    F(init) F(is_init_called) F(expand_hp) F(set_max_heap_size) F(get_version) F(set_find_leak) \
    F(set_pages_executable) A(get_pages_executable, nothing) \
    F(abort_on_oom) F(get_suspend_signal) F(get_thr_restart_signal) F(ptr_store_and_dirty) \
    F(nothing) F(first_argument) \
    A(enable_incremental, init) A(allow_register_threads, init) \
    A(debug_ptr_store_and_dirty, ptr_store_and_dirty) \
    A(is_visible, first_argument) A(is_valid_displacement, first_argument) \
    A(same_obj, first_argument) A(clear_stack, first_argument) \
    /* statistics.c */ \
    F(get_heap_size) F(get_free_bytes) F(get_bytes_since_gc) F(get_total_bytes) F(get_memory_use) \
    F(get_heap_usage_safe) F(get_prof_stats) F(dump) \
    A(get_prof_stats_unsafe, get_prof_stats) A(get_obtained_from_os_bytes, get_heap_size) \
    A(dump_named, dump) \
    /* threads.c */ \
    F(register_my_thread) F(unregister_my_thread) F(thread_is_registered) F(get_stack_base) \
    F(call_with_stack_base) F(get_my_stackbottom) F(set_stackbottom) F(do_blocking) \
    F(call_with_gc_active) F(pthread_create) F(pthread_join) F(pthread_detach) F(pthread_exit) \
    F(pthread_cancel) F(pthread_sigmask) \
    /* These mean nothing here, and those that return something return 0. */ \
    A(register_displacement, nothing) A(debug_register_displacement, nothing) \
    A(set_handle_fork, nothing) A(atfork_prepare, nothing) A(atfork_parent, nothing) \
    A(atfork_child, nothing) A(set_markers_count, nothing) A(start_mark_threads, nothing) \
    A(set_suspend_signal, nothing) A(set_thr_restart_signal, nothing) A(register_altstack, nothing) \
    A(change_stubborn, nothing) A(end_stubborn_change, nothing) A(debug_change_stubborn, nothing) \
    A(debug_end_stubborn_change, nothing) A(ignore_warn_proc, nothing) A(noop1, nothing) \
    A(deinit, nothing) A(set_log_fd, nothing) A(register_describe_type_fn, nothing) \
    A(register_has_static_roots_callback, nothing) A(start_incremental_collection, nothing) \
    A(start_performance_measurement, nothing) A(get_full_gc_total_time, nothing) \
    A(is_incremental_mode, nothing) A(incremental_protection_needs, nothing) \
    A(get_unmapped_bytes, nothing) A(get_expl_freed_bytes_since_gc, nothing) \
    A(get_debug_header_size, nothing) A(get_find_leak, nothing) A(set_time_limit_tv, nothing) \
    A(incr_bytes_allocd, nothing) A(incr_bytes_freed, nothing)

typedef void Callback(void);

/* V(type, name, initial value) is the variable GC_name, which programs may use directly. Callbacks
 * that start as NULL here are given their defaults in start.c. */
#define LIBGC_VARIABLES(V) \
    V(int, all_interior_pointers, 1) V(int, no_dls, 0) V(int, dont_gc, 0) \
    V(int, finalize_on_demand, 0) V(Callback *, finalizer_notifier, 0) V(Callback *, oom_fn, 0) \
    V(Callback *, push_other_roots, 0) V(Callback *, current_warn_proc, 0) \
    V(Address, stackbottom, 0) V(size_t, gc_no, 0) V(size_t, bytes_found, 0) \
    V(Address, least_plausible_heap_addr, 0) V(Address, greatest_plausible_heap_addr, 0) \
    V(int, find_leak, 0) V(int, java_finalization, 1) V(int, parallel, 0) V(int, dont_expand, 0) \
    V(int, dont_precollect, 0) V(int, use_entire_heap, 0) V(int, full_freq, 19) \
    V(size_t, free_space_divisor, 3) V(size_t, max_retries, 0) V(size_t, non_gc_bytes, 0) \
    V(size_t, time_limit, 999999) V(Callback *, on_heap_resize, 0)

/* The same for the settings that only functions reach. */
#define LIBGC_SETTINGS(V) \
    V(Callback *, start_callback, 0) V(Callback *, on_collection_event, 0) \
    V(int, disable_automatic_collection, 0) V(Callback *, on_thread_event, 0) \
    V(Callback *, abort_func, 0) V(Callback *, stop_func, 0) V(Callback *, await_finalize_proc, 0) \
    V(int, force_unmap_on_gcollect, 0) V(int, manual_vdb_allowed, 0) V(int, rate, 10) \
    V(int, max_prior_attempts, 1) V(size_t, min_bytes_allocd, 1) \
    V(size_t, allocd_bytes_per_finalizer, 10000)

/* Variables that have GC_set_name and GC_get_name, as all the settings do. */
#define LIBGC_ACCESSORS(S) \
    S(all_interior_pointers) S(no_dls) S(finalize_on_demand) S(finalizer_notifier) S(oom_fn) \
    S(push_other_roots) S(java_finalization) S(dont_expand) S(dont_precollect) S(full_freq) \
    S(free_space_divisor) S(max_retries) S(non_gc_bytes) S(time_limit) S(on_heap_resize)

// clang-format on

#define LIBGC_POINTER(type, name, initial) type *name;

/* Where the variables are. The program may have copies of its own, which are then the real ones. */
typedef struct {
    LIBGC_VARIABLES(LIBGC_POINTER)
    LIBGC_SETTINGS(LIBGC_POINTER)
} Variables;

#define LIBGC_SKIP(...)
#define LIBGC_INDEX(name) FUNCTION_##name,

enum { LIBGC_FUNCTIONS(LIBGC_INDEX, LIBGC_SKIP) FUNCTIONS };

/* One library's implementation. */
typedef struct {
    const char *version;
    size_t bytes;
    /* Called once, as libgc.so.1 loads. `alone` says that libisogc's wrappers are not there. */
    void (*attach)(const Variables *variables, bool alone);
    Callback *functions[FUNCTIONS];
} Implementation;

extern HIDDEN const Implementation implementation;

void gc_attach(const Variables *variables, bool alone);

#endif
