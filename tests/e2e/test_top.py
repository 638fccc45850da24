"""isogc-top as a person uses it: in tmux, on processes that write the real shared memory."""
import os
import pty
import re
import shlex
import signal
import sqlite3
import subprocess

import pytest

from conftest import BUILD, ISOGC, LIBISOGC
from recording import PATIENCE, PRODUCER, until

TOP = BUILD / "bin/isogc-top"
HOSTILE = b"evil \x1b]2;owned\x07 \x1b[2J\r\n\xff\xc2\x9b \xe2\x80\xae %n \xe6\x97\xa5"


class Terminal:
    """A tmux server of its own, with a shell that outlives the dashboard."""

    def __init__(self, folder):
        self.folder = folder

    def tmux(self, *words):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", "tmux", *map(str, words)]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True).stdout

    def start(self, *arguments, size=(80, 24), env=()):
        top = shlex.join(["env", "-u", "NO_COLOR", "LC_ALL=C.UTF-8", *env, str(TOP), "-d", "100ms",
                          *map(str, arguments)])
        script = (f"ulimit -c 0; trap : INT; stty -g >before; echo shell screen; "
                  f"sh -c 'echo $$ >pid; exec \"$@\"' - {top}; "
                  f"status=$?; stty -g >after; echo status $status; exec cat")
        self.tmux("new-session", "-d", "-x", size[0], "-y", size[1], "sh", "-c", script)
        return self.shows("isogc-top")

    def text(self, *options):
        return self.tmux("capture-pane", "-p", *options)

    def shows(self, pattern):
        until(lambda: re.search(pattern, self.text(), re.S), self.text)
        return self

    def lacks(self, pattern):
        until(lambda: not re.search(pattern, self.text(), re.S), self.text)
        return self

    def press(self, *keys):
        self.tmux("send-keys", *keys)
        return self

    def escape(self):
        return self.press("Escape")

    def click(self, text, button=0):
        lines = self.shows(re.escape(text)).text().splitlines()
        row = next(i for i, line in enumerate(lines) if text in line)
        place = f"\x1b[<{button};{lines[row].index(text) + 1};{row + 1}"
        return self.press("-l", place + "M" + (place + "m" if button == 0 else ""))

    def modes(self):
        return self.tmux("display", "-p", "#{alternate_on}#{mouse_any_flag}#{keypad_cursor_flag}"
                         "#{mouse_sgr_flag}#{?cursor_flag,0,1}").strip()


@pytest.fixture
def terminal(tmp_path):
    terminal = Terminal(tmp_path)
    yield terminal
    terminal.tmux("kill-server")


