/* What C cannot say: switching stacks, and pushing exactly the registers. */
#include "libisogc/os/cpu.h"

__asm__(".text\n"
        ".globl call_on_stack\n"
        ".hidden call_on_stack\n"
        ".type call_on_stack, @function\n"
        "call_on_stack:\n"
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
        ".size call_on_stack, . - call_on_stack\n");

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
