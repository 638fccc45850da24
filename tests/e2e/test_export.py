"""isogc export, read back with each format's own tools."""
import csv
import gzip
import io
import json
import os
import pty
import random
import re
import resource
import subprocess
from collections import defaultdict
from decimal import Decimal

import pytest

from conftest import ISOGC
from recording import VIEW_OF
from synthetic import EPOCH, HOSTILE, MIB, MS, SECOND, History, assert_harmless, isogc


@pytest.fixture
def history(tmp_path):
    """Two processes, with 20 cycles each: one in each 100 ms."""
    history = History(tmp_path / "history.db")
    history.server = history.process(100, "server --port 80", pauses=20)
    history.hostile = history.process(200, HOSTILE)
    for number in range(20):
        history.cycle(history.server, number + 1, number * 100 * MS + MS)
        history.cycle(history.hostile, number + 1, number * 100 * MS + 4 * MS)
    return history


def rows(history, *arguments):
    return list(csv.DictReader(io.StringIO(history.run("export", *arguments).stdout), strict=True))


@pytest.mark.parametrize("name", VIEW_OF)
def test_csv_and_jsonl_match_the_view(history, name):
    cursor = history.db.execute(f"SELECT * FROM {VIEW_OF[name]} ORDER BY time_ns, process, sequence")
    expected = [dict(zip((column[0] for column in cursor.description), row)) for row in cursor]
    as_csv = rows(history, "--format", "CSV", "--type", name.upper())
    lines = history.run("export", "--format", "jsonl", "--type", VIEW_OF[name]).stdout.splitlines()
    assert len(expected) == len(as_csv) == len(lines) > 0
    for want, row, line in zip(expected, as_csv, lines):
        assert {key: str(value) for key, value in want.items()}.items() <= row.items()
        assert {**want, "type": name, "time": row["time"]}.items() <= json.loads(line).items()


def test_all_types_come_in_order_of_time_with_blanks_for_foreign_fields(history):
    found = rows(history)
    assert len(found) == 2 * 20 * 15
    keys = [(int(row["time_ns"]), int(row["process"]), int(row["sequence"])) for row in found]
    assert keys == sorted(keys)
    assert found[0]["time"] == "2026-05-28T20:26:40.001000000Z"
    assert all((row["budget_ns"] != "") == (row["type"] == "pause") for row in found)


@pytest.mark.parametrize("count", [255, 256, 257, 512, 5000])
def test_no_row_is_lost_at_the_edge_of_a_batch_or_buffer(tmp_path, count):
    history = History(tmp_path / "history.db")
    process = history.process()
    history.db.execute("BEGIN")
    values = [7**(i % 23) - i % 2 for i in range(count)]
    for i, value in enumerate(values):
        history.event("dirty", process, i, pages=value)
    history.db.execute("COMMIT")
    assert [int(row["pages"]) for row in rows(history, "-t", "dirty")] == values


@pytest.mark.parametrize("arguments, count", [
    (["--pid", "100"], 20), (["--pid", "100,200"], 40), (["--pid", "100 200"], 40),
    (["--command", "PORT"], 20),
    (["--since", "2026-05-28T20:26:41Z"], 20), (["--until", "2026-05-28 22:26:40.5+02:00"], 10),
    (["--since", f"@{EPOCH // SECOND + 1}.5", "--pid", "200"], 5),
    (["--since", "2026-05-28 15:26:41"], 20), (["--until", "2026-05-27"], 0),
    (["--since", "5000w", "--until", "now"], 40), (["--since", "1m ago"], 0)])
def test_filters(history, arguments, count, monkeypatch):
    monkeypatch.setenv("TZ", "EST5")
    assert len(rows(history, "--type", "pause", *arguments)) == count


@pytest.mark.parametrize("arguments, code, words", [
    (["--format", "xml"], 2, "unknown format 'xml'"), (["--type", "pause,x"], 2, "event type 'x'"),
    (["--since", "2026-02-30"], 2, "not a time"), (["--since", "soon"], 2, "not a time"),
    (["--since", "1m", "--until", "1h"], 2, "later than"), (["--pid", "-3"], 2, "not a process id"),
    (["--format", "pprof", "--type", "pause"], 2, "does not apply"), (["--pid", "7"], 1, "no process"),
    (["-o", "/dev/full"], 1, "No space left"), (["-o", "/missing/x"], 1, "No such file")])
def test_refusals_name_the_cause(history, arguments, code, words):
    done = history.run("export", *arguments, code=code)
    assert words in done.stderr and done.stderr.count("\n") == 1


