/* Listing the process's mappings. */
#include "libisogc/os/mappings.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "libisogc/os/descriptors.h"
#include "libisogc/os/system.h"
#include "libisogc/os/tasks.h"
#include "schema/shm.h"

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

MappingKind mapping_classify(const char *name, bool shared) {
    static const struct {
        const char *prefix;
        MappingKind if_private, if_shared;
    } rules[] = {
        {"anon_inode:[io_uring]", MAPPING_IO_URING, MAPPING_IO_URING},
        {"/[aio]", MAPPING_KERNEL_AIO, MAPPING_KERNEL_AIO},
        {"/memfd:" SHM_NAME " ", MAPPING_FOREIGN, MAPPING_FOREIGN},
        {"/memfd:", MAPPING_PRIVATE_FILE, MAPPING_SHARED_MEMORY},
        {"/dev/zero", MAPPING_ANONYMOUS, MAPPING_SHARED_MEMORY},
        {"/dev/shm/", MAPPING_PRIVATE_FILE, MAPPING_SHARED_MEMORY},
        {"/dev/hugepages/", MAPPING_PRIVATE_FILE, MAPPING_SHARED_MEMORY},
        {"/anon_hugepage", MAPPING_ANONYMOUS, MAPPING_SHARED_MEMORY},
        {"/SYSV", MAPPING_SHARED_MEMORY, MAPPING_SHARED_MEMORY},
        {"/dev/", MAPPING_FOREIGN, MAPPING_FOREIGN},
        {"/sys/", MAPPING_FOREIGN, MAPPING_FOREIGN},
        {"/", MAPPING_PRIVATE_FILE, MAPPING_SHARED_FILE},
        {"anon_inode:", MAPPING_FOREIGN, MAPPING_FOREIGN},
        {"socket:", MAPPING_FOREIGN, MAPPING_FOREIGN},
        {"[v", MAPPING_FOREIGN, MAPPING_FOREIGN}, /* vdso, vvar, vsyscall */
        {"[uprobes", MAPPING_FOREIGN, MAPPING_FOREIGN},
    };
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (starts_with(name, rules[i].prefix))
            return shared ? rules[i].if_shared : rules[i].if_private;
    return shared ? MAPPING_SHARED_MEMORY : MAPPING_ANONYMOUS;
}

static Mapping describe(Range range, const char *name, bool writable, bool shared) {
    return (Mapping){.range = range,
                     .kind = mapping_classify(name, shared),
                     .writable = writable,
                     .may_write = writable,
                     .main_stack = strcmp(name, "[stack]") == 0};
}

/* PROCMAP_QUERY, which Debian 12's headers lack. */
typedef struct {
    uint64_t size, query_flags, address, start, end, flags, page_size, offset, inode;
    uint32_t device_major, device_minor, name_size, build_id_size;
    uint64_t name, build_id;
} MappingQuery;

#define QUERY_IOCTL _IOWR('f', 17, MappingQuery)

enum { QUERY_WRITABLE = 0x2, QUERY_SHARED = 0x8, QUERY_OR_NEXT = 0x10 };

int mapping_at(Address address, Mapping *mapping) {
    char name[PATH_MAX];
    name[0] = '\0';
    MappingQuery query = {.size = sizeof query,
                          .query_flags = QUERY_OR_NEXT,
                          .address = address,
                          .name = (Address)name,
                          .name_size = sizeof name};
    long error = sys(ioctl, descriptor(FD_MAPS), QUERY_IOCTL, &query);
    if (error == -ENAMETOOLONG) {
        query.name = query.name_size = 0;
        memcpy(name, "/", 2);
        error = sys(ioctl, descriptor(FD_MAPS), QUERY_IOCTL, &query);
    }
    if (!error)
        *mapping = describe((Range){query.start, query.end}, name, query.flags & QUERY_WRITABLE,
                            query.flags & QUERY_SHARED);
    return (int)error;
}

static Address parse_hex(const char **text) {
    Address value = 0;
    for (;; ++*text) {
        char digit = **text;
        if (digit >= '0' && digit <= '9')
            value = value * 16 + (Address)(digit - '0');
        else if (digit >= 'a' && digit <= 'f')
            value = value * 16 + (Address)(digit - 'a' + 10);
        else
            return value;
    }
}

typedef struct {
    bool details;
    Mapping current;
    MappingVisitor *visit;
    void *context;
} Listing;

/* A mapping's first line is "START-END rwxp OFFSET DEVICE INODE NAME". In smaps, lines that start
 * with a capital follow, and VmFlags is the last. */
static void parse_line(Listing *listing, const char *line) {
    if (starts_with(line, "VmFlags:")) {
        listing->current.may_write = strstr(line, " mw");
        listing->current.not_inherited = strstr(line, " dc") || strstr(line, " wf");
        listing->visit(&listing->current, listing->context);
    } else if (starts_with(line, "Anonymous:")) {
        listing->current.pristine = strstr(line, " 0 kB");
    } else if (starts_with(line, "Swap:") || starts_with(line, "Private_Hugetlb:") ||
               starts_with(line, "Shared_Hugetlb:")) {
        listing->current.pristine &= strstr(line, " 0 kB") != NULL;
    } else if (*line < 'A' || *line > 'Z') {
        Range range = {parse_hex(&line), 0};
        line++;
        range.end = parse_hex(&line);
        const char *permissions = ++line;
        for (int field = 0; field < 4; field++) {
            line += strcspn(line, " ");
            line += strspn(line, " ");
        }
        listing->current = describe(range, line, permissions[1] == 'w', permissions[3] == 's');
        if (!listing->details)
            listing->visit(&listing->current, listing->context);
    }
}

static int parse_file(long fd, Listing *listing) {
    /* Only the front of a name matters, so a longer line is cut. */
    char chunk[4096], line[256] = {0};
    size_t length = 0;
    long got;
    while ((got = sys(read, fd, chunk, sizeof chunk)) > 0) {
        for (long i = 0; i < got; i++) {
            // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult)
            if (chunk[i] == '\n') {
                line[length] = '\0';
                parse_line(listing, line);
                length = 0;
            } else if (length < sizeof line - 1) {
                line[length++] = chunk[i];
            }
        }
    }
    return (int)got;
}

int mappings_list(bool details, MappingVisitor *visit, void *context) {
    Listing listing = {.details = details, .visit = visit, .context = context};
    if (details && descriptors_open_detailed_maps() == 0) {
        long error = sys(lseek, descriptor(FD_DETAILED_MAPS), 0, SEEK_SET);
        return error ? (int)error : parse_file(descriptor(FD_DETAILED_MAPS), &listing);
    }
    long fd = task_open(os_thread_id(), details ? "smaps" : "maps");
    if (fd < 0)
        return (int)fd;
    int error = parse_file(fd, &listing);
    sys(close, fd);
    return error;
}
