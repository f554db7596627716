"""relay.py DIR [UPSTREAM]: an HTTP relay on loopback that injects faults.

It writes its address to DIR/url, reads DIR/rules before each request, and logs to DIR/requests and
DIR/replies. tests/README.md lists the rules. Bodies are streamed, and the Host header is passed on as
it came, so that signatures hold.
"""

import hashlib
import itertools
import os
import re
import socket
import struct
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from io import BufferedReader

CONDITIONS = {"method", "path", "range", "if-header", "nth"}
ACTIONS = {"delay", "hold", "hold-reply", "rate", "total-rate", "cut", "silent", "crawl", "cut-upload",
           "silent-upload", "no-length", "status", "header", "body", "body-file", "forward", "lose-reply",
           "reset-connection", "ignore-range", "need-length", "keep-body", "flip-upload", "drop-header",
           "store-at-most"}
PIECE = 1 << 16

Actions = dict[str, str]


class Hangup(Exception):
    """The connection is to be closed."""


def size(text: str) -> int:
    return int(text[:-1]) << 10 * (1 + "KMG".index(text[-1])) if text[-1] in "KMG" else int(text)


class Head:
    """The first line and the headers of a request or a reply."""

    def __init__(self, line: str, headers: Iterable[str]) -> None:
        self.line = line
        self.headers = list(headers)

    @classmethod
    def read(cls, source: BufferedReader) -> "Head":
        lines = list(iter(lambda: source.readline().decode("latin-1").rstrip("\r\n"), ""))
        if not lines:
            raise Hangup
        return cls(lines[0], lines[1:])

    def word(self, index: int) -> str:
        return self.line.split(" ")[index]

    def get(self, name: str) -> str:
        values = (h.partition(":")[2].strip() for h in self.headers if h.lower().startswith(name + ":"))
        return next(values, "")

    def drop(self, *names: str) -> None:
        self.headers = [h for h in self.headers if h.partition(":")[0].lower() not in names]

    def chunked(self) -> bool:
        return self.get("transfer-encoding") == "chunked"

    def encode(self) -> bytes:
        return "\r\n".join([self.line, *self.headers, "", ""]).encode("latin-1")


def read_exactly(source: BufferedReader, count: int) -> Iterator[bytes]:
    while count:
        piece = source.read1(min(count, PIECE))
        if not piece:
            raise Hangup
        count -= len(piece)
        yield piece


def read_body(source: BufferedReader, head: Head) -> Iterator[bytes]:
    def chunks() -> Iterator[bytes]:
        count = 1
        while count:
            line = source.readline()
            if not line.endswith(b"\n"):
                raise Hangup
            count = int(line, 16)
            yield from read_exactly(source, count)
            source.readline()

    return chunks() if head.chunked() else read_exactly(source, int(head.get("content-length") or 0))


def framed(head: Head, body: Iterable[bytes]) -> Iterator[bytes]:
    yield head.encode()
    if head.chunked():
        yield from (b"%x\r\n%s\r\n" % (len(piece), piece) for piece in body if piece)
        yield b"0\r\n\r\n"
    else:
        yield from body


class Rule:
    def __init__(self, words: list[str]) -> None:
        self.seen = 0
        self.terms: Actions = {}
        for name, _, value in (word.partition("=") for word in words):
            if name not in CONDITIONS | ACTIONS:
                raise ValueError(f"no such word in a rule: {name}")
            self.terms[name] = f"{self.terms[name]}\n{value}" if name in self.terms else value

    def applies(self, request: Head) -> bool:
        term = self.terms.get
        if not (re.fullmatch(term("method", ".*"), request.word(0))
                and re.search(term("path", ""), request.word(1))
                and re.search(term("range", ""), request.get("range"))
                and re.search(term("if-header", ""), "\n".join(request.headers), re.I | re.M)):
            return False
        self.seen += 1
        first, dash, last = term("nth", "1-").partition("-")
        return int(first) <= self.seen <= int((last or self.seen) if dash else first)


