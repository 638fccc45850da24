"""isogc report, on histories whose figures are known."""
import json
import math
import os
import random
import re
import subprocess
from html.parser import HTMLParser

import pytest

from synthetic import EPOCH, HOSTILE, MIB, MS, SECOND, US, History, assert_harmless

SEED = int(os.environ.get("SEED", 1))


@pytest.fixture
def history(tmp_path):
    return History(tmp_path / "history.db")


def figures(history, *arguments):
    return json.loads(history.run("report", "--json", *arguments).stdout)


def findings(history):
    return " ".join(figures(history)["findings"])


def test_percentiles_are_exact_for_each_kind(history):
    print("seed", SEED)
    chance = random.Random(SEED)
    process = history.process()
    lengths = {"final": [chance.randrange(1 << chance.randrange(1, 24)) for _ in range(2345)],
               "full": [5 * MS] * 100 + [9 * MS], "move": [7]}
    for kind, values in lengths.items():
        for value in values:
            history.event("pause", process, chance.randrange(SECOND), duration_ns=value, kind=kind)
    report = figures(history)
    everything = {key[6:]: value for key, value in report.items() if key.startswith("pause_")}
    for found, values in [*((report["pauses_by_kind"][kind], lengths[kind]) for kind in lengths),
                          (everything, sum(lengths.values(), []))]:
        for name, thousandths in dict(p50=500, p90=900, p99=990, p999=999, max=1000).items():
            assert found[f"{name}_ns"] == sorted(values)[math.ceil(len(values) * thousandths / 1000) - 1]


