/* The model's entries mirror the discovery's processes, index for index.
 *
 * A hundred processes must cost next to nothing, so only the focus has its ring followed. Another
 * ring is read when its totals show a new bad pause, to catch the cause before it is overwritten.
 */
#include "ui/top/live.h"

#include <stdlib.h>

#include "agent/common/paths.h"
#include "agent/common/text.h"
#include "agent/discovery.h"
#include "agent/procfs.h"

#define SCAN_EVERY_NS (900 * MILLISECOND)
#define LINGER_NS (10 * SECOND)

enum { READ_RECORDS = 512, NAME_WAIT_MS = 5, DEEPEST_ANCESTRY = 256 };

typedef struct {
    uint64_t bytes;
    size_t index;
} Weighed;

struct Live {
    const PidSet *only;
    Discovery discovery; /* each process's `user` is its Worst */
    Symbols *symbols;
    uint64_t last_id;
    uint64_t scanned_ns;    /* monotonic */
    uint64_t details_at_ns; /* the model's moment when threads and sites were last read */
    Record records[READ_RECORDS];
    Module modules[SHM_MODULES];
    Weighed sites[SHM_SITES];
};

Live *live_open(const PidSet *only) {
    Live *live = checked(calloc(1, sizeof *live));
    live->only = only;
    live->symbols = symbols_open();
    return live;
}

void live_close(Live *live) {
    for (size_t i = 0; i < live->discovery.count; i++)
        free(live->discovery.processes[i]->user);
    discovery_close(&live->discovery);
    symbols_close(live->symbols);
    free(live);
}

static Process *process_of(const Live *live, const Model *model, const Entry *entry) {
    return live->discovery.processes[entry - model->entries];
}

static bool is_shown(const Live *live, const Model *model, const Identity *identity) {
    if (live->only->count == 0)
        return true;
    /* The processes in between, such as a shell, need not use isogc. */
    ProcStatus status = {.parent_pid = identity->pid};
    for (int depth = 0; depth < DEEPEST_ANCESTRY && status.parent_pid > 0; depth++) {
        if (pids_contain(live->only, status.parent_pid))
            return true;
        if (!procfs_status(status.parent_pid, &status))
            break;
    }
    /* A daemon's parent has exited, but the daemon remembers it. */
    for (size_t i = 0; i < model->count; i++)
        if (live->discovery.processes[i]->identity.instance == identity->parent_instance)
            return model->entries[i].state != ENTRY_HIDDEN;
    return false;
}

static void add_entry(Live *live, Model *model, Process *process) {
    const Identity *identity = &process->identity;
    bool shown = is_shown(live, model, identity);
    Entry *entry =
        model_add(model, ++live->last_id, identity->pid, identity->command, identity->started_ns);
    entry->state = shown ? ENTRY_RUNNING : ENTRY_HIDDEN;
    process->user = checked(calloc(1, sizeof(Worst)));
}

/* Reads at most a ringful, however fast the process writes. Stops at events after `until_ns`. */
static void read_ring(Live *live, Process *process, Focus *focus, uint64_t until_ns) {
    for (size_t total = 0, count = 1; count && total < SHM_RING_RECORDS; total += count) {
        uint64_t dropped = process->dropped;
        count = process_read(process, live->records, READ_RECORDS);
        if (focus && count && process->dropped != dropped)
            focus->known_from_ns = live->records[0].time_ns;
        for (const Record *record = live->records; record < live->records + count; record++) {
            if (record->time_ns > until_ns) {
                process->cursor = record->sequence - 1;
                return;
            }
            if (record->type == EVENT_PAUSE)
                worst_offer(process->user, record);
            if (focus)
                focus_add(focus, record);
        }
    }
}

static void read_totals(Live *live, Model *model, Entry *entry) {
    Process *process = process_of(live, model, entry);
    uint64_t longest = entry->totals.longest_pause_ns, overlong = entry->totals.overlong_pauses;
    process_totals(process, &entry->totals);
    process_mark_watched(process);
    if (process->ended)
        entry->state = ENTRY_ENDED;
    entry_observe(entry, model->now_ns);
    if (entry->id != model->focus.id &&
        (longest != entry->totals.longest_pause_ns || overlong != entry->totals.overlong_pauses))
        read_ring(live, process, NULL, UINT64_MAX);
}

