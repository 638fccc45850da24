/* An island: a random graph in the collected heap, and a model of it where the collector does not
 * look. One thread at a time changes both, and islands pass from thread to thread.
 *
 * Objects are only ever reached by following real pointers from real roots. The model says what
 * must be found there. */
#ifndef ISOGC_TESTS_GRAPH_ISLAND_H
#define ISOGC_TESTS_GRAPH_ISLAND_H

#include "libisogc/os/base.h"

enum {
    NODES = 1500,
    EDGES = 6,
    EDGE_BYTES = 16, /* room for a pointer at any of eight offsets */
    STAMP_BYTES = 8,
    ROOT_BYTES = STAMP_BYTES + EDGES * EDGE_BYTES,
    GRAVES = 4096,
};

/* The first nodes are the roots. The stack is that of the thread that has the island. */
typedef enum { NO_NODE, ROOT_DATA, ROOT_MAPPING, ROOT_STACK, FIRST_OBJECT } NodeId;

typedef enum {
    FROM_NOWHERE,
    FROM_MALLOC,
    FROM_ALLOC,
    FROM_ALLOC_BYTES,
    FROM_MOVABLE,
    FROM_ROOTS
} Source;

typedef struct {
    NodeId target;
    uint32_t inside; /* how far into the target it points */
    uint16_t tag;
    uint8_t shift; /* from alignment */
} Edge;

typedef struct {
    Source source;
    Address address; /* where it was last seen */
    size_t bytes;
    uint64_t stamp;      /* its first word */
    unsigned references; /* from nodes that the model has not yet buried */
    bool reached, pinned;
    Edge edges[EDGES];
} Node;

typedef struct {
    Address address;
    uint64_t stamp;
} Grave;

typedef struct {
    uint64_t random, next_stamp;
    unsigned movable_percent; /* of new objects; a span can be emptied only where they are most */
    bool secluded; /* changes start from the stack alone, so a request publishes little */
    Node nodes[NODES];
    NodeId unused[NODES];
    size_t unused_count;
    Grave graves[GRAVES]; /* the latest objects to become unreachable */
    size_t burials;
} Island;

/* A node, and the real pointer that keeps it alive meanwhile. */
typedef struct {
    NodeId id;
    char *object;
} Held;

/* A number below the limit. */
uint64_t random_below(uint64_t *state, uint64_t limit);

/* `data` is ROOT_BYTES of static memory. */
Island *island_create(uint64_t seed, char *data);
/* Gives the island ROOT_BYTES of this thread's stack, or takes them back. */
void island_land(Island *island, char *stack);
void island_leave(Island *island);

Held island_root(Island *island, NodeId root);
size_t edge_count(const Node *node);
/* Follows an edge, and dies unless the object that the model expects is there and alive. */
Held island_load(Island *island, Held holder, size_t edge);
/* Stores a pointer, or none, in one of the forms that the two kinds of memory allow. It stores none
 * in place of the few that would keep a second object by chance. */
void island_store(Island *island, Held holder, size_t edge, Held target);

/* Makes the model's node for a new object. There must be an unused one. */
Held island_adopt(Island *island, Source source, char *object, size_t bytes);
/* The object has no edges in or out, and is about to be freed. */
void island_forget(Island *island, NodeId id);

/* Checks every reachable object, and buries the rest. Nothing may be held. */
void island_check(Island *island);
/* How many buried objects are still in the heap. */
size_t island_count_undead(const Island *island);

#endif
