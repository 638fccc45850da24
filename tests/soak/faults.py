"""What is done to the agent, its disk, the servers and the processors while the load runs."""
import contextlib
import os
import random
import re
import signal
import time
import urllib.request

from clients import ask
from recording import AGENT, isogc, rows, until

SOURCES = [None, "both", "shm", "bpf"]


class Faults:
    def __init__(self, stage, db, servers, seed, longest_seconds):
        self.stage, self.db, self.servers = stage, db, servers
        self.chance, self.longest_seconds = random.Random(seed), longest_seconds
        self.outages = []  # (from, to) in Unix nanoseconds: when events may be dropped
        self.agent = stage.agent(db, "--listen", "0", source=None)
        self.has_bpf = "for want of eBPF" not in self.agent.log()

    def endless(self):
        """Every fault in turn, in a new order each time."""
        faults = [self.kill_agent, self.stop_agent, self.fill_disk, self.kill_agent_on_full_disk,
                  self.crowd_processors, self.fork, self.use_commands]
        while True:
            yield from self.chance.sample(faults, len(faults))

    def linger(self):
        time.sleep(self.chance.uniform(0, self.longest_seconds))

    def history_failing(self):
        url = re.search(r"http://\S+", self.agent.log())[0]
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as metrics:
            return b"\nisogc_agent_history_failing 1" in metrics.read()

    @contextlib.contextmanager
    def outage(self):
        began = time.time_ns()
        yield
        until(lambda: not self.history_failing())
        self.outages.append((began, time.time_ns()))

    @contextlib.contextmanager
    def without_agent(self):
        assert self.agent.poll() is None, self.agent.log()
        self.agent.kill()
        self.agent.wait()
        yield
        self.agent = self.stage.agent(self.db, "--listen", "0",
                                      source=self.chance.choice(SOURCES) if self.has_bpf else None)

    @contextlib.contextmanager
    def full_disk(self):
        """The log is emptied first, or the history could live off its room for minutes."""
        def fill():
            with contextlib.suppress(OSError):
                while True:
                    filler.write(bytes(1 << 20))
            return self.history_failing()
        rows(self.db, "PRAGMA wal_checkpoint(TRUNCATE)")
        path = self.db.with_name("filler")
        with open(path, "wb", buffering=0) as filler:
            until(fill)
        assert "the disk is full" in self.agent.log(), self.agent.log()
        yield
        path.unlink()

    def kill_agent(self):
        with self.outage(), self.without_agent():
            self.linger()

    def stop_agent(self):
        with self.outage():
            self.agent.send_signal(signal.SIGSTOP)
            self.linger()
            self.agent.send_signal(signal.SIGCONT)

    def fill_disk(self):
        with self.outage(), self.full_disk():
            self.linger()

    def kill_agent_on_full_disk(self):
        """An agent that starts there may refuse or wait, but must say why."""
        with self.outage(), contextlib.ExitStack() as until_freed:
            until_freed.enter_context(self.full_disk())
            with self.without_agent():
                log = self.stage.folder / "full.log"
                with open(log, "w") as errors:
                    agent = self.stage.start(AGENT, "--db", self.db, stderr=errors)
                until(lambda: "the disk is full" in log.read_text() or agent.poll() is not None)
                assert "the disk is full" in log.read_text(), log.read_text()
                agent.kill()
                agent.wait()
                until_freed.close()

    def crowd_processors(self):
        hogs = [self.stage.start("sh", "-c", "while :; do :; done", stdin=None, stdout=None)
                for _ in range(4 * len(os.sched_getaffinity(0)))]
        self.fork()
        self.linger()
        for hog in hogs:
            hog.kill()
            hog.wait()

    def fork(self):
        for name in "server", "guile":
            status = ask(self.servers[name].socket, b"FORK")
            assert status == b":0\r\n", f"{name}'s child ended with the status {status}"
        redis = self.servers["redis"].socket
        assert ask(redis, b"BGSAVE").startswith(b"+Background saving started")
        until(lambda: b"rdb_bgsave_in_progress:0" in ask(redis, b"INFO persistence"))
        assert b"rdb_last_bgsave_status:ok" in ask(redis, b"INFO persistence")
        checked = isogc(self.stage.folder / "dump.rdb", program="redis-check-rdb")
        assert checked.returncode == 0, checked.stdout

    def use_commands(self):
        commands = [["ps"], *(["collect", server.process.pid] for server in self.servers.values()),
                    ["leaks", "--db", self.db], ["report", "--db", self.db]]
        for command in commands:
            done = isogc(*command)
            assert done.returncode == 0, done
