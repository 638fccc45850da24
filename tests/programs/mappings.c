/* Pointers in every kind of mapping, however it was made, moved or protected. */
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/shm.h>

#include "tests/programs/harness.h"

/* Linux 6.13's. */
enum { INSTALL_GUARD = 102, REMOVE_GUARD = 103 };

/* One treasure to a page, so that each needs its own page to be found. */
#define SPREAD_BYTES (TREASURES * PAGE)

static void *spread(void *start, size_t bytes) {
    FOR_EACH_TREASURE(i) {
        *(void *volatile *)((char *)start + bytes / TREASURES * i + 8 * i) = treasure();
    }
    return start;
}

static void *filled(size_t bytes, int flags, int fd) {
    return spread(map(bytes, flags, fd), bytes);
}

static int sized(int fd, size_t bytes) {
    CHECK(fd >= 0 && ftruncate(fd, (off_t)bytes) == 0);
    return fd;
}

static int disk_file(size_t bytes) {
    return sized(open("mapped", O_RDWR | O_CREAT, 0600), bytes);
}

static int memory_file(size_t bytes) {
    return sized(memfd_create("mapped", 0), bytes);
}

CASE(static_data) {
    static void *volatile zeroed[TREASURES], *volatile initialised[TREASURES] = {"text"};
    bury(zeroed);
    bury(initialised);
    prove();
}

CASE(anonymous) {
    filled(SPREAD_BYTES, MAP_PRIVATE, -1);
    prove();
}

CASE(raw_mmap) {
    FOR_EACH_TREASURE(i) {
        *(void **)syscall(SYS_mmap, 0, PAGE, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) =
            treasure();
    }
    prove();
}

CASE(low_and_growing_down) {
    filled(SPREAD_BYTES, MAP_PRIVATE | MAP_32BIT, -1);
    filled(SPREAD_BYTES, MAP_PRIVATE | MAP_GROWSDOWN | MAP_STACK, -1);
    prove();
}

CASE(program_break) {
    FOR_EACH_TREASURE(i) {
        *(void **)sbrk(PAGE) = treasure();
    }
    prove();
}

CASE(shared_anonymous) {
    filled(SPREAD_BYTES, MAP_SHARED, -1);
    filled(8 * MIB, MAP_SHARED, -1);
    prove();
}

/* Each piece is small enough to be left untracked, but has been tracked as part of the whole. */
CASE(shared_then_cut_into_pieces) {
    char *start = filled(4 * MIB, MAP_SHARED, -1);
    collect();
    for (size_t i = 1; i <= TREASURES; i++)
        CHECK(munmap(start + 4 * MIB / TREASURES * i - PAGE, PAGE) == 0);
    prove();
}

CASE(system_v) {
    int id = shmget(IPC_PRIVATE, 4 * MIB, 0600);
    void *start = shmat(id, NULL, 0);
    CHECK(start != (void *)-1 && shmctl(id, IPC_RMID, NULL) == 0);
    spread(start, 4 * MIB);
    prove();
}

CASE(private_file) {
    filled(MIB, MAP_PRIVATE, disk_file(MIB));
    filled(SPREAD_BYTES, MAP_PRIVATE, open("/dev/zero", O_RDWR));
    prove();
}

CASE(shared_file_written_out) {
    int fd = disk_file(4 * MIB);
    void *start = filled(4 * MIB, MAP_SHARED, fd);
    CHECK(msync(start, 4 * MIB, MS_SYNC) == 0 && madvise(start, 4 * MIB, MADV_DONTNEED) == 0);
    CHECK(posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED) == 0);
    prove();
}

CASE(file_cut_short) {
    int fd = disk_file(2 * MIB);
    spread(map(2 * MIB, MAP_SHARED, fd), MIB);
    sized(fd, MIB);
    prove();
}

CASE(written_through_the_descriptor) {
    int fd = memory_file(4 * MIB);
    map(4 * MIB, MAP_SHARED, fd);
    FOR_EACH_TREASURE(i) {
        void *pointer = treasure();
        CHECK(pwrite(fd, &pointer, sizeof pointer, (off_t)(i * 16 * PAGE)) == sizeof pointer);
    }
    prove();
}

CASE(written_through_a_passing_alias) {
    int fd = memory_file(4 * MIB);
    CHECK(mmap(NULL, 4 * MIB, PROT_READ, MAP_SHARED, fd, 0) != MAP_FAILED);
    FOR_EACH_TREASURE(i) {
        void **alias = map(4 * MIB, MAP_SHARED, fd);
        alias[i * PAGE] = treasure();
        munmap(alias, 4 * MIB);
    }
    prove();
}

