/* Allocation sites: which call stack each sampled object came from, and what became of it. */
#include "libisogc/telemetry/sites.h"

#include "libisogc/os/memory.h"
#include "libisogc/os/modules.h"
#include "libisogc/os/system.h"
#include "libisogc/telemetry/telemetry.h"

typedef struct {
    Address object;
    uint64_t weight;
    uint32_t objects; /* that it stands for */
    uint32_t next;    /* in its bucket, or among the unused; 0 ends a chain */
    uint16_t site;
    bool lost;
} Sample;

enum {
    SAMPLE_BUCKETS = 4096,
    MOST_SAMPLES = 1 << 22,
    SITE_BUCKETS = 2 * SHM_SITES,
    /* As the table fills, new stacks are cut shorter, so that more of them share a site. */
    FULL_DEPTH_SITES = SHM_SITES / 2,
};

typedef struct {
    uint32_t samples[SAMPLE_BUCKETS];
    uint16_t sites[SITE_BUCKETS]; /* an index plus one */
    uint64_t site_hashes[SHM_SITES];
    struct {
        Address start;
        uint64_t name_hash;
    } modules[SHM_MODULES];
} Tables;

static struct {
    Lock lock; /* guards all of this */
    Tables *tables;
    Region pool;
    uint32_t samples_made, unused, sites, modules;
} book;

static uint64_t mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 29;
}

static Sample *sample_at(uint32_t index) {
    return (Sample *)book.pool.start + index;
}

static void list_module(Address pc) {
    LoadedFile file;
    if (!module_at(pc, &file))
        return;
    uint64_t name_hash = 0;
    for (const char *letter = file.name; *letter; letter++)
        name_hash = mix(name_hash, (uint8_t)*letter);
    for (uint32_t i = book.modules; i-- > 0;) {
        if (book.tables->modules[i].start != file.range.start)
            continue;
        if (book.tables->modules[i].name_hash == name_hash)
            return;
        break;
    }
    if (book.modules == SHM_MODULES)
        return;
    book.tables->modules[book.modules].start = file.range.start;
    book.tables->modules[book.modules].name_hash = name_hash;
    Module *module = &shared->modules[book.modules];
    module->start = file.range.start;
    module->end = file.range.end;
    module->bias = file.bias;
    module->first_site = (uint16_t)book.sites;
    module->build_id_bytes = (uint16_t)module_build_id(&file, module->build_id, SHM_BUILD_ID_BYTES);
    module_path(&file, module->path, sizeof module->path);
    atomic_store_explicit(&shared->module_count, ++book.modules, memory_order_release);
}

static uint16_t *site_bucket(Origin origin, uint64_t *hash) {
    *hash = origin.collected;
    for (size_t i = 0; i < origin.depth; i++)
        *hash = mix(*hash, origin.frames[i]);
    size_t at = *hash % SITE_BUCKETS;
    while (book.tables->sites[at] && book.tables->site_hashes[book.tables->sites[at] - 1] != *hash)
        at = (at + 1) % SITE_BUCKETS;
    return &book.tables->sites[at];
}

static size_t depth_allowed(void) {
    enum { EIGHTH = SHM_SITES / 8 };
    if (book.sites < FULL_DEPTH_SITES)
        return SHM_SITE_FRAMES;
    /* The last two sites, with no frames, take whatever is left of either kind. */
    return book.sites >= SHM_SITES - 2 ? 0 : 8U >> (book.sites - FULL_DEPTH_SITES) / EIGHTH;
}

static uint16_t site_for(Origin origin) {
    uint64_t hash;
    uint16_t *bucket = site_bucket(origin, &hash);
    if (!*bucket && origin.depth > depth_allowed()) {
        origin.depth = depth_allowed();
        bucket = site_bucket(origin, &hash);
    }
    if (!*bucket) {
        Site *site = &shared->sites[book.sites];
        site->collected = origin.collected;
        site->depth = origin.depth;
        for (size_t i = 0; i < origin.depth; i++)
            list_module((site->frames[i] = origin.frames[i]) - 1);
        book.tables->site_hashes[book.sites] = hash;
        *bucket = (uint16_t)++book.sites;
        atomic_store_explicit(&shared->site_count, book.sites, memory_order_release);
    }
    return *bucket - 1;
}

static uint32_t new_sample(void) {
    if (!book.tables)
        book.tables = arena_alloc(sizeof *book.tables);
    if (!book.pool.start)
        book.pool = arena_region(MOST_SAMPLES * sizeof(Sample));
    uint32_t index = book.unused;
    if (index) {
        book.unused = sample_at(index)->next;
        return index;
    }
    index = book.samples_made + 1;
    if (!book.tables || index == MOST_SAMPLES ||
        !region_reach(&book.pool, round_up((Address)sample_at(index + 1), 64 * KIB)))
        return 0;
    return book.samples_made = index;
}

static uint32_t *bucket_for(Address object) {
    return &book.tables->samples[mix(0, object) % SAMPLE_BUCKETS];
}

bool sites_sample(Address object, size_t bytes, size_t weight, Origin origin) {
    lock_take(&book.lock);
    uint32_t index = new_sample();
    if (index) {
        uint16_t site = site_for(origin);
        uint32_t objects = (uint32_t)((weight + bytes / 2) / bytes);
        *sample_at(index) = (Sample){object, weight, objects, *bucket_for(object), site, false};
        *bucket_for(object) = index;
        tally(shared->sites[site].allocated_bytes, weight);
        tally(shared->sites[site].live_bytes, weight);
    }
    lock_drop(&book.lock);
    return index;
}

typedef enum { WAS_PUBLISHED, WAS_KEPT, WAS_RECLAIMED, WAS_FREED } Fate;

static void record_fate(uint32_t *link, Fate fate) {
    uint32_t index = *link;
    Sample *sample = sample_at(index);
    Site *site = &shared->sites[sample->site];
    if (fate == WAS_PUBLISHED) {
        tally(site->published_bytes, sample->weight);
        return;
    }
    if (!sample->lost)
        tally(site->live_bytes, -sample->weight);
    if (!sample->lost && fate != WAS_FREED) {
        sample->lost = true;
        tally(site->lost_bytes, sample->weight);
        tally(site->lost_objects, sample->objects);
    }
    if (fate == WAS_RECLAIMED)
        tally(site->reclaimed_bytes, sample->weight);
    if (fate != WAS_KEPT) {
        *link = sample->next;
        sample->next = book.unused;
        book.unused = index;
    }
}

static void settle(Address object, Fate fate) {
    lock_take(&book.lock);
    uint32_t *link = book.tables ? bucket_for(object) : NULL;
    while (link && *link && sample_at(*link)->object != object)
        link = &sample_at(*link)->next;
    if (link && *link)
        record_fate(link, fate);
    lock_drop(&book.lock);
}

void sites_published(Address object) {
    settle(object, WAS_PUBLISHED);
}

void sites_lost(Address object, bool reclaimed) {
    settle(object, reclaimed ? WAS_RECLAIMED : WAS_KEPT);
}

void sites_freed(Address object) {
    settle(object, WAS_FREED);
}

void sites_restart(void) {
    Address tables = (Address)book.tables;
    if (tables && !memory_release((Range){tables, tables + round_up(sizeof(Tables), PAGE_BYTES)}))
        memset(book.tables, 0, sizeof(Tables));
    book.samples_made = book.unused = book.sites = book.modules = 0;
}
