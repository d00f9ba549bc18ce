"""What a run gets from Linux namespaces of its own: a disk that it may fill, and a network for each host."""

import contextlib
import errno
import itertools
import os
import shutil
import subprocess
import sys

_INSIDE = "CHAOS_NAMESPACES"
_numbers = itertools.count(1)


def enter(*, network):
    """Start this program again in new namespaces. Returns whether it is in them: a system may allow none."""
    if os.environ.get(_INSIDE):
        if network:
            _run("ip link set lo up")
        return True
    command = ["unshare", "--mount", *(["--net"] if network else [])]
    if os.geteuid():
        command += ["--map-current-user", "--keep-caps"]
    if shutil.which("unshare") and subprocess.run([*command, "true"], capture_output=True).returncode == 0:
        os.execvpe("unshare", [*command, sys.executable, *sys.orig_argv[1:]], os.environ | {_INSIDE: "1"})
    return False


class SmallDisk:
    """A file system that only this run sees."""

    def __init__(self, path):
        self._path = path

    def __enter__(self):
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "chaos", self._path], check=True)
        return self

    def __exit__(self, *_):
        subprocess.run(["umount", "--lazy", self._path], check=True)

    @contextlib.contextmanager
    def full(self):
        """Leaves room for a part of one file."""
        ballast = self._path / "ballast"
        with ballast.open("wb") as file:
            try:
                os.posix_fallocate(file.fileno(), 0, max(1, shutil.disk_usage(self._path).free - 4096))
            except OSError as error:
                if error.errno != errno.ENOSPC:  # a job has just taken some
                    raise
        try:
            yield
        finally:
            ballast.unlink()


class Network:
    """A host's own network and name, with a cable to this process. `gateway` is the address of this end."""

    def __init__(self, hostname):
        number = next(_numbers)
        self._cable, subnet = f"cable{number}", f"10.{number // 256}.{number % 256}"
        self.gateway = f"{subnet}.1"
        # The namespaces last for as long as this process has its input.
        command = ["unshare", "--net", "--uts", "sh", "-c", f"hostname {hostname} && echo && exec cat"]
        self._holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._holder.stdout.readline(), "the host's namespaces could not be made"
        self.launcher = ["nsenter", "--target", str(self._holder.pid), "--net", "--uts"]
        inside = " ".join(self.launcher)
        _run(f"ip link add name {self._cable} type veth peer name eth0 netns {self._holder.pid}")
        _run(f"ip address add {self.gateway}/24 dev {self._cable}")
        _run(f"ip link set {self._cable} up")
        _run(f"{inside} ip address add {subnet}.2/24 dev eth0")
        _run(f"{inside} ip link set eth0 up")

    def close(self):
        self._holder.communicate()

    @contextlib.contextmanager
    def unplugged(self):
        """Afterwards TCP sends again what was lost, so old requests can still arrive."""
        _run(f"ip link set {self._cable} down")
        try:
            yield
        finally:
            _run(f"ip link set {self._cable} up")


def _run(command):
    subprocess.run(command.split(), check=True)
