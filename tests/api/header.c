/* Uses all of isogc.h. The test compiles it as C and as C++, strictly, with gcc and with clang. */
#include <isogc.h>

struct node {
    struct node *next;
    const char *name;
};

static struct node *volatile head;
static struct node *table[2];
static void *anything;
static uintptr_t word;
static int evaluations;

static struct node **next_slot(void) {
    return &table[evaluations++];
}

int main(void) {
    const isogc_layout *layout = ISOGC_LAYOUT(struct node, offsetof(struct node, next));
    struct node *node, *old = NULL;
    int good;
    isogc_request_begin();
    node = (struct node *)isogc_alloc(sizeof *node);
    ISOGC_STORE(&node->next, (struct node *)isogc_alloc_movable(layout));
    ISOGC_STORE(&node->name, "a literal");
    ISOGC_STORE(&head, NULL);
    ISOGC_STORE(&anything, node);
    ISOGC_STORE(&word, (uintptr_t)node);
    ISOGC_STORE(next_slot(), node);
    ISOGC_STORE(&node->next->next, ISOGC_EXCHANGE(table, node->next));
    good = ISOGC_COMPARE_EXCHANGE(&head, &old, node) && ISOGC_EXCHANGE(&head, NULL) == node;
#ifdef __cplusplus
    try {
        isogc_request inner;
        ISOGC_STORE(&head, nullptr);
        throw 0;
    } catch (int) {
    }
#endif
    isogc_copy(isogc_alloc_movable_array(layout, 2), node, sizeof *node);
    isogc_publish(isogc_alloc_bytes(1));
    isogc_pin(node->next);
    isogc_unpin(node->next);
    isogc_request_end();
    isogc_collect();
    return !(good && evaluations == 1 && node->next->next == node && table[0] == node->next);
}
