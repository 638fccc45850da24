"""make install, uninstall and deb, and the manual pages and completion that they carry."""
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from conftest import BUILD, LIBISOGC, ROOT
from recording import NOBODY, stage

PROGRAMS = ["isogc", "isogc-top", "isogc-agent"]
UNIT = "lib/systemd/system/isogc-agent.service"
ORDINARY = NOBODY if os.geteuid() == 0 else {}

# Prints what Tab offers at the end of a line. Bash makes a word of each =.
COMPLETE = r"""
. /usr/share/bash-completion/bash_completion
COMP_LINE=$1 COMP_POINT=${#1}
read -ra COMP_WORDS <<<"${1//=/ = }"
[[ $1 != *' ' ]] || COMP_WORDS+=('')
COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
. "$2/${COMP_WORDS[0]}"
_isogc "${COMP_WORDS[0]}"
printf '%s\n' "${COMPREPLY[@]}"
"""


def output(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=300,
                          **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def make_command(*arguments):
    """Nothing is built again: other tests may be running it."""
    return ["env", "-u", "MAKEFLAGS", "make", "-sC", ROOT, f"BUILD={BUILD}", "--assume-old=all",
            *arguments]


def make(*arguments):
    return output(*make_command(*arguments), umask=0o077)


def files(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


@pytest.fixture(scope="module")
def prefix():
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        make("install", f"PREFIX={folder}/R&D tools")
        yield Path(folder, "R&D tools")


def complete(prefix, line, **options):
    return set(output("env", f"PATH={prefix}/bin:{os.environ['PATH']}", "bash", "-c", COMPLETE, "-",
                      line, prefix / "share/bash-completion/completions", **options).split())


def page(prefix, *name):
    done = subprocess.run(["man", "--warnings", "-M", prefix / "share/man", *name], text=True,
                          env={**os.environ, "MANWIDTH": "120", "LC_ALL": "C.UTF-8"},
                          capture_output=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def check_records_and_displays(prefix):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        db = f"{folder}/history.db"
        maps = output(prefix / "bin/isogc", "run", "--db", db, "cat", "/proc/self/maps", **ORDINARY)
        assert f"{prefix}/lib/libisogc.so.0" in maps
        assert "cat /proc/self/maps" in output(prefix / "bin/isogc-top", "--db", db, **ORDINARY)


def test_an_ordinary_user_records_and_displays_a_program(prefix):
    check_records_and_displays(prefix)


def test_modes_do_not_depend_on_the_umask(prefix):
    for path in prefix.rglob("*"):
        runs = path.is_dir() or path.parent.name == "bin"
        assert path.stat().st_mode & 0o777 == (0o755 if runs else 0o644), path


def test_the_drop_in_is_used_only_when_asked_for(prefix):
    libraries = ["ldd", shutil.which("guile-3.0")]
    assert str(prefix) not in output("env", f"LD_LIBRARY_PATH={prefix}/lib", *libraries)
    assert f"{prefix}/lib/isogc/libgc.so.1" in output(prefix / "bin/isogc", "run", "--libgc",
                                                      *libraries)


@pytest.mark.parametrize("module", ["isogc", "isogc-static"])
def test_the_manuals_program_builds_with_pkg_config(prefix, module, tmp_path):
    source = re.search(r"```c\n(.*?)```", (ROOT / "docs/api.md").read_text(), re.S)[1]
    flags = output("env", f"PKG_CONFIG_PATH={prefix}/lib/pkgconfig", "pkg-config", "--cflags",
                   "--libs", module)
    program = tmp_path / "server"
    output("cc", "-O2", "-xc", "-", *shlex.split(flags), f"-Wl,-rpath,{prefix}/lib", "-o", program,
           input=source)
    output("env", "ISOGC_VERIFY=1", program, "one", "+two")
    assert ("libisogc.so.0 =>" in output("ldd", program)) == (module == "isogc")


def test_systemd_accepts_the_unit(prefix):
    assert f'ExecStart="{prefix}/bin/isogc-agent"' in (prefix / UNIT).read_text()
    done = subprocess.run(["systemd-analyze", "verify", prefix / UNIT], capture_output=True,
                          env={**os.environ, "MANPATH": f"{prefix}/share/man"}, text=True)
    assert done.returncode == 0 and "isogc" not in done.stderr, done.stderr


def test_every_option_in_a_help_is_in_its_page_and_is_completed(prefix):
    commands = re.findall(r"^  (\w+)  ", output(prefix / "bin/isogc", "--help"), re.M)
    assert {"run", "doctor"} <= set(commands) <= complete(prefix, "isogc ")
    pages = {name: page(prefix, "1", name) for name in PROGRAMS}
    for program, *command in [["isogc-top"], ["isogc-agent"], *(["isogc", c] for c in commands)]:
        text = output(prefix / "bin" / program, *command, "--help")
        options = {option for line in re.findall(r"^ +(-\S+(?: --\S+)?)", text, re.M)
                   for option in re.findall(r"--[a-z-]+", line)}
        heading = f"ISOGC {command[0].upper()}" if command else "SYNOPSIS"
        section = re.search(rf"^{heading}\n(.*?)^\S", pages[program], re.S | re.M)[1]
        assert options and options <= set(re.findall(r"(?:^ +|, )(--[a-z-]+)", section, re.M))
        offered = complete(prefix, " ".join([program, *command, "--"]))
        assert offered == options | {"--help", "--version"}


@pytest.mark.parametrize("line, expected", [
    ("isogc run --mode ", "collect observe guard"), ("isogc run --mode=g", "guard"),
    ("isogc run --db=x --mode guard -q isogc-t", "isogc-top"),
    ("isogc run -- isogc-agent --so", "--source"), ("isogc-agent --source b", "bpf both"),
    ("isogc export -f p", "perfetto pprof"), ("isogc export --type heap,pa", "heap,pause"),
    ("isogc leaks --sort r", "rate"), ("isogc-top --db bi", "bin"), ("isogc prune --keep ", "")])
def test_values_are_completed(prefix, line, expected):
    assert complete(prefix, line, cwd=prefix) == set(expected.split())


def test_pids_are_completed(prefix, stage):
    process = stage.churn()
    assert str(process.pid) in complete(prefix, "isogc collect ")


def test_every_function_has_a_page(prefix):
    exported = set(re.findall(r" T (isogc_\w+)", output("nm", "-D", LIBISOGC)))
    declared = "".join(path.read_text() for path in (prefix / "include").iterdir())
    public = {name for name in exported if name in declared} - {"isogc_barrier_slowly"}
    assert "isogc_set_finalizer(" in page(prefix, "isogc_alloc")
    assert public and {f"{name}.3.gz" for name in public} <= files(prefix / "share/man/man3")


def test_the_manuals_links_lead_somewhere(prefix):
    for path in (prefix / "share/doc/isogc").rglob("*.md"):
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text()):
            text = (path.parent / (file or path.name)).read_text()
            anchors = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
                       for title in re.findall(r"^#+ (.*)", text, re.M)]
            assert not anchor or anchor in anchors, (path.name, file, anchor)


def test_uninstall_takes_away_only_what_was_installed(prefix, tmp_path):
    where = [f"DESTDIR={tmp_path}/it's staged", "PREFIX=/opt/gc/"]
    staged = tmp_path / "it's staged/opt/gc"
    (staged / "bin").mkdir(parents=True, mode=0o700)
    (staged / "bin/other").touch()
    make("install", *where)
    assert files(staged) == files(prefix) | {"bin/other"}
    assert "prefix=/opt/gc\n" in (staged / "lib/pkgconfig/isogc.pc").read_text()
    with open(staged / "lib/libisogc.so.0") as in_use:
        make("install", *where)
        assert os.fstat(in_use.fileno()).st_nlink == 0, "it was overwritten in place"
    make("uninstall", *where)
    make("uninstall", *where)
    assert files(staged) == {"bin/other"} and not list(staged.rglob("*isogc*"))
    assert (staged / "bin").stat().st_mode & 0o777 == 0o700


def test_a_prefix_that_cannot_work_is_refused(tmp_path):
    done = subprocess.run(make_command("install", f"PREFIX={tmp_path}/a:b"), capture_output=True)
    assert done.returncode and b"PREFIX must not" in done.stderr and not files(tmp_path)


def test_the_package_has_everything_and_works(prefix):
    package = re.search(r" in '(.*\.deb)'", output("env", "LC_ALL=C", *make_command("deb")))[1]
    assert Path(package).parent == BUILD.resolve()
    depends = output("dpkg-deb", "--field", package, "Depends")
    assert all(name in depends for name in ("libc6", "libbpf", "libsqlite3", "libncursesw"))
    listing = output("dpkg-deb", "--contents", package).splitlines()
    assert {line.split()[1] for line in listing} == {"root/root"}
    unpacked = prefix.parent / "package"
    output("dpkg-deb", "--extract", package, unpacked)
    assert files(unpacked) == {f"usr/{name}" for name in files(prefix) | {
        "share/doc/isogc/copyright", "share/doc/isogc/changelog.gz"}}
    assert "Provider: isogc" in output("readelf", "-n", unpacked / "usr/lib/libisogc.so.0")
    check_records_and_displays(unpacked / "usr")
