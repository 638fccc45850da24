#!/usr/bin/python3
"""Times isogc export, report and leaks on a large synthetic history.

    history_commands.py make FILE [mixed|pauses] [EVENTS]    by default 10,000,000 mixed events
    history_commands.py time FILE [NAME]...                  best of three, output to /dev/null

`mixed` is whole cycles of four processes, each with eight assisting threads and 500 leak sites.
`pauses` is the hardest case for the report: one process, and nothing but pauses."""
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from synthetic import ISOGC, MIB, MS, History

PERIOD = 20 * MS
VARIED = {
    "duration_ns": "duration_ns / 3 + abs(random() % duration_ns)",
    "busy_ns": "abs(random() % busy_ns)",
    "used_bytes": "used_bytes + abs(random() % used_bytes)",
    "tid": "tid + abs(random() % 8)",
    "cycle": "i + 1",
    "time_ns": f"time_ns + i * {PERIOD}",
    "sequence": "sequence + i * 1000000",
}
COMMANDS = {
    **{name: ["export", "--format", name] for name in ("csv", "jsonl", "perfetto", "gclog", "pprof")},
    "report": ["report"], "html": ["report", "--html", "-"], "leaks": ["leaks"],
}


def event_tables(history):
    return [name for (name,) in history.execute("SELECT name FROM sqlite_schema WHERE name LIKE 'event_%'")]


def make(path, shape="mixed", events=10_000_000):
    history = History(path)
    history.db.execute("PRAGMA journal_mode = OFF")
    repeats = -(-int(events) // (60 if shape == "mixed" else 1))
    for number in range(4 if shape == "mixed" else 1):
        process = history.process(1000 + number, f"/usr/local/bin/server --port {8000 + number}",
                                  end=repeats * PERIOD, allocated_bytes=repeats * MIB, lost_bytes=MIB)
        if shape == "pauses":
            history.event("pause", process, MS, duration_ns=300_000, budget_ns=500_000)
            continue
        history.cycle(process, 1, number * MS)
        for site in range(500):
            history.site(process, [f"function_{site}_{depth}" for depth in range(12)], lost_bytes=site + 1)
    for table in event_tables(history.db):
        columns = [row[1] for row in history.db.execute(f"PRAGMA table_info({table})")]
        history.db.execute(f"CREATE TEMP TABLE first AS SELECT * FROM {table}")
        history.db.execute(
            f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT {repeats - 1})"
            f" INSERT INTO {table} SELECT {', '.join(VARIED.get(name, name) for name in columns)}"
            " FROM n CROSS JOIN first WHERE EXISTS (SELECT 1 FROM first)")
        history.db.execute("DROP TABLE first")


def measure(path, *names):
    db = sqlite3.connect(path)
    events = sum(db.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in event_tables(db))
    print(f"{events:,} events")
    for name in names or COMMANDS:
        runs = []
        for _ in range(3):
            began = time.perf_counter()
            done = subprocess.run(["/usr/bin/time", "-f", "%M", ISOGC, *COMMANDS[name], "--db", path],
                                  stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
            runs.append((time.perf_counter() - began, int(done.stderr.split()[-1])))
        seconds, peak_kib = min(runs)
        print(f"{name:9} {seconds:6.2f} s  {peak_kib / 1024:5.0f} MiB", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[1] not in ("make", "time"):
        sys.exit(__doc__)
    (make if sys.argv[1] == "make" else measure)(*sys.argv[2:])
