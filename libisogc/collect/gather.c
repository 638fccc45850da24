/* Taking in the pointers that a host gives. They reach the marker in batches. */
#include "libisogc/collect/gather.h"

#include "libisogc/collect/pile.h"
#include "libisogc/heap/colours.h"

enum { BATCH_WORDS = 512 };

static struct {
    Marker *marker;
    void (*instead)(Address pointer);
    uint16_t source;
    Pile batch;
} gathering;

static THREAD_LOCAL bool is_open;

static void flush(void) {
    if (gathering.batch.count)
        mark_words(gathering.marker, pile_words(&gathering.batch), gathering.batch.count,
                   gathering.source);
    gathering.batch.count = 0;
}

void gather_begin(Marker *marker, void (*instead)(Address pointer)) {
    gathering.marker = marker;
    gathering.instead = instead;
    gathering.source = 0;
    is_open = true;
}

void gather_end(void) {
    flush();
    is_open = false;
}

bool gather_is_open(void) {
    return is_open;
}

void gather_set_source(uint16_t source) {
    flush();
    gathering.source = source;
}

/* The marker ignores a pointer's tag, so the roots must too. */
INLINE void take(Address word) {
    if (likely(!may_be_pointer(word)))
        return;
    word %= (Address)1 << 8 * ADDRESS_BYTES;
    if (!heap_holds(word))
        return;
    if (gathering.instead) {
        gathering.instead(word);
    } else if (peek(*state_of(word)) != peek(palette.marked)) {
        pile_push(&gathering.batch, word);
        if (gathering.batch.count == BATCH_WORDS)
            flush();
    }
}

void gather_word(Address word) {
    take(word);
}

void gather_range(Range range, void *unused) {
    (void)unused;
    for (Address at = round_up(range.start, sizeof at); at + sizeof at <= range.end;
         at += sizeof at)
        take(*(const Address *)at);
}
