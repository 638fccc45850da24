/* Names the frames of an allocation site: function, file and line, inlined calls included.
 *
 * The paths and the files behind them come from a process that is not trusted. So the files are
 * opened and parsed by a helper process (symbols_helper.c) that has only the rights of the watched
 * process's owner, and the caller waits for it no longer than it chooses to. The helpers are the
 * caller's children; they end at symbols_close, or when the caller does. */
#ifndef ISOGC_AGENT_SYMBOLS_H
#define ISOGC_AGENT_SYMBOLS_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "schema/shm.h"

enum { STACK_FRAMES = 64, SYMBOLS_WAIT_FOREVER = -1 };

/* Strings are never NULL, and are empty where nothing is known. They are untrusted text. */
typedef struct {
    const char *function; /* demangled */
    const char *file;
    const char *module; /* the path of the program or library */
    uint64_t address;   /* the return address in the module's ELF file; in memory if no module */
    uint32_t line;      /* 0 if not known */
    bool inlined;       /* inlined into the next frame, which has the same address */
} Frame;

typedef struct {
    size_t depth;
    Frame frames[STACK_FRAMES]; /* from the allocator's caller to main */
} Stack;

/* The process whose sites are named. These must come from the kernel, not from its memory. */
typedef struct {
    pid_t pid; /* in the caller's pid namespace; the process may have exited */
    uid_t uid;
    gid_t gid;
} SymbolOwner;

/* Helpers and a cache of names, for any number of processes. For one thread at a time. */
typedef struct Symbols Symbols;

Symbols *symbols_open(void);
void symbols_close(Symbols *symbols);

/* Fills the stack of site number `index`, from private copies of the site and the module table,
 * which need no validation. The strings last until the next call.
 *
 * Returns false if some names were not ready within wait_ms. The stack is then whole but for those
 * names, the work goes on, and a later call finds them. A file that is missing, has another build
 * id, or takes a helper more than 20 s just leaves its frames unnamed, so even
 * SYMBOLS_WAIT_FOREVER ends. */
bool symbols_resolve(Symbols *symbols, SymbolOwner owner, const Module *modules,
                     size_t module_count, const Site *site, size_t index, int wait_ms,
                     Stack *stack);

/* The index of the frame that a person would look at first: the innermost one outside the C and
 * C++ libraries and their headers and not a wrapper of malloc without a line, or 0. */
size_t frames_culprit(const Frame *frames, size_t depth);

#endif
