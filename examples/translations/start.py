"""Try the example on an embedded PostgreSQL. A deployment has its own database and process manager."""

import contextlib
import json
import os
import secrets
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import psycopg
from psycopg import sql
from psycopg.conninfo import make_conninfo

from surefoot import ConfigurationError
from surefoot.dev import Command, Postgres, run_together
from surefoot.sealing import new_key_pair

from . import queues
from .admin import owner

HERE = Path(__file__).resolve().parent
Ports = dict[str, int]
Settings = dict[str, str]


def choose_ports(**wanted: int) -> Ports:
    """Free ports for all that are not named."""
    ports = {}
    with contextlib.ExitStack() as held:
        for name in ("api", "readiness", "content", "assistance", "delivery0", "delivery1", "provider", "smtp"):
            try:
                probe = held.enter_context(socket.create_server(("127.0.0.1", wanted.get(name, 0))))
            except (OSError, OverflowError) as error:
                raise ConfigurationError(f"cannot serve {name} ({error}): choose another port; see --help") from None
            ports[name] = probe.getsockname()[1]
    return ports


def create_database(postgres: Postgres, name: str) -> None:
    with psycopg.connect(postgres.url(), autocommit=True) as conn:
        if not conn.execute("select from pg_roles where rolname = 'translations_owner'").rowcount:
            conn.execute((HERE / "admin/roles.sql").read_bytes())
        if not conn.execute("select from pg_database where datname = %s", [name]).rowcount:
            conn.execute(sql.SQL("create database {} owner translations_owner").format(sql.Identifier(name)))


def plan(postgres: Postgres, database: str, state: Path, ports: Ports) -> tuple[Settings, dict[str, Command]]:
    """The operator's settings, and each process with no more secrets than it needs."""
    if not (keys := state / "keys.json").exists():
        keys.write_text(json.dumps([secrets.token_urlsafe(32), *new_key_pair()]))
    secret, public_key, private_key = json.loads(keys.read_text())
    for store in "images", "releases":
        (state / store).mkdir(0o700, exist_ok=True)

    def url(role: str) -> str:
        return make_conninfo(postgres.url(database), user=f"translations_{role}")

    def address(name: str) -> str:
        return f"127.0.0.1:{ports[name]}"

    def server(name: str, module: str, env: Settings) -> Command:
        # An access log would hold query strings, and a key may be a source text.
        options = [f"--port={ports[name]}", "--no-access-log", "--log-level=warning"]
        return Command([sys.executable, "-m", "uvicorn", f"{__package__}.{module}:api", *options], env)

    def worker(name: str, env: Settings) -> Command:
        env = application | {"SUREFOOT_DATABASE_URL": url("queue")} | env
        return Command(queues.command(name, f"--health={address(name)}"), env)

    application = {"TRANSLATIONS_DATABASE_URL": url("app"), "TRANSLATIONS_SECRET": secret}
    releases = {"TRANSLATIONS_RELEASES": str(state / "releases")}
    lasting = releases | {"TRANSLATIONS_IMAGES": str(state / "images")}
    stores = lasting | {"SUREFOOT_FILES": str(state / "temporary")}
    content = {
        "TRANSLATIONS_DELIVERY": f"http://{address('delivery0')} http://{address('delivery1')}",
        "TRANSLATIONS_SENDER": "translations@example.com",
        "SUREFOOT_SMTP_URL": f"smtp://{address('smtp')}",
    }
    paid = {"TRANSLATIONS_PROVIDER": f"http://{address('provider')}/translate", "SUREFOOT_PRIVATE_KEY": private_key}
    health = {f"TRANSLATIONS_{name.upper()}_HEALTH": address(name) for name in queues.WORKERS}
    mailbox = ["-n", "-l", address("smtp"), "-c", "aiosmtpd.handlers.Mailbox", str(state / "mail")]

    return application | lasting | {"TRANSLATIONS_OWNER_URL": url("owner")}, {
        "smtp": Command([sys.executable, "-m", "aiosmtpd", *mailbox]),
        "provider": server("provider", "stand_in", {}),
        "delivery0": server("delivery0", "delivery", application | releases),
        "delivery1": server("delivery1", "delivery", application | releases),
        "content": worker("content", stores | content),
        "assistance": worker("assistance", paid),
        "api": server("api", "api", application | stores | {"SUREFOOT_PUBLIC_KEY": public_key}),
        "readiness": server("readiness", "readiness", health | stores),
    }


def start(state: Path = HERE / ".surefoot", port: int = 8000, readiness_port: int = 4012) -> None:
    """Run the whole platform, with its data in the folder STATE."""
    ports, state = choose_ports(api=port, readiness=readiness_port), state.resolve()
    state.mkdir(0o700, parents=True, exist_ok=True)
    os.chdir(state)  # where no .env of yours is
    for name in [name for name in os.environ if name.startswith(("SUREFOOT_", "TRANSLATIONS_", "DATABASE_URL"))]:
        if not name.startswith(
            ("SUREFOOT_SANDBOX_", "SUREFOOT_POSTGRES_", "SUREFOOT_CONDA_", queues.TRANSFER_CONCURRENCY)
        ):
            del os.environ[name]

    with Postgres(state / "postgres", settings={"log_error_verbosity": "terse"}) as postgres:
        os.umask(0o077)
        os.environ["PYTHONPATH"] = str(HERE.parents[1])
        create_database(postgres, "translations")
        operator, commands = plan(postgres, "translations", state, ports)
        path = os.pathsep.join([str(Path(sys.executable).parent), str(postgres.bin_dir), os.environ["PATH"]])
        exported = operator | {"PATH": path, "PYTHONPATH": os.environ["PYTHONPATH"]}
        exported["SUREFOOT_DATABASE_URL"] = operator["TRANSLATIONS_OWNER_URL"]  # for the `surefoot` command
        Path("operator.sh").write_text("".join(f"export {name}={shlex.quote(exported[name])}\n" for name in exported))

        admin = f"{__package__}.admin"
        subprocess.run([sys.executable, "-m", f"{admin}.migrate"], env=os.environ | operator, check=True)
        add_user = [sys.executable, "-m", f"{admin}.add_user", "demo", "demo@example.com", "--admin"]
        token = json.loads(subprocess.check_output(add_user, env=os.environ | operator))["token"]

        print(f"export API=http://127.0.0.1:{port} DELIVERY=http://127.0.0.1:{ports['delivery0']} TOKEN={token}")
        print(f"Sign in with that token at http://127.0.0.1:{port}/panel/")
        print(f"Readiness is at http://127.0.0.1:{readiness_port}/health/ready. Ctrl-C stops it all.", flush=True)
        run_together(*commands.values())


if __name__ == "__main__":
    owner.run(start)
