/* Pointers on stacks other than the one that a thread was given, and in registers. */
#include <setjmp.h>
#include <ucontext.h>

#include "tests/programs/harness.h"

#define STACK_BYTES (64 * KIB)

static ucontext_t scheduler, coroutines[TREASURES];

static void hold_while_suspended(int index) {
    void *volatile held = treasure();
    swapcontext(&coroutines[index], &scheduler);
    check_treasure(held);
}

static void start(size_t index, void *stack, size_t bytes, void (*function)(int)) {
    ucontext_t *context = &coroutines[index];
    getcontext(context);
    context->uc_stack = (stack_t){.ss_sp = stack, .ss_size = bytes};
    context->uc_link = &scheduler;
    makecontext(context, (void (*)(void))function, 1, (int)index);
    /* From here, only its stack pointer leads to the stack. */
    context->uc_stack.ss_sp = NULL;
    swapcontext(&scheduler, context);
}

static void prove_coroutines(void *(*make_stack)(size_t)) {
    FOR_EACH_TREASURE(i) {
        start(i, make_stack(STACK_BYTES), STACK_BYTES, hold_while_suspended);
    }
    prove();
    for (size_t i = 0; i < TREASURES; i++)
        swapcontext(&scheduler, &coroutines[i]);
}

static void *mapped(size_t bytes) {
    return map(bytes, MAP_PRIVATE | MAP_STACK, -1);
}

static void *guarded(size_t bytes) {
    void *stack = valloc(bytes);
    CHECK(mprotect(stack, PAGE, PROT_NONE) == 0);
    return stack;
}

CASE(coroutines_on_malloc_stacks) {
    prove_coroutines(malloc);
}

CASE(coroutines_on_guarded_malloc_stacks) {
    prove_coroutines(guarded);
}

CASE(coroutines_on_mapped_stacks) {
    prove_coroutines(mapped);
}

static void bury_and_prove(int unused) {
    (void)unused;
    void *volatile slots[TREASURES];
    bury(slots);
    prove();
}

/* The collector runs on the coroutine, with live frames of the thread's own stack elsewhere. */
static NOINLINE void switch_from_below(void *stack) {
    void *volatile slots[TREASURES];
    bury(slots);
    start(0, stack, STACK_BYTES, bury_and_prove);
}

CASE(running_on_a_malloc_stack) {
    switch_from_below(malloc(STACK_BYTES));
}

static void *run_nested(void *unused) {
    char stack[STACK_BYTES];
    switch_from_below(stack);
    return unused;
}

CASE(running_on_a_nested_stack) {
    run_nested(NULL);
}

CASE(running_on_a_nested_stack_of_a_worker) {
    join(spawn(run_nested, NULL));
}

/* glibc scrambles the stack and frame pointers in a jmp_buf, and the frame pointer's register is
 * an ordinary one to the compiler. */
static jmp_buf back, jumps[TREASURES];

static void hold_while_jumped_away(int index) {
    void *volatile held = treasure();
    if (!setjmp(jumps[index]))
        longjmp(back, 1);
    check_treasure(held);
    longjmp(back, 1);
}

CASE(coroutines_by_longjmp) {
    static volatile size_t i;
    for (i = 0; i < TREASURES; i++, leak(MIB)) {
        if (!setjmp(back))
            start(i, malloc(STACK_BYTES), STACK_BYTES, hold_while_jumped_away);
        memset(&coroutines[i], 0, sizeof coroutines[i]);
    }
    prove();
    for (i = 0; i < TREASURES; i++)
        if (!setjmp(back))
            longjmp(jumps[i], 1);
}

void set_jump_holding(jmp_buf buffer, void *pointer);
__asm__(".text\n"
        "set_jump_holding:\n"
        "    pushq %rbp\n"
        "    movq %rsi, %rbp\n"
        "    callq _setjmp@PLT\n"
        "    popq %rbp\n"
        "    ret\n");

CASE(frame_register_in_a_jump_buffer) {
    FOR_EACH_TREASURE(i) {
        set_jump_holding(jumps[i], treasure());
    }
    prove();
}

static void prove_in_handler(int number) {
    bury_and_prove(number);
}

