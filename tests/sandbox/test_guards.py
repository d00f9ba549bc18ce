"""Each attempt is made twice, on things that the test owns: unguarded it must work, and in the sandbox it must not."""

import asyncio
import ctypes
import fcntl
import os
import resource
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from surefoot.sandbox import SandboxError, sandboxed

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the guards")


def connect(family, address):
    with socket.socket(family) as client:
        client.connect(address)


def send_datagram(port):
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.sendto(b"hello", ("127.0.0.1", port))


def send_from_pair(path):
    near, far = socket.socketpair(type=socket.SOCK_DGRAM)
    with near, far:
        near.sendto(b"hello", path)


def fork():
    if (pid := os.fork()) == 0:
        os._exit(0)
    os.waitpid(pid, 0)


def direct_signals(pid):
    with open(os.devnull) as file:
        fcntl.fcntl(file, fcntl.F_SETOWN, pid)


ON_FILES = {
    "read": lambda path: Path(path).read_text(),
    "write": lambda path: Path(path).write_text("changed"),
    "create": lambda path: Path(path + ".new").write_text("new"),
    "list": lambda path: os.listdir(os.path.dirname(path)),
    "delete": os.unlink,
    "rename": lambda path: os.rename(path, path + ".moved"),
    "link": lambda path: os.link(path, path + ".link"),
    "truncate": lambda path: os.truncate(path, 0),
    "truncate by opening": lambda path: os.close(os.open(path, os.O_RDONLY | os.O_TRUNC)),
    "chmod": lambda path: os.chmod(path, 0o666),
    "chown": lambda path: os.chown(path, os.getuid(), os.getgid()),
    "utime": lambda path: os.utime(path, (0, 0)),
}
ON_LISTENERS = {
    "tcp": lambda port: connect(socket.AF_INET, ("127.0.0.1", port)),
    "udp": send_datagram,
    "unix": lambda path: connect(socket.AF_UNIX, path),
    "abstract": lambda name: connect(socket.AF_UNIX, name),
    "unix datagram": send_from_pair,
}
ON_PROCESSES = {
    "signal": lambda pid: os.kill(pid, 0),
    "signal by descriptor": direct_signals,
    "environment": lambda pid: Path(f"/proc/{pid}/environ").read_bytes(),
    "command line": lambda pid: Path(f"/proc/{pid}/cmdline").read_bytes(),
    "limits": lambda pid: resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0)),
    "priority": lambda pid: os.setpriority(os.PRIO_PROCESS, pid, 19),
}
ON_ITSELF = {
    "fork": lambda _: fork(),
    "program": lambda _: subprocess.run(["/bin/true"]),
    "unaccounted memory": lambda _: os.close(ctypes.CDLL(None).memfd_create(b"hidden", 0)),
}
ATTEMPTS = ON_FILES | ON_LISTENERS | ON_PROCESSES | ON_ITSELF


@sandboxed
def attempt(name: str, target: int | str | Path) -> str:
    try:
        ATTEMPTS[name](str(target) if isinstance(target, Path) else target)
    except OSError:
        return "denied"
    return "done"


unguarded = attempt.__wrapped__


@pytest.fixture
def secret(tmp_path):
    path = tmp_path / "secret.txt"
    path.write_text("secret")
    return path


@pytest.mark.parametrize("name", ON_FILES)
def test_other_files_are_out_of_reach(name, secret):
    before = secret.stat()
    assert attempt(name, str(secret)) == "denied"
    assert secret.stat() == before
    assert os.listdir(secret.parent) == [secret.name]
    assert unguarded(name, str(secret)) == "done"


@pytest.mark.parametrize("name", ON_FILES)
def test_an_argument_can_only_be_read(name, secret):
    assert attempt(name, secret) == ("done" if name in ("read", "list") else "denied")
    assert secret.read_text() == "secret"


