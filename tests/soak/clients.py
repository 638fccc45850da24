"""The load: clients that know what each reply must be. All three servers speak Redis's protocol."""
import random
import socket

KEYS, BATCH, BATCHES_PER_CONNECTION = 4000, 100, 50
LONGEST_VALUE = 60_000
HANG_SECONDS = 60


def connect(path):
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(HANG_SECONDS)
    connection.connect(str(path))
    return connection


def exchange(connection, commands):
    """Sends a batch, and returns its replies."""
    end, replies = b"+PONG\r\n", bytearray()
    connection.sendall(b"\n".join([*commands, b"PING\n"]))
    while not replies.endswith(end):
        more = connection.recv(1 << 20)
        assert more, "the server hung up"
        replies += more
    return bytes(replies[:-len(end)])


def ask(path, command):
    with connect(path) as connection:
        return exchange(connection, [command])


class Client:
    """Has keys of its own, and a copy of their values."""

    def __init__(self, path, name, seed):
        self.path, self.chance = path, random.Random(f"{name} {seed}")
        self.keys = [f"{name}:{number}".encode() for number in range(KEYS)]
        self.noise = self.chance.randbytes(LONGEST_VALUE).hex().encode()
        self.values, self.requests = {}, 0

    def text(self):
        """Mostly short, and now and then of many pages."""
        start = self.chance.randrange(LONGEST_VALUE)
        return self.noise[start:start + min(int(200 * self.chance.paretovariate(1.2)), LONGEST_VALUE)]

    def get(self, key):
        value = self.values.get(key)
        return b"GET " + key, b"$%d\r\n%s\r\n" % (len(value), value) if value else b"$-1\r\n"

    def next_request(self):
        """A command, and the reply that it must get."""
        key, kind = self.chance.choice(self.keys), self.chance.randrange(10)
        if kind < 3:
            self.values[key] = self.text()
            return b"SET %s %s" % (key, self.values[key]), b"+OK\r\n"
        if kind < 6:
            text = self.text()
            self.values[key] = self.values.get(key, b"") + text
            return b"APPEND %s %s" % (key, text), b":%d\r\n" % len(self.values[key])
        if kind < 7:
            return b"DEL " + key, b":%d\r\n" % bool(self.values.pop(key, None))
        return self.get(key)

    def check(self, connection, requests):
        replies, at = exchange(connection, [command for command, _ in requests]), 0
        for command, reply in requests:
            assert replies.startswith(reply, at), (
                f"corrupt: {command[:40]} got {replies[at:at + 200]}, not {reply[:200]}")
            at += len(reply)
        self.requests += len(requests)

    def run(self, ending):
        """Connects again and again, so that the server's threads come and go."""
        while not ending.is_set():
            with connect(self.path) as connection:
                for _ in range(BATCHES_PER_CONNECTION):
                    self.check(connection, [self.next_request() for _ in range(BATCH)])
        with connect(self.path) as connection:
            self.check(connection, [self.get(key) for key in self.keys])
