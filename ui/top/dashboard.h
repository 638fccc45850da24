/* Joins a source, the model and the view, and runs them on a terminal or prints them. */
#ifndef ISOGC_UI_TOP_DASHBOARD_H
#define ISOGC_UI_TOP_DASHBOARD_H

#include "ui/top/live.h"
#include "ui/top/replay.h"
#include "ui/top/view.h"

/* Starts zeroed, but for the settings. */
typedef struct {
    PidSet only;       /* with none, every process is shown */
    uint64_t delay_ns; /* between live updates */
    bool unicode;

    Live *live; /* or: */
    Replay *replay;
    Player player;
    Model model;
    View view;

    uint64_t collecting_id, ticket; /* the entry asked to collect, or 0 */
    uint64_t message_until_ns;      /* monotonic */
} Dashboard;

void dashboard_watch(Dashboard *dashboard);
bool dashboard_replay(Dashboard *dashboard, const char *path, Error *error);
void dashboard_close(Dashboard *dashboard);

/* Until the user quits. */
bool dashboard_run(Dashboard *dashboard, Error *error);

/* Prints the list this many times; a replay, once. */
bool dashboard_print(Dashboard *dashboard, uint64_t times, Error *error);

#endif
