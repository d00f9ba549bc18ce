"""A real S3 server on loopback."""

import contextlib
import http.client
import os
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from surefoot.dev.watchdog import Watchdog
from tests.support.programs import conda_program
from tests.support.servers import free_port

BUCKET = "documents"
USER, PASSWORD = "tester", "only-for-tests"


@dataclass(frozen=True)
class Minio:
    port: int
    data: Path

    @property
    def environment(self):
        """Complete settings, so that no client looks for credentials elsewhere."""
        return {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": USER,
            "AWS_SECRET_ACCESS_KEY": PASSWORD,
            "AWS_REGION": "us-east-1",
        }

    def unfinished_uploads(self):
        return set(self.data.glob(".minio.sys/multipart/*/*"))

    def is_ready(self):
        with contextlib.suppress(OSError), contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as c:
            c.request("GET", "/minio/health/cluster")
            return c.getresponse().status == 200
        return False


@contextlib.contextmanager
def minio_server():
    program = conda_program("minio-server 2025.01.20.*", "minio")
    with tempfile.TemporaryDirectory(prefix="surefoot-minio-") as name:
        home = Path(name)
        server, log = Minio(free_port(), home / "data"), home / "log"
        (server.data / BUCKET).mkdir(parents=True)
        environment = {
            "HOME": name,
            "PATH": os.defpath,
            "MINIO_ROOT_USER": USER,
            "MINIO_ROOT_PASSWORD": PASSWORD,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CI_CD": "on",  # allocates less, and accepts the system's disk
        }
        command = [program, "server", "--quiet", "--address", f"127.0.0.1:{server.port}", server.data]
        watchdog = Watchdog(command, options={"env": environment}, log=log, remove_if_orphaned=[home])
        try:
            deadline = time.monotonic() + 60
            while not server.is_ready():
                assert watchdog.running, log.read_text()
                assert time.monotonic() < deadline, log.read_text()
                time.sleep(0.02)
            yield server
        finally:
            watchdog.stop()
