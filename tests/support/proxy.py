"""A TCP proxy that fails the way networks do."""

import contextlib
import socket
import threading
from dataclasses import dataclass, field

READY_FOR_QUERY = b"Z\x00\x00\x00\x05"


@dataclass(eq=False)
class _Connection:
    client: socket.socket
    server: socket.socket
    sent: bytearray = field(default_factory=bytearray)
    silent: bool = False
    answer_dropped: threading.Event | None = None

    def cut(self):
        for end in (self.client, self.server):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class Proxy:
    """Forwards `port` to the server at `target`: a port or a Unix socket's path, which may be changed.

    Bytes to look for are matched in any letter case.
    """

    def __init__(self, target, host="127.0.0.1", latency=0):
        self.latency = latency  # seconds before each piece of an answer
        self.target = target
        self.host = host
        self._listener = socket.create_server((host, 0))
        self.port = self._listener.getsockname()[1]
        self._lock = threading.Lock()
        self._connections = set()
        self._threads = []
        self._silence_new = False
        self._traps = []
        self._closing = threading.Event()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)

    def __enter__(self):
        self._acceptor.start()
        return self

    def __exit__(self, *exc_info):
        self._closing.set()
        self._acceptor.join()
        self._listener.close()
        self.cut()
        for thread in self._threads:
            thread.join()

    def url(self, database="postgres", user="postgres"):
        return f"postgresql://{user}@{self.host}:{self.port}/{database}?sslmode=disable&gssencmode=disable"

    def blackhole(self, when=None):
        """Discard traffic and keep the sockets open, so that neither end hears anything, not even a close.

        This hits all present and future connections, or only the present ones whose client has sent `when`.
        Returns how many present connections it hit.
        """
        with self._lock:
            self._silence_new |= when is None
            hit = [each for each in self._connections if when is None or when.lower() in each.sent]
            for connection in hit:
                connection.silent = True
            return len(hit)

    def heal(self):
        """Let new connections through. Those in the black hole have lost bytes, so they stay dead until `cut`."""
        with self._lock:
            self._silence_new = False

    def cut(self):
        """Close all present connections, and return how many there were."""
        with self._lock:
            for connection in self._connections:
                connection.cut()
            return len(self._connections)

    def drop_answer(self, to):
        """Once: let the server finish the next request containing `to`, then close instead of passing on its answer.

        Returns an event that is set when that has happened. A statement that the client has prepared is sent
        by name, without its text.
        """
        dropped = threading.Event()
        with self._lock:
            self._traps.append((to.lower(), dropped))
        return dropped

    def disarm(self, dropped):
        """Take back a `drop_answer` whose request has not come."""
        with self._lock:
            self._traps = [trap for trap in self._traps if trap[1] is not dropped]

    def _accept(self):
        self._listener.settimeout(0.05)
        while not self._closing.is_set():
            with contextlib.suppress(TimeoutError):
                self._connect(self._listener.accept()[0])

    def _connect(self, client):
        target = self.target
        server = socket.socket(socket.AF_INET if isinstance(target, int) else socket.AF_UNIX)
        try:
            server.connect(("127.0.0.1", target) if isinstance(target, int) else target)
        except OSError:
            server.close()
            client.close()
            return
        with self._lock:
            connection = _Connection(client, server, silent=self._silence_new)
            self._connections.add(connection)
        thread = threading.Thread(target=self._serve, args=[connection], daemon=True)
        self._threads.append(thread)
        thread.start()

    def _serve(self, connection):
        with connection.client, connection.server:
            answers = threading.Thread(target=self._forward_answers, args=[connection], daemon=True)
            answers.start()
            self._forward_requests(connection)
            answers.join()
            with self._lock:
                self._connections.remove(connection)

    def _forward_requests(self, connection):
        with _relaying(connection):
            for data in _chunks(connection.client):
                if not connection.silent:
                    self._note_request(connection, data)
                    connection.server.sendall(data)

    def _note_request(self, connection, data):
        with self._lock:
            connection.sent += data.lower()
            for wanted, dropped in self._traps:
                # Reach back into earlier chunks, in case the bytes are split between two.
                if wanted in connection.sent[-(len(data) + len(wanted) - 1) :]:
                    self._traps.remove((wanted, dropped))
                    connection.answer_dropped = dropped
                    break

    def _forward_answers(self, connection):
        withheld = b""
        with _relaying(connection):
            for data in _chunks(connection.server):
                if connection.answer_dropped:
                    # The first bytes of an answer can come before the commit; only its last message comes after.
                    withheld += data
                    if READY_FOR_QUERY in withheld:
                        connection.cut()
                        connection.answer_dropped.set()
                        return
                elif not connection.silent:
                    self._closing.wait(self.latency)
                    connection.client.sendall(data)


@contextlib.contextmanager
def _relaying(connection):
    """When one end closes, close the other, unless a black hole hides that."""
    with contextlib.suppress(OSError):
        yield
    if not connection.silent:
        connection.cut()


def _chunks(source):
    if source.family == socket.AF_INET:
        source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    while data := source.recv(65536):
        yield data
