/* Objects whose descriptors say where their pointers are, and the host's mark procedures. */
#include "libisogc/collect/described.h"

#include "libisogc/collect/pile.h"
#include "libisogc/collect/world.h"

enum { BITMAP_WORDS = WORD_BITS - 2 };

/* A descriptor of procedure 0 gives the index of one of these among the words of `patterns`. */
typedef struct {
    uint64_t words, repeats;
    uint64_t bits[];
} Pattern;

enum { PATTERN_HEADER = sizeof(Pattern) / sizeof(Address) };

Table procedural;

/* Keyed by a hash, so that a program that describes the same thing again gets the same pattern. Its
 * lock guards additions to the pile. */
static Table known_patterns;
static Pile patterns;
static _Atomic size_t pattern_words; /* of the pile, that are complete (release, acquire) */

static MarkProcedure *_Atomic procedures[PROCEDURES];
static _Atomic unsigned procedure_count = FIRST_HOST_PROCEDURE;

static struct {
    Lock lock;
    Pile objects;   /* marked in this pause, and waiting for their procedures */
    uint64_t pause; /* the driver's; an entry's `extra` is the last one that called it */
} calls;

static unsigned procedure_index(Descriptor descriptor) {
    return descriptor / DESCRIPTOR_TAGS % PROCEDURES;
}

static Address procedure_argument(Descriptor descriptor) {
    return descriptor / DESCRIPTOR_TAGS / PROCEDURES;
}

bool descriptor_has_procedure(Descriptor descriptor) {
    return descriptor % DESCRIPTOR_TAGS == DESCRIBES_PROCEDURE && procedure_index(descriptor);
}

static bool bit_at(const uint64_t *bits, size_t index) {
    return bits[index / WORD_BITS] >> index % WORD_BITS & 1;
}

/* A marker may come to a slot that has been freed and reused, so the descriptor may be anything. */
static bool pattern_has_pointer(size_t index, size_t word) {
    size_t limit = atomic_load_explicit(&pattern_words, memory_order_acquire);
    if (index + PATTERN_HEADER > limit)
        return false;
    const Pattern *pattern = (const Pattern *)(pile_words(&patterns) + index);
    if (pattern->repeats && pattern->words)
        word %= pattern->words;
    return word < pattern->words && index + PATTERN_HEADER + word / WORD_BITS < limit &&
           bit_at(pattern->bits, word);
}

INLINE bool has_pointer(Descriptor descriptor, size_t word) {
    switch (descriptor % DESCRIPTOR_TAGS) {
    case DESCRIBES_LENGTH:
        return word * sizeof(Address) < descriptor;
    case DESCRIBES_BITMAP:
        return word < BITMAP_WORDS && descriptor >> (WORD_BITS - 1 - word) & 1;
    default:
        return !procedure_index(descriptor) &&
               pattern_has_pointer(procedure_argument(descriptor), word);
    }
}

/* The bits come from the bitmap, or if there is none from the element, and then they repeat. */
static Descriptor add_pattern(const uint64_t *bits, Descriptor element, size_t words) {
    Thread *thread = table_enter(&known_patterns);
    size_t index = patterns.count;
    uint64_t hash = words;
    pile_push(&patterns, words);
    pile_push(&patterns, !bits);
    for (size_t first = 0; first < words; first += WORD_BITS) {
        uint64_t packed = 0;
        for (size_t i = first; i < least(words, first + WORD_BITS); i++)
            packed |= (uint64_t)(bits ? bit_at(bits, i) : has_pointer(element, i)) << i % WORD_BITS;
        pile_push(&patterns, packed);
        hash = hash * 1000003 + packed;
    }
    const Address *all = pile_words(&patterns);
    Entry *entry = table_find(&known_patterns, hash | 1);
    if (entry && !memcmp(all + entry->value, all + index, (patterns.count - index) * sizeof *all)) {
        patterns.count = index;
        index = entry->value;
    } else if (!entry && (entry = table_add(&known_patterns, hash | 1))) {
        entry->value = index;
    }
    atomic_store_explicit(&pattern_words, patterns.count, memory_order_release);
    table_leave(&known_patterns, thread);
    return index * PROCEDURES * DESCRIPTOR_TAGS + DESCRIBES_PROCEDURE;
}

