/* Hiding our descriptors: to the program they are not open, and their numbers are free. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "libisogc/collect/lifecycle.h"
#include "libisogc/interpose/blocking.h"
#include "libisogc/interpose/pins.h"
#include "libisogc/interpose/process.h"
#include "libisogc/os/descriptors.h"
#include "libisogc/os/system.h"

bool files_hides(int fd) {
    bool ours = descriptor_is_ours(fd);
    if (ours)
        errno = EBADF;
    return ours;
}

WRAPPER(close) {
    if (files_hides((int)a))
        return -1;
    /* First, since afterwards another thread may be given the number. */
    pins_descriptor_closed((int)a);
    return CALL_PARKED(close);
}

long files_close_range(unsigned first, unsigned last, int flags) {
    long error = first > last ? -EINVAL : 0;
    for (int ours; !error && (ours = descriptor_next(first)) >= 0 && (unsigned)ours <= last;
         first = (unsigned)ours + 1)
        if ((unsigned)ours > first)
            error = sys(close_range, first, ours - 1, flags);
    if (!error && first <= last)
        error = sys(close_range, first, last, flags);
    return with_errno(error);
}

EXPORT int close_range(unsigned first, unsigned last, int flags) {
    return (int)files_close_range(first, last, flags);
}

EXPORT void closefrom(int first) {
    first = first < 0 ? 0 : first;
    if (files_close_range((unsigned)first, ~0U, 0) == 0)
        return;
    /* Before Linux 5.9, or under a filter that denies it. */
    struct rlimit limit = {0};
    sys(getrlimit, RLIMIT_NOFILE, &limit);
    for (int fd = first; (rlim_t)fd < limit.rlim_cur; fd++)
        if (!descriptor_is_ours(fd))
            sys(close, fd);
}

static void vacate(void *fd) {
    descriptor_vacate(*(int *)fd);
}

bool files_before_duplicating(int from, int to) {
    if (files_hides(from))
        return false;
    if (descriptor_is_ours(to))
        lifecycle_exclusively(vacate, &to);
    /* If the source is not open, the target stays as it is. */
    if (to >= 0 && to != from && sys(fcntl, from, F_GETFD) >= 0)
        pins_descriptor_closed(to);
    pins_note_duplicate(from);
    return true;
}

static long duplicated(long result) {
    pins_note_duplicate((int)result);
    return result;
}

WRAPPER(dup) {
    return files_before_duplicating((int)a, -1) ? duplicated(CALL_REAL(dup)) : -1;
}

WRAPPER(dup2) {
    return files_before_duplicating((int)a, (int)b) ? duplicated(CALL_REAL(dup2)) : -1;
}

WRAPPER(dup3) {
    return files_before_duplicating((int)a, (int)b) ? duplicated(CALL_REAL(dup3)) : -1;
}

static long control(long a, long b, long c, long d, long e, long f, Real *real) {
    if ((int)b == F_DUPFD || (int)b == F_DUPFD_CLOEXEC) {
        int wanted = (int)c;
        if (descriptor_is_ours(wanted))
            lifecycle_exclusively(vacate, &wanted);
        return files_before_duplicating((int)a, -1) ? duplicated(real_function(real)(ARGUMENTS))
                                                    : -1;
    }
    if (files_hides((int)a))
        return -1;
    bool waits = (int)b == F_SETLKW || (int)b == F_OFD_SETLKW;
    return waits ? call_parked(ARGUMENTS, real) : real_function(real)(ARGUMENTS);
}

WRAPPER(fcntl) {
    return control(ARGUMENTS, &real_fcntl);
}

WRAPPER(fcntl64) {
    return control(ARGUMENTS, &real_fcntl64);
}

static bool lists_ours(DIR *directory, const struct dirent *entry) {
    int fd = 0;
    const char *digit = entry->d_name;
    for (; *digit >= '0' && *digit <= '9' && fd < 100000; digit++)
        fd = fd * 10 + (*digit - '0');
    struct stat listed = {0}, ours = {0};
    return entry->d_type == DT_LNK && !*digit && descriptor_is_ours(fd) &&
           sys(newfstatat, dirfd(directory), entry->d_name, &listed, 0) == 0 &&
           sys(fstat, fd, &ours) == 0 && listed.st_dev == ours.st_dev &&
           listed.st_ino == ours.st_ino;
}

/* For a program that looks in /proc/self/fd for descriptors that it has forgotten. */
#define READS_DIRECTORY(name)                                                                      \
    WRAPPER(name) {                                                                                \
        long entry;                                                                                \
        while ((entry = CALL_REAL(name)) && lists_ours((DIR *)a, (const struct dirent *)entry))    \
            continue;                                                                              \
        return entry;                                                                              \
    }

READS_DIRECTORY(readdir);
READS_DIRECTORY(readdir64);

WRAPPER(fstat) {
    return files_hides((int)a) ? -1 : CALL_REAL(fstat);
}

WRAPPER(fstat64) {
    return files_hides((int)a) ? -1 : CALL_REAL(fstat64);
}
