/* What a program might do to a graph. */
#ifndef ISOGC_TESTS_GRAPH_MUTATE_H
#define ISOGC_TESTS_GRAPH_MUTATE_H

#include "tests/graph/island.h"

/* Makes this many random changes to an island that the thread has landed on. */
void mutate(Island *island, size_t steps);

#endif
