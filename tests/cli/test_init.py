"""`surefoot init`, on `.env` files as people save them."""

import errno
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from dotenv import dotenv_values
from typer.testing import CliRunner

from surefoot import sealing
from surefoot._cli.main import cli
from surefoot._db.address import find_address
from surefoot.errors import ConfigurationError, NoDatabase
from tests.support.sealing import Keys, use
from tests.support.site import COMMAND

ENV, FILES = Path(".env"), Path(".surefoot/files")
KEYS = {"SUREFOOT_PUBLIC_KEY", "SUREFOOT_PRIVATE_KEY"}
CREDENTIALS = {"DB_PORT", "DB_USERNAME", "DB_PASSWORD"}
EVERYTHING = KEYS | CREDENTIALS | {"SUREFOOT_FILES"}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("SUREFOOT_", "DB_", "DATABASE_", "PG")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    monkeypatch.chdir(tmp_path)


def init():
    """In this process, which is quick. What it loads from .env is forgotten afterwards."""
    before = dict(os.environ)
    try:
        return CliRunner().invoke(cli, ["init"], catch_exceptions=False).output
    finally:
        for name in set(os.environ) - set(before):
            del os.environ[name]


def settings():
    return dotenv_values(ENV, encoding="utf-8-sig")


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def snapshot():
    return {path: (path.stat().st_ctime_ns, path.is_file() and path.read_bytes()) for path in Path().rglob("*")}


def assert_settled():
    before = snapshot()
    assert "Nothing is missing" in init()
    assert snapshot() == before


def test_commands_at_once_make_one_set_of_secrets_and_print_none(monkeypatch):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "umask": 0}
    commands = [subprocess.Popen([*COMMAND, "init"], **options) for _ in range(2)]
    output = "".join(command.communicate()[0] for command in commands)
    assert [command.returncode for command in commands] == [0, 0]
    assert output.count("Added") == ENV.read_text().count("SUREFOOT_PRIVATE_KEY") == 1
    made = settings()
    assert set(made) == EVERYTHING
    assert all(made[name][-20:] not in output for name in [*KEYS, "DB_PASSWORD"])
    assert (mode(ENV), mode(FILES)) == (0o600, 0o700)
    assert made["SUREFOOT_FILES"] == str(FILES.absolute())
    assert_settled()

    use(monkeypatch, made)
    assert sealing.unseal(sealing.seal("text")) == "text"
    with pytest.raises(NoDatabase):  # so `surefoot dev` still starts its own
        find_address(None)


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbfDB_PASSWORD=mine\r\n# caf\xc3\xa9\r\n",
        b"A=1\nDB_PASSWORD=mine",
        b"export DB_PASSWORD='mine' # note\n# SUREFOOT_PRIVATE_KEY=old\n# no newline",
        b'DB_PASSWORD = "mine"\nSUREFOOT_PRIVATE_KEY=\nSUREFOOT_PUBLIC_KEY=""\nSUREFOOT_FILES\n',
        b'PEM="one\nSUREFOOT_PRIVATE_KEY=inside\n"\nDB_PASSWORD=mine\nnot a setting\n',
    ],
)
def test_every_byte_stays_and_only_what_is_missing_is_added(content):
    ENV.write_bytes(content)
    ENV.chmod(0o664)
    before = {name: value for name, value in settings().items() if value}
    init()
    assert ENV.read_bytes().startswith(content)
    added = ENV.read_bytes().removeprefix(content)
    assert added.count(b"\r\n") == (added.count(b"\n") if b"\r\n" in content else 0)
    assert settings().items() >= (before | {"DB_PASSWORD": "mine"}).items()
    assert all(settings()[name] for name in EVERYTHING)
    assert settings()["SUREFOOT_PRIVATE_KEY"].startswith("sfsec_")
    assert mode(ENV) == 0o600
    assert_settled()


@pytest.mark.parametrize(
    ("line", "left_out"),
    [
        ("DATABASE_URL=postgresql://127.0.0.1:1/app", CREDENTIALS),
        ("DB_HOST=127.0.0.1", CREDENTIALS),
        ("SUREFOOT_VAULT_KEY=transit/surefoot", KEYS),
        (f"SUREFOOT_PUBLIC_KEY={Keys().public}", {"SUREFOOT_PRIVATE_KEY"}),
    ],
    ids=["url", "host", "vault", "producer"],
)
def test_nothing_is_invented_that_would_not_fit(line, left_out):
    ENV.write_text(line)
    init()
    assert EVERYTHING - set(settings()) == left_out


