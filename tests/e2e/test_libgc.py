"""libgc's interface, on Debian's library and on ours; and isogc.h's finalizers."""
import re
import sqlite3

import pytest
from conftest import BUILD, ISOGC, LIBISOGC, ROOT
from libgc import OURS, SETUPS, prepare, run
from programs import on_route

CASES = BUILD / "tests/libgc_cases"
PLUGIN = {"PLUGIN": str(BUILD / "tests/libgc_plugin.so")}
# A case's name may start with a word that says where it does not apply.
NOT_FOR = {"ours": ["libgc"], "narrow": ["with-libisogc"], "manual": SETUPS}


def case_names(*files: str) -> list[str]:
    return [name for file in files for name in
            re.findall(r"^CASE\((\w+)\)", (ROOT / f"tests/libgc/{file}.c").read_text(), re.M)]


def succeed(command: list, env: dict) -> str:
    done = run(command, env)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.parametrize("case, setup", [
    (case, setup)
    for case in case_names("allocation", "roots", "finalization", "kinds", "threads", "settings")
    for setup in SETUPS if setup not in NOT_FOR.get(case.split("_")[0], [])])
def test_interface(case, setup):
    succeed([CASES, case], SETUPS[setup] | PLUGIN)


@pytest.mark.parametrize("case", ["added_ranges_are_roots", "threads_read_links_under_the_lock",
                                  "ours_scans_an_undeclared_coroutine_stack",
                                  "a_running_thread_keeps_what_its_registers_hold",
                                  "a_finalizer_finds_what_a_mark_procedure_keeps"])
def test_interface_on_an_old_kernel(case):
    succeed([*on_route("old"), CASES, case], SETUPS["stress"])


@pytest.mark.parametrize("route", ["tracking", "snapshot"])
@pytest.mark.parametrize("case", case_names("weak"))
def test_own_finalizers(case, route):
    succeed([*on_route(route), BUILD / "tests/weak_cases", case], {"ISOGC_STRESS": "1"})


@pytest.mark.parametrize("client", ["w3m", "nix", "neko", "poke", "asymptote", "crystal", "ecl",
                                    "guile"])
def test_a_client_gives_the_same_output(client, tmp_path):
    command = prepare(client, tmp_path)
    expected = run(command, {})
    assert expected.returncode == 0 and expected.stdout, expected.stderr
    for setup in ("ours", "stress", "with-libisogc"):
        done = run(command, SETUPS[setup] | {"GC_PRINT_STATS": "1", "GC_INITIAL_HEAP_SIZE": "1M"})
        assert (done.returncode, done.stdout) == (0, expected.stdout), (setup, done.stderr)
        assert "isogc: collection 2:" in done.stderr


@pytest.mark.parametrize("setup", ["libgc", "ours"])
def test_the_environment_is_read(setup):
    env = {"GC_INITIAL_HEAP_SIZE": "24M", "GC_MAXIMUM_HEAP_SIZE": "48m", "GC_DONT_GC": "1"}
    heap, disabled, most = map(int, succeed([CASES, "manual_print_the_environment"],
                                            SETUPS[setup] | env).split())
    assert (heap, disabled) == (24, 1) and 32 < most <= 48


@pytest.mark.parametrize("case, env, message", [
    ("manual_push_outside_a_callback", {}, "GC_push_all: only a mark procedure"),
    ("manual_allocate_in_a_callback", {}, "must not allocate"),
    ("manual_use_per_object_descriptors", {}, "GC_DS_PER_OBJECT"),
    ("manual_link_an_unaligned_word", {}, "aligned word"),
    ("manual_print_an_address", {"GC_FIND_LEAK": "1"}, "leak-finding mode"),
])
def test_what_cannot_work_fails_loudly(case, env, message):
    done = run([CASES, case], OURS | env)
    assert done.returncode != 0 and message in done.stderr


def test_preloading_libisogc_leaves_the_real_libgc_in_charge():
    def in_our_heap(env):
        return int(succeed([CASES, "manual_print_an_address"], env), 16) >> 40 == 0x1d

    assert in_our_heap(OURS) and not in_our_heap({"LD_PRELOAD": str(LIBISOGC)})


def test_with_libisogc_one_collector_takes_both_kinds_of_garbage():
    heap_mib = int(succeed([CASES, "manual_leak_and_litter"], OURS | {"LD_PRELOAD": str(LIBISOGC)}))
    assert 32 < heap_mib < 150


def test_a_static_libisogc_is_refused(tmp_path):
    source = '#include <gc.h>\n#include <isogc.h>\nint main(){isogc_alloc(1);return !GC_malloc(1);}'
    (tmp_path / "both.c").write_text(source)
    succeed(["cc", f"-I{ROOT}/libisogc/include", tmp_path / "both.c", BUILD / "lib/libisogc.a",
             "-lgc", "-o", tmp_path / "both"], {})
    done = run([tmp_path / "both"], OURS)
    assert done.returncode != 0 and "link libisogc.so instead" in done.stderr


def test_only_libgc_is_exported():
    names = succeed(["nm", "-Dj", "--defined-only", BUILD / "lib/isogc/libgc.so.1"], {}).split()
    assert len(names) > 200 and [name for name in names if not name.startswith("GC_")] == []


def test_a_run_is_recorded(tmp_path):
    history = tmp_path / "history.db"
    succeed([ISOGC, "run", "--libgc", "--quiet", "--db", history, "--", CASES,
             "garbage_is_reclaimed"], {})
    with sqlite3.connect(history) as db:
        assert db.execute("SELECT sum(reclaimed_bytes) FROM cycles").fetchone()[0] > 100 << 20
        assert db.execute("SELECT count(*) FROM pauses").fetchone()[0] > 3
