/* How the collector sees the program's writes. */
#include "libisogc/collect/route.h"

#include <errno.h>

#include "libisogc/collect/client.h"
#include "libisogc/collect/dirty.h"
#include "libisogc/collect/settings.h"
#include "libisogc/collect/world.h"
#include "libisogc/os/descriptors.h"
#include "libisogc/os/limits.h"
#include "libisogc/os/sandbox.h"
#include "libisogc/os/tracking.h"
#include "libisogc/telemetry/telemetry.h"

/* One failure may be the program's passing doing, such as closing our descriptors. */
enum { FAILURES_TO_GIVE_UP = 3 };

static struct {
    bool no_tracking, no_snapshots, tracking, watching;
    unsigned failures; /* in a row */
    int last_unreadable;
    int snapshot_error; /* until it has been announced, which waits until it matters */
} routes;

void route_forget(void) {
    tracking_close();
    dirty_forget();
    routes.tracking = routes.watching = false;
}

void route_give_up_tracking(int error) {
    route_forget();
    if (!routes.no_tracking)
        EMIT(notice, .notice = NOTICE_NO_TRACKING, .value = (uint64_t)-error);
    routes.no_tracking = true;
    routes.failures = 0;
}

void route_give_up_snapshots(int error) {
    if (!routes.no_snapshots)
        routes.snapshot_error = error;
    routes.no_snapshots = true;
}

static void report_unreadable(int error) {
    if (error != routes.last_unreadable)
        EMIT(notice, .notice = NOTICE_UNREADABLE, .value = (uint64_t)-error);
    routes.last_unreadable = error;
}

static unsigned choose(void) {
    sandbox_probe();
    if (!descriptors_intact())
        route_forget();
    int error = routes.tracking ? 0 : descriptors_open_proc();
    if (error) {
        report_unreadable(error);
        return ROUTE_UNKNOWN;
    }
    if (settings.collector == COLLECTOR_STOP)
        return ROUTE_STOP;
    if (!routes.no_tracking && !routes.tracking) {
        error = tracking_open();
        routes.tracking = !error;
        if (error)
            route_give_up_tracking(error);
    }
    bool no_snapshots = routes.no_snapshots || peek(client.host) || peek(client.has_links);
    if (!routes.tracking && routes.snapshot_error) {
        EMIT(notice, .notice = NOTICE_NO_SNAPSHOT, .value = (uint64_t)-routes.snapshot_error);
        routes.snapshot_error = 0;
    }
    return routes.tracking ? ROUTE_TRACKING : no_snapshots ? ROUTE_STOP : ROUTE_SNAPSHOT;
}

unsigned route_prepare(bool *watching) {
    world_set_cpus(os_cpu_count());
    unsigned route = choose();
    GAUGE(route, route);
    GAUGE(collector, route == ROUTE_STOP ? COLLECTOR_STOP : settings.collector);
    *watching = routes.watching;
    /* Until this cycle ends well: one that is abandoned leaves black objects unscanned. */
    routes.watching = false;
    return route;
}

void route_succeeded(void) {
    routes.watching = routes.tracking;
    routes.failures = 0;
    routes.last_unreadable = 0;
}

void route_failed(unsigned route, int error) {
    route_forget();
    bool give_up = ++routes.failures >= FAILURES_TO_GIVE_UP;
    if (route == ROUTE_TRACKING && give_up) {
        route_give_up_tracking(error);
    } else if (route == ROUTE_SNAPSHOT && (give_up || error == -EPERM || error == -ENOMEM)) {
        route_give_up_snapshots(error);
    } else {
        report_unreadable(error);
    }
}
