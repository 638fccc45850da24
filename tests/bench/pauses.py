#!/usr/bin/python3
"""Endo and Taura's table: the longest pause of each collector on iukiller, by live heap.

    pauses.py BUILD [MIB...]

`snapshot` is the default collector where a seccomp filter denies userfaultfd. The last column is
the part of bdr's longest pause that the kernel spent finding dirty pages."""
import os
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

COLUMNS = ["stop", "snapshot", "basic", "bd", "bdr"]


def longest_pause(build, column, mib):
    """Its length and its scan, in milliseconds."""
    snapshot = column == "snapshot"
    with tempfile.TemporaryDirectory() as folder:
        history = Path(folder) / "history.db"
        subprocess.run([*([build / "tests/programs/deny", "userfaultfd"] if snapshot else []),
                        build / "bin/isogc", "run", "--quiet", "--db", history, "--",
                        build / "tests/bench/iukiller", str(mib)],
                       env=os.environ | {"ISOGC_COLLECTOR": "bdr" if snapshot else column},
                       check=True)
        return sqlite3.connect(history).execute(
            "SELECT max(duration_ns) / 1e6, scan_ns / 1e6 FROM pauses").fetchone()


def main():
    build = Path(sys.argv[1]).resolve()
    print("| Live heap | " + " | ".join(COLUMNS) + " | of which the kernel's scan |")
    print("|---" * (len(COLUMNS) + 2) + "|")
    for mib in [int(size) for size in sys.argv[2:]] or [64, 256, 1024, 4096]:
        results = [longest_pause(build, column, mib) for column in COLUMNS]
        cells = [f"{duration:.2f}" for duration, _ in results] + [f"{results[-1][1]:.2f}"]
        print(f"| {mib} MiB | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
