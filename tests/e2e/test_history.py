"""A history survives sharing, SIGKILL, a full disk, locks, mistakes and upgrades."""
import contextlib
import os
import random
import re
import sqlite3
import subprocess
import time
from pathlib import Path

import pytest

from conftest import ISOGC, ROOT
from recording import (AGENT, BARE_PRODUCER, CYCLE_EVENTS, NOBODY, PATIENCE, advance, db, isogc,
                       needs_root, public, rows, stage, stop, stored_events, until, until_ended,
                       until_known, value)

RELEASED = sorted((Path(__file__).parent / "histories").glob("*.sql"))
DAY_NS = 86400 * 10**9


def record(db, *script):
    result = isogc("run", *(("--db", db) if db else ()), *BARE_PRODUCER, *script)
    assert result.returncode == 0, result.stderr


def execute(db, script):
    with contextlib.closing(sqlite3.connect(db)) as connection:
        connection.executescript(script)


def age(db, days):
    """Moves the pauses into the past."""
    execute(db, f"UPDATE event_pause SET time_ns = time_ns - {days * DAY_NS}")


def test_the_default_history_is_private(stage, tmp_path):
    stage.agent(None, umask=0)
    folder = tmp_path / "state/isogc"
    assert {p.name: p.stat().st_mode & 0o777 for p in [folder, *folder.iterdir()]} == {
        "isogc": 0o700, "history.db": 0o600, "history.db-wal": 0o600, "history.db-shm": 0o600}
    assert value(folder / "history.db", "PRAGMA journal_mode") == "wal"


@pytest.mark.parametrize("name", [":memory:", "file:x?mode=memory#%41", "-"])
def test_no_file_name_is_special(tmp_path, name):
    assert isogc("run", "--db", name, "true", cwd=tmp_path).returncode == 0
    assert [p.name for p in tmp_path.iterdir() if p.stat().st_size] == [name]


def test_runs_and_an_agent_share_a_new_file_while_it_is_read(stage, db):
    runs = [stage.start(ISOGC, "run", "-q", "--db", db, *BARE_PRODUCER, "cycles=100", "say", "wait",
                        "cycles=100") for _ in range(6)]
    agent = stage.agent(db)
    pids = [int(run.stdout.readline()) for run in runs]
    with contextlib.closing(sqlite3.connect(db)) as reader:
        reader.executescript("BEGIN; SELECT count(*) FROM pauses")
        witness = stage.producer("say", "wait")
        until_known(db, witness.pid)  # so the agent has seen the others too
        for run in runs:
            advance(run)
        assert [run.wait(PATIENCE) for run in runs] == [0] * 6
        stop(agent)
    for pid in pids:
        assert stored_events(db, pid) == (200 * CYCLE_EVENTS,) * 2
        assert value(db, "SELECT count(*) FROM processes WHERE pid = ? AND pauses = 200", pid) == 1


def test_sigkill_at_any_moment_leaves_it_whole(stage, db):
    seed = int(os.environ.get("SEED", time.time()))
    print(f"SEED={seed}")
    chance = random.Random(seed)
    process = stage.producer("say", "rate=100000", "cycles=100000000")
    for longest in 0.005, 0.01, 0.02, 0.04, 0.3, 0.3, 0.5, 0.5:
        agent = stage.start(AGENT, "--db", db, "--source", "shm", stderr=subprocess.DEVNULL)
        time.sleep(chance.uniform(longest / 2, longest))
        assert agent.poll() is None
        agent.kill()
        agent.wait()
    stage.agent(db)
    until_known(db, process.pid)
    process.kill()
    assert value(db, "PRAGMA integrity_check") == "ok"
    stored, accounted = stored_events(db, process.pid)
    assert stored == accounted > 0


def test_deleting_it_under_the_agent_is_reported(stage, db):
    agent = stage.agent(db)
    db.unlink()
    stage.producer("say", "wait")
    until(lambda: "was deleted or moved" in agent.log())


def test_a_horizon_from_a_wrong_clock_stops_nothing(db):
    record(db)
    execute(db, f"INSERT INTO setting VALUES ('pruned_before_ns', {time.time_ns() + 999 * DAY_NS})")
    record(db, "cycles=2")
    assert value(db, "SELECT count(*) FROM pauses") == 2


