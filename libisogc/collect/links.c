/* Weak links: words that are set to zero when an object dies. */
#include "libisogc/collect/links.h"

#include "libisogc/collect/client.h"
#include "libisogc/collect/cycle.h"
#include "libisogc/collect/lifecycle.h"
#include "libisogc/collect/reprieve.h"
#include "libisogc/collect/world.h"

Table links[LINK_LENGTHS];

/* The running cycle may be about to take one. A host's never is. */
static void end_snapshots(void *unused) {
    (void)unused;
    if (!peek(client.has_links) && !peek(client.host) && cycle_is_active())
        cycle_drop(false);
    poke(client.has_links, true);
}

LinkResult link_add(LinkLength length, void **link, const void *object, bool plain) {
    reprieve_enable();
    reprieve_keep_pace();
    if (unlikely(!peek(client.has_links)))
        lifecycle_exclusively(end_snapshots, NULL);
    reprieve_watch((Address)link);
    reprieve_watch((Address)object);
    Table *table = &links[length];
    Thread *thread = table_enter(table);
    Entry *found = table_find(table, (Address)link);
    Entry *entry = found ? found : table_add(table, (Address)link);
    if (entry) {
        entry->value = (Address)object;
        entry->flavour = plain;
        table_set_settled(table, entry, false);
    }
    table_leave(table, thread);
    keep_visible(link);
    keep_visible(object);
    return found ? LINK_EXISTS : entry ? LINK_DONE : LINK_NO_MEMORY;
}

LinkResult link_move(LinkLength length, void **from, void **to) {
    Table *table = &links[length];
    Thread *thread = table_enter(table);
    Entry *entry = table_find(table, (Address)from);
    LinkResult result = !entry                                         ? LINK_NOT_FOUND
                        : from != to && table_find(table, (Address)to) ? LINK_EXISTS
                                                                       : LINK_DONE;
    if (result == LINK_DONE) {
        Address object = entry->value;
        table_remove(table, entry); /* So there is a row to be had. */
        table_add(table, (Address)to)->value = object;
    }
    table_leave(table, thread);
    return result;
}

bool link_remove(LinkLength length, void **link) {
    Table *table = &links[length];
    Thread *thread = table_enter(table);
    Entry *entry = table_find(table, (Address)link);
    if (entry)
        table_remove(table, entry);
    table_leave(table, thread);
    return entry;
}

void *link_read(void *const *link) {
    /* No verdict may fall between reading a state and reading what its colour stands for. */
    allocator_enter();
    void *object = __atomic_load_n(link, __ATOMIC_ACQUIRE);
    bool dead = fate_of((Address)object) >= FATE_DEAD;
    /* A dead object is revived or swept only after its links are cleared. */
    atomic_thread_fence(memory_order_acquire);
    if (dead || object != __atomic_load_n(link, __ATOMIC_RELAXED))
        object = NULL;
    return allocator_leave_finds_stop_due() ? thread_stop_now(object) : object;
}

static void clear(Table *table, Entry *entry) {
    _Atomic Address *link = (_Atomic Address *)entry->key;
    Address object = entry->value;
    if (entry->flavour)
        atomic_compare_exchange_strong(link, &object, 0);
    else if (fate_of(entry->key) != FATE_FREED)
        atomic_store_explicit(link, 0, memory_order_release);
    table_remove(table, entry);
}

void link_clear_if_dead(Table *table, Entry *entry) {
    if (fate_of(entry->value) >= FATE_DEAD)
        clear(table, entry);
}

void link_clear_or_drop(Table *table, Entry *entry) {
    if (fate_of(entry->value) >= FATE_DEAD || fate_of(entry->key) >= FATE_DEAD)
        clear(table, entry);
    else
        table_settle_if_marked(table, entry);
}
