"""What must hold when the soak has ended. Each check prints its figures, and yields its complaints."""
import json
import statistics
import subprocess

from conftest import BUILD
from measuring import Table
from recording import EVENT_VIEWS, rows, value

MIB = 1 << 20
WARMING_SECONDS = 30
ALL_EVENTS = " UNION ALL ".join(f"SELECT process, sequence, time_ns FROM {view}" for view in EVENT_VIEWS)
# An agent has read events a while before it commits them, and needs a while to find the processes.
OUTAGE_MARGIN_NS = 3 * 10**9


def check_memory(samples, seconds):
    """The first quarter is for warming up. The last may be little above the second."""
    table = Table("Median RSS, MiB", "1st quarter", "2nd", "3rd", "4th", "Peak")
    for name, series in samples.items():
        quarters = [statistics.median(series[len(series) * n // 4:len(series) * (n + 1) // 4])
                    for n in range(4)]
        table.row(name, *(f"{mib:.0f}" for mib in [*quarters, max(series)]))
        if seconds >= 4 * WARMING_SECONDS and quarters[3] > 1.1 * quarters[1] + 16:
            yield f"{name}: RSS does not level off"
    print("" if seconds >= 4 * WARMING_SECONDS else
          f"RSS is judged only in runs of {4 * WARMING_SECONDS} s or more.\n")


def check_gaps(db, name, process, outages):
    """Events may be missing only from times when the agent or its disk was out."""
    for missing, before_ns, after_ns in rows(
            db, f"SELECT * FROM (SELECT sequence - lag(sequence, 1, 0) OVER w - 1 AS missing,"
                f" lag(time_ns, 1, time_ns) OVER w, time_ns FROM ({ALL_EVENTS}) WHERE process = ?"
                f" WINDOW w AS (ORDER BY sequence)) WHERE missing", process):
        if missing < 0:
            yield f"{name}: an event is stored twice"
        elif not any(began - OUTAGE_MARGIN_NS < after_ns and before_ns < ended + OUTAGE_MARGIN_NS
                     for began, ended in outages):
            yield f"{name}: {missing} events before {after_ns} were dropped outside any outage"


def check_server(db, name, server, outages, table):
    own = json.loads(subprocess.check_output([BUILD / "tests/soak/totals"], stdin=server.shared))
    (process, dropped, stood_down, longest_ns, *totals), = rows(
        db, f"SELECT process, dropped_events, stood_down, longest_pause_ns, {', '.join(own)}"
            " FROM processes WHERE pid = ?", server.process.pid)
    stored = value(db, f"SELECT count(*) FROM ({ALL_EVENTS}) WHERE process = ?", process)
    table.row(name, *(f"{figure:,}" for figure in (
        sum(client.requests for client in server.clients), own["global_cycles"] + own["private_cycles"],
        own["reclaimed_bytes"] // MIB, own["events"], stored, dropped)), f"{longest_ns / 1e6:.1f}")
    if stored + dropped != own["events"]:
        yield f"{name}: it wrote {own['events']} events, but {stored} are stored and {dropped} dropped"
    for (counter, exact), total in zip(own.items(), totals):
        if total != exact:
            yield f"{name}: its {counter} is {exact}, but the history says {total}"
    if stood_down != "none":
        yield f"{name}: it stood down: {stood_down}"
    if not own["global_cycles"]:
        yield f"{name}: it never collected"
    if name == "redis" and own["reclaimed_bytes"]:
        yield "redis: memory was reclaimed, though it frees what it allocates"
    yield from check_gaps(db, name, process, outages)


def check_history(db, servers, outages):
    if (integrity := value(db, "PRAGMA integrity_check")) != "ok":
        yield f"the history is damaged: {integrity}"
    table = Table("Server", "   Requests", " Cycles", "MiB reclaimed", "   Events", "   Stored",
                  "Dropped", "Longest pause, ms")
    for name, server in servers.items():
        yield from check_server(db, name, server, outages, table)
    print(f"\n{value(db, 'SELECT count(*) FROM processes') - len(servers)} children were recorded.")
    for (pid,) in rows(db, f"SELECT pid FROM processes LEFT JOIN (SELECT process, count(*) AS stored"
                           f" FROM ({ALL_EVENTS}) GROUP BY 1) USING (process)"
                           " WHERE coalesce(stored, 0) + dropped_events != events"):
        yield f"process {pid}: its events are not all stored or counted as dropped"
    for notice in rows(db, "SELECT pid, notice, count(*) FROM notices WHERE notice NOT LIKE 'private%'"
                           " AND notice NOT LIKE 'budget%' GROUP BY 1, 2"):
        print("Process {} gave the notice {} {} times.".format(*notice))
