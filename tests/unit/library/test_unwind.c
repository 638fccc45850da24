/* Walking stacks, and finding the file that an instruction is in. */
#include "libisogc/os/unwind.h"

#include <alloca.h>
#include <limits.h>

#include "libisogc/os/modules.h"
#include "tests/unit/library/support.h"

enum { DEPTH = 6, MOST_FRAMES = 64 };

static Address returns[DEPTH + 1], walked[MOST_FRAMES], stack_end;
static UnwindStep last_step;

/* Odd levels have a frame of variable size, so need the frame pointer. */
static NOINLINE void descend(int level) {
    returns[level] = (Address)__builtin_return_address(0);
    if (level % 2)
        keep_visible(alloca(level * 100));
    if (level > 0) {
        descend(level - 1);
    } else {
        Context context;
        context_capture(&context);
        Frame frame = frame_of(&context);
        for (Address *pc = walked; pc < walked + MOST_FRAMES; *pc++ = frame.pc)
            if ((last_step = unwind_step(&frame, (Range){context.sp, stack_end})) != UNWIND_CALLER)
                break;
    }
    keep_visible(returns);
}

static int descend_from_libc(const void *a, const void *b) {
    descend(DEPTH);
    return 0;
}

static void a_walk_finds_each_caller_through_libc_to_the_outermost(void **unused) {
    stack_end = ADDRESS_SPACE_END;
    /* The second time, the rules come from the cache. */
    for (int round = 0; round < 2; round++) {
        memset(walked, 0, sizeof walked);
        qsort((int[]){0, 0}, 2, sizeof(int), descend_from_libc);
        assert_memory_equal(walked, returns, sizeof returns);
        assert_int_equal(last_step, UNWIND_OUTERMOST);
    }
}

static void a_walk_stops_at_the_end_of_the_stack_it_was_given(void **unused) {
    stack_end = (Address)__builtin_frame_address(0);
    unwind_forget();
    descend(DEPTH);
    assert_int_equal(last_step, UNWIND_LOST);
}

static void a_wild_frame_never_reads_outside_its_stack(void **unused) {
    LoadedFile libc;
    assert_true(module_at((Address)getppid, &libc));
    Address *words = memory_map_roots(3 * PAGE_BYTES);
    Range stack = pages_at((char *)words + PAGE_BYTES, 1);
    memory_unmap(words, PAGE_BYTES);
    memory_unmap((void *)stack.end, PAGE_BYTES);
    for (int round = 0; round < 5000; round++) {
        Frame frame = {libc.range.start + below(range_bytes(libc.range)),
                       stack.start + 8 * below(PAGE_BYTES / 8),
                       stack.start + below(2 * PAGE_BYTES)};
        Address sp = frame.sp;
        if (unwind_step(&frame, stack) == UNWIND_CALLER)
            assert_in_range(frame.sp, sp + 1, stack.end);
    }
    assert_int_equal(unwind_step(&(Frame){stack.start, stack.start}, stack), UNWIND_LOST);
}

static void the_program_has_a_path_and_libc_a_build_id(void **unused) {
    LoadedFile file;
    char path[PATH_MAX], expected[PATH_MAX];
    uint8_t id[20];
    assert_true(module_at((Address)descend, &file));
    module_path(&file, path, sizeof path);
    assert_string_equal(path, realpath("/proc/self/exe", expected));
    module_path(&file, path, 4);
    assert_string_equal(path, "");
    assert_true(module_at((Address)getppid, &file));
    assert_int_equal(module_build_id(&file, id, sizeof id), sizeof id);
    assert_int_equal(module_build_id(&file, id, 4), 0);
    assert_false(module_at((Address)path, &file));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_walk_finds_each_caller_through_libc_to_the_outermost),
        TEST(a_walk_stops_at_the_end_of_the_stack_it_was_given),
        TEST(a_wild_frame_never_reads_outside_its_stack),
        TEST(the_program_has_a_path_and_libc_a_build_id),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
