import asyncio
import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import psycopg
import pytest

from surefoot.dev import account, binaries
from surefoot.dev.postgres import Postgres
from surefoot.errors import ConfigurationError
from tests.support.proxy import Proxy
from tests.support.servers import free_port, pgbouncer

# Starts a server, forks a child that inherits its files, and says where the server is.
OWNER = """
import os, sys
from surefoot.dev.postgres import Postgres

with Postgres(sys.argv[1]) if sys.argv[1:] else Postgres.temporary() as server:
    if os.fork():
        print(server.data_dir, server.url(), sep="\\n", flush=True)
    sys.stdin.read()
    os._exit(0)
"""


def ask(url, query):
    with psycopg.connect(url, autocommit=True) as conn:
        cursor = conn.execute(query)
        return cursor.fetchone()[0] if cursor.description else None


def processes_of(data_dir):
    """The watchdog, the postmaster and its children."""
    watchdog = psutil.Process(int((data_dir / "postmaster.pid").read_text().split()[0])).parent()
    return [watchdog, *watchdog.children(recursive=True)]


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until_ended(processes):
    deadline = time.monotonic() + 30
    while alive := list(filter(is_alive, processes)):
        assert time.monotonic() < deadline, alive
        time.sleep(0.01)


def socket_dir(url):
    return Path(psycopg.conninfo.conninfo_to_dict(url)["host"])


@pytest.fixture(scope="module")
def running():
    with Postgres.temporary(port=free_port(), settings={"application_name": "two words"}) as server:
        yield server


@pytest.fixture
def make(tmp_path):
    """Makes servers that share one directory."""
    servers = []

    def make(path=tmp_path / "db", **options):
        servers.append(Postgres(path, **options))
        return servers[-1]

    yield make
    for server in servers:
        server.stop()
    for server in servers:
        server.remove()


@pytest.fixture
def strict_umask():
    before = os.umask(0o077)
    yield
    os.umask(before)


def test_speaks_utf8_and_takes_settings(running):
    assert ask(running.url(), "show server_encoding") == "UTF8"
    assert ask(running.url(), "show application_name") == "two words"
    assert (running.bin_dir / "psql").exists()


def test_runs_the_version_asked_for(running):
    version = int(ask(running.url(), "show server_version_num")) // 10000
    assert version >= 15
    assert binaries.requested_version() in (None, version)


def test_url_takes_any_database_name(running):
    ask(running.url(), 'create database "a/b?c é"')
    assert ask(running.url("a/b?c é"), "select current_database()") == "a/b?c é"


def test_listens_on_loopback_when_given_a_port(running):
    assert ask(f"postgresql://postgres@127.0.0.1:{running.port}", "show listen_addresses") == "127.0.0.1"


def test_is_private_by_default(make):
    with make() as server:
        assert ask(server.url(), "show listen_addresses") == ""
        assert socket_dir(server.url()).stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(("mode", "recovers"), [("fast", False), ("immediate", True)])
def test_data_and_address_survive_a_restart(make, mode, recovers):
    with make() as server:
        url, processes = server.url(), processes_of(server.data_dir)
        ask(url, "create table kept as select 7")
        with psycopg.connect(url, autocommit=True):
            server.stop(mode)
        assert not any(map(is_alive, processes))
        server.start()
        assert ask(url, "table kept") == 7
        assert ("automatic recovery" in server.log_file.read_text()) == recovers
    with make() as again:
        assert (again.url(), again.data_dir) == (url, server.data_dir)
        assert ask(url, "table kept") == 7


def test_works_deep_in_a_private_home_with_a_strict_umask(make, tmp_path, strict_umask, monkeypatch):
    monkeypatch.setenv("PGPORT", "1")
    monkeypatch.setenv("PGDATA", str(tmp_path / "elsewhere"))
    home = tmp_path / "home"
    home.mkdir(mode=0o700)
    with make(home / ("long name " * 20) / "db") as server:
        assert ask(server.url(), "show data_directory") == str(server.data_dir)
    assert home.stat().st_mode & 0o777 == 0o700
    cluster = server.data_dir
    server.remove()
    assert not cluster.exists()


def test_of_simultaneous_first_starts_one_wins_and_the_others_are_told_why(make):
    servers = [make() for _ in range(4)]
    with ThreadPoolExecutor(len(servers)) as pool:
        starts = [pool.submit(server.start) for server in servers]
    errors = [str(start.exception()) for start in starts if start.exception()]
    assert len(errors) == 3
    assert all("another process is using the database" in error for error in errors)
    assert ask(servers[0].url(), "select 1") == 1  # Also shows that it outlives the thread that started it.


