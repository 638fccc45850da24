"""Real programs print what they print on glibc, and are really collected meanwhile."""
import csv
import os
import random
import re
import shutil
import tempfile
from pathlib import Path

import pytest

from conftest import BUILD, ISOGC, ROOT
from programs import EVERYTHING, on_route, preloaded, run, running
from recording import db, isogc, rows, until  # noqa: F401
from workloads import WORKLOADS

HEADLINE = ["python3", "perl", "sqlite3", "git", "cc1"]
NAMES = list(WORKLOADS) if EVERYTHING else [*HEADLINE, "xz", "ruby"]
DRIVERS = {"cc1": "gcc", "cc1plus": "g++"}


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """Runs a workload after the given start of a command line, and returns its output."""
    words, chance = tmp_path_factory.mktemp("input") / "words", random.Random(1)
    words.write_text("".join(f"{chance.getrandbits(24):06x} {chance.getrandbits(20):x}\n"
                             for _ in range(200_000)))

    def work(name, *start):
        if not shutil.which(DRIVERS.get(name, name)):
            pytest.skip(f"{name} is not installed")
        with tempfile.TemporaryDirectory() as folder:
            result = run([*start, "bash", "-ec", f"set -o pipefail\n{WORKLOADS[name]}"],
                         cwd=folder, env={**os.environ, "WORDS": words, "SOURCE": ROOT})
        assert result.returncode == 0, result.stderr
        return result.stdout, result.stderr

    return work


@pytest.fixture(scope="module", params=NAMES)
def workload(request, work):
    expected = work(request.param)
    assert expected[0]
    return request.param, expected


def recorded(db, route, stress):  # noqa: F811
    return [*on_route(route), "env", f"ISOGC_STRESS={stress}", ISOGC, "run", "--quiet", "--db", db,
            "--"]


def is_named(name, command):
    return Path(command.split()[0]).name == name


def test_by_default(workload, work):
    name, expected = workload
    assert work(name, *preloaded("tracking")) == expected


@pytest.mark.parametrize("route, stress", [("tracking", 0), ("tracking", 1), ("snapshot", 1)])
def test_recorded(workload, work, route, stress, db):  # noqa: F811
    name, expected = workload
    assert work(name, *recorded(db, route, stress)) == expected
    assert rows(db, "SELECT command, stood_down FROM processes WHERE stood_down != 'none'") == []
    exported = isogc("export", "--db", db, "--format", "csv", "--type", "cycle").stdout
    causes = {row["cause"] for row in csv.DictReader(exported.splitlines(keepends=True))
              if is_named(name, row["command"])}
    assert "stress" in causes if stress else causes
    listed = isogc("--batch", "--db", db, program=BUILD / "bin/isogc-top").stdout.splitlines()
    titles = listed[1].split()
    shown = [dict(zip(titles, line.split(None, len(titles) - 1))) for line in listed[2:]]
    assert any(is_named(name, row["COMMAND"]) and row["CYCLES"] != "0" for row in shown), listed


def test_a_running_program_shows_its_collections(db):  # noqa: F811
    script = r"""$| = 1; print "$$\n";
                 while (1) { my @lines = map { $_ x 99 } 1 .. 9999; select $x, $x, $x, 0.01 }"""
    with running([ISOGC, "run", "--db", db, "--", "perl", "-e", script]) as process:
        pid = process.stdout.readline().strip()

        def cycles():
            lines = isogc("--batch", program=BUILD / "bin/isogc-top").stdout.splitlines()
            return [line.split()[lines[1].split().index("CYCLES")] for line in lines[2:]
                    if line.split()[0] == pid] not in ([], ["0"])

        until(cycles)


CPYTHON = """array ast asyncgen base64 binascii bisect builtin bytes bz2 class cmath codecs
    collections compile contextlib copy coroutines csv ctypes dataclasses datetime decimal deque descr
    dict difflib dis eintr email enum epoll exceptions faulthandler fcntl fileio float fork1 fractions
    functools gc generators glob gzip hashlib heapq importlib int io itertools json list long lzma
    marshal math memoryview mmap ordered_dict os pathlib pickle poll posix pty queue random re
    resource select selectors set shutil signal sort statistics struct subprocess sys tarfile
    tempfile thread threading threading_local threadsignals time tracemalloc tuple types typing
    unicode wait3 wait4 weakref xml_etree zipfile zlib""".split()


def failures_of_cpython(module, start, folder):
    """With PYTHONMALLOC, every object of Python's comes from isogc."""
    result = run([*start, "/usr/bin/python3", "-m", "test", "-v", f"test_{module}"], cwd=folder,
                 env={**os.environ, "PYTHONMALLOC": "malloc"}, patience=900)
    assert re.search(r"^Ran \d+ test", result.stdout, re.MULTILINE), result
    assert "Tests result" in result.stdout or "Result:" in result.stdout, result
    return set(re.findall(r"^(?:FAIL|ERROR): (\S+ \S+)", result.stdout, re.MULTILINE))


@pytest.mark.parametrize("module", CPYTHON if EVERYTHING else ["json"])
def test_cpython(module, tmp_path):
    """Under stress, no test fails that passes on glibc."""
    if run(["/usr/bin/python3", "-c", "import test.test_list"]).returncode:
        pytest.skip("CPython's tests are not installed")
    failures = failures_of_cpython(module, preloaded("tracking", ISOGC_STRESS=1), tmp_path)
    assert not failures or failures <= failures_of_cpython(module, [], tmp_path)
