"""Links, modes and faults of a store in a directory."""

import os
import shutil
import stat
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from surefoot.files import FileError, FileMissing, Files, NotAFile, PathRefused
from tests.files.stores import output_of, python, read
from tests.support.waiting import until


@pytest.fixture
def root(disk):
    disk.plant("real/a.txt", b"inside")
    return Path(disk.url)


@pytest.fixture
def outside(tmp_path):
    folder = tmp_path / "store-neighbour"
    folder.mkdir()
    (folder / "a.txt").write_bytes(b"outside")
    return folder


def modes(root):
    return {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in (root, *root.rglob("*"))}


@pytest.mark.parametrize("umask", [0, 0o077])
def test_the_store_is_private_unless_its_root_is_set_group_id(tmp_path, umask):
    private, shared = tmp_path / "a" / "private", tmp_path / "shared"
    shared.mkdir()
    os.chown(shared, -1, os.getegid())
    shared.chmod(0o2770)
    code = f"os.umask({umask})\nfor root in sys.argv[1:]: Files(root).put(b'x', expires=60)"
    output_of(python(code, private, shared))
    assert modes(private) == {(True, 0o700), (False, 0o600)}
    assert modes(shared) == {(True, 0o2770), (False, 0o660)}


@pytest.mark.skipif(sys.platform != "linux", reason="seccomp is Linux only")
def test_a_store_stays_shared_where_setting_the_set_group_id_bit_is_forbidden(tmp_path):
    """The filter is that of systemd's RestrictSUIDSGID, and the umask the unit's."""
    shared, group = tmp_path / "shared", 4242 if os.geteuid() == 0 else os.getgroups()[-1]
    shared.mkdir()
    os.chown(shared, -1, group)
    shared.chmod(0o2770)
    code = """
import pyseccomp as s
rules = s.SyscallFilter(s.ALLOW)
for call, position in {"chmod": 1, "fchmod": 1, "fchmodat": 2, "mkdir": 1, "mkdirat": 2}.items():
    rules.add_rule(s.ERRNO(1), call, s.Arg(position, s.MASKED_EQ, 0o2000, 0o2000))
rules.load()
os.umask(0o077)
Files(sys.argv[1]).put(b'x', expires=60)
"""
    output_of(python(code, shared))
    made = [path.stat() for path in shared.rglob("*")]
    assert {(stat.S_IMODE(each.st_mode), each.st_gid) for each in made} == {(0o770, group), (0o660, group)}


def test_delete_leaves_no_folder_of_the_file(disk):
    file = disk.files.put(b"x", name="a/b/c")
    disk.files.delete(file)
    assert list(Path(disk.url).glob("stored/*/*")) == []


def test_content_is_synced_before_it_is_named_and_its_folders_after(disk, monkeypatch):
    events = []
    rename = os.rename
    monkeypatch.setattr("surefoot.files.directory._sync", lambda fd: events.append(os.fstat(fd).st_ino))
    monkeypatch.setattr(os, "rename", lambda *args, **options: events.append(rename(*args, **options)))
    path = Path(disk.url, disk.files.put(b"x").path)
    new_root_entry, content, *folders = (each.stat().st_ino for each in (path.parents[4], path, *path.parents[:4]))
    assert events == [new_root_entry, content, None, *folders]


def test_a_file_whose_folder_cannot_be_synced_is_taken_back(disk, root, monkeypatch):
    def sync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(5, "Input/output error")

    monkeypatch.setattr("surefoot.files.directory._sync", sync)
    with pytest.raises(FileError, match="Input/output error"):
        disk.files.put(b"x")
    assert disk.paths() == {"real/a.txt"}


def test_links_that_stay_inside_are_followed(disk, root):
    (root / "folder").symlink_to("real")
    (root / "real" / "up").symlink_to("../folder/a.txt")
    (root / "real" / "absolute").symlink_to(root / "real" / "up")
    assert read(disk.files, "folder/absolute") == b"inside"
    disk.files.delete("folder/up")
    assert not (root / "real" / "up").is_symlink()
    assert read(disk.files, "real/a.txt") == b"inside"


@pytest.mark.parametrize("path", ["absolute/a.txt", "relative/a.txt", "file", "sneaky/a.txt", "loop"])
def test_links_that_escape_are_refused(disk, root, outside, path):
    (root / "absolute").symlink_to(outside)
    (root / "relative").symlink_to(f"real/../../{outside.name}")
    (root / "file").symlink_to(outside / "a.txt")
    (root / "sneaky").symlink_to(f"{root}/../{outside.name}")
    (root / "loop").symlink_to("loop")
    for call in (disk.files.open, disk.files.delete, lambda path: disk.files.local(path).__enter__()):
        with pytest.raises(PathRefused, match="symbolic link"):
            call(path)
    assert (outside / "a.txt").exists()


