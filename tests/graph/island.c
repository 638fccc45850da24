/* Keeping a graph and its model in step, and comparing them. */
#include "tests/graph/island.h"

#include "isogc.h"
#include "tests/graph/inspect.h"

uint64_t random_below(uint64_t *state, uint64_t limit) {
    uint64_t mixed = *state += UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ mixed >> 32) * UINT64_C(0xd6e8feb86659fd93);
    return (mixed ^ mixed >> 32) % limit;
}

static void place_root(Island *island, NodeId root, const char *memory) {
    island->nodes[root] =
        (Node){.source = FROM_ROOTS, .address = (Address)memory, .bytes = ROOT_BYTES};
}

Island *island_create(uint64_t seed, char *data) {
    static uint64_t islands;
    Island *island = arena_alloc(sizeof *island);
    char *mapping = memory_map_roots(2 * PAGE_BYTES);
    if (!island || !mapping)
        die("no memory for an island");
    island->random = seed;
    island->next_stamp = ++islands << 56;
    island->movable_percent = (unsigned[]){0, 20, 90, 100}[random_below(&island->random, 4)];
    place_root(island, ROOT_DATA, data);
    /* So that its first edge can straddle two pages. */
    place_root(island, ROOT_MAPPING, mapping + PAGE_BYTES - STAMP_BYTES - EDGE_BYTES / 2);
    for (NodeId id = FIRST_OBJECT; id < (NodeId)NODES; id++)
        island->unused[island->unused_count++] = id;
    return island;
}

void island_land(Island *island, char *stack) {
    memset(stack, 0, ROOT_BYTES);
    place_root(island, ROOT_STACK, stack);
}

void island_leave(Island *island) {
    for (size_t edge = 0; edge < EDGES; edge++)
        island_store(island, island_root(island, ROOT_STACK), edge, (Held){0});
}

Held island_root(Island *island, NodeId root) {
    return (Held){root, (char *)island->nodes[root].address};
}

size_t edge_count(const Node *node) {
    return node->source == FROM_ALLOC_BYTES
               ? 0
               : least((node->bytes - STAMP_BYTES) / EDGE_BYTES, EDGES);
}

/* Edges are spread over the object. In a long one, each straddles a multiple of the page size. */
static char *edge_slot(const Node *node, char *object, size_t edge) {
    size_t stride = (node->bytes - STAMP_BYTES) / most(edge_count(node), 1);
    if (stride < 2 * PAGE_BYTES)
        return object + STAMP_BYTES + edge * round_down(stride, sizeof(Address));
    return object + round_down((edge + 1) * stride, PAGE_BYTES) - EDGE_BYTES / 2;
}

static void check_object(Node *node, const char *object) {
    /* A pointer that was left behind leads to a free slot, or to another stamp. */
    if (node->source == FROM_MOVABLE && !node->pinned && heap_holds((Address)object))
        node->address = (Address)object;
    if ((Address)object != node->address)
        die("a pointer to %p has become %p", (void *)node->address, (void *)object);
    if (!is_alive(node->address))
        die("the reachable object %p (%zu bytes, source %zu) has been condemned: its state is %zu",
            (void *)object, node->bytes, (size_t)node->source,
            (size_t)peek(*state_of(node->address)));
    if (*(const uint64_t *)object != node->stamp)
        die("the reachable object %p (%zu bytes) has been overwritten", (void *)object,
            node->bytes);
}

Held island_load(Island *island, Held holder, size_t edge) {
    const Node *node = &island->nodes[holder.id];
    Edge model = node->edges[edge];
    Address word;
    memcpy(&word, edge_slot(node, holder.object, edge) + model.shift, sizeof word);
    Held target = {model.target, (char *)(word ^ (Address)model.tag << 48) - model.inside};
    if (model.target)
        check_object(&island->nodes[model.target], target.object);
    else if (word)
        die("an empty slot of %p holds %p", (void *)holder.object, (void *)word);
    return target;
}