@pytest.mark.parametrize("command", [HOSTILE, "+1", "-1", "@a", "\t=1", "  =1", 'a;"=1', "a; -1"])
def test_no_cell_becomes_a_formula(tmp_path, command):
    history = History(tmp_path / "history.db")
    history.event("pause", history.process(command=command), 1)
    text = history.run("export").stdout
    assert_harmless(text)
    for delimiter in ",;":
        table = list(csv.reader(io.StringIO(text), delimiter=delimiter))
        assert len(table) == 2
        assert not any(cell.lstrip(' "').startswith(tuple("=+-@")) for cell in table[1])


def test_jq_reads_hostile_commands(history):
    text = history.run("export", "--format", "jsonl", "--pid", "200").stdout
    commands = subprocess.run(["jq", "-r", ".command"], input=text, text=True, check=True,
                              capture_output=True).stdout
    assert_harmless(commands)
    assert commands.count('calc\'!A0 "q",;@x \\ ?[2J') == 20 * 15


@pytest.mark.parametrize("suffix", ["", "-wal", "-shm"])
def test_the_history_is_never_overwritten(history, tmp_path, suffix):
    (tmp_path / "link").symlink_to(f"{history.path}{suffix}")
    for target in f"{history.path}{suffix}", tmp_path / "link":
        assert "will not overwrite" in history.run("export", "-o", target, code=1).stderr
        assert "will not overwrite" in history.run("report", "--html", target, code=1).stderr
    assert len(rows(history, "--type", "pause")) == 40


def test_a_failed_export_leaves_the_old_file(history, tmp_path):
    target = tmp_path / "out" / "events.jsonl"
    target.parent.mkdir()
    history.run("export", "--type", "pause", "-o", target)
    old = target.read_text()
    assert old.startswith("{") and target.stat().st_mode & 0o777 == 0o600
    history.run("export", "-o", target, code=-25,
                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (40000, 40000)))
    assert list(target.parent.iterdir()) == [target] and target.read_text() == old


