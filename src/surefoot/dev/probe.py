"""Ask an app where its database is. A process of its own imports it, so that each answer comes from fresh code."""

import json
import os
import signal
import sys
from typing import Any

from surefoot._app.loader import load_app
from surefoot._db.address import Address, find_address
from surefoot._db.conninfo import Credentials
from surefoot.dev.watchdog import Watchdog
from surefoot.errors import BrokenImport, ConfigurationError, NoDatabase


def database_of(app_path: str, agent: Credentials) -> Address | None:
    """None if neither the app nor the environment names a database."""
    ours, theirs = os.pipe()
    with open(ours) as answers:
        with open(theirs, "w"):
            command = [sys.executable, "-P", "-m", __name__, app_path, str(theirs)]
            process = Watchdog(command, options={"pass_fds": [theirs]}, hold=[theirs])
        try:
            answer = json.loads(answers.readline() or "null")
        finally:
            process.stop(signal.SIGKILL)
    match answer:
        case {"address": None}:
            return None
        case {"address": address, "has_own_password": asks}:
            return Address(*address).asking(agent if asks else None)
        case {"error": message}:
            raise ConfigurationError(message)
        case {"broken": message}:
            raise BrokenImport(message)
        case _:
            raise BrokenImport(f"importing {app_path} ended the process")


def _answer(app_path: str) -> dict[str, Any]:
    try:
        client = load_app(app_path).client
        address = find_address(client.url)
    except NoDatabase:
        return {"address": None}
    except ConfigurationError as error:
        return {"broken" if isinstance(error, BrokenImport) else "error": str(error)}
    return {"address": [address.conninfo, address.session_conninfo], "has_own_password": client.has_own_password()}


if __name__ == "__main__":
    with open(int(sys.argv[2]), "w") as pipe:
        os.set_inheritable(pipe.fileno(), False)
        print(json.dumps(_answer(sys.argv[1])), file=pipe)
