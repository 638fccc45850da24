#!/usr/bin/python3
"""What preloading isogc adds to `true`. Figures are medians of alternating runs."""
import os
import statistics
import time
from functools import partial

from measuring import Table, alternate, parse_options, measure, median


def milliseconds(env):
    began = time.perf_counter()
    _, status = os.waitpid(os.posix_spawn("/bin/true", ["true"], env), 0)
    assert status == 0
    return (time.perf_counter() - began) * 1000


def main():
    options = parse_options(__doc__, runs=500)
    settings = [{}, {"LD_PRELOAD": str(options.build / "lib/libisogc.so")}]
    times = alternate([partial(milliseconds, env) for env in settings], options.runs)
    # Without a locale, `env` is no bigger than `true`, and does not hide its peak.
    os.environ["LC_ALL"] = "C"
    peaks = alternate([partial(measure, ["/bin/true"], env) for env in settings], 9)
    table = Table("true        ", "alone", "preloaded", "added")
    for name, (alone, ours) in (("Milliseconds", map(statistics.median, times)),
                                ("RSS MiB", (median(runs).peak_mib for runs in peaks))):
        table.row(name, f"{alone:.2f}", f"{ours:.2f}", f"{ours - alone:.2f}")
    print()


if __name__ == "__main__":
    main()