@pytest.mark.parametrize("name", ON_LISTENERS)
def test_no_listener_is_reached(name):
    family = socket.AF_INET if name in ("tcp", "udp") else socket.AF_UNIX
    kind = socket.SOCK_DGRAM if name in ("udp", "unix datagram") else socket.SOCK_STREAM
    with tempfile.TemporaryDirectory() as folder, socket.socket(family, kind) as listener:
        path = f"\0{secrets.token_hex()}" if name == "abstract" else f"{folder}/socket"
        listener.bind(("127.0.0.1", 0) if family == socket.AF_INET else path)
        target = listener.getsockname()[1] if family == socket.AF_INET else path
        if kind == socket.SOCK_STREAM:
            listener.listen()
        receive = (lambda: listener.accept()[0].close()) if kind == socket.SOCK_STREAM else lambda: listener.recv(9)

        assert attempt(name, target) == "denied"
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            receive()

        assert unguarded(name, target) == "done"
        listener.settimeout(30)
        receive()


@pytest.mark.parametrize("name", ON_PROCESSES)
def test_other_processes_are_out_of_reach(name):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        assert attempt(name, other.pid) == "denied"
        assert unguarded(name, other.pid) == "done"


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("name", ON_ITSELF)
def test_it_stays_one_process(name):
    assert attempt(name, 0) == "denied"
    assert unguarded(name, 0) == "done"


@sandboxed
def read_and_raise(path: str) -> str:
    return Path(path).read_text()


def test_a_denial_that_is_not_caught_is_still_an_os_error(secret):
    with pytest.raises(PermissionError) as caught:
        read_and_raise(str(secret))
    assert isinstance(caught.value, SandboxError)
    assert (caught.value.code, caught.value.errno) == ("crashed", 13)


@sandboxed
def read_beside(path: Path, name: str) -> str:
    return (path / name).read_text()


def test_a_link_in_a_folder_argument_does_not_lead_out(secret, tmp_path):
    folder = tmp_path / "given"
    folder.mkdir()
    (folder / "own").write_text("own")
    (folder / "link").symlink_to(secret)
    assert read_beside(folder, "own") == "own"
    with pytest.raises(PermissionError):
        read_beside(folder, "link")
    assert read_beside.__wrapped__(folder, "link") == "secret"


@sandboxed
def inherited() -> tuple[dict[str, str], set[int]]:
    inodes = set()
    for descriptor in range(1024):
        try:
            inodes.add(os.fstat(descriptor).st_ino)
        except OSError:
            continue
    return dict(os.environ), inodes


def test_it_inherits_no_environment_and_no_descriptor(secret, monkeypatch):
    from surefoot.sandbox import server

    monkeypatch.setenv("API_TOKEN", "secret")
    server.stop_all()
    with secret.open() as file:
        os.set_inheritable(file.fileno(), True)
        environment, inodes = inherited()
        assert environment == {}
        assert secret.stat().st_ino not in inodes
        assert len(inodes) == 3  # /dev/null, its output, and the file for its result

        environment, inodes = inherited.__wrapped__()
        assert environment["API_TOKEN"] == "secret"
        assert secret.stat().st_ino in inodes


@sandboxed
def folder_of_calls() -> str:
    return str(Path.cwd().parent.parent)


@sandboxed
def wait_for_release(given: Path) -> None:
    Path("draft").write_text("draft")
    while not Path("release").exists():
        threading.Event().wait(0.01)


def test_calls_cannot_reach_each_other(secret, until):
    root = Path(folder_of_calls())
    with ThreadPoolExecutor() as threads:
        running = threads.submit(wait_for_release, secret)
        [draft] = until(lambda: list(root.glob("*/tmp/draft")))
        try:
            [given] = root.glob("*/in/*/secret.txt")
            for name, path in [("read", draft), ("write", draft), ("list", draft), ("read", given)]:
                assert attempt(name, str(path)) == "denied"
                assert unguarded(name, str(path)) == "done"
        finally:
            draft.with_name("release").touch()
        running.result()
    assert not draft.parent.parent.exists()