def test_a_lock_is_reported_and_waited_out(stage, db):
    agent = stage.agent(db)
    process = stage.producer("say", "wait", "rate=5000", "cycles=400")
    until_known(db, process.pid)
    with contextlib.closing(sqlite3.connect(db, timeout=PATIENCE)) as holder:
        holder.execute("BEGIN EXCLUSIVE")
        advance(process)
        run = isogc("run", "--db", db, "sh", "-c", "exit 5")
        assert run.returncode == 5 and "is locked by another program" in run.stderr
        assert "lacks some of this run" in run.stderr
        until(lambda: "is locked by another program" in agent.log())
    until_ended(db, process.pid)
    until(lambda: "can be written again" in agent.log())
    stored, accounted = stored_events(db, process.pid)
    assert stored == accounted > 4096  # more than the ring could have held


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "none", disk]).returncode:
        pytest.skip("a small filesystem cannot be mounted here")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def fill(disk):
    with contextlib.suppress(OSError), open(disk / "filler", "ab", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))


@needs_root
def test_a_full_disk_is_reported_and_damages_nothing(small_disk, stage):
    db = small_disk / "history.db"
    agent = stage.agent(db)
    process = stage.producer("cycles=10", "say", "wait", "cycles=250")
    until_known(db, process.pid)
    fill(small_disk)
    advance(process)
    until(lambda: "the disk is full" in agent.log())
    run = isogc("run", "--db", small_disk / "new.db", "true")
    assert run.returncode == 125 and "the disk is full" in run.stderr
    (small_disk / "filler").unlink()
    until_ended(db, process.pid)
    assert stored_events(db, process.pid) == (260 * CYCLE_EVENTS,) * 2
    assert value(db, "PRAGMA integrity_check") == "ok"


def make_newer(db):
    record(db, "cycles=1")
    execute(db, "PRAGMA user_version = 999")


@pytest.mark.parametrize("make, message", [
    (make_newer, "from a newer isogc"),
    (lambda db: execute(db, "CREATE TABLE mine(x)"), "not an isogc history"),
    (lambda db: db.write_text("my notes\n" * 100), "not an isogc history"),
    (lambda db: db.write_text("\n"), "not an isogc history")])
def test_a_file_that_is_of_no_use_is_untouched(db, make, message):
    make(db)
    before = db.read_bytes()
    for result in (isogc("run", "--db", db, "echo", "ran"), isogc("--db", db, program=AGENT),
                   isogc("prune", "--db", db, "--keep", "0")):
        assert result.returncode != 0 and message in result.stderr and result.stdout == ""
    assert db.read_bytes() == before and list(db.parent.iterdir()) == [db]


def contents(db):
    """Each view's rows, by column."""
    with contextlib.closing(sqlite3.connect(db)) as connection:
        views = connection.execute("SELECT name FROM sqlite_schema WHERE type = 'view'").fetchall()
        return {(view, column[0]): [row[i] for row in found] for view, in views
                for cursor in [connection.execute(f"SELECT * FROM {view}")]
                for found in [cursor.fetchall()] for i, column in enumerate(cursor.description)}


@pytest.mark.parametrize("dump", RELEASED, ids=lambda path: path.stem)
def test_each_released_schema_opens_whole(db, tmp_path, dump):
    execute(db, dump.read_text())
    before = contents(db)
    assert isogc("prune", "--db", db, "--keep", "5000w").returncode == 0
    after = contents(db)
    assert before["pauses", "duration_ns"] and before.items() <= after.items()
    record(tmp_path / "new.db", "cycles=1")
    assert after.keys() == contents(tmp_path / "new.db").keys()
    record(db, "cycles=1")
    assert value(db, "SELECT count(*) FROM pauses") == len(before["pauses", "pid"]) + 1


def test_the_current_schema_has_a_dump(db):
    record(db)
    assert f"{value(db, 'PRAGMA user_version')}.sql" in [dump.name for dump in RELEASED]


