/* What a thread starts with, and what collector work leaves in its registers. */
#include <pthread.h>
#include <sys/platform/x86.h>

#include "libisogc/collect/allocate.h"
#include "tests/unit/library/support.h"

/* A pause leaves such a record when it finds one of glibc's threads on its way out. */
static void *register_after_an_inert_namesake(void *unused) {
    lock_take(&registry.lock);
    registry_find_or_add(os_thread_id())->inert = true;
    lock_drop(&registry.lock);
    return current_thread()->inert ? NULL : local.thread;
}

static void a_thread_with_a_used_id_starts_afresh(void **unused) {
    pthread_t thread;
    void *record = NULL;
    assert_non_null(current_thread());
    assert_int_equal(pthread_create(&thread, NULL, register_after_an_inert_namesake, NULL), 0);
    pthread_join(thread, &record);
    assert_non_null(record);
}

static void soil_high_vectors(void *word) {
    __asm__ volatile("vpbroadcastq %0, %%zmm16; vpbroadcastq %0, %%zmm31" : : "r"(word));
}

static void work_leaves_nothing_in_the_high_vectors(void **unused) {
    static _Alignas(16) char stack[64 * KIB];
    static const char zeros[64];
    char left[64];
    if (!CPU_FEATURE_ACTIVE(AVX512VL)) {
        print_message("this processor has no AVX-512\n");
        skip();
    }
    call_on_stack(stack, soil_high_vectors, stack + sizeof stack);
    __asm__ volatile("vporq %%zmm16, %%zmm31, %%zmm31; vmovdqu64 %%zmm31, %0" : "=m"(left));
    assert_memory_equal(left, zeros, sizeof left);
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(a_thread_with_a_used_id_starts_afresh),
                                       TEST(work_leaves_nothing_in_the_high_vectors)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
