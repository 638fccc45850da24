"""`isogc run` stands in for its command, and records it."""
import os
import pty
import re
import shutil
import signal
import subprocess

import pytest

from conftest import ISOGC
from recording import (BARE_PRODUCER, CYCLE_EVENTS, NOBODY, PATIENCE, db, isogc, needs_root,
                       public, rows, stage, suspend, value)

LEAKY = """
#include <stdlib.h>
#include <string.h>
void *volatile last;
__attribute__((noinline)) void forgetful(void) { last = memset(malloc(4000), 1, 4000); }
int main(void) { for (int i = 0; i < 40000; i++) forgetful(); }
"""


def compile_c(path, source, *flags):
    subprocess.run(["cc", "-g", "-x", "c", "-", "-o", path, *flags], input=source, text=True,
                   check=True)
    return path


def test_streams_and_exit_code_pass_through(db):
    result = isogc("run", "-q", "--db", db, "--", "sh", "-c", "cat; echo oops >&2; exit 7",
                   input="in")
    assert (result.stdout, result.stderr, result.returncode) == ("in", "oops\n", 7)
    assert rows(db, "SELECT exit_code FROM processes WHERE command LIKE 'sh -c%'"
                    " ORDER BY started_ns LIMIT 1") == [(7,)]


def test_the_command_inherits_what_it_would_without_us(db):
    def unusual_parent():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        os.close(0)

    for probe in (["grep", "-hE", "Sig(Blk|Ign)|open files", "/proc/self/status",
                   "/proc/self/limits"],
                  ["ls", "/proc/self/fd"]):
        probe = ["env", "-u", "LD_PRELOAD", *probe]
        plain = subprocess.check_output(probe, text=True, preexec_fn=unusual_parent)
        result = isogc("run", "-q", "--db", db, *probe, preexec_fn=unusual_parent)
        assert (result.stdout, result.returncode) == (plain, 0)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1])
