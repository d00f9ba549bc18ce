"""Mail servers on loopback: Mailpit, and one that misbehaves as it is told."""

import contextlib
import http.client
import json
import socketserver
import threading
from dataclasses import dataclass

from surefoot.dev.watchdog import Watchdog
from tests.support.programs import conda_program
from tests.support.servers import free_port
from tests.support.waiting import until

USER, PASSWORD = "forms@example.com", "p@ss/w%rd"
LOGIN = "forms%40example.com:p%40ss%2Fw%25rd"

HANG_UP, SILENCE = object(), object()


@dataclass(frozen=True)
class Mailpit:
    port: int
    api_port: int

    def request(self, path, method="GET"):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.api_port)) as connection:
            connection.request(method, f"/api/v1/{path}")
            response = connection.getresponse()
            assert response.status == 200
            return response.read()

    def messages(self):
        """As Mailpit's own parser reads them."""
        listed = json.loads(self.request("messages"))["messages"]
        return [json.loads(self.request(f"message/{message['ID']}")) for message in listed]


def mailpit_program():
    return conda_program("mailpit 1.30.*", "mailpit")


@contextlib.contextmanager
def mailpit(folder, certificate, *options):
    """It insists on a login, and knows only recipients at example.com and at one domain that is not ASCII."""
    server, log = Mailpit(free_port(), free_port()), folder / "log"
    certificate.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    certificate.private_key_pem.write_to_path(folder / "key.pem")
    (folder / "users").write_text(f"{USER}:{PASSWORD}\n")
    command = [
        mailpit_program(),
        *("--smtp", f"127.0.0.1:{server.port}", "--listen", f"127.0.0.1:{server.api_port}"),
        *("--smtp-tls-cert", folder / "cert.pem", "--smtp-tls-key", folder / "key.pem"),
        *("--smtp-auth-file", folder / "users", "--smtp-allowed-recipients", r"@(example\.com|xn--.*\.example)$"),
        *("--database", folder / "db", "--disable-version-check", "--smtp-disable-rdns", *options),
    ]

    def is_ready():
        assert watchdog.running, log.read_text()
        with contextlib.suppress(OSError):
            return server.request("messages") and is_listening(server.port)

    watchdog = Watchdog(command, options={"env": {}}, log=log)
    try:
        until(is_ready)
        yield server
    finally:
        watchdog.stop()


def is_listening(port):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.connect()
        return True


class Scripted(socketserver.ThreadingTCPServer):
    """Plain SMTP. `script` has the answers to commands that start with its keys; "" is the greeting, "." the end."""

    daemon_threads = True

    def __init__(self, script=None, port=0):
        super().__init__(("127.0.0.1", port), _Session)
        self.script = script or {}
        self.port = self.server_address[1]
        self.url = f"smtp://127.0.0.1:{self.port}"
        self.commands = []
        self.messages = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01]).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Session(socketserver.StreamRequestHandler):
    def handle(self):
        with contextlib.suppress(OSError):
            self.answer(self.server.script.get("", "220 ready"))
            while command := self.rfile.readline().decode().rstrip():
                self.server.commands.append(command)
                answer = self.scripted(command, "354 go on" if command == "DATA" else "250 ok")
                self.answer(answer)
                if answer.startswith("354"):
                    self.receive()

    def receive(self):
        if "body" in self.server.script:
            raise ConnectionAbortedError
        lines = []
        while (line := self.rfile.readline()) != b".\r\n":
            if not line:
                return
            lines.append(line.removeprefix(b"."))
        self.server.messages.append(b"".join(lines))
        self.answer(self.scripted(".", "250 queued"))

    def scripted(self, command, usual):
        script = self.server.script
        return next((script[start] for start in script if start and command.upper().startswith(start.upper())), usual)

    def answer(self, answer):
        if answer is SILENCE:
            self.rfile.read()
        if answer in (HANG_UP, SILENCE):
            raise ConnectionAbortedError
        self.wfile.write(f"{answer}\r\n".encode())
