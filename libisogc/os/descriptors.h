/* The descriptors that the library keeps open. They sit at high numbers, are closed on exec, and
 * the wrappers in interpose/ hide them from the program. */
#ifndef ISOGC_OS_DESCRIPTORS_H
#define ISOGC_OS_DESCRIPTORS_H

#include "libisogc/os/base.h"

typedef enum {
    FD_TELEMETRY, /* first, so that it gets the number that tools try first */
    FD_TASKS,
    FD_MAPS,
    FD_PAGEMAP,
    FD_MEMORY,
    FD_USERFAULT,
    FD_DETAILED_MAPS,
    FD_ROLES,
} DescriptorRole;

/* The number, or -1. */
int descriptor(DescriptorRole role);
/* Takes over a fresh descriptor, or an error from opening one. Returns 0 or minus the error. */
int descriptor_adopt(DescriptorRole role, long fd);
void descriptor_close(DescriptorRole role);

/* Forgets descriptors that the program closed behind our back, then opens those of /proc that are
 * missing. Call it before privileges drop, too. Returns minus the error if the mappings or the
 * threads cannot be listed. */
int descriptors_open_proc(void);
/* Opens smaps, to be kept. A file that is opened takes the lowest free number for a moment, which a
 * program with one thread may be counting on, so our own thread must not open one in each cycle. */
int descriptors_open_detailed_maps(void);
/* Whether every descriptor is still the one that we opened. */
bool descriptors_intact(void);
/* In a fork child, where each of them still describes the parent. */
void descriptors_close_all(void);

/* Our lowest descriptor from this number on, or -1. */
int descriptor_next(unsigned from);
bool descriptor_is_ours(int fd);
/* Frees this number of ours for the program. */
void descriptor_vacate(int fd);

/* Reads the front of a file as a string. Returns its length, or minus the error. */
long read_small_file(int directory, const char *path, char *text, size_t capacity);

#endif
