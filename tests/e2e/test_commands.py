"""ps, collect and doctor, and what every command line has in common."""
import json
import subprocess

import pytest

from conftest import ISOGC, LIBISOGC
from recording import AGENT, db, isogc, public, stage, until

COMMANDS = ["run", "ps", "collect", "prune", "doctor"]

# Runs a command under a seccomp filter that answers userfaultfd as told.
FILTERED = ["/usr/bin/python3", "-c", """
import ctypes, os, struct, sys
code = b"".join(struct.pack("HBBI", *line) for line in [
    (0x20, 0, 0, 0), (0x15, 0, 1, 323), (6, 0, 0, int(sys.argv[1], 16)), (6, 0, 0, 0x7fff0000)])
buffer, prctl = ctypes.create_string_buffer(code), ctypes.CDLL(None).prctl
assert prctl(38, 1, 0, 0, 0) == prctl(22, 2, struct.pack("HP", 4, ctypes.addressof(buffer))) == 0
os.execv(sys.argv[2], sys.argv[2:])
"""]


def listed(pid):
    return next((p for p in json.loads(isogc("ps", "--json").stdout) if p["pid"] == pid), None)


@pytest.mark.parametrize("command", [[ISOGC], [AGENT], *([ISOGC, name] for name in COMMANDS)],
                         ids=lambda command: str(command[-1]).split("/")[-1])
def test_help_version_and_a_wrong_option(command):
    def ask(option):
        return isogc(*command[1:], option, program=command[0])

    assert "Examples:" in ask("--help").stdout and ask("--version").stdout.startswith("isogc 0.")
    wrong = ask("--frobnicate")
    assert wrong.returncode == 2 and "--frobnicate" in wrong.stderr and wrong.stdout == ""


@pytest.mark.parametrize("arguments, message", [
    (["run"], "which command"), (["run", "--db"], "needs a value"),
    (["run", "--mode", "fast", "true"], "collect, observe or guard"),
    (["run", "--fail-over", "lots", "true"], "takes a size"), (["ps", "1"], "unexpected argument"),
    (["collect", "0"], "not a process id"), (["collect", "4294967297"], "not a process id")])
def test_bad_arguments_are_named(arguments, message):
    result = isogc(*arguments)
    assert result.returncode == 2 and message in result.stderr


def test_a_failed_write_is_an_error():
    with open("/dev/full", "w") as full:
        assert subprocess.run([ISOGC, "ps"], stdout=full, stderr=subprocess.DEVNULL).returncode == 1


def test_ps_shows_totals_and_keeps_text_as_text(stage):
    process = stage.producer('name=a\x1b[2J"\\\nb', "lose=2M", "cycles=3", "notice=io_uring", "say",
                             "wait")
    line, = (l for l in isogc("ps").stdout.splitlines() if l.split()[0] == str(process.pid))
    assert line.endswith('a?[2J"\\ b') and "observe*" in line and "6.00 MiB" in line
    found = listed(process.pid)
    assert (found["command"], found["lost_bytes"], found["stood_down"]) == (
        'a?[2J"\\ b', 6 << 20, "io_uring")


def test_collect_runs_a_cycle_in_a_real_program(stage):
    steady = "import time\nwhile True: bytes(20000); time.sleep(0.001)"
    process = stage.start("env", f"LD_PRELOAD={LIBISOGC}", "/usr/bin/python3", "-c", steady)
    before = until(lambda: listed(process.pid))["global_cycles"]
    outcome = json.loads(isogc("collect", "--json", "--timeout", "1m", process.pid).stdout)
    assert outcome["collected"] and outcome["live_bytes"] > 0
    assert listed(process.pid)["global_cycles"] > before


def test_collect_says_why_it_cannot(stage):
    plain = stage.start("cat")
    assert "does not use isogc" in isogc("collect", plain.pid).stderr
    result = isogc("collect", 2**31 - 1)
    assert result.returncode == 1 and "no process" in result.stderr


@pytest.mark.parametrize("answer", ["7fff0000", "50001"], ids=["allowed", "denied"])
def test_doctor_names_the_route_that_the_library_takes(stage, answer):
    doctor = json.loads(subprocess.check_output([*FILTERED, answer, ISOGC, "doctor", "--json"]))
    script = "import ctypes; ctypes.CDLL(None).isogc_collect(); print(1, flush=True); input()"
    process = stage.producer(*FILTERED[1:], answer, "/usr/bin/env", f"LD_PRELOAD={LIBISOGC}",
                             "/usr/bin/python3", "-c", script, program=FILTERED[0])
    assert doctor["route"]["value"] == listed(process.pid)["route"]
    if answer == "50001":
        assert doctor["tracking"]["value"] == "no" and doctor["tracking"]["advice"]


def test_doctor_reports_limits_and_a_missing_library(public):
    (public / "lib/libisogc.so").unlink()
    result = isogc("-c", f"ulimit -v 4194304; exec {public}/bin/isogc doctor", program="sh")
    assert result.returncode == 1 and "libisogc.so is missing" in result.stdout
    assert "limited to 4.00 GiB" in result.stdout
