/* Asks agent/symbols.h for names, never waiting for one inside a transaction. */
#include "agent/naming.h"

#include <stdlib.h>

#include "agent/common/units.h"

#define STEP_NS (20 * MILLISECOND)
#define WAITING_LIMIT (16 * MEBIBYTE)

void naming_add(Naming *naming, Update *updates) {
    while (updates) {
        Update *update = updates;
        updates = update->next;
        update->next = NULL;
        free(update->records);
        update->records = NULL;
        update->record_count = 0;
        if (!update->modules || naming->waiting_bytes > WAITING_LIMIT) {
            updates_free(update);
            continue;
        }
        naming->waiting_bytes += update_bytes(update);
        update->next = naming->waiting;
        naming->waiting = update;
    }
}

static bool resolve(Naming *naming, const Update *update, const SiteUpdate *site, int wait_ms,
                    Stack *stack) {
    if (!naming->symbols)
        naming->symbols = symbols_open();
    SymbolOwner owner = {update->identity.pid, update->identity.uid, update->identity.gid};
    return symbols_resolve(naming->symbols, owner, update->modules, update->module_count,
                           &site->site, site->index, wait_ms, stack);
}

/* Asking for all before waiting for any lets the helpers work meanwhile. */
static bool is_ready(Naming *naming, const Update *update, int wait_ms) {
    bool ready = true;
    Stack stack;
    for (size_t i = 0; i < update->site_count; i++)
        if (update->sites[i].needs_names)
            ready &= resolve(naming, update, &update->sites[i], wait_ms, &stack);
    return ready;
}

static void store_names(Naming *naming, Store *store, const Update *update) {
    Stack stack;
    for (const SiteUpdate *site = update->sites; site < update->sites + update->site_count;
         site++) {
        if (!site->needs_names)
            continue;
        resolve(naming, update, site, 0, &stack);
        store_frames(store, &update->identity, site->index, &stack);
    }
}

static Update **end_of(Update **list) {
    while (*list)
        list = &(*list)->next;
    return list;
}

bool naming_step(Naming *naming, Store *store, bool finish, Error *error) {
    Update *ready = NULL, *unready = NULL;
    uint64_t deadline = now_monotonic_ns() + STEP_NS;
    while (naming->waiting && (finish || now_monotonic_ns() < deadline)) {
        Update *update = naming->waiting;
        naming->waiting = update->next;
        bool named = is_ready(naming, update, 0) ||
                     (finish && is_ready(naming, update, SYMBOLS_WAIT_FOREVER));
        Update **list = named ? &ready : &unready;
        update->next = *list;
        *list = update;
    }
    *end_of(&naming->waiting) = unready;
    if (!ready)
        return true;
    store_begin(store);
    for (const Update *update = ready; update; update = update->next)
        store_names(naming, store, update);
    if (!store_commit(store, error)) {
        *end_of(&naming->waiting) = ready;
        return false;
    }
    for (const Update *update = ready; update; update = update->next)
        naming->waiting_bytes -= update_bytes(update);
    updates_free(ready);
    return true;
}

void naming_close(Naming *naming) {
    updates_free(naming->waiting);
    if (naming->symbols)
        symbols_close(naming->symbols);
}
