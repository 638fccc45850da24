#!/usr/bin/python3
"""Runs libgc's clients with over 100 MB live, on Debian's libgc and on ours, and prints the table in
docs/libgc.md. Each figure is the median of the runs. Run `make` first."""
import re
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from measuring import ROOT, Table, alternate, measure, median, parse_options, print_means

# Entries in the long-lived table, and rounds of garbage.
SIZES = {"guile": (400000, 1200), "nix": (300000, 600), "ecl": (330000, 1000),
         "neko": (450000, 1000), "w3m": (150000, 0)}
OPTIONS = parse_options(__doc__, SIZES)

from libgc import OURS, prepare  # noqa: E402

PAUSE = re.compile(r"longest pause (\S+)\n")


def compare(client: str, folder: Path, meter: Path, table: Table) -> float:
    command = prepare(client, folder, *SIZES[client])
    runs = alternate([partial(measure, command, env | {"LD_PRELOAD": meter}, stderr=subprocess.PIPE)
                      for env in ({}, OURS)], OPTIONS.runs)
    if len({run.output for side in runs for run in side}) != 1:
        sys.exit(f"{client}: the outputs differ")
    pause, our_pause = (statistics.median(float(PAUSE.search(run.errors)[1]) for run in side)
                        for side in runs)
    theirs, ours = map(median, runs)
    table.row(client, f"{pause:.0f}", f"{our_pause:.2f}", f"{pause / our_pause:.0f}x",
              f"{theirs.seconds:.2f}", f"{ours.seconds:.2f}", f"{theirs.seconds / ours.seconds:.2f}x",
              f"{theirs.peak_mib:.0f}", f"{ours.peak_mib:.0f}", f"{ours.peak_mib / theirs.peak_mib:.2f}x")
    return theirs.seconds / ours.seconds


def main() -> None:
    table = Table("Client", "Longest pause, ms: libgc", "isogc", "Shorter", "Seconds: libgc", "isogc",
                  "Speed", "Peak RSS, MiB: libgc", "isogc", "Ratio")
    with tempfile.TemporaryDirectory() as folder:
        meter = Path(folder) / "pauses.so"
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", ROOT / "tests/bench/libgc_pauses.c", "-lgc",
                        "-o", meter], check=True)
        print_means(speed=[compare(name, Path(folder) / name, meter, table) for name in OPTIONS.names])


if __name__ == "__main__":
    main()
