/* Tells the program's own frames from those of the runtime. */
#include "agent/symbols.h"

#include <string.h>

static bool is_runtime(const Frame *frame) {
    static const char *const LIBRARIES[] = {"libc.so",     "libstdc++.so", "libc++.so",
                                            "libisogc.so", "libgc.so",     "ld-linux"};
    const char *name = basename(frame->module);
    for (size_t i = 0; i < sizeof LIBRARIES / sizeof *LIBRARIES; i++)
        if (strncmp(name, LIBRARIES[i], strlen(LIBRARIES[i])) == 0)
            return true;
    return strstr(frame->file, "/include/c++/") || strncmp(frame->file, "/usr/include/", 13) == 0;
}

/* Such as xmalloc. One with a line may be the program's own leak, and is worth showing. */
static bool is_bare_wrapper(const Frame *frame) {
    static const char *const NAMES[] = {"malloc", "calloc", "realloc", "strdup", "operator new"};
    for (size_t i = 0; i < sizeof NAMES / sizeof *NAMES && !frame->line; i++)
        if (strcasestr(frame->function, NAMES[i]))
            return true;
    return false;
}

size_t frames_culprit(const Frame *frames, size_t depth) {
    for (size_t i = 0; i < depth; i++)
        if (!is_runtime(&frames[i]) && !is_bare_wrapper(&frames[i]))
            return i;
    return 0;
}