Descriptor descriptor_from_bitmap(const uint64_t *bits, size_t words) {
    while (words && !bit_at(bits, words - 1))
        words--;
    if (words > BITMAP_WORDS)
        return add_pattern(bits, 0, words);
    Descriptor descriptor = DESCRIBES_BITMAP;
    for (size_t word = 0; word < words; word++)
        descriptor |= (Descriptor)bit_at(bits, word) << (WORD_BITS - 1 - word);
    return descriptor;
}

Descriptor descriptor_repeated(Descriptor element, size_t words) {
    return add_pattern(NULL, element, words);
}

unsigned procedure_add(MarkProcedure *procedure) {
    unsigned index = tally(procedure_count, 1);
    if (index >= PROCEDURES)
        die("GC_new_proc: too many mark procedures");
    atomic_store(&procedures[index], procedure);
    return index;
}

bool describe(void *object, Descriptor descriptor) {
    *descriptor_of((Address)object) = descriptor;
    if (likely(!descriptor_has_procedure(descriptor)))
        return true;
    Thread *thread = table_enter(&procedural);
    /* The slot's last object may have had one too, and been freed by the program. */
    Entry *entry = table_find(&procedural, (Address)object);
    if (entry)
        table_set_settled(&procedural, entry, false);
    else
        entry = table_add(&procedural, (Address)object);
    table_leave(&procedural, thread);
    return entry;
}

/* The program never told us of such a pointer, since libgc left malloc's memory alone. */
static bool points_to_malloc(Address word) {
    const Block *block = heap_holds(word) ? block_at(block_index(word)) : NULL;
    return block && peek(block->kind) == KIND_MALLOC;
}

void described_copy(Address *to, Range part) {
    Address object = object_holding(part.start);
    const Descriptor *last = descriptor_of(object);
    bool mapped = range_holds(zone_mapped(ZONE_SCANNED), (Address)last);
    Descriptor descriptor = mapped ? __atomic_load_n(last, __ATOMIC_RELAXED) : 0;
    size_t word = (part.start - object) / sizeof(Address);
    for (const Address *at = (const Address *)part.start; (Address)at < part.end; at++, word++) {
        Address value = __atomic_load_n(at, __ATOMIC_RELAXED);
        bool hidden = may_be_pointer(value) && !has_pointer(descriptor, word) &&
                      !points_to_malloc(value % ((Address)1 << 8 * ADDRESS_BYTES));
        *to++ = hidden ? 0 : value;
    }
    if (unlikely(descriptor_has_procedure(descriptor)) && world_is_stopped()) {
        lock_take(&calls.lock);
        pile_push(&calls.objects, object);
        lock_drop(&calls.lock);
    }
}

void procedure_call(Address object) {
    static char stack[2];
    if (peek(block_at(block_index(object))->kind) != KIND_DESCRIBED || slot_of(object) != object)
        return;
    Descriptor descriptor = *descriptor_of(object);
    if (!descriptor_has_procedure(descriptor))
        return;
    MarkProcedure *procedure = atomic_load(&procedures[procedure_index(descriptor)]);
    if (!procedure)
        die("an object's descriptor names a mark procedure that GC_new_proc did not make");
    procedure((void *)object, stack, stack + 1, procedure_argument(descriptor));
}

static bool call_once(Entry *entry) {
    if (!entry || entry->extra == calls.pause || fate_of(entry->key) != FATE_SETTLED)
        return false;
    entry->extra = calls.pause;
    procedure_call(entry->key);
    return true;
}

void procedures_call_marked(void) {
    lock_take(&calls.lock);
    calls.objects.count = 0;
    calls.pause++;
    lock_drop(&calls.lock);
    lock_take(&procedural.lock);
    FOR_EACH_ENTRY(entry, &procedural) {
        call_once(entry);
    }
    lock_drop(&procedural.lock);
}

static Address next_waiting(void) {
    lock_take(&calls.lock);
    Address object = calls.objects.count ? pile_pop(&calls.objects) : 0;
    lock_drop(&calls.lock);
    return object;
}

bool procedures_call_new(void) {
    bool called = false;
    lock_take(&procedural.lock);
    for (Address object; (object = next_waiting());)
        called |= call_once(table_find(&procedural, object));
    lock_drop(&procedural.lock);
    return called;
}