@pytest.mark.parametrize("round", range(8))
def test_mmu_agrees_with_trying_every_window(history, round):
    print("seed", SEED)
    chance = random.Random(SEED * 100 + round)
    tick, ticks = 100 * US, 1500
    process = history.process(end=ticks * tick)

    def scatter(gap, longest):
        at = 0
        while (end := (start := at + chance.randrange(gap)) + chance.randint(1, longest)) <= ticks:
            yield start, end
            at = end
    paused = [0.0] * ticks
    for start, end in scatter(chance.choice([20, 200]), 4):
        history.event("pause", process, end * tick, duration_ns=(end - start) * tick)
        paused[start:end] = [1.0] * (end - start)
    threads = [paused]
    for tid in range(round % 4):
        threads.append(lost := paused.copy())
        for start, end in scatter(chance.choice([30, 600]), 60):
            share = chance.randint(1, 50) / 100
            history.event("assist", process, end * tick, tid, span_ns=(end - start) * tick,
                          busy_ns=int((end - start) * tick * share))
            lost[start:end] = [value + share for value in lost[start:end]]

    curve = figures(history)["mmu"]
    assert [point["window_ns"] // MS for point in curve] == [1, 2, 5, 10, 20, 50, 100]
    for point in curve:
        width = point["window_ns"] // tick

        def utilisation(at):
            return max(0, 1 - max(sum(lost[at:at + width]) for lost in threads) / width)
        least = min(map(utilisation, range(ticks - width + 1)))
        assert point["utilisation"] == pytest.approx(least, abs=1e-4)
        assert utilisation((point["start_ns"] - EPOCH) // tick) == pytest.approx(least, abs=1e-4)


def test_mmu_finds_a_cluster_among_thousands_of_pauses(history):
    process = history.process(end=100 * SECOND)
    history.db.execute("BEGIN")
    for at in [*range(1, 3000), 1022.1, 1022.2, 1022.3]:
        history.event("pause", process, int(at * 20 * MS), duration_ns=MS)
    history.db.execute("COMMIT")
    assert figures(history)["mmu_10ms"] == pytest.approx(0.6)


def test_one_long_assist_slice_counts_whole(history):
    history.event("assist", history.process(), SECOND, busy_ns=900 * US, span_ns=10 * MS,
                  longest_ns=800 * US)
    assert figures(history)["mmu_1ms"] == pytest.approx(0.2)


def test_the_work_of_the_collection_at_exit_is_no_stall(history):
    process = history.process()
    history.event("assist", process, SECOND, busy_ns=MS, span_ns=MS)
    history.event("cycle", process, 9 * SECOND, duration_ns=9 * MS, cause="exit")
    history.event("assist", process, 9 * SECOND + 1, busy_ns=9 * MS, span_ns=9 * MS)
    assert figures(history)["mmu_10ms"] == pytest.approx(0.9)


def test_processes_do_not_stall_each_other(history):
    for at in 0, 4 * MS:
        history.event("pause", history.process(), SECOND + at, duration_ns=4 * MS)
    assert figures(history)["mmu_10ms"] == pytest.approx(0.6)


def test_triggers_private_share_and_leak_rate(history):
    process = history.process(lost_bytes=50 * MIB)
    history.event("cycle", process, SECOND, cause="growth", reclaimed_bytes=MIB, lost_bytes=10 * MIB)
    history.event("cycle", process, 6 * SECOND, scope="private", cause="waiting",
                  reclaimed_bytes=2 * MIB, lost_bytes=5 * MIB)
    history.event("cycle", process, 7 * SECOND, scope="request", cause="request", collections=40,
                  reclaimed_bytes=MIB)
    report = figures(history)
    assert {row["trigger"]: row["cycles"] for row in report["triggers"]} == dict(
        growth=1, waiting=1, request=40)
    assert report["private_share"] == 0.75
    assert report["lost_bytes_per_second"] == 5 * MIB  # from the exact total
    assert figures(history, "--since", f"@{EPOCH // SECOND + 5}")["lost_bytes_per_second"] == MIB


def test_a_healthy_run_has_nothing_to_change(history):
    history.cycle(history.process(), 1, SECOND)
    assert findings(history).startswith("Nothing to change")
    text = history.run("report").stdout
    assert re.search(r"final +1 +300 us +300 us", text) and re.search(r"1.00 ms +70.0%", text)


@pytest.mark.parametrize("name, fields, words", [
    ("pause", dict(duration_ns=9 * MS, budget_ns=MS, stop_ns=8 * MS, last_thread=77), "thread 77"),
    ("pause", dict(duration_ns=9 * MS, budget_ns=MS, scan_ns=8 * MS), "page tables"),
    ("pause", dict(duration_ns=9 * MS, budget_ns=MS, mark_ns=8 * MS), "lost its core"),
    ("pause", dict(duration_ns=9 * MS, budget_ns=MS, kind="full"), "ISOGC_COLLECTOR=bdr"),
    ("pause", dict(duration_ns=MS, budget_ns=MS, outcome="over_budget"), "Raise ISOGC_PAUSE_MS"),
    ("assist", dict(busy_ns=SECOND // 2, span_ns=SECOND), "allocates faster"),
    ("assist", dict(busy_ns=SECOND // 2, span_ns=SECOND, reason=1), "dirties pages"),
    ("notice", dict(notice="budget_scan", value=2 * MS), "page-table scan (2.00 ms)"),
    ("notice", dict(notice="hidden_pointer", value=64), "ISOGC_MODE=observe"),
    ("cycle", dict(cause="stress"), "ISOGC_STRESS")])
def test_a_finding_names_what_to_change(history, name, fields, words):
    process = history.process()
    history.event("cycle", process, 1)
    for second in range(1, 6):
        history.event(name, process, second * SECOND, **fields)
    assert words in findings(history)


def test_the_pause_blamed_is_one_that_overran(history):
    process = history.process()
    history.event("pause", process, SECOND, duration_ns=3 * MS, budget_ns=MS)
    history.event("pause", process, 2 * SECOND, duration_ns=5 * MS, budget_ns=5 * MS)
    assert "The worst took 3.00 ms against 1.00 ms" in findings(history)


def test_findings_name_lines_and_gaps(history):
    process = history.process(lost_bytes=MIB, mode="observe", pauses=9, allocated_bytes=100,
                              published_bytes=90)
    history.site(process, ["parse"], lost_bytes=MIB)
    history.site(process, ["remember"], live_bytes=MIB)
    history.site(process, ["share"], published_bytes=90)
    history.event("heap", process, SECOND, live_bytes=100 * MIB)
    history.event("heap", process, 9 * SECOND, live_bytes=200 * MIB)
    text = findings(history)
    for words in ("allocated in parse at /src/server.c:10", "ISOGC_MODE=collect", "from remember at",
                  "from share at", "9 pauses are missing"):
        assert words in text


def test_compare_sets_runs_side_by_side(history, tmp_path):
    after = History(tmp_path / "after.db")
    for run, pause, lost in (history, 400 * US, 4 * MIB), (after, 100 * US, MIB):
        process = run.process(lost_bytes=lost)
        run.cycle(process, 1, SECOND, pause)
        run.site(process, [dict(function="parse", line=lost // MIB)], lost_bytes=lost)
    text = history.run("report", "--compare", after.path).stdout
    assert re.search(r"pause max +400 us +100 us +-75.0%", text)
    assert len(re.findall(r"4.00 MiB +1.00 MiB +-75.0% +parse", text)) == 1
    assert figures(history, "--compare", after.path)["other"]["pause_max_ns"] == 100 * US
    page = history.run("report", "--compare", after.path, "--html", "-").stdout
    assert page.count("<svg") == 8 and "-75.0%" in page


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes


def test_the_page_is_self_contained_and_hostile_text_stays_text(history, tmp_path):
    for pid in 1, 2:
        process = history.process(pid, b"<img src=x>" + HOSTILE, lost_bytes=MIB)
        history.cycle(process, 1, SECOND)
        history.site(process, [dict(function=HOSTILE, file=HOSTILE)], lost_bytes=MIB, published_bytes=1)
    assert_harmless(history.run("report").stdout)
    path = tmp_path / "report.html"
    history.run("report", "--html", path)
    assert_harmless(path.read_text())
    shown = subprocess.run(
        ["chromium", "--headless", "--disable-gpu", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update",
         *(["--no-sandbox"] if os.geteuid() == 0 else []), f"--user-data-dir={tmp_path / 'profile'}",
         "--dump-dom", path.as_uri()], capture_output=True, text=True, timeout=120).stdout
    page = Page(shown)
    assert page.tags.count("svg") == 5 and not {"script", "img", "link"} & set(page.tags)
    assert not {"src", "href"} & {name for name, _ in page.attributes}
    assert "&lt;script&gt;alert(1)" in shown
    assert not any(re.search("nan|inf", value) for name, value in page.attributes if name == "d")


def test_any_numbers_give_a_report(history):
    """A watched process can write any value in any field."""
    print("seed", SEED)
    chance = random.Random(SEED)
    assert "No process was recorded" in history.run("report").stdout
    assert "</html>" in history.run("report", "--html", "-").stdout
    processes = [history.process(allocated_bytes=9), history.process(end=0, allocated_bytes=9)]
    for (table,) in history.db.execute("SELECT name FROM sqlite_schema WHERE name LIKE 'event_%'").fetchall():
        fields = [row[1] for row in history.db.execute(f"PRAGMA table_info({table})")][4:]
        for _ in range(40):
            history.event(table[6:], chance.choice(processes), chance.randrange(-SECOND, 11 * SECOND),
                          **{field: chance.choice([0, 1, 2, 99, 2**40, 2**63 - 1]) for field in fields})
    assert figures(history)["pauses"] == 40
    assert "</html>" in history.run("report", "--html", "-").stdout
    for name in "csv", "jsonl", "perfetto", "gclog":
        assert_harmless(history.run("export", "--format", name).stdout)