@pytest.fixture
def spawn():
    """Starts a producer that runs its script, and then waits for its stdin to close."""
    started = []

    def start(name, *script):
        process = subprocess.Popen([PRODUCER, b"name=" + os.fsencode(name), *script, "say", "wait"],
                                   stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        started.append(process)
        process.last_pid = int(process.stdout.readline())
        return process

    yield start
    for process in started:
        process.stdin.close()
        process.wait()


MINE = ("-p", os.getpid())


def batch(*arguments):
    return subprocess.run([TOP, "-d", "50ms", *map(str, arguments)], capture_output=True,
                          text=True, env={**os.environ, "LC_ALL": "C.UTF-8"})


def rows(*arguments):
    result = batch(*arguments)
    assert result.returncode == 0, result.stderr
    titles, *lines = result.stdout.splitlines()[1:]
    return [dict(zip(titles.split(), line.split(None, len(titles.split()) - 1))) for line in lines]


def record(db, *script):
    subprocess.run([ISOGC, "run", "--quiet", "--db", db, "--", "env", "-u", "LD_PRELOAD", PRODUCER,
                    *script], check=True)


def test_batch_prints_the_totals_and_flags(spawn):
    leaky = spawn("leaky -x", "lose=1M", "cycles=200")
    spawn("calm", "cycles=1")
    spawn("uring", "notice=io_uring")
    found = {row["COMMAND"]: row for row in rows("--batch", *MINE)}
    expected = {"PID": str(leaky.pid), "PHASE": "idle", "CYCLES": "200", "LOST": "200M",
                "FLAG": "over"}
    assert expected.items() <= found["leaky -x"].items()
    assert (found["calm"]["FLAG"], found["uring"]["FLAG"]) == ("-", "down")
    assert batch("-n", 3, *MINE).stdout.count("leaky -x") == 3


def test_pid_shows_only_those_processes_and_their_children(spawn):
    parent, other = spawn("parent", "fork"), spawn("other")
    spawn("unwanted")
    family = {str(parent.pid), str(parent.last_pid)}
    assert {row["PID"] for row in rows("-p", parent.pid)} == family
    for choice in (("-p", parent.pid, "-p", other.pid), ("--pid", f"{parent.pid},{other.pid}")):
        assert {row["PID"] for row in rows(*choice)} == family | {str(other.pid)}


@pytest.mark.parametrize("arguments, status, words", [
    (["--help"], 0, "Examples:"), (["--version"], 0, "isogc"), (["--what"], 2, "--what"),
    (["-p", "x"], 2, "'x' is not a process id"), (["-p", "2147483647"], 1, "no process"),
    (["-d", "0"], 2, "--delay"), (["-n", "0"], 2, "--count"), (["stray"], 2, "stray"),
    (["--db", "/nonexistent.db"], 1, "/nonexistent.db"), (["--db", __file__], 1, "test_top.py")])
def test_command_line(arguments, status, words):
    result = batch(*arguments)
    assert result.returncode == status
    assert words in (result.stderr if status else result.stdout)


def test_the_empty_screen_says_what_to_run(terminal, tmp_path):
    if subprocess.run(["unshare", "-rpf", "--mount-proc", "true"], capture_output=True).returncode:
        pytest.skip("needs a pid namespace, to hide this machine's other processes")
    terminal.start(env=["unshare", "-rpf", "--mount-proc"]).shows("isogc run -- YOUR_PROGRAM")


def test_processes_come_and_go(terminal, spawn):
    terminal.start(*MINE).shows("0 running")
    process = spawn("newcomer", "cycles=1")
    terminal.shows(rf"{process.pid} +idle .*newcomer").press("Enter").shows(r"\[Overview\]")
    process.stdin.close()
    terminal.shows("newcomer +ended")


def test_every_page_at_80x24(terminal, spawn):
    spawn("server", "lose=1M", "cycles=200")
    terminal.start(*MINE).press("Enter").shows("lost 200M.*Timeline.*mark.*pause.*now.*Heap.*█")
    for page in ["Pause histogram.*200 pauses.*Worst pauses.*ms .*marking from",
                 "Dirty pages.*limit 512.*first rescue.*deleted +1.00M.* 200 +global",
                 r"Blocks by thread.*producer +12 +3 +40.*Publish sites.*fill_cache main\.c:\d+",
                 r"Leak sites.*200M +100%.*parse_request main\.c:\d+.*Stack.*main main\.c",
                 "Events.*cycle 200 .*pause +cycle 200",
                 r"\[Processes\]"]:
        terminal.press("Tab").shows(page)
    terminal.press("?").shows("collect now.*stood down").press("x").shows(r"\[Processes\]")


def test_a_large_terminal_shows_every_panel_and_follows_a_resize(terminal, spawn):
    spawn("server", "lose=1M", "cycles=20")
    terminal.start(*MINE, size=(250, 70)).shows("RECLAIMED").press("Enter")
    terminal.shows("Timeline.*histogram.*Heap.*Worst.*Dirty.*Candidates.*Blocks.*Leak sites"
                   ".*Publish sites.*Events")
    for width, height, pattern in [(30, 5, "Needs 40x10"), (80, 24, "╭─ Heap.*╰─{78}╯\n q Quit"),
                                   (250, 70, "╰─{248}╯\n q Quit")]:
        terminal.tmux("resize-window", "-x", width, "-y", height)
        terminal.shows(pattern)


def test_filter_and_sort(terminal, spawn):
    spawn("alpha", "lose=1M", "cycles=1")
    spawn("quartz", "lose=9M", "cycles=1")
    terminal.start(*MINE).press("F6").shows("Sort by").press("End", "Enter")
    terminal.shows("COMMAND▲.*alpha.*quartz").press("L").shows("LOST▼.*quartz.*alpha")
    terminal.press("/", "q", "U").shows("Filter: qU").lacks("alpha").shows("quartz")
    terminal.escape().shows("alpha")


@pytest.mark.parametrize("name", ["tmux-256color", "xterm-256color"])
def test_mouse(terminal, spawn, name):
    spawn("alpha", "lose=1M", "cycles=1")
    spawn("beta", "lose=9M", "cycles=1")
    terminal.start(*MINE, env=[f"TERM={name}"])
    terminal.click("LOST").shows("LOST▼.*beta.*alpha").click("LOST").shows("LOST▲")
    terminal.click("beta", button=65).press("Enter").shows(r"\[Overview\].*beta")
    terminal.click("Leaks").shows("Leak sites").click("Back").shows(r"\[Processes\]")
    terminal.click("alpha").click("alpha").shows(r"\[Overview\].*alpha")
    terminal.click("Quit").shows("status 0")


def test_collect_now_and_freeze(terminal, spawn):
    process = spawn("server", "lose=1M", "cycles=2")
    terminal.start(*MINE).press("Enter").shows("cycles 2").press("f").shows("frozen").press("c")
    assert "cycles 2" in terminal.shows(f"{process.pid} has collected").text()
    terminal.press("f").shows("cycles 3")


def test_without_utf8_and_without_colour(terminal, spawn):
    spawn("café", "lose=1M", "cycles=200")
    terminal.start(*MINE, size=(250, 70), env=["LC_ALL=C", "NO_COLOR=1"])
    styled = terminal.shows(r"caf\?").text("-e")
    styled += terminal.press("Enter").shows(r"\+- Timeline -.*parse_request").text("-e")
    assert styled.isascii()
    codes = {int(code) for codes in re.findall(r"\x1b\[([\d;]+)m", styled)
             for code in codes.split(";")}
    assert 7 in codes and not codes & {*range(30, 39), *range(40, 49)}


def test_phases_are_in_colour(terminal, spawn):
    spawn("a")
    styled = terminal.start(*MINE).press("Enter").shows(" a +idle").text("-e")
    assert re.search(r"\x1b\[32m(\x1b\[49m)?idle", styled)


@pytest.mark.parametrize("how", ["q", "F10", "C-c", signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT,
                                 signal.SIGSEGV, signal.SIGABRT])
def test_the_terminal_is_restored(terminal, tmp_path, how):
    terminal.start(*MINE).shows("Quit")
    assert terminal.modes() == "11111"
    if isinstance(how, str):
        terminal.press(how)
    else:
        os.kill(int((tmp_path / "pid").read_text()), how)
    status = {"q": 0, "F10": 0, "C-c": 130}[how] if isinstance(how, str) else 128 + how
    terminal.shows(f"shell screen.*status {status}\n")
    assert terminal.modes() == "00000"
    assert (tmp_path / "before").read_text() == (tmp_path / "after").read_text()


def test_it_ends_with_its_terminal_even_without_a_hangup_signal():
    master, slave = pty.openpty()
    top = subprocess.Popen([TOP, *map(str, MINE)], stdin=slave, stdout=slave,
                           env={**os.environ, "TERM": "xterm"}, start_new_session=True)
    os.close(slave)
    os.read(master, 1)
    os.close(master)
    assert top.wait(PATIENCE) == 0


@pytest.mark.parametrize("name", ["dumb", "no-such-terminal"])
def test_a_terminal_that_cannot_be_drawn_on(terminal, name):
    terminal.start(*MINE, size=(120, 24), env=[f"TERM={name}"]).shows(f"'{name}'.*status 1")


def test_hostile_text_stays_text(terminal, spawn, tmp_path):
    spawn(HOSTILE, "cycles=1")
    db = tmp_path / "forged.db"
    record(db, "lose=1M", "cycles=1")
    with sqlite3.connect(db) as forged:
        forged.execute("UPDATE process SET command = CAST(? AS TEXT)", [HOSTILE])
        forged.execute("UPDATE frame SET function = CAST(?1 AS TEXT), file = ?1", [HOSTILE])
    for source in (MINE, ("--db", db)):
        assert re.fullmatch(r"[ -~\n日]*evil \?\]2;owned[ -~\n日]*", batch(*source).stdout)
    terminal.start("--db", db, "-p", rows("--db", db)[0]["PID"], size=(250, 70)).press("Enter")
    terminal.shows(r"evil \?\]2;owned.*%n 日.*Leak sites.*evil \?\]2;owned")
    assert "owned" not in terminal.tmux("display", "-p", "#{pane_title}")


def test_replay(terminal, tmp_path):
    db = tmp_path / "run.db"
    record(db, "name=server", "lose=1M", "cycles=60", "sleep=600ms", "cycles=40", "sleep=50ms")
    server = next(row for row in rows("--db", db) if row["COMMAND"] == "server")
    assert (server["PHASE"], server["CYCLES"], server["LOST"]) == ("ended", "100", "100M")
    terminal.start("--db", db, "-p", server["PID"]).shows("replay.*the end")
    terminal.press("/", "server", "Enter", "Enter").shows("cycles 100")
    terminal.press("c").shows("Only a running process")
    terminal.press("+", "+", "-").shows("the end 2x")
    with sqlite3.connect(db) as history:
        (worst,) = history.execute("SELECT cycle FROM pauses ORDER BY duration_ns DESC").fetchone()
    terminal.press("w").shows(f"server +pause .*cycles {worst - 1}\\b.*paused")
    terminal.press("Space").shows("cycles 100.*the end")
    terminal.press("Left", "Left", "Left").shows("server +(idle|mark|rescue|pause|delete).*paused")
    terminal.click("Leaks").shows(r"parse_request main\.c:\d+")


def test_a_real_program_shows_its_collections(terminal):
    script = "$| = 1; print qq(up\\n); while (1) { @a = (1 .. 9999); select undef, undef, undef, 0.01; undef @a }"
    with subprocess.Popen(["perl", "-e", script], stdout=subprocess.PIPE,
                          env={**os.environ, "LD_PRELOAD": str(LIBISOGC)}) as perl:
        try:
            perl.stdout.readline()
            terminal.start("-p", perl.pid).press("Enter", "c").shows(r"perl -e.*cycles [1-9]")
            terminal.click("Cycles").shows("global .* (operator|timer|growth)")
        finally:
            perl.kill()
