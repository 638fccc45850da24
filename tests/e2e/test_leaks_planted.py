"""The real library finds planted leaks at the lines where Valgrind does."""
import pytest

from conftest import BUILD, ROOT
from leak_checkers import isogc_losses, valgrind_losses
from synthetic import isogc


@pytest.mark.parametrize("name", ["planted.c", "planted_cxx.cc"])
def test_sites_agree_with_valgrind(tmp_path, name):
    source = ROOT / "tests/leaks" / name
    program, history = BUILD / "tests" / source.stem, tmp_path / "history.db"
    planted = {number for number, line in enumerate(source.read_text().splitlines(), 1) if "LEAK:" in line}
    definite, indirect = valgrind_losses([program], source)
    summary = isogc("run", "--db", history, "--", program).stderr
    found = isogc_losses(history, source)
    assert set(found) == set(definite + indirect) == planted
    assert f"{name}:{definite.most_common(1)[0][0]}" in summary
    isogc("leaks", "--db", history, "--fail-over", "1K", code=23)


def test_names_outlive_the_program(tmp_path):
    program, history = tmp_path / "planted", tmp_path / "history.db"
    program.write_bytes((BUILD / "tests/planted").read_bytes())
    program.chmod(0o700)
    isogc("run", "--db", history, "--", program)
    program.unlink()
    text = isogc("leaks", "--db", history).stdout
    assert "new_buffer at " in text and "inlined in reply at " in text


def test_a_program_that_frees_everything_passes(tmp_path):
    history = tmp_path / "history.db"
    isogc("run", "--db", history, "--", "sqlite3", ":memory:", "SELECT length(randomblob(100000))")
    assert "No lost memory" in isogc("leaks", "--db", history, "--fail-over", "0").stdout