def test_a_signal_reaches_the_command_and_its_death_is_ours(stage, db, number):
    run = stage.producer("run", "-q", "--db", db, *BARE_PRODUCER, "cycles=3", "say", "wait",
                         program=ISOGC, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    run.send_signal(number)
    assert run.wait(PATIENCE) == -number
    assert rows(db, "SELECT exit_signal, pauses FROM processes WHERE command = 'producer'") == [
        (number, 3)]


def test_control_c_arrives_once(db):
    count = ("import signal; signal.pthread_sigmask(0, [2]); print('ready', flush=True);"
             "signal.sigwait([2]); exit(9 if signal.sigtimedwait([2], 0.3) else 0)")
    pid, terminal = pty.fork()
    if pid == 0:
        os.execv(ISOGC, [ISOGC, "run", "-q", "--db", db, "/usr/bin/python3", "-c", count])
    assert b"ready" in os.read(terminal, 100)
    os.write(terminal, b"\x03")
    assert os.waitpid(pid, 0)[1] == 0
    os.close(terminal)


def test_closing_stdout_is_seen_while_the_command_runs(stage, db):
    run = stage.start(ISOGC, "run", "-q", "--db", db, "sh", "-c", "exec >&-; read line")
    assert run.stdout.read() == "" and run.poll() is None


def test_children_are_recorded_through_fork_and_exec(db):
    result = isogc("run", "--db", db, *BARE_PRODUCER, "lose=1M", "cycles=10", "fork", "cycles=5",
                   "exec", "cycles=2", "exit=3")
    parent, child, image = rows(db, "SELECT process, pid, parent, exit_code, events FROM processes"
                                    " WHERE command = 'producer' ORDER BY started_ns")
    assert (parent[3], child[3]) == (0, None)
    assert image[3] in (3, None)  # unknown if it was reaped before the recorder's turn came
    assert child[2] == parent[0] and child[1] == image[1] != parent[1]
    assert [p[4] / CYCLE_EVENTS for p in (parent, child, image)] == [10, 5, 2]
    assert re.search(r"17 cycles in \d processes; 17 pauses: p50 .*, p99 .*, max ", result.stderr)
    assert "15.0 MiB reclaimed" in result.stderr and "parse_request" in result.stderr
    assert result.stderr.endswith(f"history: {db}\n")


def test_every_short_process_is_recorded(db):
    isogc("run", "--db", db, "sh", "-c", "for i in $(seq 200); do /bin/echo short $i & done; wait")
    assert value(db, "SELECT count(DISTINCT command) FROM processes"
                     " WHERE command LIKE '/bin/echo short%' AND ended_ns") == 200


def test_a_real_leak_is_named_and_can_fail_the_run(db, tmp_path):
    leaky = compile_c(tmp_path / "leaky", LEAKY)
    result = isogc("run", "--db", db, "--fail-over", "1m", leaky)
    assert result.returncode == 23 and "lost in forgetful" in result.stderr
    assert value(db, "SELECT count(*) FROM cycles") == value(
        db, "SELECT global_cycles + private_cycles FROM processes") > 0
    assert value(db, "SELECT allocated_bytes - lost_bytes FROM processes") >= 0
    result = isogc("run", "--db", db, "--fail-over", "1GiB", "--mode", "Observe", leaky)
    assert result.returncode == 0 and " 0 B reclaimed" in result.stderr


def test_fail_over_does_not_pass_what_was_never_checked(db, tmp_path):
    abrupt = compile_c(tmp_path / "abrupt", "#include <stdlib.h>\nvoid *volatile last;"
                       "int main(void) { last = malloc(9); last = 0; _Exit(0); }")
    result = isogc("run", "--db", db, "--fail-over", "0", abrupt)
    assert result.returncode == 125 and "what was lost is not known" in result.stderr
    assert isogc("run", "--db", db, "--fail-over", "0", "true").returncode == 0
    assert isogc("run", "--db", db, "--fail-over", "0", "--libgc", "true").returncode == 2


def test_the_commands_own_failure_outranks_a_leak(db):
    assert isogc("run", "--db", db, "--fail-over", "0", *BARE_PRODUCER, "lose=1K", "cycles=1",
                 "exit=4").returncode == 4


def test_a_static_program_is_named_as_such(db, tmp_path):
    static = compile_c(tmp_path / "static", "int main(void) { return 0; }", "-static")
    script = tmp_path / "script"
    script.write_text(f"#! {static} -x\n")
    script.chmod(0o755)
    for command in static, script:
        result = isogc("run", "--db", db, command)
        assert result.returncode == 0 and "statically linked" in result.stderr
    assert isogc("run", "--db", db, "--fail-over", "0", static).returncode == 125


@needs_root
def test_a_setuid_program_is_named_as_such(db, public):
    program = shutil.copy("/bin/true", public)
    os.chown(program, 65534, 65534)
    os.chmod(program, 0o4755)
    if os.statvfs(program).f_flag & os.ST_NOSUID:
        pytest.skip("the temporary folder is mounted nosuid")
    assert "it is setuid" in isogc("run", "--db", db, program).stderr


@needs_root
def test_it_needs_no_root(public):
    result = isogc("run", "--db", public / "open/h.db", "env", "-u", "LD_PRELOAD",
                   public / "tests/producer", "lose=1M", "cycles=4", program=public / "bin/isogc",
                   **NOBODY)
    assert "4 pauses" in result.stderr and "parse_request" in result.stderr


def test_a_space_in_the_librarys_path_does_no_harm(db, public, tmp_path):
    shutil.copytree(public, tmp_path / "my tools")
    result = isogc("run", "--db", db, "true", program=tmp_path / "my tools/bin/isogc")
    assert "in 1 process;" in result.stderr


def test_libgc_is_found_by_name_and_not_preloaded(db, public):
    (public / "lib/isogc").mkdir()
    shutil.copy(public / "lib/libisogc.so", public / "lib/isogc/libgc.so.1")
    command = ["run", "--db", db, "--libgc", "env"]
    unused = isogc(*command, program=public / "bin/isogc")
    assert "LD_PRELOAD" not in unused.stdout and "did not use libgc.so.1" in unused.stderr
    used = isogc(*command, "LD_PRELOAD=libgc.so.1", "true", program=public / "bin/isogc")
    assert "in 1 process;" in used.stderr and "did not" not in used.stderr


def test_commands_that_cannot_run(db):
    missing, plain = isogc("run", "--db", db, "no-such-command"), isogc("run", "--db", db, __file__)
    assert (missing.returncode, plain.returncode) == (127, 126)
    assert "cannot run no-such-command: No such file" in missing.stderr


def test_a_daemon_is_not_waited_for(stage, db):
    script = "import subprocess as s; s.Popen('echo; read x', shell=True, stdout=-1).stdout.read(1)"
    run = stage.start(ISOGC, "run", "--db", db, "/usr/bin/python3", "-c", script,
                      stderr=subprocess.STDOUT)
    assert run.wait(PATIENCE) == 0
    run.stdin.close()
    assert "1 process still running" in run.stdout.read()


def test_a_stopped_recorder_delays_nothing_and_totals_stay_exact(stage, db):
    run = stage.producer("run", "--db", db, *BARE_PRODUCER, "say", "wait", "cycles=1000", "say",
                         program=ISOGC, stderr=subprocess.STDOUT)
    suspend(run)
    run.stdin.close()
    assert int(run.stdout.readline()) == run.said
    run.send_signal(signal.SIGCONT)
    summary = run.stdout.read()
    assert "1,000 pauses" in summary and "9,904 events dropped" in summary