def make_older(db):
    """As if an event, a field and a total had been appended since."""
    record(db, "cycles=3")
    execute(db,
            """DROP VIEW notices; DROP TABLE event_notice; DROP VIEW pauses; DROP VIEW processes;
                   ALTER TABLE event_pause DROP scope; ALTER TABLE process DROP moved_bytes;
                   UPDATE setting SET value = value - 4 WHERE name = 'catalog_entries'""")


def test_appended_events_and_fields_are_added(db):
    make_older(db)
    record(db, "cycles=2", "notice=io_uring")
    assert rows(db, "SELECT scope, count(*) FROM pauses") == [("global", 5)]
    assert rows(db, "SELECT notice, moved_bytes FROM notices JOIN processes USING (process)") == [
        ("io_uring", 0)]


def test_a_migration_that_fails_changes_nothing(db):
    make_older(db)
    execute(db, "CREATE TABLE notices(in_the_way)")
    before = rows(db, "SELECT * FROM sqlite_schema")
    assert isogc("run", "--db", db, "true").returncode == 125
    assert rows(db, "SELECT * FROM sqlite_schema") == before


@needs_root
def test_an_older_history_opens_where_it_cannot_be_written(public):
    db = public / "archive.db"
    make_older(db)
    db.chmod(0o444)
    before = db.read_bytes()
    result = isogc("export", "--db", db, "--format", "csv", "--type", "pause",
                   program=public / "bin/isogc", **NOBODY)
    assert len(result.stdout.splitlines()) == 4, result.stderr
    assert db.read_bytes() == before


@needs_root
def test_a_reader_that_may_not_write_leaves_no_log_to_lock_the_owner_out(public):
    db = public / "open/history.db"
    record(db, "cycles=3")
    db.chmod(0o644)
    result = isogc("export", "--db", db, "--type", "pause", program=public / "bin/isogc", **NOBODY)
    assert len(result.stdout.splitlines()) == 4, result.stderr
    assert list(db.parent.iterdir()) == [db]


@needs_root
def test_a_link_from_a_closed_folder_leads_to_the_latest_events(stage, public):
    db, link = public / "open/history.db", public / "link.db"
    link.symlink_to(db)
    stage.agent(db, program=public / "bin/isogc-agent", **NOBODY)
    process = stage.producer("cycles=3", "say", "wait", program=public / "tests/producer", **NOBODY)
    until_known(db, process.pid)
    result = isogc("export", "--db", link, "--type", "pause", "--pid", process.pid,
                   program=public / "bin/isogc", **NOBODY)
    assert len(result.stdout.splitlines()) == 4, result.stderr


def test_only_the_default_history_is_pruned_unasked(stage, db, tmp_path):
    default = tmp_path / "state/isogc/history.db"
    for given, path in (None, default), (db, db):
        record(given, "cycles=20")
        age(path, 8)
    old = f"SELECT count(*) FROM pauses WHERE time_ns < {time.time_ns() - DAY_NS}"
    named = stage.agent(db)
    stage.agent(None)
    until(lambda: value(default, "SELECT sum(pauses) FROM minutes") == 20)
    until_known(db, stage.producer("say", "wait").pid)
    stop(named)
    assert (value(default, old), value(db, old)) == (0, 20)
    stage.agent(db, "--keep", "7D")
    until(lambda: value(db, old) == 0)


def test_prune_gives_the_space_back(db):
    record(db, "rate=50000", "cycles=1000")
    age(db, 2)
    size, pauses = db.stat().st_size, value(db, "SELECT count(*) FROM pauses")
    assert isogc("prune", "--db", db).returncode == 2
    assert "pruned from" in isogc("prune", "--db", db, "--keep", "1 day").stdout
    assert db.stat().st_size < size and value(db, "SELECT sum(pauses) FROM minutes") == pauses


def test_the_manual_names_every_view_and_its_queries_run(db):
    record(db, "lose=1M", "cycles=5")
    manual = (ROOT / "docs/history.md").read_text()
    assert [key for key in contents(db) for name in key if f"`{name}`" not in manual] == []
    queries = re.findall(r"```sql\n(.*?)```", manual, re.S)
    assert sum(bool(rows(db, query)) for query in queries) >= 3