class Pace:
    """A link that carries one piece at a time."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.free_at = 0.0

    def carry(self, count: int, rate: int) -> None:
        with self.lock:
            # The slack makes up for sleeps that overran.
            self.free_at = max(self.free_at, time.monotonic() - 0.01) + count / rate
            wait = self.free_at - time.monotonic()
        time.sleep(max(wait, 0))


class Relay:
    def __init__(self, directory: str, upstream: str) -> None:
        self.directory = directory
        self.upstream = ("127.0.0.1", int(upstream.rpartition(":")[2])) if upstream else None
        self.link = Pace()
        self.lock = threading.Lock()
        self.rules: list[Rule] = []
        self.rules_read = 0

    def actions_for(self, request: Head) -> Actions:
        with self.lock, open(f"{self.directory}/rules", encoding="latin-1", newline="") as file:
            written = file.read().split("\0\0")[:-1]
            for text in written[self.rules_read:]:
                self.rules = [] if text == "reset" else [*self.rules, Rule(text.split("\0"))]
            self.rules_read = len(written)
            matches = [rule for rule in self.rules if rule.applies(request)]
        return {name: value for rule in reversed(matches) for name, value in rule.terms.items()}

    def log(self, name: str, line: str) -> None:
        with self.lock, open(f"{self.directory}/{name}", "a", encoding="latin-1") as file:
            file.write(line + "\n")


class Connection:
    def __init__(self, relay: Relay, client: socket.socket, number: int) -> None:
        self.relay = relay
        self.client = client
        self.number = number
        self.source = client.makefile("rb")
        self.link = Pace()
        self.actions: Actions = {}

    def serve(self) -> None:
        with self.client, self.source:
            try:
                while True:
                    self.exchange(Head.read(self.source))
            except (Hangup, ConnectionError):
                pass

    def exchange(self, request: Head) -> None:
        actions = self.actions = self.relay.actions_for(request)
        name = f"{request.word(0)} {request.word(1)}"
        self.relay.log("requests", "\t".join([name, *request.headers, f"connection={self.number}"]))
        time.sleep(float(actions.get("delay", 0)))
        self.wait_for_release("hold")
        if "reset-connection" in actions:
            self.client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            raise Hangup
        if "need-length" in actions and request.chunked():
            actions["status"] = "411"
        if not self.relay.upstream:
            actions.setdefault("status", "404")
        if request.get("expect"):
            self.client.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")

        with socket.socket() as server, server.makefile("rb") as answers:
            forwarding = "status" not in actions or "forward" in actions
            if forwarding and self.relay.upstream:
                server.connect(self.relay.upstream)
                server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if request.word(0) == "CONNECT":
                    self.tunnel(server)
            uploaded = self.upload(request, server if forwarding else None)
            if forwarding:
                reply = Head.read(answers)
                body = read_body(answers, reply)
            if "status" in actions:
                reply, body = self.invent_reply()
            if request.word(0) == "HEAD":
                reply.drop("transfer-encoding")
                body = iter([])
            self.relay.log("replies", f"{name} {reply.word(1)} {uploaded}")
            self.answer(reply, body)

    def upload(self, request: Head, server: socket.socket | None) -> str:
        """Takes in the request's body, passes it on, and returns its size and digest."""
        state, count = hashlib.sha256(), 0

        def body() -> Iterator[bytes]:
            nonlocal count
            for piece in self.shape(read_body(self.source, request), "-upload"):
                state.update(piece)
                count += len(piece)
                if "keep-body" in self.actions:
                    with open(self.actions["keep-body"], "ab") as file:
                        file.write(piece)
                if "flip-upload" in self.actions and count == len(piece):
                    piece = bytes([piece[0] ^ 1]) + piece[1:]
                yield piece

        request.drop("expect", *(["range", "if-range"] if "ignore-range" in self.actions else []))
        request.drop(*self.actions.get("drop-header", "").lower().split())
        passed = body()
        if "store-at-most" in self.actions:
            kept = b"".join(passed)[:size(self.actions["store-at-most"])]
            request = Head(request.line, request.headers)
            request.drop("content-length", "transfer-encoding")
            request.headers.append(f"Content-Length: {len(kept)}")
            passed = iter([kept])
        for piece in framed(request, passed):
            try:
                if server:
                    server.sendall(piece)
            except ConnectionError:
                server = None  # It has refused early, and its reply says why.
        return f"{count} {state.hexdigest()}"

    def invent_reply(self) -> tuple[Head, Iterator[bytes]]:
        body = self.actions.get("body", "").encode("latin-1")
        if "body-file" in self.actions:
            with open(self.actions["body-file"], "rb") as file:
                body = file.read()
        return Head(f"HTTP/1.1 {self.actions['status']} Injected", [f"Content-Length: {len(body)}"]), iter([body])

    def answer(self, reply: Head, body: Iterator[bytes]) -> None:
        self.wait_for_release("hold-reply")
        if "lose-reply" in self.actions:
            raise Hangup
        headers = self.actions.get("header", "").splitlines()
        reply.drop("connection", *(header.partition(":")[0].lower() for header in headers))
        reply.headers += [header for header in headers if not header.endswith(":")]
        if "ignore-range" in self.actions:
            reply.drop("accept-ranges")
        if "no-length" in self.actions:
            reply.drop("content-length", "transfer-encoding")
            reply.headers.append("Connection: close")
        for piece in framed(reply, self.shape(body, "")):
            self.client.sendall(piece)
        if "no-length" in self.actions:
            raise Hangup

    def shape(self, body: Iterator[bytes], side: str) -> Iterator[bytes]:
        """Passes a body on at the pace that the rules set, up to the fault that they put in it."""
        fault = next((name for name in ("cut", "silent", "crawl") if name + side in self.actions), None)
        left = size(self.actions[fault + side]) if fault else sys.maxsize
        for piece in body:
            yield from self.throttle(piece[:left])
            rest, left = piece[left:], max(left - len(piece), 0)
            if rest and fault == "cut":
                raise Hangup
            if rest and fault == "silent":
                threading.Event().wait()
            for byte in rest:
                time.sleep(0.01)
                yield bytes([byte])

    def throttle(self, piece: bytes) -> Iterator[bytes]:
        links = [(link, size(self.actions[name]))
                 for name, link in (("rate", self.link), ("total-rate", self.relay.link)) if name in self.actions]
        step = min([PIECE, *(rate // 50 + 1 for _, rate in links)])
        for start in range(0, len(piece), step):
            part = piece[start:start + step]
            for link, rate in links:
                link.carry(len(part), rate)
            yield part

    def wait_for_release(self, action: str) -> None:
        while action in self.actions and not os.path.exists(
                f"{self.relay.directory}/release-{self.actions[action]}"):
            time.sleep(0.01)

    def tunnel(self, server: socket.socket) -> None:
        """Acts as a proxy whose every tunnel leads to the upstream."""
        def copy(source: socket.socket, sink: socket.socket) -> None:
            try:
                while piece := source.recv(PIECE):
                    sink.sendall(piece)
                sink.shutdown(socket.SHUT_WR)
            except OSError:
                pass

        self.client.sendall(b"HTTP/1.1 200 Connected\r\n\r\n")
        threading.Thread(target=copy, args=(self.client, server)).start()
        copy(server, self.client)
        raise Hangup


def main() -> None:
    relay = Relay(sys.argv[1], sys.argv[2] if len(sys.argv) > 2 else "")
    listener = socket.create_server(("127.0.0.1", 0), backlog=256)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    relay.log("url", f"http://127.0.0.1:{listener.getsockname()[1]}")
    for number in itertools.count(1):
        threading.Thread(target=Connection(relay, listener.accept()[0], number).serve).start()


if __name__ == "__main__":
    main()
