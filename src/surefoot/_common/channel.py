"""Messages between two processes that trust each other, over a Unix socket. Each is its length and then its body."""

import json
import socket
import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self

HEADER = struct.Struct("!Q")
_MOST_DESCRIPTORS = 2


def frame(body: bytes) -> bytes:
    return HEADER.pack(len(body)) + body


class Channel:
    """JSON values and descriptors over a Unix socket. A peer that has gone is a `ConnectionError`."""

    def __init__(self, end: socket.socket | int) -> None:
        self._socket = socket.socket(fileno=end) if isinstance(end, int) else end
        self._socket.setblocking(True)  # whatever the application's default timeout is

    @classmethod
    def pair(cls) -> tuple[Self, Self]:
        near, far = socket.socketpair()
        return cls(near), cls(far)

    def send(self, message: object, descriptors: Sequence[int] = ()) -> None:
        data = frame(json.dumps(message).encode())
        sent = socket.send_fds(self._socket, [data], descriptors) if descriptors else 0
        if sent < len(data):
            self._socket.sendall(data[sent:])

    def receive(self) -> Any:
        return self.receive_with_descriptors()[0]

    def receive_with_descriptors(self) -> tuple[Any, list[int]]:
        first, descriptors, _, _ = socket.recv_fds(self._socket, HEADER.size, _MOST_DESCRIPTORS)
        [length] = HEADER.unpack(self._complete(first, HEADER.size))
        return json.loads(self._complete(b"", length)), descriptors

    def hang_up(self) -> None:
        """Stop sending. Unlike closing, this reaches the peer even if a forked process holds a copy of our end."""
        with suppress(OSError):  # already closed, here or there
            self._socket.shutdown(socket.SHUT_WR)

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _complete(self, data: bytes, size: int) -> bytes:
        while len(data) < size:
            if not (more := self._socket.recv(size - len(data))):
                raise ConnectionResetError("the other process has gone")
            data += more
        return data
