/* What request scopes cost: `scopes empty` and `scopes barrier`. */
#include "tests/api/support.h"

FRESH_CASE(empty) {
    enum { REQUESTS = 10000000 };
    for (int objects = 0; objects <= 1; objects++) {
        uint64_t start = clock_ns();
        for (int i = 0; i < REQUESTS; i++) {
            isogc_request_begin();
            if (objects)
                CHECK(isogc_alloc(32));
            isogc_request_end();
        }
        printf("a request with %d objects: %.1f ns\n", objects,
               (double)(clock_ns() - start) / REQUESTS);
    }
}

/* Each request indexes a text: it splits it into words, counts them in a hash table that grows,
 * lists where each occurs, sorts them, and caches the commonest. */

typedef struct Place {
    struct Place *next;
    size_t offset;
} Place;

typedef struct Word {
    struct Word *chain, *next;
    char *text;
    Place *places;
    uint32_t hash, count;
} Word;

enum { TEXTS = 64, TEXT_BYTES = 16 * KIB, VOCABULARY = 4096, FIRST_BUCKETS = 16 };

static char texts[TEXTS][TEXT_BYTES + 32];
static char *volatile cache[TEXTS];
static size_t stores;

typedef enum { PLAIN, BARRIER, COUNTING } Mode;

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define STORE(slot, value)                                                                         \
    (stores += mode == COUNTING,                                                                   \
     mode == BARRIER ? ISOGC_STORE(slot, value) : (void)(*(slot) = (value)))

ALWAYS_INLINE Word **rehash(Mode mode, Word *words, size_t buckets) {
    Word **table = isogc_alloc(buckets * sizeof(void *));
    for (Word *word = words; word; word = word->next) {
        STORE(&word->chain, table[word->hash & (buckets - 1)]);
        STORE(&table[word->hash & (buckets - 1)], word);
    }
    return table;
}

ALWAYS_INLINE Word *merge(Mode mode, Word *a, Word *b) {
    Word *head = NULL, *tail = NULL;
    while (a || b) {
        bool last = !a || !b;
        bool from_a = last                   ? !b
                      : a->count != b->count ? a->count > b->count
                                             : strcmp(a->text, b->text) < 0;
        Word *next = from_a ? a : b;
        if (tail)
            STORE(&tail->next, next);
        else
            head = next;
        if (last)
            break;
        tail = next;
        *(from_a ? &a : &b) = next->next;
    }
    return head;
}

ALWAYS_INLINE Word *sort(Mode mode, Word *words) {
    enum { RUNS = 16 };
    Word *runs[RUNS] = {0}, *sorted = NULL;
    while (words) {
        Word *run = words;
        words = words->next;
        STORE(&run->next, NULL);
        size_t i = 0;
        for (; runs[i]; runs[i++] = NULL)
            run = merge(mode, runs[i], run);
        runs[i] = run;
    }
    for (size_t i = 0; i < RUNS; i++)
        sorted = merge(mode, runs[i], sorted);
    return sorted;
}

ALWAYS_INLINE size_t index_text(Mode mode, size_t number) {
    size_t buckets = FIRST_BUCKETS, count = 0, length;
    Word *words = NULL, **table = rehash(mode, NULL, buckets);
    for (const char *at = texts[number]; *at; at += length + 1) {
        uint32_t hash = 0;
        for (length = 0; at[length] != ' '; length++)
            hash = hash * 31 + (uint8_t)at[length];
        Word **bucket = &table[hash & (buckets - 1)], *word = *bucket;
        while (word && (word->hash != hash || strncmp(word->text, at, length) != 0))
            word = word->chain;
        if (!word) {
            word = isogc_alloc(sizeof *word);
            word->hash = hash;
            STORE(&word->text, memcpy(isogc_alloc_bytes(length + 1), at, length));
            word->text[length] = '\0';
            STORE(&word->next, words);
            STORE(&word->chain, *bucket);
            STORE(bucket, words = word);
            if (++count > buckets)
                table = rehash(mode, words, buckets *= 2);
        }
        Place *place = isogc_alloc(sizeof *place);
        place->offset = (size_t)(at - texts[number]);
        STORE(&place->next, word->places);
        STORE(&word->places, place);
        word->count++;
    }
    words = sort(mode, words);
    CHECK(words);
    if (mode == BARRIER)
        ISOGC_STORE(&cache[number], words->text);
    else
        isogc_publish(cache[number] = words->text);
    return words->count + count;
}

static NOINLINE size_t index_plainly(size_t number) {
    return index_text(PLAIN, number);
}

static NOINLINE size_t index_with_barrier(size_t number) {
    return index_text(BARRIER, number);
}

static NOINLINE size_t index_counting(size_t number) {
    return index_text(COUNTING, number);
}

static double time_requests(size_t (*handle)(size_t), size_t *sum) {
    uint64_t start = clock_ns();
    for (size_t number = 0; number < TEXTS; number++) {
        isogc_request_begin();
        *sum += handle(number);
        isogc_request_end();
    }
    return (double)(clock_ns() - start) / TEXTS;
}

static void write_texts(void) {
    uint64_t seed = 1;
    for (size_t number = 0; number < TEXTS; number++) {
        for (char *at = texts[number]; at < texts[number] + TEXT_BYTES; *at++ = ' ') {
            /* A few words are common, and most are rare. */
            uint64_t word = next_random(&seed) % (VOCABULARY >> next_random(&seed) % 10);
            for (size_t letters = 2 + word % 8; letters; letters--)
                *at++ = (char)('a' + next_random(&word) % 26);
        }
    }
}

static int by_value(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

FRESH_CASE(barrier) {
    enum { PAIRS = 101 };
    double ratios[PAIRS], plain_ns = 0;
    size_t sums[3] = {0};
    write_texts();
    time_requests(index_counting, &sums[COUNTING]);
    for (size_t i = 0; i < PAIRS; i++) {
        plain_ns = time_requests(index_plainly, &sums[PLAIN]);
        ratios[i] = time_requests(index_with_barrier, &sums[BARRIER]) / plain_ns;
    }
    CHECK(sums[PLAIN] == sums[BARRIER]);
    qsort(ratios, PAIRS, sizeof *ratios, by_value);
    printf("%.0f us and %zu pointer stores a request; the barrier on all of them costs %+.1f%% "
           "(quartiles %+.1f%%, %+.1f%%)\n",
           plain_ns / 1e3, stores / TEXTS, 100 * ratios[PAIRS / 2] - 100,
           100 * ratios[PAIRS / 4] - 100, 100 * ratios[PAIRS * 3 / 4] - 100);
}