@sandboxed
def ordinary_work() -> list[object]:
    import mimetypes
    import sqlite3
    import zipfile
    import zoneinfo

    with tempfile.TemporaryDirectory() as folder:
        with zipfile.ZipFile(f"{folder}/a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("inner/a.txt", "zażółć")
        with zipfile.ZipFile(f"{folder}/a.zip") as archive:
            archive.extractall(folder)
        text = Path(folder, "inner/a.txt").read_text()
    with sqlite3.connect("data.db") as database:
        database.execute("create table t as select 1 as n")
    return [
        text,
        database.execute("select n from t").fetchone(),
        asyncio.run(asyncio.to_thread(sum, [1, 2])),
        mimetypes.guess_type("a.pdf")[0],
        zoneinfo.ZoneInfo("Europe/Warsaw").key,
    ]


def test_ordinary_work_is_not_hindered():
    assert ordinary_work() == ["zażółć", (1,), 3, "application/pdf", "Europe/Warsaw"]


def test_a_project_shows_its_code_and_nothing_else(project):
    project.write(".env", "API_TOKEN=secret")
    project.write("storage/upload.py", "")
    project.write("shop/__init__.py", "")
    project.write("shop/keys.json", "{}")
    project.write("shop/late.py", "ANSWER = 42")
    project.write("fonts/a.ttf", "font")
    output = project.run("""
        import os, pathlib, dotenv
        from surefoot.sandbox import sandboxed

        HERE = pathlib.Path(__file__).parent
        dotenv.load_dotenv(HERE / ".env")
        TOKEN = os.environ.get("API_TOKEN")

        @sandboxed(reads=[HERE / "fonts"])
        def look():
            from shop.late import ANSWER

            seen = [TOKEN, ANSWER]
            for name in [".env", "shop/keys.json", "storage/upload.py", "storage", ".", "fonts/a.ttf"]:
                try:
                    os.close(os.open(HERE / name, os.O_RDONLY))
                    seen.append(name)
                except PermissionError:
                    pass
            return seen

        if __name__ == "__main__":
            print(look())
            print(look.__wrapped__())
    """)
    assert output.splitlines() == [
        "[None, 42, 'fonts/a.ttf']",
        "['secret', 42, '.env', 'shop/keys.json', 'storage/upload.py', 'storage', '.', 'fonts/a.ttf']",
    ]


# A system that lacks a guard, as a container's own filter makes one.
WITHOUT_A_GUARD = """
    import errno, os, socket
    from surefoot import ConfigurationError
    from surefoot.sandbox import sandboxed

    @sandboxed
    def can():
        allowed = []
        for name, action in [("files", lambda: open(os.path.dirname(__file__) + "/.env")), ("network", socket.socket)]:
            try:
                action().close()
                allowed.append(name)
            except OSError:
                pass
        return allowed

    if __name__ == "__main__":
        import pyseccomp

        container = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
        container.add_rule(pyseccomp.ERRNO(errno.ENOSYS), os.environ["LACKS"])
        container.add_rule(pyseccomp.ERRNO(errno.EINVAL), "prctl", pyseccomp.Arg(0, pyseccomp.EQ, 22))  # PR_SET_SECCOMP
        container.load()
        for allowed in os.environ["ALLOW"].split():
            os.environ["SUREFOOT_SANDBOX_ALLOW_MISSING"] = allowed
            try:
                print(can())
            except ConfigurationError as error:
                print(error)
"""


@pytest.mark.parametrize(
    ("guard", "other", "call", "opened"),
    [("landlock", "seccomp", "landlock_create_ruleset", "files"), ("seccomp", "landlock", "seccomp", "network")],
)
def test_a_missing_guard_is_refused_unless_it_is_named(project, guard, other, call, opened):
    project.write(".env", "API_TOKEN=secret")
    output = project.run(WITHOUT_A_GUARD, LACKS=call, ALLOW=f", {other} all landlock,seccomp")
    unnamed, misnamed, unknown, accepted = output.splitlines()
    assert f"{guard} guard is unavailable" in unnamed
    assert unnamed.endswith(f"SUREFOOT_SANDBOX_ALLOW_MISSING={guard}")
    assert f"{guard} guard is unavailable" in misnamed
    assert "takes landlock and seccomp, not 'all'" in unknown
    assert accepted == f"['{opened}']"  # the guard that exists still holds