def test_no_link_leads_out_of_a_tenants_folder(disk, root):
    disk.plant("tenants/other/a.txt", b"theirs")
    (root / "tenants" / "acme").mkdir()
    (root / "tenants" / "acme" / "a.txt").symlink_to("../other/a.txt")
    (root / "tenants" / "alias").symlink_to("other")
    for tenant in ("acme", "alias"):
        with pytest.raises(PathRefused, match="symbolic link"):
            disk.files.for_tenant(tenant).open(f"tenants/{tenant}/a.txt")


@pytest.mark.parametrize("folder", ["stored", ".surefoot"])
def test_a_put_writes_through_no_link(disk, root, outside, folder):
    (root / folder).symlink_to(outside)
    with pytest.raises(PathRefused, match="symbolic link"):
        disk.files.put(b"x")
    assert os.listdir(outside) == ["a.txt"]


def test_a_folder_swapped_for_a_link_during_reads_never_escapes(disk, root, outside):
    (root / "link").symlink_to(outside)
    swap = """
        while True:
            for name in ("real", "link"):
                os.rename(name, "swapped")
                os.rename("swapped", name)
    """
    seen = Counter()

    def read_often():
        for _ in range(500):
            try:
                seen[read(disk.files, "swapped/a.txt")] += 1
            except (PathRefused, FileMissing) as error:
                seen[type(error)] += 1
        return min(seen[b"inside"], seen[PathRefused]) >= 500

    with subprocess.Popen(python(swap), cwd=root) as swapper:
        try:
            until(read_often, 90)
        finally:
            swapper.kill()
    assert b"outside" not in seen


@pytest.mark.parametrize("path", ["pipe", "real"])
def test_only_regular_files_are_read(disk, root, path):
    os.mkfifo(root / "pipe")
    with pytest.raises(NotAFile, match="not a regular file") as caught:
        disk.files.open(path)
    assert isinstance(caught.value, FileMissing), "as on S3, so that no caller waits for it to pass"


def test_a_store_tells_its_directory(tmp_path):
    urls = [tmp_path / "a b", (tmp_path / "a b").as_uri(), "s3://bucket/prefix", None]
    assert [Files(url).directory for url in urls] == [tmp_path / "a b", tmp_path / "a b", None, None]


def test_no_descriptor_leaks(disk, root, outside):
    (root / "real" / "out").symlink_to(outside)
    before = len(os.listdir("/dev/fd"))
    with disk.files.put(b"x", expires=0).local():
        disk.files.sweep()
    with pytest.raises(PathRefused):
        disk.files.open("real/out/a.txt")
    assert len(os.listdir("/dev/fd")) <= before


FILL = """
    files = Files(sys.argv[1])
    try:
        files.put(bytes(2 * 1024 * 1024), name="big")
    except FileError as error:
        print(error.errno, error)
    print("left:", [name for _, _, names in os.walk(sys.argv[1]) for name in names])
    files.put(bytes(512 * 1024))
"""


def test_a_full_disk_is_named_and_the_space_given_back(tmp_path):
    mount = 'mount -t tmpfs -o size=1m none "$0" && exec "$@"'
    on_small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, tmp_path / "small"]
    (tmp_path / "small").mkdir()
    if not shutil.which("unshare") or subprocess.run([*on_small_disk, "true"], capture_output=True).returncode:
        pytest.skip("a small disk needs Linux's user namespaces")
    error, left = output_of(on_small_disk + python(FILL, tmp_path / "small")).splitlines()
    assert error.startswith("28 cannot write")
    assert error.endswith("No space left on device; the disk is full, so free some space")
    assert left == "left: []"


def test_a_limit_on_file_size_is_named(tmp_path):
    limit = "\n    import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))"
    error, left = output_of(python(limit + FILL, tmp_path / "store")).splitlines()
    assert "ulimit -f" in error
    assert left == "left: []"


def test_permission_errors_are_named():
    code = """
        if os.geteuid() == 0:
            os.chown(sys.argv[1], 65534, -1)
            os.setuid(65534)
        files = Files(sys.argv[1] + "/store")
        file = files.put(b"x")
        os.chmod(sys.argv[1] + "/store/stored", 0)
        for call in (lambda: files.put(b"y"), file.open, lambda: files.delete(file)):
            try:
                call()
            except PermissionError as error:
                print(type(error).__name__, error)
        print("left:", os.listdir(sys.argv[1] + "/store/.surefoot/partial"))
    """
    with tempfile.TemporaryDirectory(dir="/tmp") as home:  # where an ordinary user can reach it
        *errors, left = output_of(python(code, home)).splitlines()
    for error, verb in zip(errors, ["write", "read", "delete"], strict=True):
        assert error.startswith(f"FileDenied cannot {verb} 'stored/")
        assert f"in {home}/store: Permission denied; give the user" in error
    assert left == "left: []"
