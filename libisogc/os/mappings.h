/* The process's mappings, and reading them without faulting. Functions that can fail return minus
 * the error. */
#ifndef ISOGC_OS_MAPPINGS_H
#define ISOGC_OS_MAPPINGS_H

#include "libisogc/os/base.h"

typedef enum {
    MAPPING_ANONYMOUS,
    MAPPING_PRIVATE_FILE,
    MAPPING_SHARED_MEMORY,
    MAPPING_SHARED_FILE,
    MAPPING_IO_URING,
    MAPPING_KERNEL_AIO,
    MAPPING_FOREIGN, /* a device, the kernel's or our own: the program keeps no pointers there */
} MappingKind;

typedef struct {
    Range range;
    MappingKind kind;
    bool writable;
    bool main_stack;
    /* Only mappings_list with details knows these three. */
    bool pristine;      /* private, and no page of it has been written */
    bool may_write;     /* it is writable, or could have been */
    bool not_inherited; /* a fork child lacks it, or finds it wiped */
} Mapping;

/* What a mapping of this name, as in /proc/PID/maps, is. */
MappingKind mapping_classify(const char *name, bool shared);

/* The mapping that holds the address or else the next one; -ENOENT past the last. Linux 6.11. */
int mapping_at(Address address, Mapping *mapping);

/* Visits every mapping, on any kernel. Details cost a walk of the page tables. */
typedef void MappingVisitor(const Mapping *mapping, void *context);
int mappings_list(bool details, MappingVisitor *visit, void *context);

/* Visits the runs of a private mapping's pages that the program may have written, or more. */
void pages_with_own_data(Range pages, RangeVisitor *visit, void *context);
/* Visits the runs that are in memory, mapped by this process or not. */
void pages_resident(Range pages, RangeVisitor *visit, void *context);
/* If seccomp denies us that knowledge, every page counts as resident. */
bool pages_residence_is_known(void);
bool swap_in_use(void);

/* Copies readable memory, and returns how many bytes came before the first that is not. */
size_t memory_peek(void *to, Range from);
/* Copies memory whatever its protection; what is no longer mapped reads as zero. */
int memory_copy(void *to, Range from);

#endif
