"""isogc leaks, on histories whose figures are known and on a stand-in for a running process."""
import json
import os
import subprocess
from pathlib import Path

import pytest

from conftest import BUILD
from synthetic import EPOCH, HOSTILE, MIB, SECOND, History, assert_harmless, isogc


@pytest.fixture
def history(tmp_path):
    return History(tmp_path / "history.db")


def sites(history, *arguments):
    return json.loads(history.run("leaks", "--json", *arguments).stdout)["sites"]


def test_ranks_by_bytes_or_by_rate(history):
    process = history.process(end=101 * SECOND, lost_bytes=12 * MIB, kept_bytes=9 * MIB,
                              reclaimed_bytes=3 * MIB)
    seen = dict(first_lost_ns=EPOCH + SECOND)
    history.site(process, ["load_config"], lost_bytes=8 * MIB, first_lost_bytes=8 * MIB, **seen)
    history.site(process, ["parse", "main", "_start"], lost_bytes=4 * MIB, lost_objects=1000,
                 reclaimed_bytes=3 * MIB, first_lost_bytes=4 * MIB - 102400, **seen)
    history.site(process, ["scratch"], lost_bytes=99 * MIB, collected=1)
    history.site(process, ["cache"], live_bytes=99 * MIB)
    assert [site["function"] for site in sites(history)] == ["load_config", "parse"]
    assert [site["lost_bytes_per_second"] for site in sites(history, "--sort", "RATE")] == [1024, 0]
    text = history.run("leaks").stdout
    assert "Lost 12.0 MiB: 3.00 MiB reclaimed, 9.00 MiB kept." in text and "not growing" in text
    assert text.endswith("#2  4.00 MiB lost in 1,000 objects, 1.00 KiB/s (3.00 MiB reclaimed, 1.00 MiB kept)\n"
                         "    parse at /src/server.c:10\n      called from main at /src/server.c:11\n")
    assert "And 1 more" in history.run("leaks", "--top", "1").stdout


def test_equal_stacks_merge_across_processes_and_depth_merges_callers(history):
    for pid, caller in (1, "get"), (2, "get"), (3, "put"):
        history.site(history.process(pid), ["parse", caller], lost_bytes=100)
    assert [(site["lost_bytes"], site["processes"]) for site in sites(history)] == [(200, 2), (100, 1)]
    assert [site["lost_bytes"] for site in sites(history, "--depth", "1")] == [300]
    assert [site["frames"][1]["function"] for site in sites(history, "3")] == ["put"]


def test_the_site_is_the_programs_own_line(history):
    long_name = "std::vector<std::pair<int, long>, std::allocator<std::pair<int, long> > >::operator<<(int)"
    history.site(history.process(), [
        dict(function="operator new(unsigned long)", module="/lib/libstdc++.so.6"),
        dict(function=long_name, file="/usr/include/c++/12/vector"), "add"], lost_bytes=1)
    assert "add at /src/server.c:12, through std::vector<>::operator<<(int)\n" in history.run("leaks").stdout


@pytest.mark.parametrize("limit, code", [("1M", 0), ("1 mib", 0), ("1023K", 23), ("0", 23), ("lots", 2)])
def test_fail_over(history, limit, code):
    history.process(lost_bytes=MIB)
    done = history.run("leaks", "--fail-over", limit, code=code)
    assert ("over the limit" in done.stderr) == (code == 23)


def test_fail_over_does_not_pass_what_was_never_checked(history):
    assert "cannot be checked" in history.run("leaks", "--fail-over", "0", code=1).stderr
    history.process(global_cycles=0, allocated_bytes=MIB)
    assert "No lost memory" not in history.run("leaks", "--fail-over", "0", code=1).stdout


def test_the_default_history_means_its_latest_run():
    path = Path(os.environ["XDG_STATE_HOME"], "isogc/history.db")
    path.parent.mkdir(parents=True)
    history = History(path)
    history.process(1, run=1, lost_bytes=MIB)
    history.process(2, run=2, start=SECOND)
    assert "the latest run" in isogc("leaks", "--fail-over", "0").stdout
    isogc("leaks", "--fail-over", "0", "--all", code=23)
    history.run("leaks", "--fail-over", "0", code=23)
    history.run("leaks", "--fail-over", "0", "--last")


def test_hostile_names_stay_text(history):
    history.site(history.process(command=HOSTILE), [dict(function=HOSTILE, file=HOSTILE * 99)],
                 lost_bytes=1)
    assert_harmless(history.run("leaks").stdout)
    assert_harmless("".join(map(str, sites(history)[0].values())))


def test_a_running_process_is_read_directly():
    with subprocess.Popen([BUILD / "tests/producer", "lose=1M", "cycles=3", "say", "sleep=60"],
                          stdout=subprocess.PIPE) as producer:
        try:
            producer.stdout.readline()
            done = isogc("leaks", producer.pid, "--json", "--fail-over", "1M", code=23)
        finally:
            producer.kill()
    (site,) = json.loads(done.stdout)["sites"]
    assert site["function"] == "parse_request" and site["file"].endswith("producer/main.c")
    assert site["lost_bytes"] == 5 * MIB  # two more cycles were asked for
    assert str(producer.pid) in isogc("leaks", producer.pid, code=1).stderr
