"""When cycles run in unmodified programs, and at which scope."""
import sqlite3
import subprocess

import pytest

from conftest import BUILD, ISOGC, LIBISOGC
from programs import HAS_TRACKING

pytestmark = pytest.mark.skipif(not HAS_TRACKING, reason="this host has no dirty tracking")

HABITS = BUILD / "tests/demo/habits"


def record(tmp_path, habit):
    """Returns a function that gives a query's first row."""
    history = tmp_path / "history.db"
    subprocess.run([ISOGC, "run", "--quiet", "--db", history, "--", HABITS, habit], check=True,
                   stdout=subprocess.DEVNULL, timeout=120)
    return lambda query: sqlite3.connect(history).execute(query).fetchone()


def test_young_garbage_goes_in_private_cycles_that_start_between_requests(tmp_path):
    first = record(tmp_path, "serve")
    private, everything = first("SELECT sum(reclaimed_bytes * (scope = 'private')),"
                                " sum(reclaimed_bytes) FROM cycles")
    assert everything > 200 << 20 and private > 0.8 * everything
    waiting, growth = first("SELECT sum(cause = 'waiting'), sum(cause = 'growth') FROM cycles"
                            " WHERE scope = 'private'")
    assert waiting > growth


def test_a_program_that_never_waits_gets_them_by_size_and_its_survivors_are_published(tmp_path):
    first = record(tmp_path, "compute")
    assert first("SELECT count(*) FROM cycles WHERE scope = 'private' AND cause = 'growth'")[0] > 10
    objects, owner, pid = first("SELECT sum(objects), owner, pid FROM publishes"
                                " WHERE reason = 'survival'")
    assert objects > 0 and owner == pid


def test_a_single_threaded_program_gets_no_signal_and_no_second_thread(tmp_path):
    calls = tmp_path / "calls"
    done = subprocess.run(["strace", "-f", "-o", calls, "-E", f"LD_PRELOAD={LIBISOGC}", "-e",
                           "trace=clone,clone3,tgkill,rt_tgsigqueueinfo,userfaultfd", HABITS,
                           "compute"], capture_output=True, text=True, check=True, timeout=120)
    assert done.stdout == "1\n"
    lines = calls.read_text()
    assert "userfaultfd(" in lines
    assert "clone" not in lines and "tgkill" not in lines and "sigqueue" not in lines


def test_where_nothing_dies_private_cycles_stop_and_global_ones_need_no_pause(tmp_path):
    first = record(tmp_path, "grow")
    assert first("SELECT count(*) FROM notices WHERE notice = 'private_off'")[0] == 1
    assert first("SELECT count(*) FROM cycles WHERE scope = 'private'")[0] < 8
    assert first("SELECT count(*) FROM cycles WHERE candidate_bytes = 0 AND pauses = 0")[0] > 0


def test_a_watched_program_whose_heap_is_level_still_gets_cycles(tmp_path):
    first = record(tmp_path, "level")
    assert first("SELECT count(*) FROM cycles WHERE cause = 'timer'")[0] >= 2
