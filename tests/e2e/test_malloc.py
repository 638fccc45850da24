"""The malloc family gives glibc's results, and catches what glibc catches."""
import signal

import pytest

from programs import PROGRAMS, preloaded, run


@pytest.mark.parametrize("settings", [{}, {"ISOGC_STRESS": 1}, {"ISOGC_MODE": "observe"}], ids=str)
@pytest.mark.parametrize("program", ["contract", "new_delete", "new_delete-jemalloc",
                                     "new_delete-replaced"])
def test_results_are_glibcs(program, settings):
    expected = run([PROGRAMS / program])
    found = run([*preloaded(**settings), PROGRAMS / program])
    assert expected.returncode == 0 and expected.stdout.count("\n") > 10
    assert (found.returncode, found.stderr) == (0, "")
    assert found.stdout.splitlines() == expected.stdout.splitlines()


@pytest.mark.parametrize("mode", ["collect", "guard"])
@pytest.mark.parametrize("size", [24, 3000, 1 << 20])
@pytest.mark.parametrize("how, message", [
    ("twice", "free(0x*): double free"),
    ("twice-apart", "free(0x*): double free"),
    ("twice-after-trim", "free(0x*): double free"),
    ("realloc", "realloc(0x*): double free"),
    ("interior", "free(0x*): invalid pointer: it is 16 bytes into an object"),
    ("unaligned", "free(0x*): invalid pointer: it is 1 byte"),
    ("stack", "free(0x*): invalid pointer: it did not come from malloc"),
    ("static", "free(0x*): invalid pointer: it did not come from malloc"),
    ("mapped", "free(0x*): invalid pointer: it did not come from malloc"),
])
def test_a_bad_free_aborts_with_one_line(how, message, size, mode, tmp_path):
    result = run([*preloaded(ISOGC_MODE=mode), PROGRAMS / "contract", how, size], cwd=tmp_path)
    start, end = message.split("*")
    assert result.returncode == -signal.SIGABRT
    assert result.stderr.startswith(f"isogc: {start}") and end in result.stderr
    assert result.stderr.count("\n") == 1
