/* What the dynamic loader will and will not do with LD_PRELOAD. */
#include "ui/cli/preload.h"

#include <elf.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "agent/common/paths.h"

enum { INTERPRETER_DEPTH = 4 };

void environment_prepend(const char *name, const char *value) {
    const char *old = getenv(name);
    char *joined = NULL;
    if (old && *old && asprintf(&joined, "%s:%s", value, old) < 0)
        checked(NULL);
    setenv(name, joined ? joined : value, true);
    free(joined);
}

bool preload_library(bool as_libgc, Error *error) {
    char path[PATH_MAX];
    if (!library_path(as_libgc ? "isogc/libgc.so.1" : "libisogc.so", path))
        return error_set(error, "the library is missing: %s", path);
    if (strpbrk(path, ":;"))
        return error_set(error, "the loader cannot use a path with ':' or ';' in it: %s", path);
    /* LD_PRELOAD splits at spaces too, and LD_LIBRARY_PATH does not. */
    bool by_name = as_libgc || strchr(path, ' ');
    if (!as_libgc)
        environment_prepend("LD_PRELOAD", by_name ? "libisogc.so" : path);
    if (by_name)
        environment_prepend("LD_LIBRARY_PATH", dirname(path));
    return true;
}

static bool find_on_path(const char *command, char path[PATH_MAX]) {
    if (strchr(command, '/'))
        return snprintf(path, PATH_MAX, "%s", command) < PATH_MAX;
    const char *folders = getenv("PATH");
    for (const char *at = folders ? folders : "/bin:/usr/bin";; at++) {
        int length = (int)strcspn(at, ":");
        snprintf(path, PATH_MAX, "%.*s%s%s", length, at, length ? "/" : "", command);
        struct stat file;
        if (access(path, X_OK) == 0 && stat(path, &file) == 0 && S_ISREG(file.st_mode))
            return true;
        at += length;
        if (!*at)
            return false;
    }
}

static const char *elf_obstacle(int file) {
    Elf64_Ehdr header;
    if (pread(file, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return NULL;
    if (header.e_ident[EI_CLASS] != ELFCLASS64)
        return "it is a 32-bit program";
    for (size_t i = 0; i < header.e_phnum; i++) {
        Elf64_Phdr segment;
        off_t offset = (off_t)(header.e_phoff + i * sizeof segment);
        if (pread(file, &segment, sizeof segment, offset) != sizeof segment ||
            segment.p_type == PT_INTERP)
            return NULL;
    }
    return "it is statically linked";
}

static const char *privilege_obstacle(const char *path) {
    struct stat file;
    if (stat(path, &file) != 0)
        return NULL;
    if ((file.st_mode & S_ISUID) && file.st_uid != getuid())
        return "it is setuid";
    if ((file.st_mode & S_ISGID) && file.st_gid != getgid())
        return "it is setgid";
    if (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0)
        return "it has file capabilities";
    return NULL;
}

const char *preload_obstacle(const char *command) {
    char path[PATH_MAX], start[256];
    if (!find_on_path(command, path))
        return NULL;
    for (int depth = 0; depth < INTERPRETER_DEPTH; depth++) {
        if (!read_small_file(start, sizeof start, "%s", path) || strncmp(start, "#!", 2) != 0)
            break;
        const char *interpreter = start + 2 + strspn(start + 2, " \t");
        snprintf(path, sizeof path, "%.*s", (int)strcspn(interpreter, " \t\n"), interpreter);
    }
    const char *obstacle = privilege_obstacle(path);
    int file = obstacle ? -1 : open(path, O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        obstacle = elf_obstacle(file);
        close(file);
    }
    return obstacle;
}
