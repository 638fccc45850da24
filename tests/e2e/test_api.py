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


@pytest.mark.parametrize("program, case", [(program, case) for program in ("moving",)
                                           for case in cases(program, "misuse")])
def test_misuse_is_named(program, case):
    result = run(command(program, case))
    assert result.returncode == -signal.SIGABRT
    assert re.match("isogc: " + MISUSES[case], result.stderr), result.stderr
