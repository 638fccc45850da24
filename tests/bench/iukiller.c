/* Endo and Taura's stress test, from their description: `iukiller MIB`.
 *
 * Two big trees keep exchanging subtrees, so that what an incremental-update marker has not yet
 * seen keeps moving into what it has. Meanwhile garbage drives cycles. It uses plain calloc, never
 * frees, and checks every node at the end. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct Tree {
    struct Tree *left, *right;
    uint64_t height;
} Tree;

enum { SLOT_BYTES = 32, GARBAGE_HEIGHT = 6, GARBAGE_PER_LIVE = 3, DEEPEST_EXCHANGE = 10 };

// NOLINTBEGIN(clang-analyzer-unix.Malloc,clang-analyzer-core.NullDereference)
static Tree *plant(unsigned height) {
    Tree *tree = calloc(1, sizeof *tree);
    if (!tree)
        abort();
    tree->height = height;
    if (height) {
        tree->left = plant(height - 1);
        tree->right = plant(height - 1);
    }
    return tree;
}

static int is_whole(const Tree *tree, unsigned height) {
    return tree->height == height &&
           (!height || (is_whole(tree->left, height - 1) && is_whole(tree->right, height - 1)));
}

static Tree **random_link(Tree **link, unsigned depth, unsigned *seed) {
    while (depth--)
        link = rand_r(seed) & 64 ? &(*link)->left : &(*link)->right;
    return link;
}

int main(int count, char **arguments) {
    size_t live_bytes = count == 2 ? strtoul(arguments[1], NULL, 10) << 20 : 0;
    if (!live_bytes) {
        fputs("usage: iukiller MIB\n", stderr);
        return 2;
    }
    unsigned height = 61 - (unsigned)__builtin_clzl(live_bytes / SLOT_BYTES), seed = 1;
    Tree *trees[] = {plant(height), plant(height)};
    size_t steps = live_bytes * GARBAGE_PER_LIVE / (SLOT_BYTES << (GARBAGE_HEIGHT + 1));
    for (size_t step = 0; step < steps; step++) {
        unsigned depth = 1 + (unsigned)rand_r(&seed) % DEEPEST_EXCHANGE;
        Tree **here = random_link(&trees[0], depth, &seed);
        Tree **there = random_link(&trees[1], depth, &seed);
        Tree *held = *here;
        *here = *there;
        Tree *fresh = plant(GARBAGE_HEIGHT);
        *there = held;
        /* Some of it replaces old nodes, so that garbage grows old and needs global cycles. */
        if (step % 2)
            *random_link(&trees[step / 2 % 2], height - GARBAGE_HEIGHT, &seed) = fresh;
    }
    return !is_whole(trees[0], height) || !is_whole(trees[1], height);
}
// NOLINTEND(clang-analyzer-unix.Malloc,clang-analyzer-core.NullDereference)
