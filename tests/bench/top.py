#!/usr/bin/python3
"""Measures isogc-top on a pseudo-terminal.

    top.py BUILD live [SECONDS]    its share of a core while it watches 100 busy processes
    top.py BUILD replay FILE       the time to the first screen, and to the screen after each key

`history_commands.py make FILE` writes a history of 10 million events."""
import fcntl
import os
import pty
import select
import struct
import subprocess
import sys
import termios
import time
from pathlib import Path

PROCESSES = 100
SIZES = [(80, 24), (250, 70)]


class Dashboard:
    def __init__(self, build, size, *arguments):
        self.master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", size[1], size[0], 0, 0))
        self.began = time.perf_counter()
        self.process = subprocess.Popen(
            [build / "bin/isogc-top", *arguments], stdin=slave, stdout=slave,
            env={**os.environ, "TERM": "xterm-256color", "LC_ALL": "C.UTF-8"})
        os.close(slave)

    def press(self, keys):
        self.began = time.perf_counter()
        os.write(self.master, keys)

    def time_until(self, text):
        seen = b""
        while text not in seen:
            seen += os.read(self.master, 1 << 16)
        return time.perf_counter() - self.began

    def drain(self, seconds):
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            if select.select([self.master], [], [], left)[0]:
                os.read(self.master, 1 << 16)

    def core_share(self, seconds):
        schedule = Path(f"/proc/{self.process.pid}/schedstat")
        before = int(schedule.read_text().split()[0])
        self.drain(seconds)
        return (int(schedule.read_text().split()[0]) - before) / 1e9 / seconds

    def close(self):
        os.close(self.master)
        self.process.wait()


def live(build, seconds=8):
    """Each process ends ten cycles a second."""
    producers = [subprocess.Popen([build / "tests/producer", "lose=1M", "cycles=300", "rate=140",
                                   "cycles=100000"]) for _ in range(PROCESSES)]
    try:
        for size in SIZES:
            dashboard = Dashboard(build, size)
            for page, keys in (("list", b""), ("overview", b"\n")):
                dashboard.press(keys)
                dashboard.drain(1.5)
                share = dashboard.core_share(float(seconds))
                print(f"{size[0]}x{size[1]} {page:9} {share:.2%} of a core", flush=True)
            dashboard.close()
    finally:
        for producer in producers:
            producer.kill()
            producer.wait()


def replay(build, path):
    steps = [("open a process", b"\n", b"budget"), ("first seek", b"5", b"paused"),
             ("seek back", b"2", b"\033"), ("seek forward", b"8", b"\033")]
    for size in SIZES:
        dashboard = Dashboard(build, size, "--db", path)
        print(f"{size[0]}x{size[1]} {'first screen':15} {dashboard.time_until(b'Quit'):.3f} s")
        for name, keys, text in steps:
            dashboard.drain(0.2)
            dashboard.press(keys)
            print(f"{size[0]}x{size[1]} {name:15} {dashboard.time_until(text):.3f} s", flush=True)
        dashboard.close()


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[2] not in ("live", "replay"):
        sys.exit(__doc__)
    (live if sys.argv[2] == "live" else replay)(Path(sys.argv[1]), *sys.argv[3:])