void live_update(Live *live, Model *model, uint64_t keep) {
    Discovery *discovery = &live->discovery;
    if (now_monotonic_ns() - live->scanned_ns >= SCAN_EVERY_NS) {
        live->scanned_ns = now_monotonic_ns();
        discovery_scan(discovery);
        model->refused = discovery->refused;
        while (model->count < discovery->count)
            add_entry(live, model, discovery->processes[model->count]);
    }
    model->now_ns = now_unix_ns();
    for (size_t i = model->count; i-- > 0;) {
        Entry *entry = &model->entries[i];
        if (entry->state == ENTRY_RUNNING) {
            read_totals(live, model, entry);
        } else if (discovery->processes[i]->ended && entry->id != keep &&
                   model->now_ns > entry->seen_ns + LINGER_NS) {
            free(discovery->processes[i]->user);
            discovery_remove(discovery, i);
            model_remove(model, i);
        }
    }
}

static void name_threads(Focus *focus, const Process *process) {
    const Identity *identity = &process->identity;
    /* In another pid namespace the ids in events are not those of our /proc. */
    if (process->ended || identity->namespace_pid != (uint32_t)identity->pid)
        return;
    for (ThreadRow *row = focus->threads; row < focus->threads + focus->thread_count; row++)
        if (read_small_file(row->name, sizeof row->name, "/proc/%d/task/%u/comm", identity->pid,
                            (unsigned)row->blocks.owner))
            text_make_safe(row->name);
}

static int heavier_first(const void *left, const void *right) {
    return u64_compare(((const Weighed *)right)->bytes, ((const Weighed *)left)->bytes);
}

/* Names that are not ready yet are found by a later call. */
static void rank_sites(Live *live, const Process *process, Focus *focus, Order order) {
    Site site;
    size_t count = 0;
    for (size_t i = 0, sites = process_site_count(process); i < sites; i++) {
        process_site(process, i, &site);
        Estimates estimates = estimates_of(&site);
        live->sites[count] =
            (Weighed){order == BY_LOST ? estimates.lost_bytes : estimates.published_bytes, i};
        count += live->sites[count].bytes > 0;
    }
    qsort(live->sites, count, sizeof(Weighed), heavier_first);
    size_t modules = count ? process_module_count(process) : 0;
    process_modules(process, live->modules, modules);
    SymbolOwner owner = {process->identity.pid, process->identity.uid, process->identity.gid};
    Ranking *ranking = order == BY_LOST ? &focus->leaks : &focus->publishers;
    int wait_ms = NAME_WAIT_MS;
    for (size_t i = 0; i < u64_min(count, RANKED_SITES); i++) {
        process_site(process, live->sites[i].index, &site);
        SiteRow row = {.process = &focus->owner, .estimates = estimates_of(&site)};
        if (!symbols_resolve(live->symbols, owner, live->modules, modules, &site,
                             live->sites[i].index, wait_ms, &row.stack))
            wait_ms = 0;
        ranking_add(ranking, &row);
    }
    ranking_sort(ranking, order);
}

static void read_details(Live *live, Focus *focus, const Entry *entry, const Process *process) {
    focus_list_threads(focus);
    name_threads(focus, process);
    focus_clear_sites(focus, entry);
    rank_sites(live, process, focus, BY_LOST);
    rank_sites(live, process, focus, BY_PUBLISHED);
}

void live_focus(Live *live, Model *model, Wanted wanted) {
    Focus *focus = &model->focus;
    const Entry *entry = model_find(model, wanted.id);
    if (!entry) {
        focus_reset(focus, 0);
        return;
    }
    Process *process = process_of(live, model, entry);
    if (focus->id != wanted.id) {
        focus_reset(focus, wanted.id);
        process->cursor = 0;
        live->details_at_ns = 0;
    }
    read_ring(live, process, focus, entry->seen_ns);
    focus->worst = *(const Worst *)process->user;
    if (wanted.details && model->now_ns - live->details_at_ns >= SCAN_EVERY_NS) {
        live->details_at_ns = model->now_ns;
        read_details(live, focus, entry, process);
    }
}

uint64_t live_collect(Live *live, const Model *model, const Entry *entry) {
    return process_request_cycle(process_of(live, model, entry));
}

bool live_collected(const Live *live, const Model *model, const Entry *entry, uint64_t ticket) {
    return process_cycle_served(process_of(live, model, entry), ticket);
}
