"""What every end-to-end test shares: where the build is, and a clean environment."""
import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("ISOGC_TEST_BUILD", ROOT / "build"))
ISOGC = BUILD / "bin/isogc"
LIBISOGC = BUILD / "lib/libisogc.so"


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path):
    """No test inherits a setting, or touches the user's own history."""
    for name in list(os.environ):
        if name.startswith(("ISOGC_", "LD_", "GC_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
