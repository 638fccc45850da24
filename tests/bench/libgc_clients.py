#!/usr/bin/python3
"""Runs libgc's clients with over 100 MB live, on Debian's libgc and on ours, and prints the table in
docs/libgc.md. Each figure is the median of the runs. Run `make` first."""
import argparse
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "e2e"))

from libgc import OURS, prepare, run  # noqa: E402

# Entries in the long-lived table, and rounds of garbage.
SIZES = {"guile": (400000, 1200), "nix": (300000, 600), "ecl": (330000, 1000),
         "neko": (450000, 1000), "w3m": (150000, 0)}


def measure(command: list, env: dict) -> tuple[str, list[float]]:
    done = run(["/usr/bin/time", "-f", "took %e %M", *command], env)
    seconds, kib = re.search(r"took (\S+) (\d+)", done.stderr).groups()
    if done.returncode:
        sys.exit(done.stderr)
    pause = re.search(r"longest pause (\S+)", done.stderr)[1]
    return done.stdout, [float(pause), float(seconds), int(kib) / 1024]


def compare(client: str, folder: Path, meter: Path, runs: int) -> float:
    command = prepare(client, folder, *SIZES[client])
    results = [measure(command, env | {"LD_PRELOAD": str(meter)})
               for _ in range(runs) for env in ({}, OURS)]
    if len({output for output, _ in results}) != 1:
        sys.exit(f"{client}: the outputs differ")
    (pause, seconds, mib), (our_pause, our_seconds, our_mib) = (
        map(statistics.median, zip(*(figures for _, figures in results[side::2]))) for side in (0, 1))
    print(f"| {client} | {pause:.0f} | {our_pause:.2f} | {pause / our_pause:.0f}x "
          f"| {seconds:.2f} | {our_seconds:.2f} | {seconds / our_seconds:.2f}x "
          f"| {mib:.0f} | {our_mib:.0f} | {our_mib / mib:.2f}x |", flush=True)
    return seconds / our_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clients", nargs="*", default=SIZES, metavar="CLIENT", help=", ".join(SIZES))
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    if unknown := set(args.clients) - set(SIZES):
        parser.error(f"no such client: {', '.join(unknown)}")
    print("| Client | Longest pause, ms: libgc | isogc | Shorter | Seconds: libgc | isogc | Speed "
          "| Peak RSS, MiB: libgc | isogc | Ratio |\n" + "|---" * 10 + "|")
    with tempfile.TemporaryDirectory() as folder:
        meter = Path(folder) / "pauses.so"
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", HERE / "libgc_pauses.c", "-lgc", "-o", meter],
                       check=True)
        speeds = [compare(name, Path(folder) / name, meter, args.runs) for name in args.clients]
    print(f"\nGeometric mean of the speeds: {statistics.geometric_mean(speeds):.2f}x")


if __name__ == "__main__":
    main()
