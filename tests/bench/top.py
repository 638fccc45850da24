#!/usr/bin/python3
"""Measures isogc-top on a pseudo-terminal.

live     its share of a core while it watches 100 busy processes
replay   the time to the first screen of the history that --db names, and to the screen after each key

`history_commands.py --keep FOLDER` leaves a large history there."""
import argparse
import fcntl
import os
import pty
import select
import struct
import subprocess
import termios
import time

from measuring import core_share, parse_options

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
        """Returns how much it drew."""
        end, drawn = time.monotonic() + seconds, 0
        while (left := end - time.monotonic()) > 0:
            if select.select([self.master], [], [], left)[0]:
                drawn += len(os.read(self.master, 1 << 16))
        return drawn

    def close(self):
        os.close(self.master)
        return self.process.wait()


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
                share = core_share(dashboard.process.pid, seconds, dashboard.drain)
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


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--db", help="the history to replay")
    options = parse_options(__doc__, ["live", "replay"], runs=None, parser=parser)
    if "replay" in options.names and not options.db:
        parser.error("replay needs --db")
    if "live" in options.names:
        live(options.build)
    if "replay" in options.names:
        replay(options.build, options.db)


if __name__ == "__main__":
    main()
