/* Pointers that the kernel holds for the program: a hash table with linear probing. */
#include "libisogc/interpose/pins.h"

#include <sys/stat.h>

#include "libisogc/collect/worker.h"
#include "libisogc/heap/scan.h"
#include "libisogc/os/mappings.h"
#include "libisogc/os/tasks.h"

typedef struct {
    uint32_t kind; /* 0 if the entry is empty */
    uint32_t detail;
    uint64_t key;
    Address value;
    uint64_t forks; /* how many there had been when it was set */
} Pin;

/* Larger writes are data, not messages to oneself. It is what a pipe holds. */
#define MOST_MESSAGE_BYTES (64 * KIB)

enum { LINGERING_PINS = 4096, WATCHED_DESCRIPTORS = 1 << 16 };

static struct {
    Lock lock; /* guards all of this, with the program's signals blocked */
    Pin *table;
    size_t capacity, lingered, doubted;
    _Atomic size_t count, in_transit, epoll_count; /* read without the lock, to skip it */
    uint64_t forks;
    _Atomic uint8_t duplicated[WATCHED_DESCRIPTORS / 8];
} pins;

static uint64_t enter(void) {
    uint64_t mask = signals_block_programs();
    lock_take(&pins.lock);
    return mask;
}

static void leave(uint64_t mask) {
    lock_drop(&pins.lock);
    signals_restore(mask);
}

static size_t home_of(uint32_t kind, uint64_t key) {
    return ((key + kind) * UINT64_C(0x9e3779b97f4a7c15) >> 32) % pins.capacity;
}

static void count_pin(uint32_t kind, size_t change) {
    tally(pins.count, change);
    tally(pins.in_transit, kind == PIN_IN_TRANSIT ? change : 0);
    tally(pins.epoll_count, kind == PIN_EPOLL ? change : 0);
}

/* The matching entry, or else the empty one where it would go. A detail of -1 matches any. */
static Pin *probe(uint32_t kind, uint64_t key, int64_t detail) {
    for (size_t at = home_of(kind, key);; at = (at + 1) % pins.capacity) {
        Pin *pin = &pins.table[at];
        if (!pin->kind ||
            (pin->kind == kind && pin->key == key && (detail < 0 || pin->detail == detail)))
            return pin;
    }
}

static void make_room(void) {
    /* Two more, since setting one may make another linger. */
    if (2 * (peek(pins.count) + 2) <= pins.capacity)
        return;
    Pin *old = pins.table;
    size_t old_capacity = pins.capacity;
    pins.capacity = most(2 * old_capacity, PAGE_BYTES / sizeof(Pin));
    pins.table = memory_map_roots(pins.capacity * sizeof(Pin));
    if (!pins.table)
        die("out of memory for the pointers that the kernel holds");
    for (size_t i = 0; i < old_capacity; i++)
        if (old[i].kind)
            *probe(old[i].kind, old[i].key, old[i].detail) = old[i];
    if (old)
        memory_unmap(old, old_capacity * sizeof(Pin));
}

/* Moves later entries back, so that no probe stops short at the gap. */
static void erase(Pin *pin) {
    size_t gap = (size_t)(pin - pins.table);
    count_pin(pin->kind, SIZE_MAX);
    for (size_t at = gap; pins.table[at = (at + 1) % pins.capacity].kind;) {
        size_t home = home_of(pins.table[at].kind, pins.table[at].key);
        if ((at - home) % pins.capacity >= (at - gap) % pins.capacity) {
            pins.table[gap] = pins.table[at];
            gap = at;
        }
    }
    pins.table[gap] = (Pin){0};
}

static Pin *find_or_add(uint32_t kind, uint64_t key, int64_t detail) {
    make_room();
    Pin *pin = probe(kind, key, detail);
    if (!pin->kind) {
        *pin = (Pin){.kind = kind, .key = key, .detail = detail < 0 ? 0 : (uint32_t)detail};
        count_pin(kind, 1);
    }
    pin->forks = pins.forks;
    return pin;
}

static void linger(Address value) {
    find_or_add(PIN_LINGERING, pins.lingered++ % LINGERING_PINS, 0)->value = value;
}

void pin_for_a_while(Address value) {
    if (!may_be_pointer(value))
        return;
    uint64_t mask = enter();
    linger(value);
    leave(mask);
}

