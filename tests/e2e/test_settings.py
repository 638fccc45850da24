"""The ISOGC_* settings and the modes."""
import os
import shutil

import pytest

from programs import PROGRAMS, cases_of, check_passes, preloaded, run
from recording import NOBODY, needs_root, public  # noqa: F401

MODES = ["collect", "observe", "guard"]
COLLECTORS = ["stop", "basic", "bd", "bdr"]
DEFAULTS = {"mode": "collect", "collector": "bdr", "pause_ns": 500_000, "stood_down": False}


def in_force(command, **options):
    result = run([*command, "print_settings"], **options)
    assert result.returncode == 0, result
    mode, collector, pause_ns, stood_down = map(int, result.stdout.split()[:4])
    return {"mode": MODES[mode], "collector": COLLECTORS[collector], "pause_ns": pause_ns,
            "stood_down": bool(stood_down)}, result.stderr


@pytest.mark.parametrize("route", ["tracking", "snapshot", "stop"])
@pytest.mark.parametrize("case", [case for case in cases_of("modes") if case.split("_")[0] in MODES])
def test_modes(case, route):
    check_passes([*preloaded(route, ISOGC_MODE=case.split("_")[0]), PROGRAMS / "modes", case])


@pytest.mark.parametrize("collector", COLLECTORS)
def test_each_collector_keeps_and_reclaims(collector):
    route = {"TEST_ROUTE": "stop"} if collector == "stop" else {}
    check_passes([*preloaded("tracking", ISOGC_COLLECTOR=collector, **route), PROGRAMS / "threads",
                  "one_that_never_allocates"])


@pytest.mark.parametrize("name, value, changes", [
    ("MODE", "", {}),
    ("MODE", " Guard ", {"mode": "guard"}),
    ("MODE", "OBSERVE", {"mode": "observe"}),
    ("COLLECTOR", "BD", {"collector": "bd"}),
    ("PAUSE_MS", "2", {"pause_ns": 2_000_000}),
    ("PAUSE_MS", ".25ms", {"pause_ns": 250_000}),
    ("PAUSE_MS", "100 us", {"pause_ns": 100_000}),
    ("MAX_HEAP", "512M", {}),
    ("MAX_HEAP", "1.5 GiB", {}),
    ("STRESS", "off", {}),
])
def test_values_as_people_type_them(name, value, changes):
    command = [*preloaded(**{f"ISOGC_{name}": value}), PROGRAMS / "modes"]
    assert in_force(command) == ({**DEFAULTS, **changes}, "")


@pytest.mark.parametrize("name, value", [
    ("MODE", "colect"), ("MODE", "a\nb\x1b[2J"), ("MODE", "x" * 5000), ("COLLECTOR", "g1"),
    ("PAUSE_MS", "-1"), ("PAUSE_MS", "0"), ("PAUSE_MS", "1e999"), ("PAUSE_MS", "0,5"),
    ("MAX_HEAP", "512"), ("MAX_HEAP", "lots"), ("MAX_HEAP", "9" * 400), ("STRESS", "2"),
], ids=lambda text: repr(text[:12]))
def test_a_bad_value_gets_one_line_and_observe(name, value):
    found, errors = in_force([*preloaded(**{f"ISOGC_{name}": value}), PROGRAMS / "modes"])
    assert found == {**DEFAULTS, "mode": "observe", "stood_down": True}
    assert errors.startswith(f'isogc: ISOGC_{name}="') and errors.endswith("in observe mode\n")
    assert errors[:-1].isprintable()


def test_after_a_bad_value_nothing_is_reclaimed():
    result = run([*preloaded(ISOGC_MODE="collect", ISOGC_PAUSE_MS="soon", ISOGC_STRESS="very"),
                  PROGRAMS / "modes", "observe_reports_and_keeps"])
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (0, "passed\n", 1)


@needs_root
def test_a_setuid_program_ignores_settings(public):  # noqa: F811
    if os.statvfs(public).f_flag & os.ST_NOSUID:
        pytest.skip("the temporary folder is mounted nosuid")
    program = shutil.copy(PROGRAMS / "modes-linked", public)
    environment = {"ISOGC_MODE": "guard", "ISOGC_COLLECTOR": "basic"}
    os.chown(program, NOBODY["user"] - 1, -1)
    os.chmod(program, 0o755)
    assert in_force([program], env=environment, **NOBODY)[0]["mode"] == "guard"
    os.chmod(program, 0o4755)
    assert in_force([program], env={**environment, "ISOGC_STRESS": "?"}, **NOBODY) == (DEFAULTS, "")
