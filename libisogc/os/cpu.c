/* What C cannot say: switching stacks, and pushing exactly the registers. */
#include "libisogc/os/cpu.h"

#include <sys/platform/x86.h>

void switch_stack(void *argument, void (*function)(void *), void *stack_top);

__asm__(".text\n"
        ".globl switch_stack\n"
        ".hidden switch_stack\n"
        ".type switch_stack, @function\n"
        "switch_stack:\n"
        "    .cfi_startproc\n"
        "    pushq %rbp\n"
        "    .cfi_def_cfa_offset 16\n"
        "    .cfi_offset %rbp, -16\n"
        "    movq %rsp, %rbp\n"
        "    .cfi_def_cfa_register %rbp\n"
        "    movq %rdx, %rsp\n"
        "    callq *%rsi\n"
        "    .irp r, eax, ecx, edx, esi, edi, r8d, r9d, r10d, r11d\n"
        "    xorl %\\r, %\\r\n"
        "    .endr\n"
        "    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n"
        "    pxor %xmm\\n, %xmm\\n\n"
        "    .endr\n"
        "    leave\n"
        "    .cfi_def_cfa %rsp, 8\n"
        "    ret\n"
        "    .cfi_endproc\n"
        ".size switch_stack, . - switch_stack\n");

void call_on_stack(void *argument, void (*function)(void *), void *stack_top) {
    bool has_high_vectors = CPU_FEATURE_ACTIVE(AVX512VL);
    switch_stack(argument, function, stack_top);
    /* glibc's memcpy goes through these, and little else ever overwrites them. */
    if (has_high_vectors)
        __asm__ volatile(".irp n, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31\n"
                         "vpxord %xmm\\n, %xmm\\n, %xmm\\n\n"
                         ".endr");
}

__asm__(".text\n"
        ".globl call_with_registers\n"
        ".hidden call_with_registers\n"
        ".type call_with_registers, @function\n"
        "call_with_registers:\n"
        "    .cfi_startproc\n"
        "    .irp r, %rbx, %rbp, %r12, %r13, %r14, %r15, $0\n"
        "    pushq \\r\n"
        "    .cfi_adjust_cfa_offset 8\n"
        "    .endr\n"
        "    movq %rdi, %rax\n"
        "    movq %rsp, %rdi\n"
        "    callq *%rax\n"
        "    addq $56, %rsp\n"
        "    .cfi_adjust_cfa_offset -56\n"
        "    ret\n"
        "    .cfi_endproc\n"
        ".size call_with_registers, . - call_with_registers\n");

void stack_scrub(void) {
    char below[KIB];
    memset(below, 0, sizeof below);
    keep_visible(below);
}
