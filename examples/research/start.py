"""Try the service on an embedded PostgreSQL, with one account and one project."""

import os
import subprocess
import sys
from pathlib import Path

import psycopg
from dotenv import load_dotenv
from research.accounts import enrol

import surefoot
from surefoot.dev import Command, Postgres, run_together

HERE = Path(__file__).resolve().parent
STATE = HERE / ".surefoot"
SUREFOOT = [sys.executable, "-m", "surefoot"]
WORKER = [*SUREFOOT, "worker", "research.tasks:app"]


def main() -> None:
    port, model_port = os.environ.get("PORT", "8000"), os.environ.get("SUMMARISER_PORT", "8001")
    os.chdir(HERE)
    with Postgres(STATE / "postgres") as postgres:
        os.environ["SUREFOOT_DATABASE_URL"] = postgres.url()
        subprocess.run([*SUREFOOT, "init"], check=True)  # makes the keys, once
        load_dotenv(".env")
        subprocess.run([*SUREFOOT, "migrate", "research.tasks:app"], check=True)
        with psycopg.connect(postgres.url()) as conn:
            conn.execute((HERE / "schema.sql").read_bytes())
            token, project_id = enrol(conn, "demo", "demo")

        commands = []
        if "RESEARCH_MODEL_URL" not in os.environ:
            print("RESEARCH_MODEL_URL is not set, so a local extractive summariser stands in for the model.")
            os.environ.update(RESEARCH_MODEL_URL=f"http://127.0.0.1:{model_port}/v1", RESEARCH_MODEL_IDEMPOTENT="1")
            commands.append([sys.executable, "-m", "research.summariser", model_port])
        print(f"\n  Open http://127.0.0.1:{port}/#{token}")
        print(f"\n  export API=http://127.0.0.1:{port} PROJECT={project_id} TOKEN={token}")
        print(f"  export SUREFOOT_DATABASE_URL='{postgres.url()}'\n", flush=True)
        run_together(
            *commands,
            Command([*WORKER, "--queue", "default"], restart=True),
            Command([*WORKER, "--queue", "uploads", "--concurrency", "2"], restart=True),
            [
                *[sys.executable, "-m", "uvicorn", "research.api:api", "--host", "127.0.0.1", "--port", port],
                "--timeout-graceful-shutdown=2",  # or an open stream would keep it
            ],
        )


if __name__ == "__main__":
    try:
        main()
    except surefoot.SurefootError as error:
        sys.exit(f"error: {error}")