def test_temporary_leaves_nothing():
    with Postgres.temporary() as server:
        paths = [server.data_dir, server.log_file.parent, socket_dir(server.url())]
        processes = processes_of(server.data_dir)
    assert not any(map(is_alive, processes))
    assert not any(path.exists() for path in paths)


@pytest.mark.parametrize("temporary", [True, False])
def test_ends_when_its_owner_is_killed(make, tmp_path, temporary):
    command = [sys.executable, "-c", OWNER, *([] if temporary else [tmp_path / "db"])]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as owner:
        data_dir, url = Path(owner.stdout.readline().strip()), owner.stdout.readline().strip()
        ask(url, "create table kept as select 7")
        processes = processes_of(data_dir)
        owner.kill()
        wait_until_ended(processes)
    assert not socket_dir(url).exists()
    if temporary:
        assert not data_dir.exists()
    else:
        with make():
            assert ask(url, "table kept") == 7


def test_a_failed_start_quotes_the_log_and_frees_the_directory(make, running):
    with pytest.raises(ConfigurationError, match='unrecognized configuration parameter "wrok_mem"'):
        make(settings={"wrok_mem": "1MB"}).start()
    with pytest.raises(ConfigurationError, match="Address already in use"):
        make(port=running.port).start()
    with make() as server:
        assert ask(server.url(), "select 1") == 1


def test_refuses_a_socket_directory_that_others_can_enter(make):
    server = make()
    planted = socket_dir(server.url())
    planted.mkdir()
    account.give_to_server(planted)
    planted.chmod(0o777)
    try:
        with pytest.raises(ConfigurationError, match="not a directory private"):
            server.start()
    finally:
        planted.rmdir()


def test_refuses_a_file_as_its_directory(make, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ConfigurationError, match="cannot keep a database in"):
        make(tmp_path / "file").start()


def test_says_so_when_its_data_was_deleted(make):
    server = make()
    server.start()
    server.stop()
    shutil.rmtree(server.data_dir)
    with pytest.raises(ConfigurationError, match="is gone; remove"):
        server.start()


def test_a_cluster_keeps_the_version_that_made_it(make, monkeypatch, caplog):
    with make() as server:
        version = ask(server.url(), "show server_version")
    monkeypatch.setenv("SUREFOOT_POSTGRES_VERSION", "99")
    with make() as server:
        assert ask(server.url(), "show server_version") == version
    assert "not 99" in caplog.text


@pytest.mark.parametrize("version", ["14", "18.1", "latest"])
def test_refuses_an_unsupported_version(make, monkeypatch, version):
    monkeypatch.setenv("SUREFOOT_POSTGRES_VERSION", version)
    with pytest.raises(ConfigurationError, match="a major version, 15 or newer"):
        make().start()


