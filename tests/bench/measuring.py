"""What the benchmark scripts share: their options, how a run is measured, and how it is shown."""
import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mib: float  # of the largest process
    output: str
    errors: str  # if they were captured


def parse_options(description, names=(), runs=3, parser=None):
    """Reads [--build FOLDER] [--runs N] [NAME...], and then lets the tests' modules be imported."""
    parser = parser or argparse.ArgumentParser()
    parser.description, parser.formatter_class = description, argparse.RawDescriptionHelpFormatter
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="default: build")
    if runs:
        parser.add_argument("--runs", type=int, default=runs, help=f"default: {runs}")
    if names:
        parser.add_argument("names", nargs="*", default=list(names), metavar="NAME",
                            help=", ".join(names))
    options = parser.parse_intermixed_args()
    if names and (unknown := set(options.names) - set(names)):
        parser.error(f"unknown: {', '.join(sorted(unknown))}; choose from {', '.join(names)}")
    if runs and options.runs < 1:
        parser.error("--runs must be at least 1")
    options.build = options.build.resolve()
    os.environ["ISOGC_TEST_BUILD"] = str(options.build)
    sys.path.append(str(ROOT / "tests/e2e"))
    return options


def children_cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure(command, env=None, **options):
    """Runs a command that must succeed. GNU time reads the peak, because a child of ours would
    inherit Python's."""
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, **options}
    command = list(map(str, command))
    settings = [f"{name}={value}" for name, value in (env or {}).items()]
    with tempfile.NamedTemporaryFile("r") as figures:
        cpu_before, began = children_cpu_seconds(), time.perf_counter()
        done = subprocess.run(["/usr/bin/time", "-o", figures.name, "-f", "%M", "env",
                               *settings, *command], text=True, **options)
        seconds = time.perf_counter() - began
        if done.returncode:
            sys.exit(f"{' '.join(settings + command)}\n{done.stderr or ''}{figures.readline()}")
        kib = int(figures.read())
    return Run(seconds, children_cpu_seconds() - cpu_before, kib / 1024, done.stdout,
               done.stderr)


def alternate(contenders, runs):
    """Calls each in turn, so that drift hits all alike. Returns the list of results of each."""
    return list(zip(*([contender() for contender in contenders] for _ in range(runs))))


def median(runs):
    """The median of each figure, with the first run's output."""
    return Run(*map(statistics.median, zip(*(run[:3] for run in runs))), *runs[0][3:])


def status_mib(pid, field="VmHWM"):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) / 1024


def cpu_seconds(pid):
    return sum(int(path.read_text().split()[0])
               for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def core_share(pid, seconds, wait=time.sleep):
    before = cpu_seconds(pid)
    wait(seconds)
    return (cpu_seconds(pid) - before) / seconds


class Table:
    """Prints Markdown that lines up, a row at a time. Spaces widen a heading's column."""

    def __init__(self, *headings):
        self.widths = [max(len(heading), 6) for heading in headings]
        self.row(*headings)
        print("|" + "|".join("-" * (width + 2) for width in self.widths) + "|")

    def row(self, *cells):
        padded = [(str(cell).rjust if column else str(cell).ljust)(width)
                  for column, (cell, width) in enumerate(zip(cells, self.widths))]
        print("| " + " | ".join(padded) + " |", flush=True)


def print_means(**ratios):
    print("\nGeometric means: " + ", ".join(
        f"{name} {statistics.geometric_mean(values):.2f}x" for name, values in ratios.items()) + "\n")
