"""Try the example on an embedded PostgreSQL. A deployment has its own database and .env, and needs none of this."""

import os
import shutil
import socket
import subprocess
import sys
import sysconfig
from pathlib import Path

import psycopg
from dotenv import dotenv_values, set_key
from make_templates import make_missing

from surefoot import SurefootError
from surefoot.dev import Command, Postgres, run_together
from surefoot.kinds import workbook

HERE = Path(__file__).resolve().parent
STATE = HERE / ".surefoot"
ROLES = {"forms_web": "producer", "forms_worker": "worker"}


def check_machine(port: str) -> None:
    if not shutil.which("php") or "pdo_pgsql" not in subprocess.check_output(["php", "-m"], text=True):
        sys.exit("This needs PHP with its PostgreSQL driver: apt install php-cli php-pgsql")
    try:
        socket.create_server(("127.0.0.1", int(port))).close()
    except (OSError, OverflowError, ValueError) as error:
        sys.exit(f"Cannot serve on port {port} ({error}): set PORT to another")


def prepare(url: str) -> None:
    address = psycopg.conninfo.conninfo_to_dict(url)
    settings = {
        "DB_HOST": address["host"],
        "DB_PORT": address["port"],
        "DB_DATABASE": address["dbname"],
        "DB_USERNAME": "forms_web",
        "DB_PASSWORD": "",
        "FILESYSTEM_ROOT": str(STATE / "storage"),
    }
    env = HERE / ".env"
    if not env.exists():
        env.touch(0o600)
        env.write_text("".join(f'{name}="{value}"\n' for name, value in settings.items()))
    elif not settings.items() <= ({"FILESYSTEM_ROOT": settings["FILESYSTEM_ROOT"]} | dotenv_values(env)).items():
        sys.exit(f"{env} is for another database or store: move it away to use the embedded ones")
    for name in ("SUREFOOT_DATABASE_URL", "DATABASE_URL", "INTEREST_PERCENT", *settings):
        os.environ.pop(name, None)  # these would win over .env

    (STATE / "storage").mkdir(0o700, exist_ok=True)
    make_missing(STATE / "storage/templates")
    if "INTEREST_PERCENT" not in dotenv_values(env):
        rate = workbook.run(STATE / "storage/templates/loan.xlsx", {}, ["Rate"])["Rate"]
        set_key(env, "INTEREST_PERCENT", f"{rate * 100:g}", quote_mode="never")
    with psycopg.connect(url) as conn:
        conn.execute((HERE / "schema.sql").read_bytes())
    as_owner = os.environ | {"SUREFOOT_DATABASE_URL": url}
    subprocess.run(["surefoot", "migrate", "tasks:app"], env=as_owner, check=True)
    for role, level in ROLES.items():
        subprocess.run(["surefoot", "grant", role, "--as", level], env=as_owner, check=True)


def main() -> None:
    os.chdir(HERE)
    os.environ["PATH"] = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    port = os.environ.get("PORT", "8000")
    check_machine(port)
    with Postgres(STATE / "postgres") as postgres:
        prepare(postgres.url())
        os.umask(0o077)  # the web log has the quotes' links
        print(f"Open http://127.0.0.1:{port}. The log is {STATE / 'worker.log'}. Ctrl-C stops it all.", flush=True)
        run_together(Command(["supervisord", "--nodaemon", "--configuration", "supervisord.conf"], env={"PORT": port}))


if __name__ == "__main__":
    try:
        main()
    except SurefootError as error:
        sys.exit(f"error: {error}")
