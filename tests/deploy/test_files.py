"""The files in deploy/, each read by its own tool."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from dotenv import dotenv_values
from psycopg.conninfo import conninfo_to_dict
from typer.main import get_command

from surefoot._cli.main import cli
from surefoot._db.address import find_address
from tests.support.programs import conda_program
from tests.support.servers import missing
from tests.support.site import COMMAND, ROOT

DEPLOY = ROOT / "deploy"
MANUAL = (ROOT / "docs/operations/deploy.md").read_text()
SHUTDOWN_MARGIN = 10


def options_of(arguments):
    """As the command line itself reads them."""
    name, *rest = arguments
    return get_command(cli).commands[name].make_context(name, rest).params


def image_command(target):
    stage = (DEPLOY / "Dockerfile").read_text().split(f" AS {target}\n")[1]
    return json.loads(re.search(r"^CMD (.*)", stage, re.MULTILINE)[1])


def test_compose_takes_what_init_writes(tmp_path, monkeypatch):
    def config():
        program = conda_program("docker-compose 5.5.*", "docker-compose")
        options = re.search(r"^docker compose (.*) up ", MANUAL, re.MULTILINE)[1].split()
        command = [program, *options, "config", "--format", "json"]
        return subprocess.run(command, cwd=tmp_path, env=bare, capture_output=True, text=True)

    bare = {"HOME": str(tmp_path), "PATH": os.defpath, "DOCKER_HOST": f"unix://{tmp_path}/none"}
    shutil.copytree(DEPLOY, tmp_path / "deploy")
    (tmp_path / ".env").touch()
    assert "run surefoot init" in config().stderr
    subprocess.run([*COMMAND, "init"], cwd=tmp_path, env=bare, check=True)
    made, done = dotenv_values(tmp_path / ".env"), config()
    assert (done.returncode, done.stderr) == (0, "")

    services = json.loads(done.stdout)["services"]
    assert all(service["read_only"] and service["cap_drop"] == ["ALL"] for service in services.values())
    server, migrate, worker = (services[name]["environment"] for name in ("postgres", "migrate", "worker"))
    for client in migrate, worker:
        assert client["PGPASSWORD"] == server["POSTGRES_PASSWORD"] == made["DB_PASSWORD"]
        assert (client["PGUSER"], client["PGDATABASE"]) == (server["POSTGRES_USER"], server["POSTGRES_DB"])
    monkeypatch.setenv("SUREFOOT_DATABASE_URL", worker["SUREFOOT_DATABASE_URL"])
    address = conninfo_to_dict(find_address(None).conninfo)
    assert (address["host"], address.get("dbname"), address.get("user")) == ("postgres", None, None)
    assert (migrate["SUREFOOT_PRIVATE_KEY"], worker["SUREFOOT_PRIVATE_KEY"]) == ("", made["SUREFOOT_PRIVATE_KEY"])
    assert worker["SUREFOOT_FILES"] in [volume["target"] for volume in services["worker"]["volumes"]]

    assert options_of(image_command(services["migrate"]["build"]["target"]))["app_path"]
    grace = options_of(image_command(services["worker"]["build"]["target"]))["grace"]
    assert int(services["worker"]["stop_grace_period"].removesuffix("s")) >= grace + SHUTDOWN_MARGIN


@pytest.mark.parametrize("name", ["surefoot-worker.service", "surefoot-migrate.service"])
def test_systemd_accepts_the_unit(name, tmp_path):
    if not shutil.which("systemd-analyze"):
        raise missing("systemd is not installed (Linux only)")
    unit = (DEPLOY / "systemd" / name).read_text()
    (tmp_path / name).write_text(unit.replace("/srv/app/.venv/bin", str(Path(sys.executable).parent)))
    done = subprocess.run(["systemd-analyze", "verify", "--man=no", tmp_path / name], capture_output=True, text=True)
    # A misspelt setting is only a warning, and the machine's own units may have some.
    assert (done.returncode, [line for line in done.stderr.splitlines() if "surefoot" in line]) == (0, [])

    settings = dict(re.findall(r"^(\w+)=(.*)", unit, re.MULTILINE))
    options = options_of(shlex.split(settings["ExecStart"])[1:])
    if "grace" in options:
        assert int(settings["TimeoutStopSec"]) >= options["grace"] + SHUTDOWN_MARGIN


@pytest.mark.parametrize("path", [*DEPLOY.glob("systemd/*"), *DEPLOY.glob("supervisor/*")], ids=lambda path: path.name)
def test_a_service_has_a_home_that_it_may_look_into(path):
    """Tasks' own connections need that for TLS."""
    [home] = re.findall(r'(?im)^environment ?= ?HOME="?([^",\n]+)', path.read_text())
    assert not home.startswith(("/home", "/root", "/run/user"))


@pytest.fixture(scope="module")
def resources():
    built = subprocess.check_output([conda_program("kustomize 5.8.*", "kustomize"), "build", DEPLOY / "kubernetes"])
    return {resource["kind"]: resource for resource in yaml.safe_load_all(built)}


@pytest.mark.parametrize("kind", ["Deployment", "Job", "NetworkPolicy"])
def test_the_resource_fits_the_schema_of_kubernetes(resources, kind):
    kubernetes_validate.validate(resources[kind], kubernetes_validate.latest_version(), strict=True)


def test_the_resources_agree_with_each_other_and_with_the_worker(resources):
    policy = resources["NetworkPolicy"]["spec"]
    migration, worker = (resources[kind]["spec"]["template"] for kind in ("Job", "Deployment"))
    for pod in migration, worker:
        [container] = pod["spec"]["containers"]
        assert options_of(container["args"])["app_path"]
        assert container["image"].startswith("registry.example.com/")
        assert pod["metadata"]["labels"].items() >= policy["podSelector"]["matchLabels"].items()

    options = options_of(container["args"])
    [port] = container["ports"]
    assert options["health"] == f"0.0.0.0:{port['containerPort']}"
    assert policy["ingress"][0]["ports"][0]["port"] == port["containerPort"]
    assert worker["spec"]["terminationGracePeriodSeconds"] >= options["grace"] + SHUTDOWN_MARGIN

    scaled = resources["ScaledObject"]["spec"]
    assert scaled["scaleTargetRef"]["name"] == resources["Deployment"]["metadata"]["name"]
    assert scaled["triggers"][0]["authenticationRef"]["name"] == resources["TriggerAuthentication"]["metadata"]["name"]


def test_a_producer_can_run_the_query_of_the_scaler(resources, site):
    role = f"scaler_{site.database}"
    site.sql(f"create role {role}")
    assert site.command("grant", role, "--as", "producer").returncode == 0
    site.sql("select surefoot.enqueue('work') from generate_series(1, 3)")
    site.sql(f"set role {role}")
    assert site.sql(resources["ScaledObject"]["spec"]["triggers"][0]["metadata"]["query"]) == [(3,)]


def test_the_commands_in_the_manual_name_what_exists(resources):
    paths, targets = re.findall(r" (deploy/\S+)", MANUAL), re.findall(r"--target (\w+) -t (\S+)", MANUAL)
    objects = re.findall(r"^kubectl .* (job|deployment)[ /](\S+)", MANUAL, re.MULTILINE)
    assert all([paths, targets, objects])
    assert [path for path in paths if not (ROOT / path).exists()] == []
    assert all(resources[kind.title()]["metadata"]["name"] == name for kind, name in objects)
    for target, image in targets:
        [container] = resources["Job" if target == "migrate" else "Deployment"]["spec"]["template"]["spec"][
            "containers"
        ]
        assert (container["image"], container["args"]) == (image, image_command(target))
