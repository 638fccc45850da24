"""What the tests of `isogc run`, the agent and the history share.

An agent sees every process on the host, so each test picks out its own by pid.
"""
import contextlib
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from conftest import BUILD, ISOGC, LIBISOGC, ROOT

AGENT = BUILD / "bin/isogc-agent"
PRODUCER = BUILD / "tests/producer"
BARE_PRODUCER = ["env", "-u", "LD_PRELOAD", PRODUCER]  # it brings its own instance
CYCLE_EVENTS, RING_RECORDS = 14, 4096
VIEW_OF = dict(re.findall(r"^    E\((\w+), +\w+, +(\w+),", (ROOT / "schema/events.h").read_text(), re.M))
EVENT_VIEWS = tuple(VIEW_OF.values())
NOBODY = {"user": 65534, "group": 65534, "extra_groups": [], "cwd": "/"}
PATIENCE = 60

# Waits for a line, and then allocates and leaks: enough for a few cycles, and too little for its events
# to fill the ring, however slow the recorder.
CHURN = ["/usr/bin/python3", "-c", """
import ctypes, os, sys
malloc = ctypes.CDLL(None).malloc
print(os.getpid(), flush=True)
sys.stdin.readline()
kept = {}
for i in range(16000):
    kept[i % 2000] = [bytes(2000), str(i), i % 20 or malloc(1000)]
ctypes.CDLL(None).isogc_collect()  # on a crowded host, no cycle may have ended yet
"""]

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def isogc(*arguments, program=ISOGC, **options):
    return subprocess.run([program, *map(str, arguments)], capture_output=True, text=True,
                          timeout=PATIENCE, **options)


def rows(db, sql, *parameters):
    with contextlib.closing(sqlite3.connect(f"file:{db}?mode=rw", uri=True, timeout=PATIENCE,
                                            isolation_level=None)) as connection:
        return connection.execute(sql, parameters).fetchall()


def value(db, sql, *parameters):
    found = rows(db, sql, *parameters)
    return found[0][0] if found else None


def stored_events(db, pid):
    """In one statement, so that the figures are of one moment: (rows, written - dropped)."""
    counts = " + ".join(f"(SELECT count(*) FROM {view} WHERE pid = ?1)" for view in EVENT_VIEWS)
    return rows(db, f"SELECT {counts}, total(events - dropped_events) FROM processes"
                    " WHERE pid = ?1", pid)[0]


def until(condition, describe=lambda: "gave up waiting"):
    """Waits for a true value, and returns it."""
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, describe()
        time.sleep(0.02)
    return result


def suspend(process):
    process.send_signal(signal.SIGSTOP)
    until(lambda: ") T " in Path(f"/proc/{process.pid}/stat").read_text())


def until_known(db, pid):
    until(lambda: value(db, "SELECT 1 FROM processes WHERE pid = ? AND ended_ns IS NULL", pid))


def until_ended(db, pid):
    until(lambda: value(db, "SELECT count(*) = count(ended_ns) AND count(*) FROM processes"
                            " WHERE pid = ?", pid))


class Stage:
    """Starts processes, and ends those that a test leaves."""

    def __init__(self, folder):
        self.folder, self.started = folder, []

    def start(self, *command, **options):
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, **options}
        self.started.append(subprocess.Popen(list(map(str, command)), **options))
        return self.started[-1]

    def producer(self, *script, program=PRODUCER, **options):
        """Returns once the script has come to its first `say`."""
        process = self.start(program, *script, **options)
        process.said = int(process.stdout.readline())
        return process

    def churn(self, library=LIBISOGC, **options):
        settings = {**os.environ, "LD_PRELOAD": str(library), "ISOGC_STRESS": "1"}
        process = self.start(*CHURN, env=settings, **options)
        process.stdout.readline()
        return process

    def agent(self, db, *arguments, source="shm", program=AGENT, **options):
        log = self.folder / f"agent{len(self.started)}.log"
        arguments += (("--db", db) if db else ()) + (("--source", source) if source else ())
        with open(log, "w") as errors:
            process = self.start(program, *arguments, stderr=errors, **options)
        process.log = log.read_text
        until(lambda: "recording to" in process.log() or process.poll() is not None)
        if source in ("bpf", "both") and (why := re.search("not permitted|no BTF", process.log())):
            pytest.skip(f"no eBPF here: {why[0]}")
        assert process.poll() is None, process.log()
        return process


def advance(process):
    """Lets a producer past its `wait`."""
    process.stdin.write("\n")
    process.stdin.flush()


def stop(agent):
    agent.terminate()
    assert agent.wait(PATIENCE) == 0, agent.log()


@pytest.fixture
def stage(tmp_path):
    stage = Stage(tmp_path)
    yield stage
    for process in stage.started:
        process.kill()
    for process in stage.started:
        process.wait()
        for stream in process.stdin, process.stdout:
            with contextlib.suppress(BrokenPipeError):
                stream and stream.close()


@pytest.fixture
def db(tmp_path):
    return tmp_path / "history.db"


@pytest.fixture
def public():
    """A copy of the programs that any user can run, with a folder `open` that any can write."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for source in ISOGC, AGENT, PRODUCER, LIBISOGC:
            target = folder / source.relative_to(BUILD)
            target.parent.mkdir(exist_ok=True)
            shutil.copy(source, target)
            for path in target, target.parent, folder:
                path.chmod(0o755)
        (folder / "open").mkdir()
        (folder / "open").chmod(0o777)
        yield folder
