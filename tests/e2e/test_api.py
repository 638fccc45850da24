"""isogc.h, from programs that are linked with the library: tests/api has them."""
import re
import signal

import pytest

from conftest import BUILD, ROOT
from programs import check_passes, on_route, run

# Each of these cases must die, and say this.
MISUSES = {
    "misuse_unaligned": r"isogc_declare_layout: the pointer at offset 4 is not aligned",
    "misuse_outside": r"isogc_declare_layout: the pointer at offset 16 lies outside the 16 bytes",
    "misuse_odd_size": r"isogc_declare_layout: the size, 12 bytes, is not a multiple",
    "misuse_no_size": r"isogc_declare_layout: the size is 0 bytes",
    "misuse_no_layout": r"isogc_alloc_movable: the layout is NULL",
    "misuse_unpin": r"isogc_unpin\(0x\w+\): the object is not pinned",
    "misuse_realloc": r"realloc\(0x\w+\): a movable object has only the size",
    **dict.fromkeys(("misuse_end_alone", "misuse_end_twice", "misuse_end_on_another_thread"),
                    "isogc_request_end: this thread has no request scope to end"),
}


def cases(program, prefix):
    source = (ROOT / f"tests/api/{program}.c").read_text()
    return re.findall(rf"^FRESH_CASE\(({prefix}\w+)\)", source, re.MULTILINE)


def command(program, case, route=None, **settings):
    return [*(on_route(route) if route else []), "env",
            *(f"ISOGC_{name.upper()}={value}" for name, value in settings.items()),
            BUILD / "tests/api" / program, case]


@pytest.mark.parametrize("case", cases("moving", "(?!misuse)"))
def test_moving(case):
    mode = "observe" if "lost" in case else "collect"
    check_passes(command("moving", case, "tracking", stress=1, mode=mode))


@pytest.mark.parametrize("program, case", [(program, case) for program in ("moving", "scopes")
                                           for case in cases(program, "misuse")])
def test_misuse_is_named(program, case):
    result = run(command(program, case))
    assert result.returncode == -signal.SIGABRT
    assert re.match("isogc: " + MISUSES[case], result.stderr), result.stderr


@pytest.mark.parametrize("route, verify", [(None, 0), (None, 1), ("snapshot", 0), ("stop", 0)])
@pytest.mark.parametrize("case", cases("scopes", "(?!misuse|skipped)"))
def test_scopes(case, route, verify):
    settings = {"verify": 1} if verify else {}
    check_passes(command("scopes", case, route, stress=1, **settings))


@pytest.mark.parametrize("case", cases("scopes", "skipped"))
def test_verify_names_the_slot_and_the_object(case):
    result = run(command("scopes", case, verify=1))
    slot, target = result.stdout.split()
    assert result.returncode == -signal.SIGABRT
    assert re.match(rf"isogc: a store skipped the barrier: slot {slot},.* object {target} ",
                    result.stderr), result.stderr


@pytest.mark.parametrize("compiler, language, standard", [
    ("gcc", "c", "c99"), ("gcc", "c", "c17"), ("clang", "c", "c11"),
    ("g++", "c++", "c++11"), ("g++", "c++", "c++20"), ("clang++", "c++", "c++17")])
def test_the_header_is_clean_and_works(compiler, language, standard, tmp_path):
    built = run([compiler, "-x", language, f"-std={standard}", "-O2", "-Wall", "-Wextra",
                 "-pedantic", "-Wshadow", "-Wconversion", f"-I{ROOT}/libisogc/include",
                 ROOT / "tests/api/header.c", f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib",
                 "-lisogc", "-o", tmp_path / "header"])
    assert (built.returncode, built.stderr) == (0, "")
    assert run(["env", "ISOGC_VERIFY=1", tmp_path / "header"]).returncode == 0


@pytest.mark.parametrize("option", ["-static", "-static-pie"])
def test_a_wholly_static_program_is_told_why_it_cannot_run(option, tmp_path):
    built = run(["cc", option, f"-I{ROOT}/libisogc/include", ROOT / "tests/api/header.c",
                 BUILD / "lib/libisogc.a", "-o", tmp_path / "static"])
    assert built.returncode == 0, built.stderr
    result = run([tmp_path / "static"], cwd=tmp_path)
    assert result.returncode == -signal.SIGABRT and "without -static" in result.stderr
