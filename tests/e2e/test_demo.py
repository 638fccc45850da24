"""What the README tells a newcomer to run."""
import re
import subprocess

from conftest import BUILD, ROOT


def test_without_a_terminal_the_demo_prints_the_summary_and_the_leaks(tmp_path):
    for folder in ("bin", "lib", "tests"):
        (tmp_path / folder).symlink_to(BUILD / folder)
    done = subprocess.run([ROOT / "tests/demo/run.sh", tmp_path], capture_output=True, text=True,
                          stdin=subprocess.DEVNULL, timeout=120)
    assert done.returncode == 0, done.stderr
    assert re.search(r"\b[1-9]\d* cycles?", done.stderr), done.stderr
    assert "server.c" in done.stderr and "demo.db" in done.stderr


def test_an_installed_copy_works_away_from_the_build(tmp_path):
    make = ["make", "-s", "-C", ROOT, f"BUILD={BUILD}", f"DESTDIR={tmp_path}", "PREFIX=/opt/gc"]
    subprocess.run([*make, "install"], check=True)
    prefix = tmp_path / "opt/gc"
    done = subprocess.run([prefix / "bin/isogc", "run", "--", "cat", "/proc/self/maps"],
                          capture_output=True, text=True, check=True)
    assert f"{prefix}/lib/libisogc.so" in done.stdout
    assert not (prefix / "lib/libgc.so.1").exists()
    subprocess.run([*make, "uninstall"], check=True)
    assert [path for path in prefix.rglob("*") if not path.is_dir()] == []
