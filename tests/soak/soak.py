#!/usr/bin/python3
"""Runs a leaky threaded server, Redis and Guile under load, with the agent and the dashboard on them.

Meanwhile it kills and stops the agent, fills the history's disk, has the servers fork, and crowds the
processors. Every reply must be right and come in time, RSS must level off, and each event must be
stored or counted as dropped. It runs in namespaces of its own, so it sees no other process and leaves
none behind. Without root it needs user namespaces, and goes without eBPF."""
import argparse
import collections
import concurrent.futures
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "bench"))
from measuring import parse_options, status_mib  # noqa: E402

parser = argparse.ArgumentParser()
parser.add_argument("--seconds", type=int, default=1200, help="default: 1200")
parser.add_argument("--seed", type=int, default=random.randrange(10**6))
OPTIONS = parse_options(__doc__, runs=None, parser=parser)

from clients import HANG_SECONDS, Client  # noqa: E402
from conftest import BUILD, LIBISOGC  # noqa: E402
from faults import Faults  # noqa: E402
from libgc import OURS  # noqa: E402
from recording import Stage, stop, until, until_ended, until_known  # noqa: E402
from top import Dashboard  # noqa: E402
from verdict import check_history, check_memory  # noqa: E402

PRELOADED = {"LD_PRELOAD": str(LIBISOGC)}
# Each has a command that the socket's name ends, an environment, and a number of clients.
SERVERS = {
    "server": ([BUILD / "tests/soak/server"], PRELOADED, 6),
    "redis": (["redis-server", "--port", "0", "--save", "", "--unixsocket"], PRELOADED, 2),
    "guile": (["guile", HERE / "server.scm"], OURS, 3),
}
# Keys that neither freeze the dashboard nor end it.
DASHBOARD_KEYS = [b"\n", b"\n", b"\t", b"\t", b"\033", b"\033OA", b"\033OB", b"[", b"]", b"c"]


class Server:
    def __init__(self, stage, name, command, settings, client_count):
        self.socket, self.log = stage.folder / f"{name}.socket", stage.folder / f"{name}.log"
        with open(self.log, "w") as log:
            self.process = stage.start(*command, self.socket, stdout=log, stderr=log, cwd=stage.folder,
                                       env=os.environ | settings | {"XDG_CACHE_HOME": stage.folder})
        until(lambda: self.socket.exists() or self.process.poll() is not None)
        self.check_alive()
        # Its own totals, which outlast it.
        self.shared, = (open(path, "rb") for path in Path(f"/proc/{self.process.pid}/fd").iterdir()
                        if os.path.realpath(path).startswith("/memfd:isogc "))
        self.clients = [Client(self.socket, f"{name}{n}", OPTIONS.seed) for n in range(client_count)]

    def check_alive(self):
        assert self.process.poll() is None, f"{self.process}\n{self.log.read_text()[-2000:]}"


def watch(servers, samples, ending):
    """Uses the dashboard as a restless person would, and samples everybody's memory."""
    dashboard, chance = Dashboard(BUILD, (160, 50)), random.Random(OPTIONS.seed)
    processes = {name: server.process for name, server in servers.items()}
    drawn_at = time.monotonic()
    while not ending.is_set():
        dashboard.press(chance.choice(DASHBOARD_KEYS))
        if dashboard.drain(0.5):
            drawn_at = time.monotonic()
        assert time.monotonic() - drawn_at < HANG_SECONDS, "the dashboard hangs"
        for name, process in {**processes, "dashboard": dashboard.process}.items():
            assert process.poll() is None, process
            samples[name].append(status_mib(process.pid, "VmRSS"))
    dashboard.process.terminate()
    assert dashboard.close() in (0, -signal.SIGTERM), dashboard.process


def inflict(faults, tasks):
    """Until the time is up, or a task has ended, which it does early only by failing."""
    began, counts = time.monotonic(), collections.Counter()
    for fault in faults.endless():
        if time.monotonic() - began > OPTIONS.seconds or any(task.done() for task in tasks):
            return counts
        print(f"{time.monotonic() - began:6.0f} s  {fault.__name__.replace('_', ' ')}", flush=True)
        fault()
        counts[fault.__name__.replace("_", " ")] += 1
        faults.linger()


def soak(stage, db):
    """Returns the complaints that did not end it at once."""
    servers = {name: Server(stage, name, *details) for name, details in SERVERS.items()}
    faults = Faults(stage, db, servers, OPTIONS.seed, longest_seconds=min(OPTIONS.seconds / 20, 20))
    clients = [client for server in servers.values() for client in server.clients]
    samples, ending = collections.defaultdict(list), threading.Event()
    for server in servers.values():
        until_known(db, server.process.pid)
    with concurrent.futures.ThreadPoolExecutor(len(clients) + 1) as pool:
        tasks = [pool.submit(client.run, ending) for client in clients]
        tasks.append(pool.submit(watch, servers, samples, ending))
        try:
            counts = inflict(faults, tasks)
        finally:
            ending.set()
            for server in servers.values():
                server.check_alive()
    for task in tasks:
        task.result()
    for server in servers.values():
        server.process.terminate()
        assert server.process.wait(HANG_SECONDS) in (0, -signal.SIGTERM), server.process
        until_ended(db, server.process.pid)
    stop(faults.agent)
    print("\n" + ", ".join(f"{name}: {count}" for name, count in sorted(counts.items())) + "\n")
    return [*check_memory(samples, OPTIONS.seconds), *check_history(db, servers, faults.outages)]


def main():
    if os.getpid() != 1:
        os.execvp("unshare", ["unshare", *(["--map-root-user"] if os.geteuid() else []), "--pid",
                              "--kill-child", "--mount-proc", sys.executable, *sys.argv])
    folder = Path(tempfile.mkdtemp(prefix="isogc-soak-"))
    print(f"Seed {OPTIONS.seed}. After a failure, the logs and the history stay in {folder}.")
    disk = folder / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={64 + OPTIONS.seconds // 4}M", "soak", disk],
                   check=True)
    try:
        complaints = soak(Stage(folder), disk / "history.db")
    finally:
        for path in disk.glob("history.db*"):
            shutil.copy(path, folder)
        subprocess.run(["umount", "--lazy", disk], check=True)
    if complaints:
        sys.exit("\n".join(["FAILED", *complaints]))
    shutil.rmtree(folder)
    print("Passed.")


if __name__ == "__main__":
    main()
