"""Try the indexer on an embedded PostgreSQL. A first start with no arguments indexes Python's standard library."""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import psycopg

import surefoot
from surefoot.dev import Command, Postgres, run_together

HERE = Path(__file__).resolve().parent
STATE = HERE / ".surefoot"
MIRRORS = STATE / "mirrors"
SUREFOOT = [sys.executable, "-m", "surefoot"]


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=os.path.abspath, metavar="FOLDER")
    parser.add_argument("--git", action="append", default=[], type=locate, metavar="REPOSITORY", help="a URL or a path")
    parser.add_argument(
        "--remove",
        action="append",
        default=[],
        type=lambda given: (given, os.path.abspath(given)),
        metavar="PLACE",
        help="take a folder or repository out of the index, by its path, its URL or its name on the page",
    )
    options = parser.parse_intermixed_args()
    for folder in options.folders:
        if not os.path.isdir(folder):
            parser.error(f"{folder} is not a folder")
    return options


def locate(repository: str) -> str:
    return os.path.abspath(repository) if os.path.exists(repository) else repository


def prepare(conn: psycopg.Connection, options: argparse.Namespace) -> None:
    added = [("folder", folder) for folder in options.folders] + [("git", place) for place in options.git]
    if not added and conn.execute("select to_regclass('adapter') is null").fetchone() == (True,):
        added = [("folder", sysconfig.get_path("stdlib"))]
    conn.execute((HERE / "schema.sql").read_bytes())
    for adapter_id in [find_adapter(conn, *place) for place in options.remove]:
        conn.execute("delete from adapter where id = %s", [adapter_id])
        shutil.rmtree(MIRRORS / f"{adapter_id}.git", ignore_errors=True)
    conn.cursor().executemany(
        "insert into adapter (name, kind, location) values (%s, %s, %s) on conflict do nothing",
        [(Path(location).name, kind, location) for kind, location in added],
    )
    surefoot.App().enqueue("sync_all", conn=conn)


def find_adapter(conn: psycopg.Connection, given: str, as_path: str) -> int:
    adapters = conn.execute("select id, name, location from adapter order by location").fetchall()
    found = [n for n, _, location in adapters if location in (given, as_path)]
    found = found or [n for n, name, _ in adapters if name == given]
    if len(found) != 1:
        known = ", ".join(location for _, _, location in adapters) or "nothing"
        sys.exit(f"error: --remove {given} must name exactly one of what is indexed: {known}")
    return found[0]


def main() -> None:
    options, port = read_options(), os.environ.get("PORT", "8000")
    os.chdir(HERE)
    with Postgres(STATE / "postgres") as postgres:
        os.environ.update(SUREFOOT_DATABASE_URL=postgres.url(), INDEXER_MIRRORS=str(MIRRORS))
        subprocess.run([*SUREFOOT, "migrate", "indexer.worker:app"], check=True)
        with psycopg.connect(postgres.url()) as conn:
            prepare(conn, options)
        print(f"Open http://127.0.0.1:{port}. Ctrl-C stops it all. For `surefoot jobs`, or another worker:\n")
        print(f"  export SUREFOOT_DATABASE_URL='{postgres.url()}'")
        print(f"  export INDEXER_MIRRORS={shlex.quote(str(MIRRORS))}\n", flush=True)
        worker = [*SUREFOOT, "worker", "indexer.worker:app", "--concurrency", "4", "--lease", "5", "--grace", "5"]
        run_together(
            Command(worker, restart=True),
            [sys.executable, "-m", "uvicorn", "indexer.web:app", "--host", "127.0.0.1", "--port", port],
        )


if __name__ == "__main__":
    try:
        main()
    except surefoot.SurefootError as error:
        sys.exit(f"error: {error}")
