#!/usr/bin/python3
"""Loads http_server.c with wrk on loopback, once for each way of managing its memory.

It needs wrk, libmicrohttpd-dev and libgc-dev, and a built library. Figures are medians.
"""
import argparse
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

from measuring import ROOT, parse_options, status_mib

REPORT = """
function done(summary, latency)
    local errors = summary.errors
    print("RESULT", summary.requests / summary.duration * 1e6, latency:percentile(99) / 1e3,
          latency:percentile(99.9) / 1e3,
          errors.connect + errors.read + errors.write + errors.status + errors.timeout)
end
"""


def contenders(lib):
    """Each has its flags for the compiler, and its environment."""
    preload = {"LD_PRELOAD": f"{lib}/libisogc.so"}
    return {
        "glibc, with free": (["-DWITH_FREE"], {}),
        "libgc": (["-DWITH_LIBGC", "-lgc"], {}),
        "isogc preloaded, with free": (["-DWITH_FREE"], preload),
        "isogc preloaded, never freeing": ([], preload),
        "isogc with scopes": (["-DWITH_SCOPES", f"-I{ROOT}/libisogc/include", f"-L{lib}",
                               f"-Wl,-rpath,{lib}", "-lisogc"], {}),
    }


def load(program, environment, script, seconds):
    """Returns requests a second, p99, p99.9 and the peak RSS in MiB."""
    with subprocess.Popen([program], env=os.environ | environment, stdout=subprocess.PIPE) as server:
        try:
            url = f"http://127.0.0.1:{int(server.stdout.readline())}/rows"
            output = subprocess.check_output(
                ["wrk", "-t1", "-c8", f"-d{seconds}s", "-s", script, url], text=True)
            peak_mib = status_mib(server.pid)
        finally:
            server.kill()
    *figures, errors = map(float, output.split("RESULT")[1].split())
    assert not errors, output
    return *figures, peak_mib


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=int, default=2)
    options = parse_options(__doc__, parser=parser)
    ways = contenders(options.build / "lib")
    runs = {name: [] for name in ways}
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "report.lua")
        script.write_text(REPORT)
        for name, (flags, _) in ways.items():
            subprocess.run(["cc", "-O2", "-D_GNU_SOURCE", ROOT / "tests/bench/http_server.c", *flags,
                            "-lmicrohttpd", "-o", Path(folder, name)], check=True)
        for _ in range(options.runs):
            for name, (_, environment) in ways.items():
                runs[name].append(load(Path(folder, name), environment, script, options.seconds))
    print(f"{'':32}requests/s  p99 ms  p99.9 ms  RSS MiB")
    for name, results in runs.items():
        rate, p99, p999, rss = map(statistics.median, zip(*results))
        print(f"{name:32}{rate:10.0f}{p99:8.2f}{p999:10.2f}{rss:9.0f}")


if __name__ == "__main__":
    main()
