"""Debian's servers under load on loopback give the answers that they give on glibc."""
import concurrent.futures
import contextlib
import glob
import hashlib
import http.client
import os
import shutil
import socket

import pytest

from programs import EVERYTHING, on_route, run, running
from recording import NOBODY, public, rows, until  # noqa: F401

# PostgreSQL refuses to be root.
AS_USER = NOBODY if os.geteuid() == 0 else {}
CLIENTS = 4


def installed(name):
    folders = ["/usr/sbin", "/usr/bin", *sorted(glob.glob("/usr/lib/postgresql/*/bin"))]
    return shutil.which(name, path=":".join(folders)) or pytest.skip(f"{name} is not installed")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def output_of(*command):
    result = run(command, **AS_USER)
    assert result.returncode == 0, result
    return result.stdout


def in_parallel(client):
    with concurrent.futures.ThreadPoolExecutor(CLIENTS) as pool:
        return list(pool.map(client, range(CLIENTS)))


def redis(folder, port):
    """Debian's is linked with jemalloc."""
    yield [installed("redis-server"), "--bind", "127.0.0.1", "--port", port, "--dir", folder,
           "--appendonly", "yes", "--enable-debug-command", "local", "--logfile", folder / "log"]

    def ask(*words):
        return output_of("redis-cli", "-p", port, *words)

    until(lambda: run(["redis-cli", "-p", port, "ping"]).stdout == "PONG\n")
    script = "for i = 1, 30000 do redis.call('zadd', 'z' .. i % 50, i, string.rep(i, 40)) end"
    answers = [ask("eval", script, 0), ask("bgsave"), ask("debug", "populate", 50000, "key", 300)]
    output_of("redis-benchmark", "-p", port, "-n", 10000, "-P", 8, "-t", "incr,get,sadd,hset")
    until(lambda: "rdb_bgsave_in_progress:0" in ask("info", "persistence"))
    yield [*answers, ask("debug", "reload"), ask("dbsize"), ask("debug", "digest")]


def memcached(folder, port):
    yield [installed("memcached"), "-l", "127.0.0.1", "-p", port, "-t", CLIENTS, "-m", 256]

    def client(number):
        digest = hashlib.md5()
        for first in range(0, 3000, 100):
            with socket.create_connection(("127.0.0.1", port), 60) as connection:
                for key in range(first, first + 100):
                    value = b"%d," % key * (key % 1500)
                    connection.sendall(b"set %d.%d 0 0 %d noreply\r\n%s\r\n"
                                       % (number, key, len(value), value))
                keys = b" ".join(b"%d.%d" % (number, key) for key in range(0, first, 50))
                connection.sendall(b"get none %s\r\nquit\r\n" % keys)
                digest.update(connection.makefile("rb").read())
        return digest.hexdigest()

    yield in_parallel(client)


def nginx(folder, port):
    (folder / "page.txt").write_text("".join(f"line {i}\n" for i in range(5000)))
    paths = " ".join(f"{kind}_temp_path {kind};"
                     for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(f"""
        daemon off; pid pid; worker_processes 2; events {{}}
        http {{ access_log off; {paths} gzip on; gzip_types *;
            server {{ listen 127.0.0.1:{port}; root {folder};
                location /proxied/ {{ proxy_pass http://127.0.0.1:{port}/; }} }} }}""")
    yield [installed("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "log"]

    def client(number):
        digest = hashlib.md5()
        for _ in range(10):
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, 60)) as connection:
                for path in ["/page.txt", "/proxied/page.txt", "/missing"] * 8:
                    encoding = "gzip" if number % 2 else "identity"
                    connection.request("GET", path, headers={"Accept-Encoding": encoding})
                    digest.update(connection.getresponse().read())
        return digest.hexdigest()

    yield in_parallel(client)


def postgres(folder, port):
    output_of(installed("initdb"), "--no-sync", "-U", "test", "-A", "trust", folder / "data")
    yield [installed("postgres"), "-D", folder / "data", "-p", port, "-k", folder, "-F",
           "-h", "127.0.0.1", "-c", "log_min_messages=fatal"]
    target = ["-h", "127.0.0.1", "-p", port, "-U", "test", "postgres"]
    until(lambda: run([installed("pg_isready"), *target[:-1]]).returncode == 0)
    output_of(installed("pgbench"), "-i", *target)
    output_of(installed("pgbench"), "-c", CLIENTS, "-t", 200, *target)
    yield output_of(installed("psql"), "-XAt", "-c", "set work_mem = '64MB'", "-c", """
        select count(*), sum(delta) = (select sum(abalance) from pgbench_accounts)
            from pgbench_history;
        select md5(string_agg(md5(a.aid::text), '' order by md5(b.aid::text)))
            from pgbench_accounts a join pgbench_accounts b on a.aid = 100001 - b.aid""", *target)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def answers_of(server, folder, start):
    """A server is a generator: of its command line, and then of its answers."""
    folder.mkdir()
    folder.chmod(0o777)
    port = free_port()
    steps = server(folder, port)
    with running([*start, *next(steps)], **AS_USER) as process:
        until(lambda: process.poll() is not None or is_listening(port))
        assert process.poll() is None, process.communicate()
        answers = next(steps)
        process.terminate()
        errors = process.communicate(timeout=60)[1]
    assert process.returncode == 0 and "isogc" not in errors, errors
    return answers


ON_GLIBC = {}


@pytest.mark.skipif(not EVERYTHING, reason="make test-programs runs the servers")
@pytest.mark.parametrize("route, stress", [("tracking", 0), ("tracking", 1), ("snapshot", 1)])
@pytest.mark.parametrize("server", [redis, memcached, nginx, postgres])
def test_under_load(server, route, stress, public):  # noqa: F811
    if server not in ON_GLIBC:
        ON_GLIBC[server] = answers_of(server, public / "plain", [])
    db = public / "open/history.db"
    # The user may have no way into the build.
    launcher = [shutil.copy(word, public) if i == 0 else word
                for i, word in enumerate(on_route(route))]
    start = [*launcher, "env", f"ISOGC_STRESS={stress}", public / "bin/isogc", "run", "--quiet",
             "--db", db, "--"]
    assert answers_of(server, public / "collected", start) == ON_GLIBC[server]
    assert rows(db, "SELECT command FROM processes WHERE stood_down != 'none'"
                    " OR exit_signal IS NOT NULL") == []
    if stress:
        assert rows(db, "SELECT 1 FROM cycles WHERE cause = 'stress' LIMIT 1")
