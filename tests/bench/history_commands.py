#!/usr/bin/python3
"""Times each command of the tools, on a short run's history and on a large synthetic one.

`mixed` is whole cycles of four processes, each with eight assisting threads and 500 leak sites.
`pauses` is the hardest case for the report: one process, and nothing but pauses. Figures are medians,
with the output going nowhere. `replay` ends at the dashboard's first screen."""
import argparse
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from measuring import Table, alternate, measure, median, parse_options

COMMANDS = {
    **{name: f"isogc export --format {name}" for name in ("csv", "jsonl", "perfetto", "gclog", "pprof")},
    "report": "isogc report", "html": "isogc report --html -", "leaks": "isogc leaks",
    "replay": "isogc-top --batch", "run": "isogc run --quiet -- true", "prune": "isogc prune --keep 1d",
}
parser = argparse.ArgumentParser()
parser.add_argument("--events", type=int, default=10_000_000, help="default: 10000000")
parser.add_argument("--shape", choices=["mixed", "pauses"], default="mixed")
parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the histories there, and reuse them")
OPTIONS = parse_options(__doc__, COMMANDS, parser=parser)

from synthetic import MIB, MS, History  # noqa: E402

SHORT_RUN_EVENTS = 6000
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


def event_tables(history):
    return [name for (name,) in history.execute("SELECT name FROM sqlite_schema WHERE name LIKE 'event_%'")]


def make(path, shape, events):
    history = History(path)
    history.db.execute("PRAGMA journal_mode = OFF")
    repeats = -(-events // (60 if shape == "mixed" else 1))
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
    history.db.execute("PRAGMA journal_mode = WAL")
    history.db.close()


def run(name, path):
    program, *arguments = COMMANDS[name].split()
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        if name in ("run", "prune"):
            path = shutil.copy(path, scratch)
        at = 1 if program == "isogc" else 0
        return measure([OPTIONS.build / "bin" / program, *arguments[:at], "--db", path, *arguments[at:]],
                       stdout=subprocess.DEVNULL)


def main():
    sizes = [SHORT_RUN_EVENTS, OPTIONS.events]
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(OPTIONS.keep or folder, f"{OPTIONS.shape}-{events}.db") for events in sizes]
        for path, events in zip(paths, sizes):
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                make(path, OPTIONS.shape, events)
        table = Table("Command ", *(heading for events in sizes
                                    for heading in (f"{events:,} events: seconds", "RSS MiB")))
        for name in OPTIONS.names:
            runs = map(median, alternate([partial(run, name, path) for path in paths], OPTIONS.runs))
            table.row(name, *(cell for figures in runs
                              for cell in (f"{figures.seconds:.3f}", f"{figures.peak_mib:.0f}")))
    print()


if __name__ == "__main__":
    main()
