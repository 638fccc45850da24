#!/usr/bin/python3
"""Time and memory of real programs on glibc, on jemalloc and preloaded with isogc.

    real_programs.py BUILD [NAME...]

The work is that of the end-to-end tests. Each figure is the median of three alternating runs."""
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests/e2e"))
from workloads import WORKLOADS  # noqa: E402

NAMES = ["python3", "perl", "sqlite3", "gawk", "jq", "cc1plus"]


def measure(name, preload, words):
    """Seconds, and the largest process's peak RSS in MiB."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        done = subprocess.run(
            ["/usr/bin/time", "-f", "%M", "env", f"LD_PRELOAD={preload}", "bash", "-ec",
             WORKLOADS[name]], cwd=folder, env=os.environ | {"WORDS": words, "SOURCE": ROOT},
            stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=True)
        return time.perf_counter() - start, int(done.stderr.split()[-1]) / 1024


def main():
    preloads = ["", "libjemalloc.so.2", Path(sys.argv[1]).resolve() / "lib/libisogc.so"]
    chance = random.Random(1)
    print("| Program | glibc | jemalloc | isogc |\n|---|---|---|---|")
    with tempfile.NamedTemporaryFile("w") as words:
        words.writelines(f"{chance.getrandbits(24):06x} {chance.getrandbits(20):x}\n"
                         for _ in range(200_000))
        words.flush()
        for name in sys.argv[2:] or NAMES:
            runs = [[measure(name, preload, words.name) for preload in preloads] for _ in range(3)]
            cells = ["{:.2f} s, {:.0f} MiB".format(*map(statistics.median, zip(*column)))
                     for column in zip(*runs)]
            print(f"| {name} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