def test_the_public_key_is_derived_from_a_private_one(monkeypatch):
    new, old = Keys(), Keys()
    ENV.write_text(f"SUREFOOT_PRIVATE_KEY={new.private},{old.private}\n")
    init()
    assert settings()["SUREFOOT_PUBLIC_KEY"] == new.public

    ENV.unlink()
    monkeypatch.setenv("SUREFOOT_PRIVATE_KEY", old.private)
    init()
    assert settings()["SUREFOOT_PUBLIC_KEY"] == old.public
    assert "SUREFOOT_PRIVATE_KEY" not in settings()

    monkeypatch.setenv("SUREFOOT_PRIVATE_KEY", new.private)
    assert "warning: no key in SUREFOOT_PRIVATE_KEY opens" in init()


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        (b"SUREFOOT_PRIVATE_KEY=cut-short\n", "SUREFOOT_PRIVATE_KEY is not a key"),
        ("A=1\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_file_that_cannot_be_completed_is_left_alone(content, fault):
    ENV.write_bytes(content)
    with pytest.raises(ConfigurationError, match=fault):
        init()
    assert ENV.read_bytes() == content


def test_an_open_quote_cannot_swallow_a_key(monkeypatch):
    Path("my app").mkdir()
    monkeypatch.chdir("my app")
    ENV.write_text("NAME='open\n")
    with pytest.raises(ConfigurationError, match="never closed"):
        init()
    assert ENV.read_text() == "NAME='open\n"


def test_a_failed_write_leaves_no_half_of_a_key(monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    ENV.write_text("A=1\n")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ConfigurationError, match=r"cannot write .env \(No space"):
        init()
    assert ENV.read_text() == "A=1\n"


def test_a_link_stays_a_link():
    target = Path("shared.env")
    target.write_text("A=1\n")
    ENV.symlink_to(target)
    init()
    assert ENV.is_symlink()
    assert set(settings()) == EVERYTHING | {"A"}
    assert mode(target) == 0o600


def test_a_directory_named_env_is_refused():
    ENV.mkdir()
    with pytest.raises(ConfigurationError, match="not a regular file"):
        init()


@pytest.mark.parametrize("name", ["my app #1", "Zoë", "it's", "${HOME}", "a\\b"])
def test_a_shell_and_surefoot_find_the_same_directory(name, monkeypatch):
    Path(name).mkdir()
    monkeypatch.chdir(name)
    init()
    by_shell = subprocess.check_output(["sh", "-ec", '. ./.env; printf %s "$SUREFOOT_FILES"'], text=True)
    assert by_shell == settings()["SUREFOOT_FILES"]
    assert FILES.samefile(by_shell)
    assert_settled()


def test_a_chosen_store_is_made_but_not_changed():
    ENV.write_text("SUREFOOT_FILES=s3://bucket/prefix\n")
    init()
    assert os.listdir() == [".env"]

    chosen = Path("var/my files").absolute()
    ENV.write_text(f"SUREFOOT_FILES={chosen.as_uri()}\n")
    init()
    assert mode(chosen) == 0o700
    chosen.chmod(0o770)
    assert "warning: other users have access" in init()
    assert mode(chosen) == 0o770


def test_the_directory_that_dev_made_becomes_private():
    FILES.mkdir(0o755, parents=True)
    init()
    assert mode(FILES) == 0o700


def test_it_warns_while_git_would_take_the_secrets():
    subprocess.run(["git", "init", "--quiet"], check=True)
    subprocess.run(["git", "config", "core.excludesFile", os.devnull], check=True)
    assert "git does not ignore .env" in init()
    Path(".gitignore").write_text(".env\n")
    assert "warning" not in init()


def test_without_the_library_the_rest_is_done(monkeypatch):
    monkeypatch.setitem(sys.modules, "nacl", None)
    assert "`encryption` extra" in init()
    assert set(settings()) == EVERYTHING - KEYS