static void handle_on(void *stack, size_t bytes, void (*handler)(int)) {
    CHECK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = bytes}, NULL) == 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
}

static NOINLINE void raise_from_below(void) {
    void *volatile slots[TREASURES];
    bury(slots);
    raise(SIGUSR1);
}

CASE(running_on_a_signal_stack) {
    handle_on(malloc(STACK_BYTES), STACK_BYTES, prove_in_handler);
    raise_from_below();
}

CASE(running_on_a_nested_signal_stack) {
    char stack[STACK_BYTES];
    handle_on(stack, sizeof stack, prove_in_handler);
    raise_from_below();
    sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
}

static sem_t ready;
static _Atomic bool finished;

/* The treasure ends where the signal stack begins, since signals may be delivered there. */
static void *give_signal_stack_away(void *unused) {
    handle_on((char *)treasure_before(STACK_BYTES) + OBJECT_BYTES, STACK_BYTES, SIG_IGN);
    leak(8 * OBJECT_BYTES);
    sem_post(&ready);
    pause();
    return unused;
}

CASE(signal_stacks_that_only_the_kernel_knows) {
    FOR_EACH_TREASURE(i) {
        spawn(give_signal_stack_away, NULL);
        wait_for(&ready);
    }
    prove();
}

/* What MINSIGSTKSZ was for decades: less than a signal's frame takes on today's processors. The
 * program is sound as long as it gets no signal. */
static void *spin_with_tiny_signal_stack(void *unused) {
    char *pages = mapped(2 * PAGE);
    CHECK(mprotect(pages, PAGE, PROT_NONE) == 0);
    handle_on(pages + PAGE, 2 * KIB, SIG_IGN);
    sem_post(&ready);
    while (!finished)
        continue;
    return unused;
}

static void prove_beside(void *(*function)(void *)) {
    pthread_t thread = spawn(function, NULL);
    wait_for(&ready);
    prove();
    finished = true;
    join(thread);
}

CASE(tiny_signal_stack) {
    prove_beside(spin_with_tiny_signal_stack);
}

/* Reveals pointers only into a vector register, a scratch register and the red zone, then spins. */
void spin_holding(const uintptr_t disguised[3], _Atomic bool *until);
__asm__(".text\n"
        "spin_holding:\n"
        "    .cfi_startproc\n"
        "    movq (%rdi), %r11\n"
        "    notq %r11\n"
        "    movq %r11, %xmm9\n"
        "    movq 8(%rdi), %r11\n"
        "    notq %r11\n"
        "    movq %r11, -120(%rsp)\n"
        "    movq 16(%rdi), %r11\n"
        "    notq %r11\n"
        "1:  cmpb $0, (%rsi)\n"
        "    je 1b\n"
        "    ret\n"
        "    .cfi_endproc\n");

static uintptr_t disguised[3];

static void *make_disguised(void *unused) {
    for (size_t i = 0; i < COUNT_OF(disguised); i++)
        disguised[i] = disguise(treasure());
    /* To overwrite the stray copies. */
    leak(OBJECT_BYTES * 8);
    return unused;
}

static void *spin(void *unused) {
    sem_post(&ready);
    spin_holding(disguised, &finished);
    return unused;
}

CASE(registers_and_red_zone) {
    void *stack = mapped(STACK_BYTES);
    join(spawn_on(stack, STACK_BYTES, make_disguised));
    munmap(stack, STACK_BYTES);
    prove_beside(spin);
}

static void *hold_and_detach(void *unused) {
    void *volatile held = treasure();
    pthread_detach(pthread_self());
    sem_post(&ready);
    pause();
    return held ? unused : NULL;
}

CASE(threads_on_malloc_stacks) {
    FOR_EACH_TREASURE(i) {
        spawn_on(malloc(STACK_BYTES), STACK_BYTES, hold_and_detach);
        wait_for(&ready);
    }
    prove();
}

static NOINLINE void descend(int depth) {
    void *volatile frame[128] = {depth % 8 ? NULL : treasure()};
    if (depth)
        descend(depth - 1);
    else
        prove();
    if (frame[0])
        check_treasure(frame[0]);
}

CASE(deep_recursion) {
    descend(4000);
}
