"""Running a program on Debian's libgc or on ours, and the client programs that are run so."""
import os
import shutil
import subprocess
from pathlib import Path

from conftest import BUILD, LIBISOGC, ROOT

CLIENTS = ROOT / "tests/libgc/clients"
OURS = {"LD_LIBRARY_PATH": str(BUILD / "lib/isogc")}
STRESS = OURS | {"ISOGC_STRESS": "1"}
SETUPS = {
    "libgc": {"GC_LARGE_ALLOC_WARN_INTERVAL": "1000000"},
    "ours": OURS,
    "stress": STRESS,
    "stop": STRESS | {"ISOGC_COLLECTOR": "stop"},
    "with-libisogc": STRESS | {"LD_PRELOAD": str(LIBISOGC)},
}


def run(command: list, env: dict, **options) -> subprocess.CompletedProcess:
    return subprocess.run([str(word) for word in command], env=os.environ | env, text=True,
                          capture_output=True, timeout=120, stdin=subprocess.DEVNULL, **options)


def section(n: int) -> str:
    words = "a collector marks what the program can reach and then sweeps the rest away".split()
    text = " ".join(words[(n + i * i) % len(words)] for i in range(60))
    rows = "".join(f"<tr><td>{n}.{row}<td><b>{words[(n + row) % len(words)]}</b><td>{text[:row * 9]}"
                   for row in range(6))
    return (f'<h2 id="s{n}">Section {n}</h2><p>{text} <a href="#s{n // 2}">back</a>'
            f"<ul><li>{text[:50]}<li><i>{text[50:120]}</i></ul><table border=1>{rows}</table>\n")


def prepare(client: str, folder: Path, entries: int = 20000, rounds: int = 60) -> list:
    """Builds a client's program in the folder, and returns the command that runs it there."""
    shutil.copytree(CLIENTS, folder, dirs_exist_ok=True)
    if client == "w3m":
        (folder / "page.html").write_text("".join(map(section, range(entries // 20))))
    compile_, command = {
        "w3m": ("", "w3m -dump -cols 100 page.html"),
        "nix": ("", "nix-instantiate --store dummy:// --readonly-mode --eval --strict tables.nix "
                    f"--arg entries {entries} --arg rounds {rounds}"),
        "neko": ("nekoc tables.neko", f"neko tables.n {entries} {rounds}"),
        "poke": ("", "poke -q -L tables.pk"),
        "asymptote": ("", "asy -noV tables.asy"),
        "crystal": ("crystal build tables.cr", "./tables"),
        "ecl": ("", f"ecl --norc --shell tables.lisp -- {entries} {rounds}"),
        "guile": ("guile tables.scm 1000 0", f"guile tables.scm {entries} {rounds}"),
    }[client]
    # Their caches and settings go in the folder, and the compilers are clients too.
    home = ["env", "-C", folder, f"HOME={folder}", f"XDG_CACHE_HOME={folder}"]
    if compile_:
        compiled = run(home + compile_.split(), OURS)
        assert compiled.returncode == 0, compiled.stderr
    return home + command.split()
