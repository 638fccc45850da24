"""The agent finds every process, follows it, and shows each user only their own."""
import fcntl
import json
import os
import resource
import signal
import subprocess

import pytest

from conftest import BUILD
from recording import (CYCLE_EVENTS, NOBODY, PRODUCER, RING_RECORDS, advance, db, isogc, needs_root,
                       public, rows, stage, stop, stored_events, suspend, until, until_ended,
                       until_known, value)


def can_unshare(*flags):
    if subprocess.run(["unshare", *flags, "true"], capture_output=True).returncode:
        pytest.skip("namespaces cannot be made here")


def test_either_may_start_first_and_a_killed_process_keeps_its_last_events(stage, db):
    early = stage.producer("cycles=5", "say", "wait", "cycles=7", "kill")
    stage.agent(db)
    late = stage.producer("descriptor=40", "cycles=5", "say", "wait", "cycles=7", "kill")
    for process in early, late:
        until_known(db, process.pid)
        advance(process)
        until_ended(db, process.pid)
        assert stored_events(db, process.pid) == (12 * CYCLE_EVENTS,) * 2
        assert rows(db, "SELECT exit_signal, pauses FROM processes WHERE pid = ?", process.pid) == [
            (9, 12)]


def test_fork_and_exec_are_followed(stage, db):
    stage.agent(db)
    parent = stage.producer("cycles=1", "fork", "cycles=2", "say", "wait", "exec", "cycles=3",
                            "wait")
    until_known(db, parent.said)
    advance(parent)
    query = ("SELECT pauses, ended_ns IS NULL, (SELECT pid FROM processes WHERE process = p.parent)"
             " FROM processes p WHERE pid = ? ORDER BY started_ns")
    until(lambda: rows(db, query, parent.said) == [(2, 0, parent.pid), (3, 1, None)])


def test_exec_into_a_plain_program_ends_the_instance(stage, db):
    stage.agent(db)
    shell = stage.start("env", f"LD_PRELOAD={BUILD}/lib/libisogc.so", "sh", "-c",
                        "read line; unset LD_PRELOAD; exec cat")
    until_known(db, shell.pid)
    advance(shell)
    until_ended(db, shell.pid)
    assert shell.poll() is None


def test_a_process_outlives_its_main_thread(stage, db):
    script = ("import ctypes, sys, threading; threading.Thread(target=sys.stdin.read).start();"
              "ctypes.CDLL(None).syscall(60, 0)")
    process = stage.start("env", f"LD_PRELOAD={BUILD}/lib/libisogc.so", "/usr/bin/python3", "-c",
                          script)
    until(lambda: ") Z " in open(f"/proc/{process.pid}/stat").read())
    stage.agent(db)
    until_known(db, process.pid)


@needs_root
def test_a_reused_pid_is_another_process(stage, db):
    can_unshare("--pid", "--fork", "--mount-proc")
    # Once the first is stored, the agent has made its threads, which would take pids too.
    script = f"""{BUILD}/bin/isogc-agent --source shm --db {db} 2>&1 &
        {PRODUCER} cycles=3 wait
        for n in 1 2; do
            echo 499 >/proc/sys/kernel/ns_last_pid; {PRODUCER} cycles=$n wait
        done; kill $!; wait"""
    box = stage.start("unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", script)
    assert "recording to" in box.stdout.readline()
    for count in 3, 1, 2:
        until(lambda: value(db, "SELECT 1 FROM processes WHERE pauses = ?", count))
        advance(box)
    box.wait()
    assert rows(db, "SELECT pid, pauses, ended_ns > 0 FROM processes")[1:] == [(500, 1, 1), (500, 2, 1)]


@needs_root
def test_it_sees_into_a_container(stage, db, tmp_path):
    can_unshare("--pid", "--fork", "--mount-proc")
    stage.agent(db)
    named = "SELECT 1 FROM frames WHERE pid = ? AND function = 'parse_request'"
    outside = stage.producer("lose=1M", "cycles=1", "say", "wait")  # same root folder, other mounts
    until(lambda: value(db, named, outside.pid))
    hidden = tmp_path / "hidden"
    hidden.mkdir()
    box = stage.producer("--pid", "--fork", "--kill-child", "--mount-proc", "--net", "sh", "-c",
                         f"mount -t tmpfs none {hidden} && cp {PRODUCER} {hidden} && exec "
                         f"{hidden}/producer name={hidden} lose=1M cycles=3 say wait",
                         program="unshare")
    pid = until(lambda: value(db, "SELECT pid FROM processes WHERE command = ?", str(hidden)))
    assert box.said == value(db, "SELECT namespace_pid FROM processes WHERE pid = ?", pid) == 1
    until(lambda: value(db, named, pid))


