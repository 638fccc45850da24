#!/usr/bin/python3
"""Runs workloads.c on Debian's libgc and on isogc's API. Figures are medians of alternating runs.

libgc runs with its parallel markers and with one, and the faster counts. A stall includes time that
the kernel gave to other threads, so it says little where they outnumber the cores."""
import argparse
import re
import statistics
from functools import partial

from measuring import ROOT, Table, alternate, measure, median, parse_options, print_means

NAMES = re.findall(r'\{"(\w+)", \w+\}', (ROOT / "tests/bench/workloads.c").read_text())


def stall(runs):
    return statistics.median(float(run.output) for run in runs)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--percent", type=int, default=100, help="scales the work and most heaps")
    options = parse_options(__doc__, NAMES, parser=parser)
    program = options.build / "tests/bench/workloads"
    ways = [(f"{program}-libgc", {}), (f"{program}-libgc", {"GC_MARKERS": 1}), (program, {})]
    table = Table("Workload ", "libgc's markers", "Seconds: libgc", "isogc", "Speed", "CPU s: libgc",
                  "isogc", "RSS MiB: libgc", "isogc", "Stall ms: libgc", "isogc")
    speeds, cpus, memories = [], [], []
    for name in options.names:
        parallel, serial, our_runs = alternate(
            [partial(measure, [path, name, options.percent], env) for path, env in ways], options.runs)
        their_runs = min(parallel, serial, key=lambda runs: median(runs).seconds)
        theirs, ours = median(their_runs), median(our_runs)
        speeds.append(theirs.seconds / ours.seconds)
        cpus.append(ours.cpu_seconds / theirs.cpu_seconds)
        memories.append(ours.peak_mib / theirs.peak_mib)
        table.row(name, "serial" if their_runs is serial else "parallel",
                  f"{theirs.seconds:.2f}", f"{ours.seconds:.2f}", f"{speeds[-1]:.2f}x",
                  f"{theirs.cpu_seconds:.2f}", f"{ours.cpu_seconds:.2f}",
                  f"{theirs.peak_mib:.0f}", f"{ours.peak_mib:.0f}",
                  f"{stall(their_runs):.2f}", f"{stall(our_runs):.2f}")
    print_means(speed=speeds, CPU=cpus, memory=memories)


if __name__ == "__main__":
    main()
