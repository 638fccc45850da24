"""The benchmark's workloads check their own data, so a small run of each is a test. None is timed."""
import re
import subprocess

import pytest

from conftest import BUILD, ROOT

NAMES = re.findall(r'\{"(\w+)", \w+\}', (ROOT / "tests/bench/workloads.c").read_text())


@pytest.mark.parametrize("name", NAMES)
def test_a_heap_of_this_shape_stays_whole(name):
    done = subprocess.run([BUILD / "tests/bench/workloads", name, "10"], capture_output=True, timeout=180)
    assert (done.returncode, done.stderr) == (0, b"")
