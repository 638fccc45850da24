"""Builds histories whose every figure is known, for the tests of the commands that read them."""
import re
import sqlite3
import subprocess

from conftest import ISOGC, ROOT

US, MS, SECOND = 10**3, 10**6, 10**9
MIB = 1 << 20
EPOCH = 1_780_000_000 * SECOND  # 2026-05-28T20:26:40Z

HOSTILE = b'=cmd|\' /C calc\'!A0 "q",;@x \\ \x1b[2J\r\n\xff\xfe \xe2\x80\xae</p><script>alert(1)</script>'

_LISTS = {"phase": "PHASE", "scope": "SCOPE", "kind": "PAUSE_KIND", "outcome": "OUTCOME",
          "cause": "TRIGGER", "collector": "COLLECTOR", "notice": "NOTICE", "mode": "MODE"}
_WORDS = {name: re.findall(r'W\(P, \w+, +"(\w+)"', body) for name, body in re.findall(
    r"#define WORDS_(\w+)\(W, P\)(.*?)\n\n", (ROOT / "schema/events.h").read_text(), re.S)}


def isogc(*arguments, code=0, **options):
    done = subprocess.run([ISOGC, *map(str, arguments)], capture_output=True, encoding="utf-8",
                          timeout=60, **options)
    assert done.returncode == code, done.stderr
    return done


class History:
    """Times are given from EPOCH, and words by name."""

    def __init__(self, path):
        self.path = path
        isogc("run", "--quiet", "--db", path, "--", "true")
        self.db = sqlite3.connect(path, isolation_level=None)
        self.db.execute("PRAGMA synchronous = OFF")
        for (table,) in self.db.execute(
                "SELECT name FROM sqlite_schema WHERE type = 'table' AND name != 'setting'").fetchall():
            self.db.execute(f"DELETE FROM {table}")
        self.serial = 0

    def insert(self, table, **row):
        for column, value in row.items():
            if isinstance(value, str) and column in _LISTS:
                row[column] = _WORDS[_LISTS[column]].index(value)
        marks = ["CAST(? AS TEXT)" if isinstance(value, bytes) else "?" for value in row.values()]
        return self.db.execute(f"INSERT INTO {table}({','.join(row)}) VALUES ({','.join(marks)})",
                               list(row.values())).lastrowid

    def next_serial(self):
        self.serial += 1
        return self.serial

    def process(self, pid=100, command="server", start=0, end=10 * SECOND, **totals):
        return self.insert("process", instance=self.next_serial(), uid=0, pid=pid, command=command,
                           started_ns=EPOCH + start, updated_ns=EPOCH + end,
                           **{"global_cycles": 1, **totals})

    def event(self, name, process, time, tid=100, **fields):
        self.insert(f"event_{name}", time_ns=EPOCH + time, process=process,
                    sequence=self.next_serial(), tid=tid, **fields)

    def site(self, process, frames, **estimates):
        """A frame is a function's name, or a dictionary of the columns that differ from usual."""
        site = self.next_serial()
        self.insert("site", process=process, site=site, **{"collected": 0, **estimates})
        for depth, frame in enumerate(frames):
            usual = dict(file="/src/server.c", line=10 + depth, module="/bin/server",
                         address=4096 + depth, inlined=0)
            self.insert("frame", process=process, site=site, depth=depth,
                        **{**usual, **(frame if isinstance(frame, dict) else {"function": frame})})

    def cycle(self, process, number, start, pause=300 * US):
        """A whole cycle of 10 ms, with an event of every type."""
        def add(name, at, **fields):
            self.event(name, process, start + at, **fields)
        add("heap", 0, used_bytes=30 * MIB, live_bytes=10 * MIB, committed_bytes=40 * MIB)
        add("phase", 0, cycle=number, phase="mark")
        add("assist", 3 * MS, cycle=number, busy_ns=500 * US, span_ns=2 * MS, longest_ns=100 * US)
        add("phase", 4 * MS, cycle=number, phase="rescue")
        add("dirty", 5 * MS, cycle=number, pages=70, limit_pages=200)
        add("rescue", 5 * MS, cycle=number, objects=3, bytes=96)
        add("phase", 7 * MS - pause, cycle=number, phase="pause")
        add("pause", 7 * MS, cycle=number, duration_ns=pause, budget_ns=500 * US, stop_ns=40 * US)
        add("phase", 7 * MS, cycle=number, phase="delete")
        add("publish", 8 * MS, cycle=number, objects=2, bytes=64)
        add("thread", 8 * MS, owner=100, private_blocks=4)
        add("notice", 8 * MS, notice="private_on")
        add("delete", 10 * MS, cycle=number, bytes=20 * MIB, span_ns=3 * MS)
        add("cycle", 10 * MS, cycle=number, duration_ns=10 * MS, reclaimed_bytes=20 * MIB)
        add("phase", 10 * MS, cycle=number, phase="idle")

    def run(self, command, *arguments, **options):
        return isogc(command, "--db", self.path, *arguments, **options)


def assert_harmless(text):
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", text)
