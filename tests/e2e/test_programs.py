"""The cases of tests/programs: correct C programs that keep pointers in awkward places."""
import os
import re

import pytest

from conftest import LIBISOGC
from programs import (EVERYTHING, HAS_TRACKING, PROGRAMS, cases_of, check_passes, on_route,
                      preloaded, run)

CASES = [(program, case)
         for program in ("mappings", "storage", "shapes", "kernel", "stacks", "threads", "signals",
                         "children", "processes", "stubborn", "memory", "second_allocator")
         for case in cases_of(program) if not case.startswith("limited_heap")]

# The ordinary suite runs every case on the first route, most on the snapshot route too, and these
# on all.
FIRST_ROUTE = "tracking" if HAS_TRACKING else "snapshot"
ON_EVERY_ROUTE = {"anonymous", "protected", "shared_anonymous", "private_file", "not_inherited",
                  "thread_local", "disguised_pointers_are_not_seen", "one_that_never_allocates",
                  "running_on_a_nested_stack", "no_wait_ends_early", "closing_takes_effect_at_once",
                  "closing_every_descriptor", "dequeued_nodes", "dropping_privileges",
                  "huge_sparse_and_shared", "made_and_unmade_all_the_time"}
SLOW_IN_SNAPSHOTS = {"thousands_of_libraries", "fork_in_each_phase", "a_thousand_idle"}
# Under stress there is no allowance, and each cycle gives a verdict on what is hidden just then.
NOT_UNDER_STRESS = {"hidden_within_the_allowance", "freeing_a_lost_object_stands_down",
                    "resizing_a_lost_object_stands_down", "small_and_lost_within_the_allowance"}
# The case needs what the route's filter denies.
IMPOSSIBLE = {("own_userfaultfd", "snapshot"), ("own_userfaultfd", "old"),
              ("own_userfaultfd", "stop"), ("forking_after_dropping_privileges", "old")}
# How far so many threads run ahead depends on the route, so each bound is for one.
ONLY_ON = {"bounded_with_far_more_threads_than_processors": "tracking",
           "levels_off_with_far_more_threads_than_processors": "snapshot"}


def combinations():
    for program, case in CASES:
        for route in "tracking", "snapshot", "old", "stop", "hardened":
            # Pins and the shapes of pointers are the same code on every route.
            twice = program not in ("kernel", "shapes") and case not in SLOW_IN_SNAPSHOTS
            wanted = (EVERYTHING or case in ON_EVERY_ROUTE or route == FIRST_ROUTE
                      or (route == "snapshot" and twice))
            wanted &= route == ONLY_ON.get(case, route)
            if wanted and (case, route) not in IMPOSSIBLE:
                yield program, case, route, 0
        if EVERYTHING and case not in NOT_UNDER_STRESS and ONLY_ON.get(case) != "snapshot":
            yield program, case, "tracking", 1


@pytest.mark.parametrize("program, case, route, stress", list(combinations()))
def test_case(program, case, route, stress, tmp_path):
    more = {"LD_PRELOAD": f"{LIBISOGC} {PROGRAMS}/plugin.so"} if "another_library" in case else {}
    check_passes([*preloaded(route, ISOGC_STRESS=stress, **more), PROGRAMS / program, case],
                 cwd=tmp_path)


@pytest.mark.parametrize("route", ["tracking", "snapshot", "stop"])
@pytest.mark.parametrize("case", [case for case in cases_of("memory") if "limited_heap" in case])
def test_max_heap(case, route):
    check_passes([*preloaded(route, ISOGC_MAX_HEAP="160M"), PROGRAMS / "memory", case])


@pytest.mark.parametrize("route", ["tracking", "snapshot"])
def test_the_pacer_keeps_under_a_cgroup_limit(route):
    """The limit is shown to the program in a mount namespace of its own, at the top of either kind
    of hierarchy as in a container. So the test changes no cgroup of the host."""
    if run(["unshare", "--map-root-user", "--mount", "true"]).returncode:
        pytest.skip("cannot make a mount namespace")
    script = f"""mount -t tmpfs none /sys/fs/cgroup && cd /sys/fs/cgroup && mkdir memory &&
                 echo {160 << 20} | tee memory.max > memory/memory.limit_in_bytes && exec "$@" """
    check_passes(["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh",
                  *preloaded(route), PROGRAMS / "memory", "limited_heap_is_paced"])


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("time", ["+1d", "2020-01-01 00:00:00"], ids=["shifted", "frozen"])
def test_beside_libfaketime(time, order):
    """Its clock_gettime allocates at first, and may then never advance."""
    libraries = [str(LIBISOGC), "/usr/lib/x86_64-linux-gnu/faketime/libfaketime.so.1"][::order]
    check_passes([*preloaded(FIRST_ROUTE, LD_PRELOAD=" ".join(libraries), FAKETIME=time),
                  PROGRAMS / "mappings", "static_data"])


@pytest.mark.parametrize("route", ["tracking", "snapshot"])
def test_under_gdb(route):
    result = run([*on_route(route), "gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off",
                  "-ex", f"set environment LD_PRELOAD {LIBISOGC}", "-ex", "break check_treasures",
                  "-ex", "run", "-ex", "backtrace", "-ex", "continue",
                  "--args", PROGRAMS / "signals", "plain"], env={**os.environ, "TEST_ROUTE": route})
    assert re.search(r"#\d+ .* main ", result.stdout), result
    assert "passed\n" in result.stdout and "exited normally" in result.stdout, result
    assert "received signal" not in result.stdout and "fork" not in result.stdout


@pytest.mark.parametrize("route", ["tracking", "snapshot"])
def test_under_strace(route, tmp_path):
    check_passes(["strace", "-f", "-o", tmp_path / "trace", *preloaded(route),
                  PROGRAMS / "signals", "plain"])
    assert "+++ exited with 0 +++" in (tmp_path / "trace").read_text()
