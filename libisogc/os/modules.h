/* The loaded file that an instruction belongs to. Nothing here takes the loader's lock. */
#ifndef ISOGC_OS_MODULES_H
#define ISOGC_OS_MODULES_H

#include "libisogc/os/base.h"

typedef struct {
    Range range;
    Address bias;
    const char *name; /* as the loader has it: empty for the program, and maybe relative */
} LoadedFile;

bool module_at(Address pc, LoadedFile *file);
/* Returns its length, or 0 if it has none that fits. */
size_t module_build_id(const LoadedFile *file, uint8_t *id, size_t capacity);
/* The absolute path, or an empty string if that does not fit. */
void module_path(const LoadedFile *file, char *path, size_t capacity);

/* A function of the code that the kernel maps into each process, or 0. */
Address vdso_function(const char *name);

#endif
