"""Key pairs, and a real Vault on loopback.

A folder's conftest.py gets the fixtures with `from tests.support.sealing import keys, vault, vault_server`.
"""

import contextlib
import itertools
import os
import signal
import tempfile
from dataclasses import dataclass
from pathlib import Path

import hvac
import pytest

from surefoot.dev.watchdog import Watchdog
from surefoot.sealing import new_key_pair
from tests.support.programs import conda_program
from tests.support.servers import free_port
from tests.support.waiting import until

NO_KEYS = dict.fromkeys(["SUREFOOT_PUBLIC_KEY", "SUREFOOT_PRIVATE_KEY", "SUREFOOT_VAULT_KEY"], "")
VAULT = "vault 2.0.*"
ROOT_TOKEN = "only-for-tests"
# A library inside Vault may otherwise start a session bus, and leave it running.
NO_SESSION_BUS = {"DBUS_SESSION_BUS_ADDRESS": os.devnull}


class Keys:
    """A new pair. `producer` and `worker` are environments, which replace any other keys."""

    def __init__(self):
        self.public, self.private = new_key_pair()
        self.id = self.public.split("_")[1]
        self.producer = NO_KEYS | {"SUREFOOT_PUBLIC_KEY": self.public}
        self.worker = NO_KEYS | {"SUREFOOT_PRIVATE_KEY": self.private}


def use(monkeypatch, environment):
    """Give this process these keys and no others."""
    for name, value in (NO_KEYS | environment).items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def keys():
    return Keys()


@dataclass(frozen=True)
class VaultServer:
    port: int
    root: hvac.Client

    def is_ready(self):
        with contextlib.suppress(OSError, hvac.exceptions.VaultError):
            return "secret/" in self.root.sys.list_mounted_secrets_engines()  # the last thing that it sets up


@contextlib.contextmanager
def running_vault():
    program, port = conda_program(VAULT, "vault"), free_port()
    with tempfile.TemporaryDirectory(prefix="surefoot-vault-") as home:
        log = Path(home, "log")
        command = [program, "server", "-dev", "-dev-no-store-token", f"-dev-root-token-id={ROOT_TOKEN}"]
        command.append(f"-dev-listen-address=127.0.0.1:{port}")
        environment = {"HOME": home, "PATH": os.defpath} | NO_SESSION_BUS
        watchdog = Watchdog(command, options={"env": environment}, log=log, remove_if_orphaned=[Path(home)])
        try:
            server = VaultServer(port, hvac.Client(f"http://127.0.0.1:{port}", ROOT_TOKEN))
            until(lambda: server.is_ready() or not watchdog.running, 60)
            assert watchdog.running, log.read_text()
            server.root.sys.enable_secrets_engine("transit")
            yield server
        finally:
            watchdog.stop(signal.SIGKILL)


@pytest.fixture(scope="session")
def vault_server():
    with running_vault() as server:
        yield server


class Vault:
    """A Transit key of one test's own. `producer` is the environment that may only encrypt; `worker` may do both."""

    _numbers = itertools.count()

    def __init__(self, server):
        self.port, self.root = server.port, server.root
        self.name = f"key-{next(self._numbers)}"
        self.root.secrets.transit.create_key(self.name)
        self.producer = self.environment("encrypt")
        self.worker = self.environment("encrypt", "decrypt")

    def environment(self, *actions):
        policy = "-".join([self.name, *actions])
        rules = {f"transit/{action}/{self.name}": {"capabilities": ["update"]} for action in actions}
        self.root.sys.create_or_update_policy(policy, {"path": rules})
        return NO_KEYS | {
            "SUREFOOT_VAULT_KEY": f"transit/{self.name}",
            "VAULT_ADDR": f"http://127.0.0.1:{self.port}",
            "VAULT_TOKEN": self.root.auth.token.create(policies=[policy])["auth"]["client_token"],
        }

    def rotate(self):
        self.root.secrets.transit.rotate_key(self.name)


@pytest.fixture
def vault(vault_server):
    return Vault(vault_server)
