/* The shape of the heap, and finding an object from any address in it.
 *
 * The heap is 32 KiB blocks in two zones: one for objects that may hold pointers and one for
 * those that cannot. A *span* is a run of blocks that holds slots of one size class and one kind,
 * or a single large object. Three tables lie beside the heap, each indexed by address alone:
 *
 *   states   a byte for each 16-byte granule; see colours.h
 *   blocks   what the marker and free need to know of each block
 *   spans    the rest, valid at a span's first block
 *
 * Nothing here is ever unmapped, so a stale address is always safe to look up and to read. Our
 * static data is scanned like the program's, so it holds indices and offsets, never addresses. */
#ifndef ISOGC_HEAP_LAYOUT_H
#define ISOGC_HEAP_LAYOUT_H

#include "libisogc/os/memory.h"
#include "libisogc/os/system.h"

#define GRANULE_BYTES ((size_t)16)
#define BLOCK_BYTES (32 * KIB)
#define CHUNK_BYTES HUGE_PAGE_BYTES /* what one page table maps */
#define ZONE_BYTES (TIB / 2)
#define LARGEST_SLOT (64 * KIB)
#define EXACT_SLOTS_UP_TO 256           /* each multiple of the granule is a class */
#define ONE_BLOCK_SLOTS_UP_TO (2 * KIB) /* the spans of such classes are a single block */
/* Mapped after each zone, so that such a slot fits anywhere, and no chunk straddles two mappings.
 */
#define ZONE_MARGIN_BYTES CHUNK_BYTES

#define STATES_BASE OWN_BASE
#define BLOCKS_BASE (OWN_BASE + 64 * GIB)
#define SPANS_BASE (OWN_BASE + 65 * GIB)
#define CHUNKS_BASE (OWN_BASE + 67 * GIB)
#define BITMAPS_BASE (OWN_BASE + 68 * GIB)

typedef enum { ZONE_SCANNED, ZONE_BYTES_ONLY, ZONES } Zone;

typedef enum {
    KIND_MALLOC,    /* pointers count at any offset; lost twice; has the allowance */
    KIND_COLLECTED, /* pointers count in aligned words */
    KIND_BYTES,     /* holds no pointers */
    KIND_ROOT,      /* like KIND_COLLECTED, but only free ends its life */
    KIND_DESCRIBED, /* its last word says which of the others are pointers */
    KIND_MOVABLE,   /* like KIND_COLLECTED, with a declared layout: see collect/movable.h */
    KINDS,
} Kind;

INLINE Zone zone_of_kind(Kind kind) {
    return kind == KIND_BYTES ? ZONE_BYTES_ONLY : ZONE_SCANNED;
}

INLINE Zone zone_of(Address address) {
    return (Zone)(address / ZONE_BYTES % ZONES);
}

/* Size classes go up by 16 bytes to 256, then by eighths of each doubling. */
enum { CLASS_NONE = 0, LAST_SLOT_CLASS = 80, CLASS_LARGE, CLASSES };

typedef struct {
    uint64_t reciprocal; /* offset * reciprocal >> RECIPROCAL_BITS is the slot; 0 if there is one */
    uint32_t bytes;
    uint16_t slots, blocks; /* of a span */
} SizeClass;

enum { RECIPROCAL_BITS = 40 };

/* Both are constant after heap_init. Before it, every size has CLASS_NONE. */
extern HIDDEN SizeClass size_classes[CLASSES];
extern HIDDEN uint8_t class_by_granules[LARGEST_SLOT / GRANULE_BYTES + 1];

void classes_init(void);

/* The class of the smallest slot of at least this size, which is 1 to LARGEST_SLOT. */
INLINE unsigned class_for(size_t slot_bytes) {
    return class_by_granules[(slot_bytes + GRANULE_BYTES - 1) / GRANULE_BYTES];
}

typedef uint32_t BlockIndex; /* 0 is no block */

/* The first three are written under the span's lock while it has no objects, and read by anyone.
 * The last two count only at a span's first block. */
typedef struct {
    _Atomic uint32_t behind; /* blocks since the span's first */
    _Atomic uint8_t size_class, kind;
    /* The colour that its objects were last marked with. A marker stores it after marking and
     * before scanning, so a dirty page can be passed over unless this is the current colour. */
    _Atomic uint8_t marked;
    /* It may hold objects that are not public. Set by allocation and free; cleared by the sweep. */
    _Atomic bool unsettled;
} Block;

typedef enum {
    PLACE_FULL,      /* in no list */
    PLACE_AVAILABLE, /* in its class's list */
    PLACE_OWNED,     /* a thread allocates from it */
} Place;

/* How much of a span is free: less than half, more, or more than seven eighths. */
typedef enum { ROOM_LITTLE, ROOM_HALF, ROOM_MOST, ROOMS } Room;

