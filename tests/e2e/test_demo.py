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
