/* Turns the state of a process into updates, and caps what it can cost. */
#include "agent/track.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/common/error.h"
#include "agent/common/units.h"

/* Another user's process may add this many rows a second, after a burst. */
enum { CREDIT_PER_SECOND = 20000, CREDIT_BURST = 1000000 };
enum { PENDING_CAUSES = 4096 };

/* An idle process's row is still refreshed, so that pruning can tell it from a forgotten one. */
#define HEARTBEAT_NS (30 * SECOND)
/* Younger processes, such as those of a build, get names only for leaks and very large sites. */
#define MATURE_NS (2 * SECOND)

static Update *pending(Track *track) {
    if (!track->pending) {
        track->pending = checked(calloc(1, sizeof(Update)));
        track->pending->identity = track->process->identity;
    }
    return track->pending;
}

Track *track_open(Process *process) {
    Track *track = checked(malloc(sizeof *track));
    *track = (Track){.process = process,
                     .read_until = UINT64_MAX,
                     .time_ns = process->identity.started_ns,
                     .refilled_ns = now_monotonic_ns(),
                     .credit = CREDIT_BURST,
                     .sites_may_differ = true};
    pending(track);
    return track;
}

void track_close(Track *track) {
    updates_free(track->pending);
    free(track->sites);
    free(track);
}

static void refill(Track *track) {
    uint64_t now = now_monotonic_ns(), per_row = SECOND / CREDIT_PER_SECOND;
    uint64_t earned = (now - track->refilled_ns) / per_row;
    track->refilled_ns += earned * per_row;
    track->credit = track->process->identity.uid == geteuid()
                        ? INT64_MAX
                        : u64_min(track->credit + earned, CREDIT_BURST);
}

static Record *room_for_records(Track *track, size_t count) {
    Update *update = pending(track);
    update->records = reserve(update->records, &update->record_capacity,
                              update->record_count + count, sizeof(Record));
    return update->records + update->record_count;
}

size_t track_read(Track *track, size_t most) {
    Process *process = track->process;
    uint64_t until = u64_min(process_head(process), track->read_until);
    if (until <= process->cursor)
        return 0;
    most =
        u64_min(u64_min(most, track->credit), u64_min(until - process->cursor, SHM_RING_RECORDS));
    if (most == 0)
        return 0;
    Record *records = room_for_records(track, most);
    size_t count = process_read(process, records, most);
    for (size_t i = 0; i < count; i++)
        track->time_ns = u64_max(track->time_ns, records[i].time_ns);
    track->pending->record_count += count;
    track->credit -= count;
    return count;
}

void track_add_message(Track *track, const Message *message, bool keep_record) {
    Record record = message->record;
    if (track->credit == 0 || !record_accept(&track->process->identity, &record, now_unix_ns()))
        return;
    track->credit--;
    Update *update = pending(track);
    if (message->has_cause && update->cause_count < PENDING_CAUSES) {
        update->causes = reserve(update->causes, &update->cause_capacity, update->cause_count + 1,
                                 sizeof(CauseUpdate));
        CauseUpdate *cause = &update->causes[update->cause_count++];
        *cause = (CauseUpdate){record.time_ns, record.sequence, message->cause};
        cause->cause.rival.name[TASK_NAME_BYTES - 1] = '\0';
    }
    if (!keep_record)
        return;
    *room_for_records(track, 1) = record;
    update->record_count++;
    track->time_ns = u64_max(track->time_ns, record.time_ns);
    track->probed_sequence = u64_max(track->probed_sequence, record.sequence);
    track->probed_events += track->read_until == UINT64_MAX || record.sequence > track->read_until;
}

bool site_matters(const Site *site, const Totals *totals, uint64_t process_age_ns) {
    if (site->lost_bytes > 0 && !site->collected)
        return true;
    uint64_t least = process_age_ns < MATURE_NS ? 16 * MEBIBYTE : MEBIBYTE / 4;
    return site->live_bytes >= u64_max(least, totals->used_bytes / 200) ||
           site->published_bytes >= u64_max(least, totals->published_bytes / 200) ||
           site->allocated_bytes >= u64_max(16 * least, totals->allocated_bytes / 200);
}

