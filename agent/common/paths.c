/* Finds the library relative to the running program, and reads small files. */
#include "agent/common/paths.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

bool library_path(const char *name, char path[PATH_MAX]) {
    char program[PATH_MAX] = "";
    bool known = readlink("/proc/self/exe", program, sizeof program - 1) > 0;
    int length = snprintf(path, PATH_MAX, "%s/lib/%s", dirname(dirname(program)), name);
    return known && length < PATH_MAX && access(path, R_OK) == 0;
}

bool read_small_file(char *text, size_t size, const char *path_format, ...) {
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, path_format);
    vsnprintf(path, sizeof path, path_format, arguments);
    va_end(arguments);
    text[0] = '\0';
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    ssize_t length = read(file, text, size - 1);
    close(file);
    text[length > 0 ? length : 0] = '\0';
    return length >= 0;
}
