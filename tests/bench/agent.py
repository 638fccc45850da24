#!/usr/bin/python3
"""The agent's figures in docs/performance.md. It watches the whole host, so nothing else should be
using isogc."""
import contextlib
import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measuring import core_share, cpu_seconds, parse_options, status_mib

FIGURES = ["write", "overhead", "short_overhead", "rate", "bpf_rate", "many", "idle", "latency",
           "startup"]
OPTIONS = parse_options(__doc__, FIGURES, runs=None)
BUILD = OPTIONS.build
ISOGC, PRODUCER = BUILD / "bin/isogc", BUILD / "tests/producer"
PRELOADED = {**os.environ, "LD_PRELOAD": str(BUILD / "lib/libisogc.so")}
CYCLE_EVENTS = 14


@contextlib.contextmanager
def agent(db, *options):
    process = subprocess.Popen([BUILD / "bin/isogc-agent", "--db", db, *options],
                               stderr=subprocess.PIPE, text=True)
    while "recording to" not in process.stderr.readline():
        assert process.poll() is None
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


@contextlib.contextmanager
def running(count, command, **options):
    """Processes that end when their input does."""
    read, write = os.pipe()
    processes = [subprocess.Popen(command, stdin=read, **options) for _ in range(count)]
    try:
        yield processes
    finally:
        os.close(write)
        os.close(read)
        for process in processes:
            process.wait()


def query(db, sql):
    with contextlib.closing(sqlite3.connect(db)) as connection:
        return connection.execute(sql).fetchone()


def write(folder):
    subprocess.run([BUILD / "tests/bench/agent_write"], check=True)


def store(db, source, writers, events_a_second, seconds):
    each = events_a_second // writers
    script = ["sleep=1", "rate=20000", "cycles=100", f"rate={each}",
              f"cycles={each * seconds // CYCLE_EVENTS}"]
    with agent(db, "--source", source) as daemon:
        with running(writers, [PRODUCER, *script]):
            pass
        time.sleep(1)
        cpu, memory = cpu_seconds(daemon.pid), status_mib(daemon.pid)
    events, dropped = query(db, "SELECT sum(events), sum(dropped_events) FROM processes")
    span, = query(db, "SELECT (max(time_ns) - min(time_ns)) / 1e9 FROM cycles WHERE cycle > 100")
    print(f"{source}, {writers} writing: {events / span:,.0f} events/s for {span:.1f} s, "
          f"{dropped:,} dropped; the agent took {cpu / span:.0%} of a core and {memory:.0f} MiB; "
          f"{db.stat().st_size / (events - dropped):.0f} bytes an event")


def rate(folder):
    for writers in 1, 10:
        store(folder / f"rate{writers}.db", "shm", writers, 550_000, 10)


def bpf_rate(folder):
    store(folder / "bpf.db", "bpf", 1, 550_000, 10)


def many(folder):
    """The worst case for memory: every ring is full when the agent starts."""
    db = folder / "many.db"
    script = [PRODUCER, "rate=100000000", "cycles=292", "wait"]
    with running(1000, script, stdout=subprocess.DEVNULL), agent(db) as daemon:
        began = time.monotonic()
        while query(db, "SELECT total(events) FROM processes")[0] < 1000 * 292 * CYCLE_EVENTS:
            time.sleep(0.2)
        took, share = time.monotonic() - began, core_share(daemon.pid, 5)
        dropped, = query(db, "SELECT sum(dropped_events) FROM processes")
        print(f"1,000 processes: peak RSS {status_mib(daemon.pid):.0f} MiB; their full rings were "
              f"stored in {took:.1f} s, {dropped} dropped; then {share:.1%} of a core")


def idle(folder):
    with running(10, ["cat"], env=PRELOADED), agent(folder / "idle.db") as daemon:
        time.sleep(3)
        share = core_share(daemon.pid, 20)
        assert query(folder / "idle.db", "SELECT count(*) FROM processes")[0] >= 10
        print(f"10 idle processes: {share:.2%} of a core, {status_mib(daemon.pid):.0f} MiB")


def latency(folder):
    db, found, missing = folder / "latency.db", [], []
    for turn in range(10):
        with agent(db, "--source", "shm") as daemon:
            time.sleep(turn * 0.05)
            process = subprocess.Popen([PRODUCER, "rate=10000", "cycles=1000000"])
            began = time.monotonic()
            while not query(db, f"SELECT 1 FROM processes WHERE pid = {process.pid}"):
                time.sleep(0.005)
            found.append(time.monotonic() - began)
            time.sleep(0.5 + turn * 0.02)
            daemon.kill()
            killed_ns = time.time_ns()
            process.kill()
            process.wait()
        missing.append((killed_ns - query(db, "SELECT max(time_ns) FROM phases")[0]) / 1e9)
    print(f"worst of 10: a new process is in the history after {max(found):.2f} s; "
          f"SIGKILL loses the last {max(missing):.2f} s")


def compare(folder, loops, pairs):
    """The program times its own work, recorded and not in turn."""
    work = ("import json, time\n"
            "began = time.perf_counter()\n"
            "kept = {}\n"
            f"for i in range({loops}):\n"
            "    kept[i % 50000] = json.dumps({'id': i, 'text': 'x' * (600 + i % 900)})\n"
            "print(time.perf_counter() - began)")
    command = [sys.executable, "-c", work]
    recorded = [ISOGC, "run", "--quiet", "--db", folder / "overhead.db", "--", *command]
    ratios = []
    for turn in range(pairs):
        seconds = {}
        for name in ("alone", "recorded")[::1 if turn % 2 else -1]:
            seconds[name] = float(subprocess.check_output(command, env=PRELOADED) if name == "alone"
                                  else subprocess.check_output(recorded))
        ratios.append(seconds["recorded"] / seconds["alone"] - 1)
    low, median, high = statistics.quantiles(ratios, n=4, method="inclusive")
    print(f"a program of {seconds['alone']:.1f} s, recorded against unrecorded: {median:+.2%} "
          f"(median of {pairs} pairs; quartiles {low:+.2%}, {high:+.2%})")


def overhead(folder):
    compare(folder, 900_000, 7)


def short_overhead(folder):
    compare(folder, 150_000, 30)


def startup(folder):
    seconds = []
    for _ in range(31):
        began = time.perf_counter()
        subprocess.run([ISOGC, "run", "--quiet", "--db", folder / "start.db", "true"], check=True)
        seconds.append(time.perf_counter() - began)
    print(f"isogc run true: {statistics.median(seconds) * 1000:.1f} ms, "
          f"and {seconds[0] * 1000:.0f} ms when it creates the history")


for figure in OPTIONS.names:
    with tempfile.TemporaryDirectory() as temporary:
        globals()[figure](Path(temporary))
