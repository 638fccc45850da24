"""What the tests that preload isogc into other programs share: the routes, and how to run on one.

The ordinary suite runs a subset. `make test-programs` sets ISOGC_TEST_ALL and runs everything.
"""
import contextlib
import os
import re
import signal
import subprocess

import pytest

from conftest import BUILD, LIBISOGC, ROOT

PROGRAMS = BUILD / "tests/programs"
EVERYTHING = bool(os.environ.get("ISOGC_TEST_ALL"))
PATIENCE = 180
SKIPPED = 77

# What a seccomp filter denies to put isogc on each route. "old" is the snapshot route with none of
# the calls that came after Linux 5.4, and "hardened" is tracking under a strict systemd unit.
DENIED = {"tracking": "", "snapshot": "userfaultfd", "old": "userfaultfd,new-calls",
          "stop": "userfaultfd,hidden-child", "hardened": "as-systemd"}


def host_has_tracking():
    release = tuple(map(int, re.findall(r"\d+", os.uname().release)[:3]))
    probe = "import ctypes; exit(ctypes.CDLL(None).syscall(323, 1) < 0)"  # userfaultfd
    return release >= (6, 12, 11) and not subprocess.call(["/usr/bin/python3", "-c", probe])


HAS_TRACKING = host_has_tracking()


def on_route(route):
    """The start of a command line that runs the rest on this route."""
    if route in ("tracking", "hardened") and not HAS_TRACKING:
        pytest.skip("this host has no dirty tracking")
    return [PROGRAMS / "deny", DENIED[route]] if DENIED[route] else []


def preloaded(route="snapshot", **settings):
    """The same, with isogc preloaded."""
    return [*on_route(route), "env", f"LD_PRELOAD={LIBISOGC}", f"TEST_ROUTE={route}",
            *(f"{name}={value}" for name, value in settings.items())]


@contextlib.contextmanager
def running(command, **options):
    """Starts the command, and afterwards ends whatever is left of its process group."""
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE,
               "text": True, "errors": "replace", **options}
    with subprocess.Popen(list(map(str, command)), start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def run(command, patience=PATIENCE, **options):
    with running(command, **options) as process:
        output, errors = process.communicate(timeout=patience)
    return subprocess.CompletedProcess(command, process.returncode, output, errors)


def check_passes(command, **options):
    """Runs a case of tests/programs."""
    result = run(command, **options)
    if result.returncode == SKIPPED:
        pytest.skip(result.stdout.strip())
    assert (result.returncode, result.stderr, result.stdout) == (0, "", "passed\n"), result


def cases_of(program):
    source = (ROOT / f"tests/programs/{program}.c").read_text()
    return re.findall(r"^(?:FRESH_)?CASE\((\w+)\)", source, re.MULTILINE)
