"""A small HTTP server whose clients cost the supervisor nothing while they are slow or silent."""

import contextlib
import io
import logging
import socket
import socketserver
import sys
import threading
from collections.abc import Callable, Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any, NamedTuple

from surefoot._common import logs
from surefoot.errors import ConfigurationError

log = logging.getLogger("surefoot")

_MOST_CLIENTS = 64
_LONGEST_REQUEST = 16 * 1024
_LONGEST_SILENCE = 10.0


class Answer(NamedTuple):
    status: HTTPStatus
    text: str
    content_type: str = "text/plain; charset=utf-8"


class Server(socketserver.ThreadingTCPServer):
    """Each client has a thread. Past a bound, a new client displaces the oldest, so a probe always gets through."""

    allow_reuse_address = daemon_threads = True
    request_queue_size = 2 * _MOST_CLIENTS

    def __init__(self, host: str, port: int, routes: Mapping[str, Callable[[], Answer]]) -> None:
        self.routes = routes
        self._clients: dict[socket.socket, None] = {}  # oldest first
        self._lock = threading.Lock()
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except OSError as error:
            raise ConfigurationError(
                f"--health cannot listen on port {port} of {host!r} ({error.strerror}): "
                "give an address of this machine, and a port that is free"
            ) from None
        # It ends with the process, so it need never wake to look for a shutdown.
        threading.Thread(target=self.serve_forever, args=[None], name="surefoot-health", daemon=True).start()

    @property
    def url(self) -> str:
        host, port = self.socket.getsockname()[:2]
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    def process_request(self, request: Any, client_address: Any) -> None:
        with self._lock:
            self._clients[request] = None
            if len(self._clients) > _MOST_CLIENTS:
                oldest = next(iter(self._clients))
                del self._clients[oldest]
                with contextlib.suppress(OSError):
                    oldest.shutdown(socket.SHUT_RDWR)
        super().process_request(request, client_address)

    def shutdown_request(self, request: Any) -> None:
        with self._lock:
            self._clients.pop(request, None)
        super().shutdown_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        error = sys.exception()
        if error is not None and not isinstance(error, OSError):  # which is a client that has left
            log.warning("a health request failed: %s", logs.trouble(error))


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = _LONGEST_SILENCE
    error_content_type = "text/plain; charset=utf-8"
    error_message_format = "%(explain)s\n"

    def handle(self) -> None:
        head = b""
        while len(head) < _LONGEST_REQUEST and not head.endswith((b"\n\r\n", b"\n\n")):
            if not (line := self.rfile.readline(_LONGEST_REQUEST - len(head))):
                return
            head += line
        self.rfile.close()
        self.rfile = io.BytesIO(head)  # left to itself, the parser would hold megabytes for each client
        self.handle_one_request()

    def do_GET(self) -> None:
        if route := self.server.routes.get(self.path.partition("?")[0]):
            answer = route()
        else:
            answer = Answer(HTTPStatus.NOT_FOUND, f"not found: try {', '.join(self.server.routes)}\n")
        body = answer.text.encode()
        self.send_response(answer.status)
        self.send_header("Content-Type", answer.content_type)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_HEAD = do_GET

    def version_string(self) -> str:
        return "surefoot"

    def log_message(self, format: str, *args: Any) -> None:
        """Probes come every few seconds for ever."""
