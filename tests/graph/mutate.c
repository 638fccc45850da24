/* The random changes. Most take a pointer from where the marker has not been and put it where it
 * has, which is how a concurrent collector loses objects. */
#include "tests/graph/mutate.h"

#include <malloc.h>
#include <stdlib.h>
#include <unistd.h>

#include "isogc.h"
#include "libisogc/os/system.h"

typedef struct {
    Held holder;
    size_t edge;
} Spot;

static uint64_t below(Island *island, uint64_t limit) {
    return random_below(&island->random, limit);
}

static Held load(Island *island, Spot spot) {
    return island_load(island, spot.holder, spot.edge);
}

static void store(Island *island, Spot spot, Held target) {
    island_store(island, spot.holder, spot.edge, target);
}

/* An edge at the end of a random walk from a root. */
static Spot wander(Island *island) {
    NodeId root = (NodeId)(ROOT_DATA + below(island, FIRST_OBJECT - ROOT_DATA));
    Spot spot = {island_root(island, island->secluded ? ROOT_STACK : root), below(island, EDGES)};
    for (uint64_t steps = below(island, 32); steps > 0; steps--) {
        Held next = load(island, spot);
        if (next.id && edge_count(&island->nodes[next.id]))
            spot.holder = next;
        spot.edge = below(island, edge_count(&island->nodes[spot.holder.id]));
    }
    return spot;
}

static size_t choose_size(Island *island) {
    uint64_t lot = below(island, 1000);
    size_t limit = lot < 800 ? 160 : lot < 980 ? 2 * KIB : lot < 995 ? 32 * KIB : 256 * KIB;
    size_t bytes = STAMP_BYTES + below(island, island->secluded ? least(limit, 2 * KIB) : limit);
    /* Often exactly a slot's size, so that a pointer past the end needs the spare byte. */
    return lot % 4 ? bytes : round_up(bytes, 16);
}

/* In most, every word is a declared pointer. In the rest only every other is, so some edges pin. */
static Held make_movable(Island *island, size_t bytes) {
    size_t element_bytes = below(island, 16) ? sizeof(Address) : 2 * sizeof(Address);
    size_t offset = element_bytes - sizeof(Address);
    bytes = round_up(bytes, element_bytes);
    const isogc_layout *layout = isogc_declare_layout(element_bytes, &offset, 1);
    /* Garbage between the objects leaves their spans sparse, for a local collection to empty. */
    for (size_t filled = 0; island->secluded && filled < 16 * KIB; filled += bytes)
        keep_visible(isogc_alloc_movable_array(layout, bytes / element_bytes));
    char *object = isogc_alloc_movable_array(layout, bytes / element_bytes);
    Held made = island_adopt(island, FROM_MOVABLE, object, bytes);
    if ((island->nodes[made.id].pinned = !below(island, 100)))
        isogc_pin(object);
    return made;
}

static Held make(Island *island) {
    size_t bytes = choose_size(island);
    if (below(island, 100) < island->movable_percent)
        return make_movable(island, bytes);
    switch (below(island, 12)) {
    case 0 ... 3:
        return island_adopt(island, FROM_MALLOC, malloc(bytes), bytes);
    case 4:
        return island_adopt(island, FROM_MALLOC, memalign(32 << below(island, 8), bytes), bytes);
    case 5:
        return island_adopt(island, FROM_ALLOC_BYTES, isogc_alloc_bytes(bytes), bytes);
    default:
        return island_adopt(island, FROM_ALLOC, isogc_alloc(bytes), bytes);
    }
}

/* Takes what the edge led to as its child, if it can, so that the graph grows. */
static void insert(Island *island) {
    Spot spot = wander(island);
    Held child = load(island, spot), made = make(island);
    const Node *node = &island->nodes[made.id];
    if (edge_count(node))
        store(island, (Spot){made, below(island, edge_count(node))}, child);
    /* This is no pointer, and must keep nothing. */
    if (node->source == FROM_ALLOC_BYTES && node->bytes >= STAMP_BYTES + sizeof child.object)
        memcpy(made.object + STAMP_BYTES, &child.object, sizeof child.object);
    if (edge_count(node) || !child.id || !below(island, 8))
        store(island, spot, made);
}