static void retire(Pin *pin, bool may_linger) {
    Address value = pin->value;
    erase(pin);
    if (may_linger)
        linger(value);
}

void pin_set(PinKind kind, uint64_t key, uint32_t detail, Address value, bool may_linger) {
    if (!may_be_pointer(value) && !peek(*(kind == PIN_EPOLL ? &pins.epoll_count : &pins.count)))
        return;
    uint64_t mask = enter();
    make_room();
    Pin *old = probe(kind, key, detail);
    if (old->kind)
        retire(old, may_linger && old->value != value);
    if (may_be_pointer(value))
        find_or_add(kind, key, detail)->value = value;
    leave(mask);
}

void pins_drop(PinKind kind, uint64_t key, bool may_linger) {
    if (!peek(pins.count))
        return;
    uint64_t mask = enter();
    /* A child of ours may have the descriptor too. */
    for (Pin *pin; (pin = probe(kind, key, -1))->kind;)
        retire(pin, may_linger || (kind == PIN_EPOLL && pin->forks != pins.forks));
    leave(mask);
}

void pins_note_duplicate(int fd) {
    if (fd >= 0 && fd < WATCHED_DESCRIPTORS)
        atomic_fetch_or(&pins.duplicated[fd / 8], (uint8_t)(1 << fd % 8));
}

void pins_descriptor_closed(int fd) {
    bool has_twin = fd >= WATCHED_DESCRIPTORS;
    if (fd >= 0 && !has_twin && peek(pins.duplicated[fd / 8]) >> fd % 8 & 1) {
        has_twin = true;
        if (worker_is_ours())
            atomic_fetch_and(&pins.duplicated[fd / 8], (uint8_t) ~(1 << fd % 8));
    }
    /* A vfork child closes its own descriptors, but shares our table. */
    if (fd >= 0 && peek(pins.epoll_count) && worker_is_ours())
        pins_drop(PIN_EPOLL, (uint64_t)fd, has_twin);
}

static const uint8_t *next_pointer(const uint8_t *at, const uint8_t *end) {
    while (at < end && (at = memchr(at, HEAP_TOP_BYTE, (size_t)(end - at)))) {
        Address address = address_ending_at(at);
        if (heap_holds(address) && peek(*state_of(slot_of(address))) > STATE_CACHED)
            return at;
        at++;
    }
    return NULL;
}

/* An eventfd has no type at all. */
static bool may_give_back(int fd) {
    struct stat status = {0};
    return fd < 0 || (sys(fstat, fd, &status) == 0 && !S_ISREG(status.st_mode) &&
                      !S_ISCHR(status.st_mode) && !S_ISBLK(status.st_mode));
}

static void hold(Address pointer, bool doubtful) {
    if (doubtful) {
        find_or_add(PIN_DOUBTFUL, pins.doubted++ % LINGERING_PINS, 0)->value = pointer;
    } else {
        Pin *pin = find_or_add(PIN_IN_TRANSIT, pointer, -1);
        pin->value = pointer;
        pin->detail += pin->detail < UINT32_MAX;
    }
}

/* A doubtful one was not counted when it went. */
static void let_go(Address pointer, bool doubtful) {
    Pin *pin = probe(PIN_IN_TRANSIT, pointer, -1);
    if (!doubtful && pin->kind && --pin->detail == 0)
        erase(pin);
}

static void each_pointer(int fd, const uint8_t *bytes, size_t count, void (*visit)(Address, bool)) {
    if (count < ADDRESS_BYTES || !bytes)
        return;
    const uint8_t *end = bytes + count, *at = next_pointer(bytes + ADDRESS_BYTES - 1, end);
    if (!at || !may_give_back(fd))
        return;
    uint64_t mask = enter();
    /* Compressed or encrypted data is full of tagged ones, and they never come back. */
    for (; at; at = next_pointer(at + 1, end))
        visit(address_ending_at(at), end - at < 3 || at[1] || at[2]);
    leave(mask);
}

void pins_send(int fd, const void *bytes, size_t count) {
    if (count <= MOST_MESSAGE_BYTES)
        each_pointer(fd, bytes, count, hold);
}

void pins_receive(int fd, const void *bytes, size_t count) {
    if (peek(pins.in_transit))
        each_pointer(fd, bytes, count, let_go);
}

void pins_before_fork(void) {
    lock_take(&pins.lock);
    pins.forks++;
}

void pins_after_fork(void) {
    lock_drop(&pins.lock);
}
