"""The probes give what the rings give, and the kernel says why a pause was long."""
import os
import shutil
import signal
import subprocess

import pytest

from conftest import LIBISOGC
from recording import (AGENT, CYCLE_EVENTS, EVENT_VIEWS, PATIENCE, PRODUCER, advance, db,
                       needs_root, rows, stage, stop, stored_events, suspend, until,
                       until_ended, until_known, value)

pytestmark = needs_root


@pytest.fixture
def lone(tmp_path):
    """An agent with no library beside it to attach to: removing probes is slow."""
    return shutil.copy(AGENT, tmp_path)


def events_of(db, pid):
    return {view: [row[1:] for row in rows(db, f"SELECT * FROM {view} WHERE pid = ?"
                                               " ORDER BY sequence", pid)] for view in EVENT_VIEWS}


def until_probed(db, pid):
    """Only a probe brings a cause."""
    until(lambda: value(db, "SELECT 1 FROM pause_causes WHERE pid = ?", pid))


def test_the_sources_record_the_same_rows(stage, tmp_path):
    copy = shutil.copy(LIBISOGC, tmp_path / "renamed.so")
    histories = {source: tmp_path / f"{source}.db" for source in ("shm", "bpf", "both")}
    programs = [stage.churn()]
    for source, db in histories.items():
        stage.agent(db, source=source)
    programs += [stage.churn(), stage.churn(copy)]
    for program in programs:
        for db in histories.values():
            until_known(db, program.pid)  # and so its probes are attached
        advance(program)
        for db in histories.values():
            until_ended(db, program.pid)
            assert rows(db, "SELECT dropped_events FROM processes WHERE pid = ?", program.pid) == [(0,)]
            stored, accounted = stored_events(db, program.pid)
            assert stored == accounted
        until_probed(histories["bpf"], program.pid)
        until_probed(histories["both"], program.pid)
        shm, bpf, both = (events_of(db, program.pid) for db in histories.values())
        assert shm["pauses"] and shm["cycles"] and shm == bpf == both


def test_probes_outlast_the_ring_and_their_losses_are_counted(stage, db, lone):
    agent = stage.agent(db, source="bpf", program=lone)
    process = stage.producer("say", "wait", "cycles=1", "wait", "cycles=8000")
    until_known(db, process.pid)
    advance(process)
    until_probed(db, process.pid)
    suspend(agent)
    advance(process)
    assert process.wait(PATIENCE) == 0
    agent.send_signal(signal.SIGCONT)
    until_ended(db, process.pid)
    stop(agent)
    stored, accounted = stored_events(db, process.pid)
    lost = int(agent.log().split("ring buffer lost ")[1].split()[0].replace(",", ""))
    assert 20000 < stored == accounted and lost >= 8001 * CYCLE_EVENTS - stored > 0


def test_a_pause_names_the_task_that_had_its_cpu(stage, db, tmp_path):
    cpu = {min(os.sched_getaffinity(0))}
    agent = stage.agent(db, source=None)
    if "eBPF" in agent.log():
        stage.agent(db, source="bpf")  # skips, or fails with the reason
    process = stage.producer("say", *["wait", "slow_pause=300"] * 10, "wait",
                             preexec_fn=lambda: os.sched_setaffinity(0, cpu))
    hog = stage.start(shutil.copy("/usr/bin/yes", tmp_path / "hog"), stdout=subprocess.DEVNULL,
                      preexec_fn=lambda: (os.sched_setaffinity(0, cpu), os.nice(-20)))
    until_known(db, process.pid)
    advance(process)
    until_probed(db, process.pid)
    (duration, own, last, last_thread, faults), = rows(
        db, "SELECT duration_ns, cpu_wait_ns, last_thread_wait_ns, last_thread, page_faults"
            " FROM pause_causes WHERE pid = ?", process.pid)
    assert 0 < own <= duration and 0 < last <= duration and last_thread != process.pid
    assert faults >= 300
    # On a busy host another task may have had the longest turn, but not every time.
    for _ in range(9):
        advance(process)
    until(lambda: (hog.pid, "hog") in rows(
        db, "SELECT rival_pid, rival_command FROM pause_causes WHERE pid = ?", process.pid))


def test_probes_leave_a_file_before_it_is_overwritten(stage, db, tmp_path, lone):
    program = shutil.copy(PRODUCER, tmp_path / "program")
    stage.agent(db, source="bpf", program=lone)
    first = stage.producer("say", "wait", "cycles=1", program=program)
    until_known(db, first.pid)
    advance(first)
    until_probed(db, first.pid)
    first.wait()
    with open(program, "r+b") as file:  # a probe left behind would show as a breakpoint
        file.write(b"\x90" * os.path.getsize(program))
    mapper = ("import mmap, sys; f = open(sys.argv[1], 'rb');"
              "m = mmap.mmap(f.fileno(), 0, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_EXEC);"
              "print(m[:] == f.read())")
    assert subprocess.check_output(["/usr/bin/python3", "-c", mapper, program],
                                   text=True) == "True\n"


def test_a_library_that_a_user_could_change_is_read_through_its_ring(stage, db, tmp_path, lone):
    program = shutil.copy(PRODUCER, tmp_path / "program")
    os.chown(program, 65534, 65534)
    agent = stage.agent(db, source="bpf", program=lone)
    process = stage.producer("say", "wait", "cycles=3", program=program)
    until_known(db, process.pid)
    advance(process)
    until_ended(db, process.pid)
    assert stored_events(db, process.pid)[0] == 3 * CYCLE_EVENTS
    assert not rows(db, "SELECT 1 FROM pause_causes WHERE pid = ?", process.pid)
    assert "shared memory alone" in agent.log()