static void swap(Island *island) {
    Spot a = wander(island), b = wander(island);
    Held from_a = load(island, a), from_b = load(island, b);
    store(island, a, from_b);
    store(island, b, from_a);
}

static void share(Island *island) {
    Spot spot = wander(island);
    if (!load(island, spot).id)
        store(island, spot, load(island, wander(island)));
}

/* For a while the only pointer is in a register or a frame, perhaps of a blocked thread. */
static void carry(Island *island) {
    Spot from = wander(island);
    Held carried = load(island, from);
    store(island, from, (Held){0});
    if (!below(island, 100))
        usleep(1);
    Spot to = wander(island);
    store(island, load(island, to).id ? from : to, carried);
}

/* Cuts out an object that only this edge leads to, and holds its children. Returns its old node. */
static Node cut_out(Island *island, Spot spot, Held object, Held children[EDGES]) {
    Node node = island->nodes[object.id];
    for (size_t edge = 0; edge < edge_count(&node); edge++) {
        children[edge] = load(island, (Spot){object, edge});
        store(island, (Spot){object, edge}, (Held){0});
    }
    store(island, spot, (Held){0});
    island_forget(island, object.id);
    return node;
}

static void free_or_resize(Island *island) {
    Spot spot = wander(island);
    Held object = load(island, spot), children[EDGES] = {0};
    if (!object.id || island->nodes[object.id].references != 1)
        return;
    Node old = cut_out(island, spot, object, children);
    if (old.source == FROM_MOVABLE || below(island, 2)) {
        free(object.object);
        store(island, spot, children[below(island, EDGES)]);
        return;
    }
    size_t bytes = below(island, 2) ? choose_size(island) : old.bytes + below(island, old.bytes);
    bytes = least(bytes, MIB);
    char *resized = realloc(object.object, bytes);
    if (!resized || *(uint64_t *)resized != old.stamp)
        die("realloc to %zu bytes lost the contents of %p", bytes, (void *)old.address);
    object = island_adopt(island, old.source, resized, bytes);
    for (size_t edge = 0; edge < edge_count(&island->nodes[object.id]); edge++)
        store(island, (Spot){object, edge}, children[edge]);
    store(island, spot, object);
}

/* Brings on cycles, and local collections in the middle of a request. */
static void litter(Island *island) {
    size_t bytes = below(island, 16) ? 16 << below(island, 8) : 48 * KIB;
    for (uint64_t count = below(island, 64); count > 0; count--)
        keep_visible(bytes > KIB ? isogc_alloc_bytes(bytes) : isogc_alloc(bytes));
}

static void make_room(Island *island) {
    /* Cuts under the stack alone might never be enough. */
    island->secluded = false;
    island_check(island);
    while (island->unused_count < NODES / 4) {
        for (int cuts = 0; cuts < 32; cuts++)
            store(island, wander(island), (Held){0});
        island_check(island);
    }
}

void mutate(Island *island, size_t steps) {
    for (; steps > 0; steps--) {
        if (!island->unused_count)
            make_room(island);
        switch (below(island, 100)) {
        case 0 ... 44:
            insert(island);
            break;
        case 45 ... 54:
            swap(island);
            break;
        case 55 ... 64:
            share(island);
            break;
        case 65 ... 84:
            carry(island);
            break;
        case 85 ... 96:
            free_or_resize(island);
            break;
        case 97:
            isogc_publish(load(island, wander(island)).object);
            break;
        case 98:
            litter(island);
            break;
        default:
            store(island, wander(island), (Held){0});
        }
    }
}