def test_a_damaged_history_is_an_error_not_a_short_export(history):
    (page,) = history.db.execute(
        "SELECT rootpage FROM sqlite_schema WHERE name = 'event_pause'").fetchone()
    (size,) = history.db.execute("PRAGMA page_size").fetchone()
    history.db.close()
    with open(history.path, "r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)
    for command in "export", "report":
        assert "damaged" in history.run(command, code=1).stderr


def test_an_empty_history_gives_empty_but_valid_files(tmp_path):
    history = History(tmp_path / "history.db")
    assert history.run("export").stdout.count("\n") == 1
    assert history.run("export", "--format", "jsonl").stdout == ""
    assert history.run("export", "--format", "gclog").stdout == ""
    assert "traceEvents" in json.loads(history.run("export", "--format", "perfetto").stdout)


def trace_of(history):
    return json.loads(history.run("export", "--format", "perfetto").stdout,
                      parse_float=Decimal)["traceEvents"]


def assert_nested(events):
    tracks = defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            assert event["ts"] >= 0 and event["dur"] >= 0
            tracks[event["pid"], event["tid"]].append((event["ts"], event["ts"] + event["dur"]))
    for slices in tracks.values():
        ends = []
        for start, end in sorted(slices, key=lambda span: (span[0], -span[1])):
            ends = [other for other in ends if other > start]
            assert not ends or end <= ends[-1]
            ends.append(end)


def test_perfetto_has_tracks_slices_and_counters(history):
    history.event("cycle", history.server, 15 * MS, duration_ns=7 * MS)  # overlaps the first
    history.process(100, "after exec")
    events = trace_of(history)
    assert_nested(events)
    assert len({event["pid"] for event in events if event["name"] == "process_name"}) == 3
    names = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    slices = {(names.get(event["tid"]), event["name"], event["ts"], event["dur"])
              for event in events if event["ph"] == "X" and event["pid"] == 100}
    assert {("pauses", "final pause", 7700, 300), ("pauses", "stop threads", 7700, 40),
            ("phases", "mark", 1000, 4000), ("cycles", "global cycle", 1000, 10000),
            ("cycles 2", "global cycle", 8000, 7000), (None, "assists", 2000, 2000)} <= slices
    counters = {event["name"]: event["args"] for event in events if event["ph"] == "C"}
    assert counters["heap"]["used_bytes"] == 30 * MIB and counters["dirty"]["pages"] == 70


def test_perfetto_leaves_the_real_pid_to_the_program_that_a_shell_became(history):
    history.process(300, "sh", global_cycles=0)
    history.process(300, "program")
    assert [event["args"]["name"] for event in trace_of(history) if event["pid"] == 300] == ["program"]


def test_perfetto_slices_nest_whatever_the_events_say(history):
    seed = int(os.environ.get("SEED", 1))
    print("seed", seed)
    chance = random.Random(seed)
    for _ in range(300):
        name, field = chance.choice([("cycle", "duration_ns"), ("pause", "duration_ns"),
                                     ("assist", "span_ns"), ("delete", "span_ns")])
        history.event(name, history.server, chance.randrange(SECOND),
                      **{field: chance.randrange(1 << chance.randrange(1, 63))})
    assert_nested(trace_of(history))


# What GCViewer's parser expects after each name.
HEAP, TIME = r" \d+K->\d+K\(\d+K\)", r" \d+\.\d{3}ms"
GC_EVENT = (rf"(Pause (Remark|Full|Young|Initial Mark|Cleanup)|Concurrent cleanup){HEAP}{TIME}"
            rf"|Concurrent (Mark|Preclean|Sweep)({TIME})?")


def test_gclog_is_a_unified_log_of_one_process(history):
    for at, kind in enumerate(["full", "snapshot", "move"]):
        history.event("pause", history.server, 3 * SECOND + at, kind=kind)
    history.event("pause", history.server, 4 * SECOND, scope="private")
    done = history.run("export", "--format", "gclog")
    assert "pid 100" in done.stderr
    first, *lines = done.stdout.splitlines()
    assert first == "[2026-05-28T20:26:40.000+0000][0.000s][info][gc] Using Concurrent Mark Sweep"
    for line in lines:
        assert re.fullmatch(rf"\[[-\dT:.]+\+0000]\[\d+\.\d{{3}}s]\[info]\[gc] GC\(\d+\) ({GC_EVENT})", line)
    assert sum("Pause" in line for line in lines) == 24
    assert "[0.008s][info][gc] GC(1) Pause Remark 30720K->30720K(40960K) 0.300ms" in done.stdout
    assert "GC(1) Concurrent cleanup 30720K->10240K(40960K) 10.000ms" in done.stdout


def test_pprof_is_read_by_the_real_tool(history, tmp_path):
    history.site(history.server, [dict(function="copy", inlined=1), "parse", "main"],
                 lost_bytes=5000, lost_objects=50, live_bytes=70)
    history.site(history.hostile, [HOSTILE, dict(function="", file="", line=0)], published_bytes=900)
    history.site(history.server, ["scratch"], lost_bytes=77, collected=1)
    profile = tmp_path / "heap.pb.gz"
    history.site(history.hostile, ["parse", "main"])
    history.run("export", "-o", profile)
    assert gzip.decompress(profile.read_bytes()).count(b"parse") == 1

    def top(*arguments):
        done = subprocess.run(["go", "tool", "pprof", "-top", "-unit=B", *arguments, profile],
                              text=True, capture_output=True, check=True)
        assert done.stderr.strip() in ("", "Main binary filename not available.")
        return done.stdout
    lost = top("-lines")
    assert re.search(r"5000B +100% .* copy /src/server.c:10 \(inline\)", lost)
    assert re.search(r" 5000B +100% +main /src/server.c:12", lost) and "scratch" not in lost
    assert "of 70B total" in top("-sample_index=live")
    published = top("-sample_index=published", "-tagfocus=pid=^200$")
    assert "of 900B total" in published and "server+0x1001" in published
    assert_harmless(published)


def test_a_terminal_gets_progress_but_no_binary(history):
    history.db.execute(
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 20000)"
        " INSERT INTO event_dirty(time_ns, process, sequence, tid) SELECT ? + i, ?, i, 1 FROM n",
        (EPOCH, history.server))
    screen, terminal = pty.openpty()
    command = [ISOGC, "export", "--db", history.path]
    assert subprocess.run([*command, "--format=pprof"], stdout=terminal, stderr=terminal).returncode == 1
    assert b"binary" in os.read(screen, 999)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal) as export:
        export.stdout.read(1)
        with pytest.raises(subprocess.TimeoutExpired):
            export.wait(0.3)  # the full pipe holds it until progress is due
        export.stdout.read()
    os.close(terminal)
    shown = b""
    while b"\n" not in shown:
        shown += os.read(screen, 999)
    os.close(screen)
    assert b"%  16,384 events\r100%  20,600 events" in shown


@pytest.mark.parametrize("command", ["export", "report", "leaks"])
def test_help_and_a_missing_history(command):
    assert "Examples:" in isogc(command, "--help").stdout
    assert "there is no history" in isogc(command, code=1).stderr