CASE(protected) {
    static const int protections[] = {PROT_NONE, PROT_READ, PROT_EXEC, PROT_READ | PROT_EXEC};
    for (size_t i = 0; i < COUNT_OF(protections); i++)
        CHECK(mprotect(filled(SPREAD_BYTES, MAP_PRIVATE, -1), SPREAD_BYTES, protections[i]) == 0);
    CHECK(mprotect(filled(MIB, MAP_SHARED, -1), MIB, PROT_NONE) == 0);
    CHECK(mprotect(filled(MIB, MAP_SHARED, disk_file(MIB)), MIB, PROT_READ) == 0);
    prove();
}

CASE(reserved_then_committed) {
    char *start = mmap(NULL, 64 * GIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    FOR_EACH_TREASURE(i) {
        CHECK(mprotect(start + i * GIB, PAGE, READ_WRITE) == 0);
        *(void **)(start + i * GIB) = treasure();
    }
    prove();
}

CASE(moved_and_grown) {
    void **slots = map(PAGE, MAP_PRIVATE, -1);
    FOR_EACH_TREASURE(i) {
        slots[i * PAGE / sizeof *slots] = treasure();
        void *target = map((i + 2) * PAGE, MAP_PRIVATE, -1);
        slots = mremap(slots, (i + 1) * PAGE, (i + 2) * PAGE,
                       MREMAP_MAYMOVE | (i % 2 ? MREMAP_FIXED : 0), target);
        CHECK(slots != MAP_FAILED);
    }
    prove();
}

CASE(moved_all_the_time) {
    void *start = filled(SPREAD_BYTES, MAP_PRIVATE, -1);
    /* In turn below and above where the collector has got to. */
    void *other = map(SPREAD_BYTES, MAP_PRIVATE | MAP_32BIT, -1);
    start_leaking();
    Counters *counters = &telemetry()->counters;
    for (uint64_t end = counters->reclaimed_bytes + 200 * MIB; counters->reclaimed_bytes < end;) {
        void *from = start;
        start = mremap(from, SPREAD_BYTES, SPREAD_BYTES,
                       MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP, other);
        CHECK(start == other);
        other = from;
    }
    stop_leaking();
    prove();
}

/* Without isogc the two halves are one mapping to the kernel, which mremap insists on. */
CASE(extended_then_moved) {
    char *start = map(2 * SPREAD_BYTES, MAP_PRIVATE, -1);
    CHECK(mprotect(start + SPREAD_BYTES, SPREAD_BYTES, PROT_NONE) == 0);
    spread(start, SPREAD_BYTES);
    CHECK(mmap(start + SPREAD_BYTES, SPREAD_BYTES, READ_WRITE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED);
    CHECK(mremap(start, 2 * SPREAD_BYTES, 4 * SPREAD_BYTES, MREMAP_MAYMOVE) != MAP_FAILED);
    prove();
}

CASE(replaced_in_place) {
    char *start = map(SPREAD_BYTES, MAP_PRIVATE | MAP_POPULATE, -1);
    FOR_EACH_TREASURE(i) {
        void **page = (void **)(start + i * PAGE);
        if (i % 2)
            CHECK(madvise(page, PAGE, MADV_DONTNEED) == 0);
        else
            CHECK(mmap(page, PAGE, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
                  page);
        *page = treasure();
    }
    prove();
}

CASE(transparent_huge_pages) {
    void *start = map(16 * MIB, MAP_PRIVATE, -1);
    if (madvise(start, 16 * MIB, MADV_HUGEPAGE) != 0)
        skip("no transparent huge pages");
    spread(start, 16 * MIB);
    prove();
}

CASE(reserved_huge_pages) {
    void *start = mmap(NULL, 2 * MIB, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB, -1, 0);
    if (start == MAP_FAILED)
        skip("the host has reserved no huge pages");
    spread(start, 2 * MIB);
    prove();
}

CASE(huge_and_sparse) {
    filled(64 * GIB, MAP_PRIVATE | MAP_NORESERVE, -1);
    prove();
}

CASE(huge_sparse_and_shared) {
    filled(2 * GIB, MAP_SHARED | MAP_NORESERVE, -1);
    if (!route_is("hardened")) {
        prove();
        return;
    }
    /* isogc cannot tell the holes from the data, and must neither fill them nor guess. */
    leak(64 * MIB);
    collect();
    check_treasures();
    CHECK(resident_bytes() < 300 * MIB);
}

CASE(not_inherited) {
    CHECK(madvise(filled(SPREAD_BYTES, MAP_PRIVATE, -1), SPREAD_BYTES, MADV_DONTFORK) == 0);
    CHECK(madvise(filled(SPREAD_BYTES, MAP_PRIVATE, -1), SPREAD_BYTES, MADV_WIPEONFORK) == 0);
    CHECK(madvise(filled(SPREAD_BYTES, MAP_PRIVATE, -1), SPREAD_BYTES, MADV_DONTDUMP) == 0);
    prove();
}

CASE(made_and_unmade_all_the_time) {
    filled(SPREAD_BYTES, MAP_PRIVATE, -1);
    start_leaking();
    Counters *counters = &telemetry()->counters;
    for (uint64_t end = counters->reclaimed_bytes + 200 * MIB; counters->reclaimed_bytes < end;)
        munmap(memset(map(16 * PAGE, MAP_PRIVATE, -1), 1, 16 * PAGE), 16 * PAGE);
    stop_leaking();
    prove();
}

static void *collect_often(void *unused) {
    for (int i = 0; i < 8; i++)
        collect();
    return unused;
}

/* Each mapping is too new for a cycle that has already started to have listed it. */
static void keep_moving(int flags, int advice) {
    enum { MOVES = 256 };
    char *places = map(2 * MOVES * PAGE, MAP_PRIVATE | MAP_NORESERVE, -1);
    void *volatile *from = map(PAGE, MAP_PRIVATE, -1);
    bury(from);
    pthread_t collector = spawn(collect_often, NULL);
    for (size_t move = 0; pthread_tryjoin_np(collector, NULL) != 0; move++) {
        void *volatile *to = (void *)(places + move % MOVES * 2 * PAGE);
        CHECK(mmap((void *)to, PAGE, READ_WRITE, flags | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == to);
        CHECK(madvise((void *)to, PAGE, advice) == 0);
        for (size_t i = 0; i < TREASURES; i++) {
            to[i] = from[i];
            from[i] = NULL;
        }
        CHECK(mmap((void *)from, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
              from);
        from = to;
    }
    prove();
}

CASE(moving_between_new_shared_mappings) {
    keep_moving(MAP_SHARED, MADV_NORMAL);
}

CASE(moving_between_new_mappings_that_are_not_inherited) {
    keep_moving(MAP_PRIVATE, MADV_DONTFORK);
}

/* The rest do to memory from malloc what is usually done to mappings. */

static char *volatile held;

static char *pages_from_malloc(void) {
    return held = spread(aligned_alloc(PAGE, SPREAD_BYTES + PAGE), SPREAD_BYTES);
}

CASE(malloc_memory_protected) {
    CHECK(mprotect(pages_from_malloc(), SPREAD_BYTES, PROT_NONE) == 0);
    prove();
}

CASE(malloc_memory_protected_by_raw_call) {
    if (syscall(SYS_pkey_mprotect, pages_from_malloc(), SPREAD_BYTES, PROT_NONE, -1) != 0)
        skip("no pkey_mprotect");
    prove();
}

CASE(malloc_memory_with_a_guard_mapped_over) {
    CHECK(mmap(pages_from_malloc() + SPREAD_BYTES, PAGE, PROT_NONE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED);
    prove();
}

CASE(malloc_memory_with_a_guard_region) {
    if (madvise(pages_from_malloc() + SPREAD_BYTES, PAGE, INSTALL_GUARD) != 0)
        skip("the kernel has no guard regions");
    prove();
    CHECK(madvise(held + SPREAD_BYTES, PAGE, REMOVE_GUARD) == 0);
}

static void lose_guarded_stacks(size_t bytes) {
    for (size_t done = 0; done < bytes; done += 256 * KIB)
        CHECK(mprotect(memset(valloc(256 * KIB), 1, 256 * KIB), PAGE, PROT_NONE) == 0);
}

CASE(malloc_memory_lost_with_its_guard_page) {
    prove_with(lose_guarded_stacks, 200 * MIB, 100 * MIB);
    prove();
}

CASE(malloc_memory_not_inherited) {
    rule_out(ROUTE_SNAPSHOT);
    CHECK(madvise(pages_from_malloc(), SPREAD_BYTES, MADV_DONTFORK) == 0);
    prove();
}

CASE(malloc_memory_wiped_on_fork) {
    rule_out(ROUTE_SNAPSHOT);
    CHECK(madvise(pages_from_malloc(), SPREAD_BYTES, MADV_WIPEONFORK) == 0);
    prove();
}

static int own_faults;

static void *serve_faults(void *source) {
    for (struct uffd_msg fault; read(own_faults, &fault, sizeof fault) == sizeof fault;) {
        struct uffdio_copy copy = {fault.arg.pagefault.address & -PAGE, (uintptr_t)source, PAGE};
        CHECK(ioctl(own_faults, UFFDIO_COPY, &copy) == 0);
    }
    return NULL;
}

CASE(own_userfaultfd) {
    void *start = map(2 * SPREAD_BYTES, MAP_PRIVATE, -1);
    collect();
    own_faults = (int)syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY);
    if (own_faults < 0)
        skip("userfaultfd is denied");
    struct uffdio_register range = {{(uintptr_t)start, 2 * SPREAD_BYTES},
                                    UFFDIO_REGISTER_MODE_MISSING};
    CHECK(ioctl(own_faults, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}) == 0);
    CHECK(ioctl(own_faults, UFFDIO_REGISTER, &range) == 0);
    rule_out(ROUTE_TRACKING);
    spawn(serve_faults, map(PAGE, MAP_PRIVATE, -1));
    spread(start, 2 * SPREAD_BYTES);
    prove();
}
