#!/usr/bin/python3
"""Compares isogc with Valgrind on a program of tests/leaks: the bytes lost at each line, and the time."""
import argparse
import subprocess
import tempfile
import time

from measuring import parse_options

parser = argparse.ArgumentParser()
parser.add_argument("source", choices=["planted.c", "planted_cxx.cc"])
parser.add_argument("requests")
OPTIONS = parse_options(__doc__, runs=None, parser=parser)

from conftest import BUILD, ISOGC, ROOT  # noqa: E402
from leak_checkers import isogc_losses, valgrind_losses  # noqa: E402


def seconds(action):
    began = time.perf_counter()
    result = action()
    return time.perf_counter() - began, result


def compare(name, requests, scratch):
    source = ROOT / "tests/leaks" / name
    command = [BUILD / "tests" / source.stem, requests]

    def median_of_five(prefix):
        return sorted(seconds(lambda: subprocess.run([*prefix(run), *command], check=True,
                                                     capture_output=True))[0] for run in range(5))[2]
    plain = median_of_five(lambda run: [])
    collected = median_of_five(lambda run: [ISOGC, "run", "--db", f"{scratch}/{run}.db", "--"])
    checked, (definite, indirect) = seconds(lambda: valgrind_losses(command, source))
    found = isogc_losses(f"{scratch}/0.db", source)
    print(f"{'line':>6} {'definitely':>12} {'indirectly':>12} {'isogc':>12}")
    for line in sorted({*definite, *indirect, *found}, key=str):
        print(f"{line:>6} {definite[line]:12,} {indirect[line]:12,} {found[line]:12,}")
    print(f"glibc {plain:.3f} s, isogc run {collected:.3f} s ({collected / plain:.2f}x),"
          f" Valgrind {checked:.2f} s ({checked / plain:.1f}x)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        compare(OPTIONS.source, OPTIONS.requests, folder)
