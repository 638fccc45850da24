#!/usr/bin/python3
"""Endo and Taura's table: the longest pause of each collector on iukiller, by live heap.

`snapshot` is the default collector where a seccomp filter denies userfaultfd. The last column is
the part of bdr's longest pause that the kernel spent finding dirty pages."""
import argparse
import os
import sqlite3
import subprocess
import tempfile
from pathlib import Path

from measuring import Table, parse_options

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
    parser = argparse.ArgumentParser()
    parser.add_argument("sizes", nargs="*", type=int, default=[64, 256, 1024, 4096], metavar="MIB")
    options = parse_options(__doc__, runs=None, parser=parser)
    table = Table("Live heap", *(f"{column:7}" for column in COLUMNS), "of which the kernel's scan")
    for mib in options.sizes:
        results = [longest_pause(options.build, column, mib) for column in COLUMNS]
        cells = [f"{duration:.2f}" for duration, _ in results] + [f"{results[-1][1]:.2f}"]
        table.row(f"{mib} MiB", *cells)


if __name__ == "__main__":
    main()