static uint64_t digest_of(const Site *site) {
    const uint64_t parts[] = {site->allocated_bytes, site->live_bytes,      site->lost_bytes,
                              site->lost_objects,    site->reclaimed_bytes, site->published_bytes};
    uint64_t digest = 0;
    for (size_t i = 0; i < sizeof parts / sizeof parts[0]; i++) {
        digest = (digest ^ parts[i]) * UINT64_C(0x9e3779b97f4a7c15);
        digest ^= digest >> 29;
    }
    return digest;
}

/* A site has one entry in an update, however long the writer takes to collect it. */
static SiteUpdate *entry_for(Track *track, size_t index) {
    Update *update = pending(track);
    SiteMemo *memo = &track->sites[index];
    if (memo->slot >= update->site_count || update->sites[memo->slot].index != index) {
        memo->slot = update->site_count++;
        update->sites =
            reserve(update->sites, &update->site_capacity, update->site_count, sizeof(SiteUpdate));
        update->sites[memo->slot] = (SiteUpdate){.index = index};
        track->credit -= track->credit > 0;
    }
    return &update->sites[memo->slot];
}

static void copy_modules(Track *track) {
    Update *update = pending(track);
    update->module_count = process_module_count(track->process);
    update->modules =
        checked(reallocarray(update->modules, update->module_count + 1, sizeof(Module)));
    process_modules(track->process, update->modules, update->module_count);
}

static void sample_sites(Track *track, uint64_t now, uint64_t age_ns) {
    size_t count = process_site_count(track->process);
    if (count > track->site_count) {
        track->sites = checked(reallocarray(track->sites, count, sizeof(SiteMemo)));
        memset(track->sites + track->site_count, 0, (count - track->site_count) * sizeof(SiteMemo));
        track->site_count = count;
    }
    bool any_new_names = false;
    for (size_t index = 0; index < count; index++) {
        SiteMemo *memo = &track->sites[index];
        Site site;
        process_site(track->process, index, &site);
        uint64_t digest = digest_of(&site);
        bool needs_names = !memo->named && site_matters(&site, &track->totals, age_ns);
        /* Each step of a build has hundreds of tiny sites, which would swamp the history. */
        bool is_trifle = age_ns < MATURE_NS && !memo->named && site.allocated_bytes < MEBIBYTE;
        if ((digest == memo->digest || is_trifle) && !needs_names)
            continue;
        SiteUpdate *entry = entry_for(track, index);
        memcpy(&entry->site, &site, sizeof site);
        entry->time_ns = now;
        entry->needs_names |= needs_names;
        memo->digest = digest;
        memo->named |= needs_names;
        any_new_names |= needs_names;
    }
    if (any_new_names)
        copy_modules(track);
    if (count)
        process_release_pages(track->process);
}

/* The sequence up to which each record has been taken or given up. */
static uint64_t written_events(const Track *track) {
    const Process *process = track->process;
    return u64_max(process->ended ? process_head(process) : 0,
                   u64_max(process->cursor, track->probed_sequence));
}

void track_sample(Track *track, bool with_sites) {
    const Process *process = track->process;
    uint64_t now = u64_max(now_unix_ns(), track->time_ns);
    Totals totals;
    process_totals(process, &totals);
    bool changed = memcmp(&totals, &track->totals, sizeof totals) != 0;
    track->totals = totals;
    refill(track);

    uint64_t age_ns = now - process->identity.started_ns;
    track->sites_may_differ |= changed || track->pending || process->ended ||
                               process_site_count(process) > track->site_count ||
                               (track->sites_are_young && age_ns >= MATURE_NS);
    if (with_sites && track->sites_may_differ && (track->credit || process->ended)) {
        sample_sites(track, now, age_ns);
        /* The totals may move before the sites do, so one more look follows the last change. */
        track->sites_may_differ = changed;
        track->sites_are_young = age_ns < MATURE_NS;
    }

    uint64_t written = written_events(track), from_ring = process->cursor - process->dropped;
    uint64_t taken = track->read_until == UINT64_MAX ? u64_max(from_ring, track->probed_events)
                                                     : from_ring + track->probed_events;
    track->dropped_events = u64_less(written, taken);
    if (!changed && !track->pending && !process->ended && now - track->sampled_ns < HEARTBEAT_NS)
        return;
    Update *update = pending(track);
    update->totals = totals;
    update->time_ns = track->time_ns = track->sampled_ns = now;
    update->written_events = written;
    update->ended = process->ended;
    update->wait_status = process->wait_status;
}

Update *track_take(Track *track) {
    Update *update = track->pending;
    track->pending = NULL;
    return update;
}