class TestDownload:
    """py-rattler installs a "PostgreSQL 99" from a channel on disk. Like the real one, it has its path built in."""

    @pytest.fixture(autouse=True)
    def shared(self, monkeypatch):
        with tempfile.TemporaryDirectory(dir="/tmp") as name:
            os.chmod(name, 0o711)
            monkeypatch.setenv("SUREFOOT_POSTGRES_HOME", f"{name}/cache/surefoot")
            yield Path(name, "cache", "surefoot")

    @pytest.fixture(autouse=True)
    def channel(self, tmp_path, monkeypatch):
        placeholder = "/opt/anaconda1anaconda2anaconda3"
        index = {"name": "postgresql", "version": "99.1", "build": "0", "build_number": 0, "subdir": "noarch"}
        files = {
            "bin/postgres": f"#!/bin/sh\necho 'postgres (PostgreSQL) 99.1 in {placeholder}'\n",
            "bin/initdb": "",
            "info/index.json": json.dumps(index),
            "info/files": "bin/postgres\nbin/initdb\n",
            "info/has_prefix": f"{placeholder} text bin/postgres\n",
        }
        package = tmp_path / "channel" / "noarch" / "postgresql-99.1-0.tar.bz2"
        package.parent.mkdir(parents=True)
        with tarfile.open(package, "w:bz2") as archive:
            for name, text in files.items():
                member = tarfile.TarInfo(name)
                member.size, member.mode = len(text), 0o755
                archive.addfile(member, io.BytesIO(text.encode()))
        record = index | {"depends": [], "sha256": hashlib.sha256(package.read_bytes()).hexdigest()}
        package.with_name("repodata.json").write_text(json.dumps({"packages": {package.name: record}}))
        monkeypatch.setenv("SUREFOOT_CONDA_CHANNEL", package.parents[1].as_uri())
        return package.parents[1]

    def test_installs_once_where_the_server_can_run_it(self, shared, channel, strict_umask, capfd):
        with ThreadPoolExecutor(3) as pool:
            (bin_dir,) = set(pool.map(binaries.find_or_install, [99] * 3))
        banner = subprocess.check_output([bin_dir / "postgres"], text=True, **account.process_options())
        assert banner.endswith(f" in {shared}/postgresql-99\n")
        assert sorted(path.name for path in shared.iterdir()) == ["install.lock", "postgresql-99"]
        shutil.rmtree(channel)
        assert binaries.find_or_install(99) == bin_dir
        assert capfd.readouterr().err.count("Installing PostgreSQL 99") == 1

    def test_installs_from_inside_an_event_loop(self, shared):
        async def install():
            return binaries.find_or_install(99)

        assert asyncio.run(install()) == shared / "postgresql-99" / "bin"

    def test_a_failure_names_the_remedy_and_leaves_nothing(self, shared):
        with pytest.raises(ConfigurationError, match=r"(?s)could not download PostgreSQL 98.*SUREFOOT_CONDA_CHANNEL"):
            binaries.find_or_install(98)
        assert [path.name for path in shared.iterdir()] == ["install.lock"]

    def test_names_the_extra_when_rattler_is_missing(self, monkeypatch):
        monkeypatch.setitem(sys.modules, "rattler", None)
        with pytest.raises(ConfigurationError, match="`dev` extra"):
            binaries.find_or_install(99)

    def test_refuses_a_directory_that_others_can_change(self, shared):
        shared.mkdir(parents=True)
        shared.chmod(0o777)
        with pytest.raises(ConfigurationError, match="other users can change"):
            binaries.find_or_install(99)


class TestInFrontOfIt:
    """The fault tests prove nothing unless these tools do what they say."""

    @pytest.mark.parametrize("prepared_statements", [True, False])
    def test_pgbouncer_shares_one_session_between_clients(self, running, prepared_statements):
        with (
            pgbouncer(running, pool_size=1, prepared_statements=prepared_statements) as bouncer,
            psycopg.connect(bouncer.url("template1"), autocommit=True) as first,
            psycopg.connect(bouncer.url("template1"), autocommit=True) as second,
        ):
            query = "select pg_backend_pid()"
            backend = first.execute(query, prepare=True).fetchone()
            if prepared_statements:
                assert second.execute(query, prepare=True).fetchone() == backend
            else:
                with pytest.raises(psycopg.errors.DuplicatePreparedStatement):
                    second.execute(query, prepare=True)

    def test_proxy_drops_one_answer_after_the_commit(self, running):
        ask(running.url(), "create table lost (n int)")
        with Proxy(running.port) as proxy:
            dropped = proxy.drop_answer(to=b"insert into lost")
            slow = "do $$ begin raise warning 'early'; perform pg_sleep(0.2); INSERT INTO lost values (1); end $$"
            with pytest.raises(psycopg.OperationalError):
                ask(proxy.url(), slow)
            assert dropped.wait(10)
            ask(proxy.url(), "insert into lost values (2)")
            assert ask(proxy.url(), "select sum(n) from lost") == 3

    def test_proxy_silences_chosen_connections_until_cut(self, running):
        with Proxy(running.port) as proxy, psycopg.connect(proxy.url(), autocommit=True) as listener:
            listener.execute("LISTEN news")
            assert proxy.blackhole(when=b"listen") == 1
            ask(proxy.url(), "notify news")
            assert list(listener.notifies(timeout=0.2)) == []
            proxy.cut()
            with pytest.raises(psycopg.OperationalError):
                listener.execute("select 1")

    def test_proxy_silences_new_connections_until_healed(self, running):
        with Proxy(running.port) as proxy:
            proxy.blackhole()
            with pytest.raises(psycopg.errors.ConnectionTimeout):
                psycopg.connect(proxy.url(), connect_timeout=2)
            proxy.heal()
            assert ask(proxy.url(), "select 1") == 1