static bool is_scanned_at_any_offset(const Node *node) {
    return node->source == FROM_MALLOC || node->source == FROM_ROOTS;
}

static Edge choose_form(Island *island, NodeId holder, NodeId target) {
    const Node *node = &island->nodes[target];
    Edge edge = {.target = target};
    uint64_t form = target ? random_below(&island->random, 8) : 0;
    if (form == 1 || form == 2)
        edge.inside = (uint32_t)random_below(&island->random, node->bytes);
    if (form == 3)
        edge.inside = (uint32_t)node->bytes;
    if (node->source == FROM_MALLOC && is_scanned_at_any_offset(&island->nodes[holder])) {
        if (!random_below(&island->random, 3))
            edge.shift = (uint8_t)random_below(&island->random, 8);
        if (!random_below(&island->random, 3))
            edge.tag = (uint16_t)(0x8080 | random_below(&island->random, 1 << 16));
    }
    return edge;
}

void island_store(Island *island, Held holder, size_t edge, Held target) {
    Node *node = &island->nodes[holder.id];
    Edge form = choose_form(island, holder.id, target.id);
    Address word = (Address)(target.object + form.inside) | (Address)form.tag << 48;
    /* With the zeros before it, the front of such a pointer could read as another, to garbage. */
    if (is_scanned_at_any_offset(node) && memchr(&word, HEAP_TOP_BYTE, 3)) {
        island_store(island, holder, edge, (Held){0});
        return;
    }
    char *slot = edge_slot(node, holder.object, edge);
    memset(slot + node->edges[edge].shift, 0, sizeof word);
    if (holder.id != ROOT_STACK)
        isogc_barrier(slot + form.shift, word);
    memcpy(slot + form.shift, &word, sizeof word);
    island->nodes[node->edges[edge].target].references--;
    island->nodes[target.id].references++;
    node->edges[edge] = form;
}

Held island_adopt(Island *island, Source source, char *object, size_t bytes) {
    if (!object)
        die("no memory for %zu bytes", bytes);
    NodeId id = island->unused[--island->unused_count];
    /* A stamp has no byte that could pass for the top of an address. */
    island->next_stamp = (island->next_stamp | UINT64_C(0x8080808080)) + 1;
    Node *node = &island->nodes[id];
    *node = (Node){source, (Address)object, bytes, island->next_stamp | UINT64_C(0x8080808080)};
    if (source == FROM_MALLOC)
        memset(object, 0, bytes);
    *(uint64_t *)object = node->stamp;
    return (Held){id, object};
}

void island_forget(Island *island, NodeId id) {
    island->nodes[id].source = FROM_NOWHERE;
    island->unused[island->unused_count++] = id;
}

static void check_from(Island *island, Held held) {
    Node *node = &island->nodes[held.id];
    node->reached = true;
    for (size_t edge = 0; edge < edge_count(node); edge++) {
        Held target = island_load(island, held, edge);
        if (target.id && !island->nodes[target.id].reached)
            check_from(island, target);
    }
}

void island_check(Island *island) {
    for (NodeId root = ROOT_DATA; root < FIRST_OBJECT; root++)
        check_from(island, island_root(island, root));
    for (NodeId id = FIRST_OBJECT; id < (NodeId)NODES; id++) {
        Node *node = &island->nodes[id];
        if (node->source && !node->reached) {
            for (size_t edge = 0; edge < EDGES; edge++)
                island->nodes[node->edges[edge].target].references--;
            island->graves[island->burials++ % GRAVES] = (Grave){node->address, node->stamp};
            island_forget(island, id);
        }
        node->reached = false;
    }
}

size_t island_count_undead(const Island *island) {
    size_t undead = 0;
    for (size_t i = 0; i < least(island->burials, GRAVES); i++) {
        const Grave *grave = &island->graves[i];
        undead += !is_gone(grave->address) && *(const uint64_t *)grave->address == grave->stamp;
    }
    return undead;
}
