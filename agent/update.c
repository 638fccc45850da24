/* Lists of updates, and their memory. */
#include "agent/update.h"

#include <stdlib.h>

#include "agent/common/error.h"

size_t update_bytes(const Update *update) {
    return !update ? 0
                   : sizeof *update + update->record_count * sizeof(Record) +
                         update->cause_count * sizeof(CauseUpdate) +
                         update->site_count * sizeof(SiteUpdate) +
                         update->module_count * sizeof(Module);
}

static int compare_starts(const void *left, const void *right) {
    return u64_compare((*(Update *const *)left)->identity.started_ns,
                       (*(Update *const *)right)->identity.started_ns);
}

Update *updates_sort(Update *list) {
    Update **array = NULL;
    size_t count = 0, capacity = 0;
    for (; list; list = list->next) {
        array = reserve(array, &capacity, count + 1, sizeof(Update *));
        array[count++] = list;
    }
    if (array)
        qsort(array, count, sizeof(Update *), compare_starts);
    while (count--) {
        array[count]->next = list;
        list = array[count];
    }
    free(array);
    return list;
}

void updates_free(Update *list) {
    while (list) {
        Update *next = list->next;
        free(list->records);
        free(list->causes);
        free(list->sites);
        free(list->modules);
        free(list);
        list = next;
    }
}
