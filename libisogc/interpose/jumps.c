/* setjmp. glibc scrambles the stack pointer and rbp in a jmp_buf, and either may be the only
 * pointer to something: a coroutine's stack from malloc, or whatever the compiler kept in rbp. So
 * plain copies go beside them.
 *
 * The copies lie at 80 and 96, in the room for a signal mask that the kernel never fills. The
 * shorter buffer of pthread_cleanup_push has those words too. */
#include "libisogc/interpose/real.h"

_Static_assert(offsetof(Real, function) == 8, "the code below knows where it is");

#define SETS_JUMP(name)                                                                            \
    DEFINE_REAL(name);                                                                             \
    __asm__(".text\n"                                                                              \
            ".globl " #name "\n"                                                                   \
            ".type " #name ", @function\n" #name ":\n"                                             \
            "    .cfi_startproc\n"                                                                 \
            "    movq %rbp, 80(%rdi)\n"                                                            \
            "    movq %rsp, 96(%rdi)\n"                                                            \
            "    movq real_" #name " + 8(%rip), %rax\n"                                            \
            "    testq %rax, %rax\n"                                                               \
            "    jz 2f\n"                                                                          \
            "1:  jmpq *%rax\n"                                                                     \
            "2:  .irp r, %rdi, %rsi, %rax\n"                                                       \
            "    pushq \\r\n"                                                                      \
            "    .cfi_adjust_cfa_offset 8\n"                                                       \
            "    .endr\n"                                                                          \
            "    leaq real_" #name "(%rip), %rdi\n"                                                \
            "    callq real_resolve\n"                                                             \
            "    .irp r, %rsi, %rsi, %rdi\n"                                                       \
            "    popq \\r\n"                                                                       \
            "    .cfi_adjust_cfa_offset -8\n"                                                      \
            "    .endr\n"                                                                          \
            "    jmp 1b\n"                                                                         \
            "    .cfi_endproc\n"                                                                   \
            ".size " #name ", . - " #name "\n")

SETS_JUMP(setjmp);
SETS_JUMP(_setjmp);
SETS_JUMP(__sigsetjmp);
