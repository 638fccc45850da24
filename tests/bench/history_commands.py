#!/usr/bin/python3
"""Times each command of the tools, on a short run's history and on large synthetic ones.

mixed    10 million events: whole cycles of four processes, each with 500 leak sites
pauses   as many pauses of one process, which is the report's hardest case
builds   100,000 short processes, each with one cycle and three leak sites

The output goes nowhere. `replay` prints the dashboard's list."""
import argparse
import os
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from measuring import Table, alternate, measure, median, parse_options

COMMANDS = {
    **{name: f"isogc export --db HISTORY --format {name}"
       for name in ("csv", "jsonl", "perfetto", "gclog", "pprof")},
    "report": "isogc report --db HISTORY", "html": "isogc report --db HISTORY --html -",
    "leaks": "isogc leaks --db HISTORY", "replay": "isogc-top --db HISTORY --batch",
    "run": "isogc run --db COPY -- true", "prune": "isogc prune --db COPY --keep 1d",
    "forget": "isogc prune --db COPY --forget 1d",
}
parser = argparse.ArgumentParser()
parser.add_argument("--shapes", default="small,mixed,builds", help="default: small,mixed,builds")
parser.add_argument("--percent", type=int, default=100, help="scales the large histories")
parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the histories there, and reuse them")
OPTIONS = parse_options(__doc__, COMMANDS, runs=1, parser=parser)

from synthetic import MIB, MS, History  # noqa: E402

PERIOD = 20 * MS
# How the columns change in copy number i of a row.
JITTER = {
    "duration_ns": "duration_ns / 3 + abs(random() % duration_ns)",
    "busy_ns": "abs(random() % busy_ns)",
    "used_bytes": "used_bytes + abs(random() % used_bytes)",
    "tid": "tid + abs(random() % 8)",
    "time_ns": f"time_ns + i * {PERIOD}",
}
LATER_CYCLE = JITTER | {"cycle": "i + 1", "sequence": "sequence + i * 1000000"}
LATER_PROCESS = {
    **{name: f"{name} + i" for name in ("id", "process", "pid", "instance")},
    **{name: f"{name} + i * {PERIOD}" for name in ("started_ns", "updated_ns", "time_ns")},
}


def multiply(db, pattern, times, changes):
    """Repeats the rows of each table whose name matches."""
    for (table,) in db.execute("SELECT name FROM sqlite_schema WHERE type = 'table' AND name GLOB ?",
                               [pattern]).fetchall():
        columns = [row[1] for row in db.execute(f"PRAGMA table_info({table})")]
        db.executescript(
            f"CREATE TEMP TABLE first AS SELECT * FROM {table};"
            f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT {times - 1})"
            f" INSERT INTO {table} SELECT {', '.join(changes.get(name, name) for name in columns)}"
            " FROM n CROSS JOIN first WHERE EXISTS (SELECT 1 FROM first); DROP TABLE first")


def add_process(history, number, cycles, sites):
    process = history.process(1000 + number, f"/usr/local/bin/server --port {8000 + number}",
                              end=cycles * PERIOD, allocated_bytes=cycles * MIB, lost_bytes=MIB)
    for site in range(sites):
        history.site(process, [f"function_{site}_{depth}" for depth in range(12)], lost_bytes=site + 1)
    return process


def mixed(history, cycles, sites=500):
    for number in range(4):
        history.cycle(add_process(history, number, cycles, sites), 1, number * MS)
    multiply(history.db, "event_*", cycles, LATER_CYCLE)


def pauses(history, count):
    history.event("pause", add_process(history, 0, count, 0), MS, duration_ns=300_000, budget_ns=500_000)
    multiply(history.db, "event_*", count, LATER_CYCLE)


def builds(history, count):
    history.cycle(add_process(history, 0, 1, 3), 1, MS)
    for pattern in "process", "site", "frame", "event_*":
        multiply(history.db, pattern, count, LATER_PROCESS)


SHAPES = {
    "small": partial(mixed, cycles=100, sites=5),
    "mixed": partial(mixed, cycles=10_000_000 // 60 * OPTIONS.percent // 100),
    "pauses": partial(pauses, count=100_000 * OPTIONS.percent),
    "builds": partial(builds, count=1000 * OPTIONS.percent),
}


def history_of(shape, folder):
    path = Path(folder, f"{shape}.db" if OPTIONS.percent == 100 else f"{shape}-{OPTIONS.percent}.db")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        history = History(path)
        history.db.execute("PRAGMA journal_mode = OFF")
        SHAPES[shape](history)
        history.db.execute("PRAGMA journal_mode = WAL")
        history.db.close()
    return path


def run(name, path):
    program, *words = COMMANDS[name].split()
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        if "COPY" in words:
            with open(path := shutil.copy(path, scratch), "rb") as copy:
                os.fsync(copy)  # or the command's own sync would pay for the copy
        return measure([OPTIONS.build / "bin" / program,
                        *(path if word in ("HISTORY", "COPY") else word for word in words)],
                       stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)


def main():
    shapes = OPTIONS.shapes.split(",")
    if not set(shapes) <= set(SHAPES):
        parser.error(f"the shapes are {', '.join(SHAPES)}")
    with tempfile.TemporaryDirectory() as folder:
        paths = [history_of(shape, OPTIONS.keep or folder) for shape in shapes]
        table = Table("Command ", *(f"{shape:17}" for shape in shapes))
        for name in OPTIONS.names:
            runs = map(median, alternate([partial(run, name, path) for path in paths], OPTIONS.runs))
            table.row(name, *(f"{figures.seconds:.3f} s, {figures.peak_mib:.0f} MiB" for figures in runs))
    print()


if __name__ == "__main__":
    main()