typedef struct {
    _Alignas(32) Lock lock; /* guards free_slots, and which slots it counts */
    BlockIndex next, prev;  /* under the class's lock; the owner's while it is in a request */
    uint32_t blocks;
    uint16_t spare_granules; /* between a large object's end and its span's */
    uint16_t free_slots;
    _Atomic uint8_t room;    /* which list it is in; changes under its lock while it is in none */
    _Atomic uint16_t owner;  /* the number of the thread that last allocated from it */
    _Atomic uint8_t place;   /* changes under the class's lock, or the owner lets go */
    _Atomic bool in_request; /* its owner keeps request objects in it */
    _Atomic bool guarded;    /* the program has changed the protection of some of its pages */
    _Atomic bool armed;      /* of every block, and only a hint: writing to it would fault */
    uint8_t plain_lives;     /* of every block, and its holder's: see stale.h */
    _Atomic bool has_public; /* as of its last sweep or publication */
} Span;

/* Both zones start at the same offset in their halves. The tables cover `bytes` of each. */
typedef struct {
    size_t offset;                  /* constant after heap_init */
    _Atomic size_t bytes;           /* grows under the block lock (release; heap_holds acquires) */
    _Atomic BlockIndex ends[ZONES]; /* of the mapped blocks; grow likewise, after `bytes` */
} Extent;

extern HIDDEN Extent heap_extent;

/* From the start of its zone; huge for an address that is in neither. */
INLINE size_t heap_offset(Address address) {
    return (address & ~ZONE_BYTES) - HEAP_BASE - heap_extent.offset;
}

INLINE bool heap_holds(Address address) {
    return heap_offset(address) < atomic_load_explicit(&heap_extent.bytes, memory_order_acquire);
}

INLINE Range zone_range(Zone zone) {
    Address start = HEAP_BASE + zone * ZONE_BYTES + heap_extent.offset;
    return (Range){start, start + atomic_load_explicit(&heap_extent.bytes, memory_order_acquire)};
}

INLINE BlockIndex block_index(Address address) {
    return (BlockIndex)((address - HEAP_BASE) / BLOCK_BYTES);
}

INLINE Address block_address(BlockIndex index) {
    return HEAP_BASE + index * BLOCK_BYTES;
}

INLINE Range zone_mapped(Zone zone) {
    return (Range){zone_range(zone).start, block_address(atomic_load_explicit(
                                               &heap_extent.ends[zone], memory_order_acquire))};
}

INLINE Block *block_at(BlockIndex index) {
    return (Block *)BLOCKS_BASE + index;
}

/* All of a block but `behind`, as one load saw it. */
typedef union {
    struct {
        uint8_t size_class, kind, marked, unsettled;
    };
    uint32_t all;
} BlockTraits;

_Static_assert(sizeof(Block) == offsetof(Block, size_class) + sizeof(BlockTraits), "same fields");

INLINE BlockTraits block_traits(const Block *block) {
    return (BlockTraits){.all = peek(*(const _Atomic uint32_t *)&block->size_class)};
}

INLINE Span *span_at(BlockIndex first) {
    return (Span *)SPANS_BASE + first;
}

INLINE Range span_range(BlockIndex first) {
    return (Range){block_address(first), block_address(first + span_at(first)->blocks)};
}

/* The first block of the span that holds the address. */
INLINE BlockIndex span_of(Address address) {
    BlockIndex index = block_index(address);
    return index - peek(block_at(index)->behind);
}

INLINE _Atomic uint8_t *state_of(Address address) {
    return (_Atomic uint8_t *)(STATES_BASE - HEAP_BASE / GRANULE_BYTES + address / GRANULE_BYTES);
}

/* Block.marked again, for a whole chunk: it lets a page-table scan leave the chunk out. */
INLINE _Atomic uint8_t *chunk_marked(Address address) {
    return (_Atomic uint8_t *)CHUNKS_BASE + (address - HEAP_BASE) / CHUNK_BYTES;
}

/* The start of the slot that holds an address in the heap. If the span changes meanwhile the answer
 * is some other address in the heap, so trust only the state found there. */
INLINE Address slot_of(Address address) {
    const SizeClass *class = &size_classes[peek(block_at(block_index(address))->size_class)];
    Address start = block_address(span_of(address));
    return start + ((address - start) * class->reciprocal >> RECIPROCAL_BITS) * class->bytes;
}

INLINE size_t large_bytes(BlockIndex first) {
    /* One size's blocks less another's spare could be short of both: see large_resize. */
    const volatile Span *span = span_at(first);
    size_t blocks, spare;
    do {
        blocks = span->blocks;
        spare = span->spare_granules;
    } while (unlikely(blocks != span->blocks));
    return excess(blocks * BLOCK_BYTES, spare * GRANULE_BYTES);
}

/* The size of a span's slots. */
INLINE size_t slot_bytes(BlockIndex first) {
    unsigned class = peek(block_at(first)->size_class);
    return unlikely(class == CLASS_LARGE) ? large_bytes(first) : size_classes[class].bytes;
}

#endif