def test_a_stopped_agent_counts_what_it_missed(stage, db):
    agent = stage.agent(db)
    process = stage.producer("say", "wait", "cycles=1000", "say")
    until_known(db, process.pid)
    suspend(agent)
    advance(process)
    assert process.wait() == 0
    agent.send_signal(signal.SIGCONT)
    until_ended(db, process.pid)
    assert rows(db, "SELECT dropped_events, pauses FROM processes WHERE pid = ?", process.pid) == [
        (1000 * CYCLE_EVENTS - RING_RECORDS, 1000)]
    stop(agent)
    assert "events were dropped" in agent.log()


def test_nothing_is_left_behind(stage, db):
    limit = (64, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    agent = stage.agent(db, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, limit))
    processes = [stage.producer("say", "wait") for _ in range(80)]
    inodes = {str(os.stat(f"/proc/{p.pid}/fd/1023").st_ino) for p in processes}

    def mapped():
        return inodes & {line.split()[4] for line in open(f"/proc/{agent.pid}/maps")
                         if "memfd" in line}

    until(lambda: mapped() == inodes)
    descriptors = len(os.listdir(f"/proc/{agent.pid}/fd"))
    for process in processes:
        process.kill()
    until(lambda: not mapped() and len(os.listdir(f"/proc/{agent.pid}/fd")) < descriptors - 60)


def test_a_watched_program_gets_cycles_without_growing(stage, db):
    stage.agent(db)
    steady = "import time\nwhile True: bytes(20000); time.sleep(0.001)"
    process = stage.start("env", f"LD_PRELOAD={BUILD}/lib/libisogc.so", "/usr/bin/python3", "-c",
                          steady)
    until(lambda: value(db, "SELECT 1 FROM cycles WHERE pid = ? AND cause = 'timer'", process.pid))


@needs_root
def test_a_user_sees_and_controls_only_their_own(stage, db, public):
    theirs = public / "open/theirs.db"
    mine = stage.producer("say", "wait")
    own = stage.producer("say", "wait", program=public / "tests/producer", **NOBODY)
    tool = {"program": public / "bin/isogc", **NOBODY}

    def listed(**options):
        return {p["pid"] for p in json.loads(isogc("ps", "--json", **options).stdout)}

    assert listed(**tool) & {mine.pid, own.pid} == {own.pid}
    assert listed() >= {mine.pid, own.pid}
    refusal = isogc("collect", mine.pid, **tool)
    assert refusal.returncode == 1 and "permission denied" in refusal.stderr
    assert "collected" in isogc("collect", "--timeout", "1m", own.pid, **tool).stdout

    agent = stage.agent(theirs, source=None, program=public / "bin/isogc-agent", **NOBODY)
    stage.agent(db)
    until_known(theirs, own.pid)
    until_known(db, own.pid)
    assert value(db, "SELECT uid FROM processes WHERE pid = ?", own.pid) == 65534
    assert rows(theirs, "SELECT DISTINCT uid FROM processes") == [(65534,)]
    assert [line for line in agent.log().splitlines() if "eBPF" in line] == [
        "isogc-agent: pause causes are not recorded, for want of eBPF: "
        "not permitted; it needs root"]
    refusal = isogc("--db", theirs, "--source", "bpf", program=public / "bin/isogc-agent", **NOBODY)
    assert refusal.returncode == 1 and "cannot use eBPF" in refusal.stderr


IMITATION = """
import fcntl, os, struct, sys
memfd = os.memfd_create("isogc", os.MFD_ALLOW_SEALING)
os.write(memfd, open(sys.argv[1], "rb").read())
os.pwrite(memfd, struct.pack("=IQ", os.getpid(), os.getpid()), 12)  # the pid and the instance
fcntl.fcntl(memfd, fcntl.F_ADD_SEALS, int(sys.argv[2]))
print(os.getpid(), flush=True)
input()
"""


def test_memory_that_could_shrink_is_left_alone(stage, db):
    model = f"/proc/{stage.producer('say', 'wait').pid}/fd/1023"
    unsealed, sealed = (stage.producer("-c", IMITATION, model, seals, program="/usr/bin/python3")
                        for seals in (0, fcntl.F_SEAL_SHRINK))
    stage.agent(db)
    until_known(db, sealed.pid)
    assert value(db, "SELECT count(*) FROM processes WHERE pid = ?", unsealed.pid) == 0


def test_the_reader_survives_fuzzing(tmp_path):
    result = subprocess.run([BUILD / "tests/fuzz/reader", "-runs=3000", "-max_len=1100",
                             "-len_control=0"], capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 0 and "Done 3000 runs" in result.stderr, result.stderr
